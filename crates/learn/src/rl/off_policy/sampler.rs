//! Sampling of actions, from an actor's outputs and standard normal noise.

use fearless_simd::prelude::*;
use trimtab_graph::Real;

use crate::nn::buffer::TILE;
use crate::nn::kernel::{Fused, list_column_offsets, load, splat, store};

/// The range of `log σ`.
pub(crate) const LOG_DEVIATION_RANGE: [f32; 2] = [-7.0, 1.0];
/// Keeps `log(1 − a²)` finite.
pub(crate) const SQUASH_EPSILON: f32 = 1e-6;

/// `½ log 2π`.
const HALF_LOG_TAU: f32 = 0.918_938_5;

#[derive(Clone, Copy)]
pub(super) enum Sampler {
    /// `tanh z + clip(σε)`, kept within ±1.
    Noisy { deviation: f32, clip: f32 },
    /// `tanh(μ + σε)`, for outputs that hold every `μ`, then every `log σ`.
    Squashed,
}

impl Sampler {
    pub(super) const DETERMINISTIC: Self = Self::Noisy { deviation: 0.0, clip: 0.0 };

    /// Overwrites the tile `noise` with actions. Returns their log-densities, which are zero for
    /// `Noisy`.
    #[inline(always)]
    pub(super) fn sample_actions<S: Simd>(
        self,
        simd: S,
        outputs: &[f32],
        sample_count: usize,
        noise: &mut [f32],
    ) -> [f32; TILE] {
        let one = splat(simd, 1.0);
        let mut log_densities = [0.0; TILE];
        for row in (0..noise.len()).step_by(TILE) {
            for offset in list_column_offsets::<S>(sample_count) {
                let z = load(simd, outputs, row + offset);
                let epsilon = load(simd, noise, row + offset);
                let action = match self {
                    Self::Noisy { deviation, clip } => {
                        let clipped_noise = (epsilon * one.splat(deviation))
                            .max(one.splat(-clip))
                            .min(one.splat(clip));
                        (z.tanh() + clipped_noise).max(-one).min(one)
                    }
                    Self::Squashed => {
                        let log_deviation =
                            clamp_log_deviation(load(simd, outputs, noise.len() + row + offset));
                        let action = log_deviation.exp().mul_add(epsilon, z).tanh();
                        let negative_log_gaussian = (one.splat(0.5) * epsilon)
                            .mul_add(epsilon, log_deviation + one.splat(HALF_LOG_TAU));
                        let log_jacobian = (one - action * action + one.splat(SQUASH_EPSILON)).ln();
                        store(
                            load(simd, &log_densities, offset)
                                - negative_log_gaussian
                                - log_jacobian,
                            &mut log_densities,
                            offset,
                        );
                        action
                    }
                };
                store(action, noise, row + offset);
            }
        }
        log_densities
    }
}

#[inline(always)]
pub(super) fn clamp_log_deviation<S: Simd>(log_deviation: Fused<S>) -> Fused<S> {
    log_deviation
        .max(log_deviation.splat(LOG_DEVIATION_RANGE[0]))
        .min(log_deviation.splat(LOG_DEVIATION_RANGE[1]))
}
