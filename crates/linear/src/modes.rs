//! Eigenvalues and stability.

use faer::linalg::solvers::Solve;
use serde::{Deserialize, Serialize};

use crate::balancing::balance;
use crate::error::check_square;
use crate::smith::SquaredSmithSolver;
use crate::{Complex, Error, Matrix};

/// The time domain of a system.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Time {
    /// The equations give the derivative of the state.
    Continuous,
    /// The equations give the state one period later.
    Discrete,
}

impl Time {
    /// The real part of `mode`, or in discrete time its modulus minus 1. It is negative if `mode` is stable.
    pub fn compute_growth(self, mode: Complex) -> f64 {
        match self {
            Self::Continuous => mode.re,
            Self::Discrete => mode.norm() - 1.0,
        }
    }

    /// Whether every mode of `a` is stable, with a margin of about 10⁻¹¹ of a typical mode.
    pub fn is_stable(self, a: &Matrix) -> bool {
        SquaredSmithSolver::new(self, a).is_some()
    }

    /// The eigenvalue of `a` with the largest [growth](Self::compute_growth).
    ///
    /// # Errors
    /// As [`poles`].
    pub fn find_dominant_mode(self, a: &Matrix) -> Result<Complex, Error> {
        let modes = poles(a)?.into_iter();
        Ok(modes
            .max_by(|a, b| self.compute_growth(*a).total_cmp(&self.compute_growth(*b)))
            .expect("`poles` rejects an empty matrix"))
    }

    /// Whether these computed `modes` of `a` are stable by more than their rounding error.
    pub fn are_modes_stable(self, modes: &[Complex], a: &Matrix) -> bool {
        let rounding_error = 1e-13 * balance(a).norm_l2();
        modes.iter().all(|mode| self.compute_growth(*mode) < -rounding_error)
    }
}

/// The eigenvalues of `a`, sorted by real and then by imaginary part.
///
/// # Errors
/// Unless `a` is square and finite.
pub fn poles(a: &Matrix) -> Result<Vec<Complex>, Error> {
    check_square("A", a)?;
    let mut poles = balance(a).eigenvalues().map_err(|_| Error::Eigenvalues)?;
    poles.sort_by(|a, b| a.re.total_cmp(&b.re).then(a.im.total_cmp(&b.im)));
    Ok(poles)
}

/// `(M − σN)⁻¹N`, which has the eigenvalue `1/(λ − σ)` for each eigenvalue `λ` of the pencil `M − λN`.
pub(crate) fn shift_and_invert(m: &Matrix, n: &Matrix, sigma: f64) -> Matrix {
    (m - n * sigma).partial_piv_lu().solve(n)
}

/// The finite `λ` at which `M − λN` is singular. Rounding may turn infinite ones into very large ones.
///
/// Returns `None` if the pencil is singular at `sigma`.
pub(crate) fn compute_pencil_eigenvalues(
    m: &Matrix,
    n: &Matrix,
    sigma: f64,
) -> Option<Vec<Complex>> {
    let inverted = poles(&shift_and_invert(m, n, sigma)).ok()?.into_iter();
    Some(inverted.map(|mu| mu.inv() + sigma).filter(|lambda| lambda.is_finite()).collect())
}
