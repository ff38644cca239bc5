//! The update of parameter estimates from a gradient, with the modifications that prevent drift.

use serde::Deserialize;
use trimtab_graph::{Expr, ExprMatrix};
use trimtab_linear::flatten_rows;
use trimtab_sim::ControllerBuilder;

use super::Bounds;

/// The order of the differential equation of the estimates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TunerOrder {
    /// The estimates are the integral of the gradient: (2.26), (4.10).
    FirstOrder,
    /// The estimates are that integral, low-pass filtered: (3.8), (4.24)–(4.25).
    #[default]
    HighOrder,
}

/// The order and the robustness modifications of an adaptive law.
#[derive(Clone, Copy, Debug)]
pub struct Tuner {
    /// The order of the update.
    pub order: TunerOrder,
    /// Whether the estimates are projected on their [`Bounds`].
    pub projection: bool,
    /// The error norm below which adaptation pauses.
    pub dead_zone: f64,
    /// σ-modification: the rate, in 1/s, at which the estimates leak towards their nominal values.
    pub sigma: f64,
    /// e-modification: an additional leakage rate, for each unit of the error norm.
    pub e_modification: f64,
}

impl Default for Tuner {
    fn default() -> Self {
        Self {
            order: TunerOrder::default(),
            projection: true,
            dead_zone: 0.0,
            sigma: 0.0,
            e_modification: 0.0,
        }
    }
}

/// The state of a [`Tuner`].
#[derive(Clone)]
pub struct Estimate {
    /// `Θ`, the estimates that the control law uses.
    pub theta: ExprMatrix,
    /// `Ξ`, the integral of the gradient.
    pub xi: ExprMatrix,
}

impl Estimate {
    /// Adds `Θ` and `Ξ` to the controller state, both starting at `bounds.nominal`.
    pub(super) fn add_state(builder: &mut ControllerBuilder, bounds: &Bounds) -> Self {
        let (rows, columns) = bounds.nominal.shape();
        let initial = flatten_rows(&bounds.nominal);
        let mut add_matrix = || ExprMatrix::new(rows, columns, builder.add_state(&initial));
        Self { theta: add_matrix(), xi: add_matrix() }
    }

    pub(super) fn set_next_state(&self, builder: &mut ControllerBuilder, next: &Self) {
        builder.set_next_state(self.theta.entries(), next.theta.entries());
        builder.set_next_state(self.xi.entries(), next.xi.entries());
    }
}

/// The input of a tuner for one period. `Ξ` changes by the outer product `scaled_error·regressorᵀ`.
pub(super) struct GradientStep<'a> {
    pub(super) period: f64,
    pub(super) scaled_error: &'a [Expr],
    pub(super) regressor: &'a [Expr],
    pub(super) error_norm: Expr,
    /// The rate at which `Θ` approaches `Ξ`, in 1/s.
    pub(super) filter_rate: Expr,
}

impl Tuner {
    /// `estimate` after one period.
    ///
    /// Rates are applied by their exact exponentials, since they may be far above `1/period`. That also keeps
    /// `Θ` between its previous value and `Ξ`, and so within `bounds`.
    pub(super) fn advance(
        &self,
        estimate: &Estimate,
        step: &GradientStep,
        bounds: &Bounds,
    ) -> Estimate {
        let GradientStep { period, scaled_error, regressor, error_norm, filter_rate } = step;
        let compute_decay = |rate: &Expr| (-*period * rate).max(-80.0).exp();
        let is_adapting = if self.dead_zone > 0.0 {
            Expr::from(self.dead_zone).less(error_norm)
        } else {
            1.0.into()
        };
        let leakage = 1.0 - compute_decay(&(self.sigma + self.e_modification * error_norm));
        let error: Vec<_> = scaled_error.iter().map(|error| &is_adapting * error).collect();
        let (rows, columns) = estimate.xi.shape();
        let xi = ExprMatrix::from_fn(rows, columns, |i, j| {
            let xi = &estimate.xi[(i, j)];
            let next = xi + &error[i] * &regressor[j] - &leakage * (xi - bounds.nominal[(i, j)]);
            if self.projection { next.clamp(bounds.low[(i, j)], bounds.high[(i, j)]) } else { next }
        });
        let filter_decay = match self.order {
            TunerOrder::FirstOrder => 0.0.into(),
            TunerOrder::HighOrder => compute_decay(filter_rate),
        };
        let theta = ExprMatrix::from_fn(rows, columns, |i, j| {
            &xi[(i, j)] + (&estimate.theta[(i, j)] - &xi[(i, j)]) * &filter_decay
        });
        Estimate { theta, xi }
    }
}
