//! The cost `f(K) = tr XΣ` of a gain, and its derivatives.

use faer::Side;
use faer::linalg::solvers::{Llt, Solve};

use super::Structure;
use crate::dense::{compute_cholesky_factor, inner_product, spectral_norm, symmetrise};
use crate::error::{Mode, check_matrix};
use crate::smith::SquaredSmithSolver;
use crate::{Complex, Error, Lqr, Matrix, Time, inverse, symmetric_eigenvalues};

/// With more free entries than this, the Gauss–Newton matrix is approximated by its diagonal.
const MAX_DENSE_ENTRIES: usize = 1500;

/// The regulator's cost as a function of the gains of a [`Structure`].
#[derive(Clone, Debug)]
pub struct LqrObjective {
    pub(super) lqr: Lqr,
    pub(super) structure: Structure,
    pub(super) free_entries: Vec<(usize, usize)>,
    initial_covariance: Matrix,
}

/// A stabilising gain, with its cost and the matrices that its derivatives need.
pub struct GainEvaluation {
    /// `F` in `u = −Fy`.
    pub gain: Matrix,
    /// `K = FC`.
    pub k: Matrix,
    /// The cost from the initial state `x` is `xᵀXx`.
    pub x: Matrix,
    /// The state covariance, summed or integrated over time.
    pub y: Matrix,
    /// `RK − Sᵀ − BᵀX(A − BK)`, without the last factor in continuous time. It is zero at the optimum.
    pub e: Matrix,
    /// `R + BᵀXB`, or `R` in continuous time.
    pub m: Matrix,
    /// `tr XΣ`.
    pub cost: f64,
    /// `2EY`, projected onto the structure.
    pub gradient: Matrix,
    closed_loop: Matrix,
    lyapunov: SquaredSmithSolver,
}

/// The Gauss–Newton part `D ↦ 2MD·CYCᵀ` of the Hessian, on the free entries.
pub(super) enum GaussNewtonMatrix {
    Dense(Llt<f64>),
    Diagonal(Vec<f64>),
}

impl LqrObjective {
    /// The cost of `lqr` over the gains of `structure`.
    ///
    /// # Errors
    /// If the shapes do not match, or `Σ` is not positive definite.
    pub fn new(lqr: &Lqr, structure: Structure) -> Result<Self, Error> {
        let lqr = lqr.validate()?.into_owned();
        structure.validate(&lqr.b)?;
        let initial_covariance = lqr.get_initial_covariance();
        compute_cholesky_factor("Sigma", &initial_covariance)?;
        Ok(Self {
            free_entries: structure.list_free_entries(&lqr.b),
            lqr,
            structure,
            initial_covariance,
        })
    }

    /// Returns `None` unless `gain` is stabilising.
    ///
    /// # Panics
    /// If `gain` has the wrong shape; [`evaluate_start`](Self::evaluate_start) checks that.
    pub fn evaluate(&self, gain: Matrix) -> Option<GainEvaluation> {
        let Lqr { time, b, q, r, s, .. } = &self.lqr;
        let k = self.structure.to_state_gain(&gain);
        let closed_loop = self.lqr.closed_loop(&k);
        let lyapunov = SquaredSmithSolver::new(*time, &closed_loop)?;
        let mut e = r * &k;
        let mut weight = q + k.transpose() * &e;
        if let Some(s) = s {
            weight -= s * &k * 2.0;
            e -= s.transpose();
        }
        let x = lyapunov.solve_transposed(&symmetrise(&weight));
        let y = lyapunov.solve(&self.initial_covariance);
        let bt_x = b.transpose() * &x;
        let (e, m) = match time {
            Time::Continuous => (e - bt_x, r.clone()),
            Time::Discrete => (e - &bt_x * &closed_loop, r + bt_x * b),
        };
        let cost = inner_product(&x, &self.initial_covariance);
        let gradient = self.structure.project_gradient(&e * &y * 2.0);
        let is_finite = (cost + gradient.norm_l1()).is_finite();
        is_finite.then_some(GainEvaluation {
            gain,
            k,
            x,
            y,
            e,
            m,
            cost,
            gradient,
            closed_loop,
            lyapunov,
        })
    }

