//! Solves `min ½‖Uh − y‖² + λ‖Hankel(h)‖∗` by Douglas–Rachford splitting with Anderson acceleration.
//!
//! From the iterate `V`, one step soft-thresholds its singular values to get `X`, fits `h` to the
//! data and to `2X − V`, and adds the residual `Hankel(h) − X` to `V`. That residual is zero exactly
//! at the optimum.

use std::collections::VecDeque;

use faer::Side;
use faer::linalg::solvers::{Llt, Solve};

use super::MarkovParameters;
use super::algebra::{compute_singular_values, decompose_semidefinite, solve_positive_definite};
use super::markov::{build_hankel, sum_antidiagonals};
use crate::dense::inner_product;
use crate::error::check_matrix;
use crate::{Error, InterruptCheck, Matrix, diagonal, pseudo_inverse};

/// The number of earlier steps that the acceleration combines.
const HISTORY_LENGTH: usize = 10;
/// The penalty ρ at the maximum λ, relative to the curvature of the squared error.
const RELATIVE_PENALTY: f64 = 30.0;

/// A linear regression `Uh ≈ y` for an impulse response `h`.
#[derive(Clone, Debug)]
pub struct HankelRegression {
    /// The regressors, with a column for each lag and input.
    pub u: Matrix,
    /// The targets, with a column for each output.
    pub y: Matrix,
    /// The number of inputs.
    pub input_count: usize,
    /// The number of leading lags that the Hankel matrix excludes. An odd number must remain.
    pub skipped_lag_count: usize,
}

/// The solution of a [`HankelRegression`] for one λ.
#[derive(Clone, Debug)]
pub struct HankelFit {
    /// The impulse response `h`.
    pub markov: MarkovParameters,
    /// The value of the objective at `h`.
    pub objective: f64,
    /// The number of splitting steps.
    pub iterations: usize,
    /// Whether the residual met the tolerance.
    pub converged: bool,
}

impl HankelRegression {
    /// The minimum-norm least-squares solution, without the nuclear norm.
    ///
    /// # Errors
    /// If `u` is not finite.
    pub fn solve_least_squares(&self) -> Result<MarkovParameters, Error> {
        Ok(MarkovParameters {
            stacked: pseudo_inverse(&self.u)? * &self.y,
            input_count: self.input_count,
        })
    }

    /// `‖Uh − y‖²`.
    pub(super) fn compute_squared_error(&self, markov: &MarkovParameters) -> f64 {
        (&self.u * &markov.stacked - &self.y).squared_norm_l2()
    }

    fn build_hankel(&self, h: &Matrix) -> Matrix {
        build_hankel(h.get(self.skipped_lag_count * self.input_count.., ..), self.input_count)
    }

    /// The number of copies of each row of `h` in the Hankel matrix.
    fn count_multiplicities(&self) -> Vec<f64> {
        let lag_count = self.u.ncols() / self.input_count;
        (0..self.u.ncols())
            .map(|row| row / self.input_count)
            .map(|lag| (lag + 1).saturating_sub(self.skipped_lag_count).min(lag_count - lag) as f64)
            .collect()
    }

    /// The approximate λ above which the optimal Hankel matrix is zero.
    pub(super) fn compute_max_lambda(&self) -> Result<f64, Error> {
        let weights: Vec<_> =
            self.count_multiplicities().iter().map(|count| count.max(1.0).recip()).collect();
        let gradient = diagonal(&weights) * (self.u.transpose() * &self.y);
        crate::dense::spectral_norm(&self.build_hankel(&gradient))
    }

    /// Calls [`solve`](Self::solve) with up to 20,000 iterations. The default `tolerance` is 10⁻⁷.
    ///
    /// # Errors
    /// See [`solve`](Self::solve).
    pub fn solve_to_convergence(
        &self,
        lambda: f64,
        tolerance: Option<f64>,
        interrupted: InterruptCheck,
    ) -> Result<HankelFit, Error> {
        self.solve(lambda, tolerance.unwrap_or(1e-7), 20_000, interrupted)
    }

    /// Iterates until the residual is at most `tolerance` times the norm of the Hankel matrix, or
    /// for `max_iterations` steps.
    ///
    /// # Errors
    /// If the shapes are inconsistent, the data are not finite, `lambda` is not positive, or
    /// `interrupted` returns true.
    pub fn solve(
        &self,
        lambda: f64,
        tolerance: f64,
        max_iterations: usize,
        interrupted: InterruptCheck,
    ) -> Result<HankelFit, Error> {
        let splitting = Splitting::new(self, lambda)?;
        let mut current = splitting
            .evaluate(self.build_hankel(&splitting.factor.solve(&splitting.correlation)))?;
        let min_norm = 1e-6 * current.v.norm_l2();
        let is_converged = |iterate: &Iterate| {
            iterate.residual.norm_l2()
                <= tolerance * self.build_hankel(&iterate.h).norm_l2().max(min_norm)
        };
        let mut history = VecDeque::new();
        let mut iterations = 1;
        while iterations < max_iterations && !is_converged(&current) {
            if interrupted() {
                return Err(Error::Interrupted);
            }
            let trial = splitting.evaluate(extrapolate_iterate(&current, &history))?;
            iterations += 1;
            // An unaccelerated step never increases the residual, so fall back to one.
            if !history.is_empty() && trial.residual.norm_l2() > 2.0 * current.residual.norm_l2() {
                history.clear();
                continue;
            }
            let residual = &trial.residual - &current.residual;
            history.push_front(Difference { update: &trial.v - &current.v + &residual, residual });
            history.truncate(HISTORY_LENGTH);
            current = trial;
        }
        let nuclear_norm: f64 =
            compute_singular_values(&self.build_hankel(&current.h))?.iter().sum();
        let converged = is_converged(&current);
        let markov = MarkovParameters { stacked: current.h, input_count: self.input_count };
        let objective = 0.5 * self.compute_squared_error(&markov) + lambda * nuclear_norm;
        Ok(HankelFit { markov, objective, iterations, converged })
    }
}

