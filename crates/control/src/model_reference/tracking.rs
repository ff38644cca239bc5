//! One period of the direct adaptive law with magnitude saturation, (4.34)–(4.41).

use trimtab_graph::{Expr, dot};
use trimtab_linear::DiscreteSystem;
use trimtab_sim::Interval;

use super::tuner::GradientStep;
use super::{Bounds, Estimate, Gains, Tuner};
use crate::{add, clamp_vector, multiply, subtract};

/// The state of a [`TrackingLaw`].
#[derive(Clone)]
pub struct TrackingState {
    /// The estimate of `Θ̄ = [Θ̂, −Kₐ]`.
    pub estimate: Estimate,
    /// `eₐ`, the part of the tracking error that saturation explains.
    pub e_a: Vec<Expr>,
    /// The saturation error `Δu = u − u_c` at the previous step.
    pub delta_u: Vec<Expr>,
}

/// The adaptive law that drives the error of `ė = A_H e + BΛ[u − ΘΦ]` (4.20) to zero.
pub struct TrackingLaw<'a> {
    /// The sampled linear plant.
    pub plant: &'a DiscreteSystem,
    /// The sampling period, in seconds.
    pub period: f64,
    /// The order and the modifications of the update.
    pub tuner: Tuner,
    /// The feedback and the adaptation constants.
    pub gains: &'a Gains,
    /// The box that the estimates are projected on.
    pub bounds: &'a Bounds,
    /// The limits of each input.
    pub limits: &'a [Interval],
}

impl TrackingLaw<'_> {
    /// The command `u_c` before saturation, and the next state, for the error `e` and the regressor `phi`.
    pub fn step(
        &self,
        state: &TrackingState,
        e: &[Expr],
        phi: &[Expr],
    ) -> (Vec<Expr>, TrackingState) {
        let Gains { feedback, p, gamma, beta, mu, .. } = self.gains;
        let e_u = subtract(e, &state.e_a);
        let regressor = [phi, &state.delta_u].concat();
        // Ξ̇ = −γ BᵀPeᵤ Φ̄ᵀ and Θ̄̇ = −β (Θ̄ − Ξ)(1 + μ Φ̄ᵀΦ̄). The sampled B contains the factor `period`.
        let step = GradientStep {
            period: self.period,
            scaled_error: &multiply(&(self.plant.b.transpose() * p * -gamma), &e_u),
            error_norm: dot(&e_u, &e_u).sqrt(),
            filter_rate: *beta * (1.0 + *mu * dot(&regressor, &regressor)),
            regressor: &regressor,
        };
        let estimate = self.tuner.advance(&state.estimate, &step, self.bounds);

        let rows = (0..self.limits.len()).map(|i| estimate.theta.row(i).split_at(phi.len()));
        let u_c: Vec<_> = rows.clone().map(|(theta, _)| dot(theta, phi)).collect();
        let delta_u = subtract(&clamp_vector(self.limits, &u_c), &u_c);

        // ėₐ = A_H eₐ + B Kₐ Δu (4.38).
        let k_a_delta_u: Vec<_> = rows.map(|(_, minus_k_a)| -dot(minus_k_a, &delta_u)).collect();
        let e_a = add(
            &multiply(&self.plant.closed_loop(feedback), &state.e_a),
            &multiply(&self.plant.b, &k_a_delta_u),
        );
        (u_c, TrackingState { estimate, e_a, delta_u })
    }
}
