//! Confidence intervals of the fitted unknowns.

use trimtab_support::{Result, check_interrupted};

use super::normal_equations::ReducedEquations;
use super::shooting::{Shooting, Solution};
use crate::{Matrix, diagonal, inverse};

/// The sandwich estimator needs at least this many windows.
const MIN_WINDOW_COUNT: usize = 8;
const MAX_AUTOCORRELATION: f64 = 0.99;
/// The 97.5% quantile of the standard normal distribution.
const NORMAL_QUANTILE: f64 = 1.959_963_984_540_054;

/// The half-width of each unknown's 95% interval, or `None` if the log does not determine it.
///
/// With the normal matrix `N` and each window's gradient `g`, the covariance is the sandwich
/// `N⁻¹(Σ ggᵀ)N⁻¹`, which allows errors that are correlated within a window. With few windows it is
/// `σ²N⁻¹(1 + ρ)/(1 − ρ)`, for residuals of variance `σ²` and autocorrelation `ρ`. It is never below
/// `σ²N⁻¹`, because a window that dominates `N` has almost no gradient at the optimum.
pub(super) fn compute_half_widths(
    shooting: &Shooting,
    solution: &Solution,
) -> Result<Vec<Option<f64>>> {
    let grams = shooting.linearise(solution);
    check_interrupted(shooting.simulator.monitor)?;
    let k = solution.unknowns.len();
    let window_count = solution.windows.len();
    let mut normal = Matrix::zeros(k, k);
    let mut gradient_scatter = Matrix::zeros(k, k);
    for (gram, window) in grams.iter().zip(&solution.windows) {
        let equations = ReducedEquations::new(gram, window.locals.len(), 0.0);
        normal += &equations.normal;
        gradient_scatter += &equations.gradient * equations.gradient.transpose();
    }
    let noise_floor = shooting.estimate_noise_floor();
    let invert_with_ridge = |ridge: f64| {
        let ridge: Vec<_> = (0..k).map(|i| ridge * normal[(i, i)] + noise_floor).collect();
        inverse(&(&normal + diagonal(&ridge)))
    };
    let normal_inverse = invert_with_ridge(1e-11);
    let regularised_inverse = invert_with_ridge(1e-7);
    let residual_dof = shooting.count_degrees_of_freedom(solution);
    let white_covariance = &normal_inverse * (shooting.compute_cost(solution) / residual_dof);
    let (covariance, dof) = if window_count >= MIN_WINDOW_COUNT.max(2 * k) {
        let dof = (window_count - k) as f64;
        (&normal_inverse * gradient_scatter * &normal_inverse * (window_count as f64 / dof), dof)
    } else {
        let rho = compute_max_autocorrelation(shooting, solution);
        let inflation = (1.0 + rho) / (1.0 - rho);
        (&white_covariance * inflation, (residual_dof / inflation).max(1.0))
    };
    // Student's quantile, to first order in the reciprocal of the degrees of freedom.
    let quantile = NORMAL_QUANTILE + (NORMAL_QUANTILE.powi(3) + NORMAL_QUANTILE) / (4.0 * dof);
    let compute_half_width = |i: usize| {
        // The variance of an undetermined unknown depends on the ridge or on rounding errors.
        let is_determined = normal_inverse[(i, i)] < 1.5 * regularised_inverse[(i, i)]
            && normal_inverse[(i, i)] * noise_floor < 0.01;
        let deviation = covariance[(i, i)].max(white_covariance[(i, i)]).sqrt();
        is_determined.then_some(shooting.simulator.model.unknowns[i].scale * quantile * deviation)
    };
    Ok((0..k).map(compute_half_width).collect())
}

/// The largest lag-1 autocorrelation of any output's errors.
fn compute_max_autocorrelation(shooting: &Shooting, solution: &Solution) -> f64 {
    let errors = shooting.compute_errors(solution);
    let output_count = shooting.weights.len();
    let compute = |output: usize| {
        let series = errors.iter().skip(output).step_by(output_count);
        let products: f64 = series.clone().zip(series.clone().skip(1)).map(|(a, b)| a * b).sum();
        products / series.map(|error| error * error).sum::<f64>()
    };
    (0..output_count).map(compute).fold(0.0, f64::max).min(MAX_AUTOCORRELATION)
}
