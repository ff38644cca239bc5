//! The estimator for an algebraic relation `y = Θφ`, (2.22)–(2.26) and (3.8).

use trimtab_graph::{Expr, dot};

use super::tuner::GradientStep;
use super::{Bounds, Estimate, Tuner};
use crate::subtract;

/// Gradient descent on `L = ½‖Θφ − y‖²`, normalised by `N = 1 + φᵀφ`.
///
/// The first-order tuner is `Θ̇ = −γ∇L/N`, and the high-order tuner is `Θ̈ + βΘ̇ = −γβ∇L/N`.
pub struct AlgebraicEstimator<'a> {
    /// The sampling period, in seconds.
    pub period: f64,
    /// The order and the modifications of the update.
    pub tuner: Tuner,
    /// γ, in 1/s.
    pub gamma: f64,
    /// β, in 1/s.
    pub beta: f64,
    /// The box that the estimates are projected on.
    pub bounds: &'a Bounds,
}

impl AlgebraicEstimator<'_> {
    /// Updates `estimate` with the sample `(y, phi)`.
    pub fn step(&self, estimate: &Estimate, y: &[Expr], phi: &[Expr]) -> Estimate {
        let error = subtract(&estimate.theta.multiply_vector(phi), y);
        // 1 − exp(−γ·period) is γ·period for a short period, and does not overshoot for a long one.
        let step_size = (1.0 - (-self.gamma * self.period).exp()) / (1.0 + dot(phi, phi));
        let step = GradientStep {
            period: self.period,
            scaled_error: &error.iter().map(|error| -(&step_size * error)).collect::<Vec<_>>(),
            regressor: phi,
            error_norm: dot(&error, &error).sqrt(),
            filter_rate: self.beta.into(),
        };
        self.tuner.advance(estimate, &step, self.bounds)
    }
}