    /// Validates and evaluates an initial `gain`.
    ///
    /// # Errors
    /// If `gain` does not have the structure, or is not stabilising.
    pub fn evaluate_start(&self, gain: &Matrix) -> Result<GainEvaluation, Error> {
        check_matrix("K0", gain, self.structure.get_gain_shape(&self.lqr.b))?;
        if self.structure.apply_pattern(gain.clone()) != *gain {
            return Err(Error::Property { name: "K0", property: "zero outside the pattern" });
        }
        match self.evaluate(gain.clone()) {
            Some(point) => Ok(point),
            None => Err(Error::UnstableInitialGain { mode: Mode(self.find_dominant_mode(gain)?) }),
        }
    }

    pub(super) fn find_dominant_mode(&self, gain: &Matrix) -> Result<Complex, Error> {
        self.lqr.time.find_dominant_mode(&self.lqr.closed_loop(&self.structure.to_state_gain(gain)))
    }

    /// The Hessian at `point`, applied to a `direction` of the gain.
    pub fn apply_hessian(&self, point: &GainEvaluation, direction: &Matrix) -> Matrix {
        let dk = self.structure.to_state_gain(direction);
        let (de, _) = self.differentiate_e_and_m(point, &dk);
        let mut forcing = &self.lqr.b * &dk * &point.y;
        if self.lqr.time == Time::Discrete {
            forcing = forcing * point.closed_loop.transpose();
        }
        let dy = point.lyapunov.solve(&symmetrise(&forcing)) * -2.0;
        self.structure.project_gradient((de * &point.y + &point.e * dy) * 2.0)
    }

    /// The directional derivatives of `E` and of `M` along the change `dk` of `K`.
    pub(super) fn differentiate_e_and_m(
        &self,
        point: &GainEvaluation,
        dk: &Matrix,
    ) -> (Matrix, Matrix) {
        let b = &self.lqr.b;
        let half_dx = point.lyapunov.solve_transposed(&symmetrise(&(dk.transpose() * &point.e)));
        let bt_dx = b.transpose() * half_dx * 2.0;
        match self.lqr.time {
            Time::Continuous => (&point.m * dk - bt_dx, Matrix::zeros(b.ncols(), b.ncols())),
            Time::Discrete => (&point.m * dk - &bt_dx * &point.closed_loop, bt_dx * b),
        }
    }

