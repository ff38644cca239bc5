//! The analyses of a model: its modes, its Kalman filter, and its Lyapunov equation.

use serde::Serialize;
use trimtab_linear::{
    Complex, Matrix, Time, compute_controllable_dimension, find_uncontrollable_modes, poles,
    solve_lyapunov,
};

use super::noise::FILTER_KEYS;
use super::{Model, as_pairs, build_accuracy_warning, by_rows, serialize_optional_matrix};
use crate::Result;

/// A plant's modes, and their controllability and observability. Without `C`, every state is an output.
#[derive(Clone, Debug, Serialize)]
#[expect(missing_docs, reason = "the names are the meaning")]
pub struct Analysis {
    pub time: Time,
    /// As read, or as sampled.
    #[serde(rename = "A", serialize_with = "by_rows")]
    pub a: Matrix,
    #[serde(rename = "B", serialize_with = "by_rows")]
    pub b: Matrix,
    #[serde(rename = "C", serialize_with = "serialize_optional_matrix")]
    pub c: Option<Matrix>,
    #[serde(serialize_with = "as_pairs")]
    pub poles: Vec<Complex>,
    pub stable: bool,
    pub controllable_states: usize,
    #[serde(serialize_with = "as_pairs")]
    pub uncontrollable_modes: Vec<Complex>,
    pub stabilisable: bool,
    pub observable_states: usize,
    #[serde(serialize_with = "as_pairs")]
    pub unobservable_modes: Vec<Complex>,
    pub detectable: bool,
    /// The assumptions that were made.
    pub notes: Vec<String>,
}

/// A steady-state Kalman filter.
#[derive(Clone, Debug, Serialize)]
pub struct Filter {
    /// The time domain.
    pub time: Time,
    /// The gain in `Ax̂ + Bu + L(y − Cx̂)`, which is the rate of `x̂` or its next value.
    #[serde(rename = "L", serialize_with = "by_rows")]
    pub l: Matrix,
    /// The covariance of the error of `x̂`.
    #[serde(rename = "P", serialize_with = "by_rows")]
    pub p: Matrix,
    /// The relative residual of the Riccati equation.
    pub residual: f64,
    /// The eigenvalues of `A − LC`.
    #[serde(serialize_with = "as_pairs")]
    pub poles: Vec<Complex>,
    /// The assumptions that were made.
    pub notes: Vec<String>,
    /// The reasons to distrust the result.
    pub warnings: Vec<String>,
}

/// The solution of `AX + XAᵀ + Q = 0`, or of `AXAᵀ − X + Q = 0`.
#[derive(Clone, Debug, Serialize)]
pub struct Gramian {
    /// The time domain, which selects the equation.
    pub time: Time,
    /// The solution.
    #[serde(rename = "X", serialize_with = "by_rows")]
    pub x: Matrix,
    /// The relative residual.
    pub residual: f64,
    /// The eigenvalues of `A`.
    #[serde(serialize_with = "as_pairs")]
    pub poles: Vec<Complex>,
    /// The assumptions that were made.
    pub notes: Vec<String>,
    /// The reasons to distrust the result.
    pub warnings: Vec<String>,
}

impl Model {
    /// The plant's modes, and their controllability and observability.
    ///
    /// # Errors
    /// If a matrix is missing or invalid.
    pub fn analyse(&self) -> Result<Analysis> {
        let notes = self.check_usage("`analyse`", "B C")?;
        let Self { time, a, .. } = self;
        let b = self.get_input_matrix()?;
        let n = a.nrows();
        let c = self.arrays.get_matrix("C")?.map(|_| self.get_output_matrix()).transpose()?;
        let a_t = a.transpose().to_owned();
        let c_t = c.as_ref().map_or(Matrix::identity(n, n), |c| c.transpose().to_owned());
        let poles = poles(a)?;
        let uncontrollable = find_uncontrollable_modes(a, &b)?;
        let unobservable = find_uncontrollable_modes(&a_t, &c_t)?;
        Ok(Analysis {
            time: *time,
            stable: time.are_modes_stable(&poles, a),
            controllable_states: compute_controllable_dimension(a, &b)?,
            stabilisable: time.are_modes_stable(&uncontrollable, a),
            observable_states: compute_controllable_dimension(&a_t, &c_t)?,
            detectable: time.are_modes_stable(&unobservable, a),
            uncontrollable_modes: uncontrollable,
            unobservable_modes: unobservable,
            notes,
            a: a.clone(),
            poles,
            b,
            c,
        })
    }

    /// The filter for process noise of covariance `W`, and measurement noise of covariance `V`.
    ///
    /// # Errors
    /// If a matrix is missing or invalid, or there is no stable filter.
    pub fn kalman(&self) -> Result<Filter> {
        self.reject_foreign_noise_keys()?;
        let uses_b = self.arrays.get_entry("QN").is_some() && self.arrays.get_entry("G").is_none();
        let used = format!("{FILTER_KEYS} {}", if uses_b { "B" } else { "" });
        let mut notes = self.check_usage("`kalman`", &used)?;
        let filter = self.solve_filter(&mut notes)?;
        let warnings = Vec::from_iter(build_accuracy_warning(
            filter.dual.residual,
            filter.dual.is_stabilising,
        ));
        Ok(Filter {
            time: self.time,
            poles: filter.dual.poles()?,
            l: filter.l,
            p: filter.dual.x,
            residual: filter.dual.residual,
            notes,
            warnings,
        })
    }

    /// Solves the Lyapunov equation of `A` and `Q`.
    ///
    /// # Errors
    /// If a matrix is invalid, or the equation is singular.
    pub fn lyapunov(&self) -> Result<Gramian> {
        let mut notes = self.check_usage("`lyapunov`", "Q")?;
        let solution =
            solve_lyapunov(self.time, &self.a, &self.get_state_weight("Q", &mut notes)?)?;
        let warnings = Vec::from_iter(build_accuracy_warning(solution.residual, true));
        Ok(Gramian {
            time: self.time,
            x: solution.x,
            residual: solution.residual,
            poles: poles(&self.a)?,
            notes,
            warnings,
        })
    }
}