/// A point `v` of the splitting, with the `h` and the residual that one step computes from it.
struct Iterate {
    v: Matrix,
    h: Matrix,
    residual: Matrix,
}

/// The change between two successive iterates.
struct Difference {
    /// The change of `v + residual`.
    update: Matrix,
    residual: Matrix,
}

/// The Anderson step: `v + residual`, minus the combination of `history` that best cancels the residual.
fn extrapolate_iterate(current: &Iterate, history: &VecDeque<Difference>) -> Matrix {
    let mut next = &current.v + &current.residual;
    let count = history.len();
    let lower_gram = Matrix::from_fn(count, count, |i, j| {
        let ridge_factor = if i == j { 1.0 + 1e-8 } else { 1.0 };
        if j > i {
            0.0
        } else {
            inner_product(&history[i].residual, &history[j].residual) * ridge_factor
        }
    });
    let products =
        Matrix::from_fn(count, 1, |i, _| inner_product(&history[i].residual, &current.residual));
    if let Some(weights) = solve_positive_definite(lower_gram.as_ref(), products.as_ref()) {
        for (Difference { update, .. }, weight) in history.iter().zip(weights.col_as_slice(0)) {
            faer::zip!(&mut next, update)
                .for_each(|faer::unzip!(next, update)| *next -= weight * update);
        }
    }
    next
}

/// The constants of the iteration for one λ.
struct Splitting<'a> {
    problem: &'a HankelRegression,
    /// `Uᵀy`.
    correlation: Matrix,
    /// The Cholesky factor of `UᵀU + ρHᵀH`, where `H` maps `h` to its Hankel matrix.
    factor: Llt<f64>,
    rho: f64,
    lambda: f64,
}

impl<'a> Splitting<'a> {
    fn new(problem: &'a HankelRegression, lambda: f64) -> Result<Self, Error> {
        let HankelRegression { u, y, input_count, skipped_lag_count } = problem;
        check_matrix("U", u, u.shape())?;
        check_matrix("y", y, (u.nrows(), y.ncols()))?;
        if *input_count == 0
            || !u.ncols().is_multiple_of(*input_count)
            || (u.ncols() / input_count).saturating_sub(*skipped_lag_count).is_multiple_of(2)
        {
            return Err(Error::Property { name: "U", property: "an odd number of lags wide" });
        }
        if !(lambda > 0.0 && lambda.is_finite()) {
            return Err(Error::Property { name: "λ", property: "positive" });
        }
        let mut normal = u.transpose() * u;
        let multiplicities = problem.count_multiplicities();
        let trace = normal.diagonal().column_vector().sum().max(f64::MIN_POSITIVE);
        let relative_lambda = lambda / problem.compute_max_lambda()?.max(lambda);
        // With a small λ, a small ρ lets `h` approach the least-squares solution sooner.
        let rho =
            RELATIVE_PENALTY * trace / multiplicities.iter().sum::<f64>() * relative_lambda.sqrt();
        for (i, count) in multiplicities.iter().enumerate() {
            normal[(i, i)] += rho * count.max(1e-9);
        }
        let factor = normal
            .llt(Side::Lower)
            .map_err(|_| Error::Property { name: "λ", property: "larger for these data" })?;
        Ok(Self { problem, correlation: u.transpose() * y, factor, rho, lambda })
    }

    fn evaluate(&self, v: Matrix) -> Result<Iterate, Error> {
        let HankelRegression { input_count, skipped_lag_count, .. } = *self.problem;
        let x = threshold_singular_values(&v, self.lambda / self.rho)?;
        let mut right_side = self.correlation.clone();
        let mut hankel_rows = right_side.get_mut(skipped_lag_count * input_count.., ..);
        hankel_rows += sum_antidiagonals((&x * 2.0 - &v).as_ref(), input_count) * self.rho;
        let h = self.factor.solve(right_side);
        let residual = self.problem.build_hankel(&h) - x;
        Ok(Iterate { v, h, residual })
    }
}

/// Subtracts `threshold` from each singular value of `v`, down to zero. It decomposes `vᵀv`, which
/// is inaccurate only for the small singular values that are removed.
fn threshold_singular_values(v: &Matrix, threshold: f64) -> Result<Matrix, Error> {
    if v.nrows() < v.ncols() {
        let transposed = threshold_singular_values(&v.transpose().to_owned(), threshold)?;
        return Ok(transposed.transpose().to_owned());
    }
    let (vectors, singular_values) = decompose_semidefinite(&(v.transpose() * v))?;
    let retained = singular_values.into_iter().filter(|value| *value > threshold);
    let factors: Vec<_> = retained.map(|value| 1.0 - threshold / value).collect();
    let basis = vectors.get(.., v.ncols() - factors.len()..);
    Ok(v * basis * diagonal(&factors) * basis.transpose())
}