    /// The function that maps a cost to a bound `L` on the Hessian's norm over that sublevel set. A gradient
    /// step of size `1/L` stays in the set. `docs/theory/policy-optimisation.md` derives the bound.
    ///
    /// # Errors
    /// Unless `R` and `Q − SR⁻¹Sᵀ` are positive definite.
    pub fn build_hessian_bound(&self) -> Result<impl Fn(f64) -> f64 + use<>, Error> {
        let Lqr { time, b, q, r, s, .. } = &self.lqr;
        let reduced_q = s.as_ref().map_or(q.clone(), |s| q - s * inverse(r) * s.transpose());
        let check_min_eigenvalue = |name: &'static str, matrix: &Matrix| {
            let property = "positive definite for the Hessian-bound step";
            Some(symmetric_eigenvalues(matrix)?[0])
                .filter(|min| *min > 0.0)
                .ok_or(Error::Property { name, property })
        };
        check_min_eigenvalue("R", r)?;
        // Each letter is now a scalar bound on its matrix: from below for Q and Σ, and otherwise from above.
        let q = check_min_eigenvalue("Q", &reduced_q)?;
        let sigma = check_min_eigenvalue("Sigma", &self.initial_covariance)?;
        let c = self.structure.outputs.as_ref().map_or(Ok(1.0), spectral_norm)?;
        let b = spectral_norm(b)?;
        let r = spectral_norm(r)?;
        let time = *time;
        Ok(move |cost: f64| {
            let x = cost / sigma;
            let y = cost / q;
            let (m, xi) = match time {
                Time::Continuous => (r, 1.0 + (r + 2.0 * b * x) / q),
                Time::Discrete => (r + b * b * x, (r + b * b * x + x) / q),
            };
            c * c * y * (2.0 * m + 4.0 * xi * b * x)
        })
    }

    /// The free entries of `gain`, as a column.
    pub(super) fn gather_entries(&self, gain: &Matrix) -> Matrix {
        Matrix::from_fn(self.free_entries.len(), 1, |i, _| gain[self.free_entries[i]])
    }

    /// The gain whose free entries are the column `values`.
    pub(super) fn scatter_entries(&self, values: &Matrix) -> Matrix {
        let (row_count, column_count) = self.structure.get_gain_shape(&self.lqr.b);
        let mut gain = Matrix::zeros(row_count, column_count);
        for (entry, value) in self.free_entries.iter().zip(values.col_as_slice(0)) {
            gain[*entry] = *value;
        }
        gain
    }

    pub(super) fn build_gauss_newton_matrix(&self, point: &GainEvaluation) -> GaussNewtonMatrix {
        let output_covariance = match &self.structure.outputs {
            Some(c) => c * &point.y * c.transpose(),
            None => point.y.clone(),
        };
        let compute_entry = |row: usize, column: usize| {
            let (i, j) = self.free_entries[row];
            let (k, l) = self.free_entries[column];
            // The regularisation of the diagonal allows for linearly dependent outputs.
            2.0 * point.m[(i, k)]
                * output_covariance[(j, l)]
                * if row == column { 1.0 + 1e-13 } else { 1.0 }
        };
        let count = self.free_entries.len();
        if count <= MAX_DENSE_ENTRIES
            && let Ok(factorisation) = Matrix::from_fn(count, count, compute_entry).llt(Side::Lower)
        {
            return GaussNewtonMatrix::Dense(factorisation);
        }
        GaussNewtonMatrix::Diagonal(
            (0..count).map(|i| compute_entry(i, i).abs().max(f64::MIN_POSITIVE)).collect(),
        )
    }

    /// Applies the inverse of `matrix` to the free entries of `gradient`.
    pub(super) fn precondition(&self, matrix: &GaussNewtonMatrix, gradient: &Matrix) -> Matrix {
        let entries = self.gather_entries(gradient);
        self.scatter_entries(&match matrix {
            GaussNewtonMatrix::Dense(factorisation) => factorisation.solve(entries),
            GaussNewtonMatrix::Diagonal(weights) => {
                Matrix::from_fn(weights.len(), 1, |i, _| entries[(i, 0)] / weights[i])
            }
        })
    }

    pub(super) fn compute_gauss_newton_step(&self, point: &GainEvaluation) -> Matrix {
        self.precondition(&self.build_gauss_newton_matrix(point), &point.gradient)
    }

    /// The distance of `point` from stationarity, as the relative size of a Gauss–Newton step.
    ///
    /// Without a structure that is `‖M⁻¹E‖/‖K‖`, which is about the relative error of `K`. With one, it is
    /// the relative Newton decrement, which does not depend on the units.
    pub fn estimate_error(&self, point: &GainEvaluation) -> f64 {
        if !self.structure.is_full() {
            return point.compute_decrement(&self.compute_gauss_newton_step(point));
        }
        let step = inverse(&point.m) * &point.e;
        // The decrement takes over where the optimal gain is zero.
        (step.norm_l2() / point.k.norm_l2()).min(1e6 * point.compute_decrement(&step))
    }
}

impl GainEvaluation {
    /// `next.cost − self.cost`, by a formula without cancellation:
    /// `tr Y′(ΔᵀE + EᵀΔ + ΔᵀMΔ)`, with `Δ = K′ − K`.
    pub fn compute_cost_change(&self, next: &Self) -> f64 {
        let change = &next.k - &self.k;
        inner_product(&(&change * &next.y), &(&self.e * 2.0 + &self.m * change))
    }

    /// The square root of the relative cost decrease that the Gauss–Newton `step` predicts.
    fn compute_decrement(&self, step: &Matrix) -> f64 {
        (inner_product(step, &self.gradient).abs() / (2.0 * self.cost.abs()).max(f64::MIN_POSITIVE))
            .sqrt()
    }
}
