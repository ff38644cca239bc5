//! Soft actor–critic: the actor maximises `Q` plus its entropy, whose weight α is learned.

use fearless_simd::prelude::*;
use trimtab_graph::Real;

use super::critics::{MinQ, TargetPolicy};
use super::replay::RecordLayout;
use super::sampler::{SQUASH_EPSILON, Sampler, clamp_log_deviation};
use super::{Agent, UpdateWorkspace};
use crate::nn::buffer::TILE;
use crate::nn::kernel::{list_column_offsets, load, splat, store};
use crate::nn::network::Network;
use crate::nn::optimiser::{Loss, LossMetrics, Tile};
use crate::rl::iteration::{ACTOR_DIVERGED, IterationContext, IterationError};

pub(super) fn update(
    Agent { actor, critics, normaliser, rewards, .. }: &mut Agent,
    workspace: &mut UpdateWorkspace,
    context: &IterationContext,
) -> Result<(), IterationError> {
    let temperature = Real::exp(actor.network.free_parameters()[0]) / rewards.to_scaling().gain;
    let target_policy =
        TargetPolicy { actor: &actor.network, sampler: Sampler::Squashed, temperature };
    let scaling = normaliser.get_return_scaling();
    critics.fit(workspace, &target_policy, scaling, context.get_learning_rate())?;

    let loss = SacActorLoss {
        layout: workspace.minibatch.layout,
        critics: &critics.list_online_networks(),
        temperature: temperature * scaling.gain,
    };
    actor
        .step(
            &workspace.minibatch.records(),
            &loss,
            &mut workspace.actor,
            context.get_learning_rate(),
        )
        .ok_or(ACTOR_DIVERGED)?;
    critics.soft_update(context.settings.tau);
    Ok(())
}

/// `α log π(a|s) − min Q(s, a)`, for `a = tanh(μ + σε)`.
///
/// The free parameter is `log α`. It rises while the entropy is under −1 for each entry of the
/// action.
pub(crate) struct SacActorLoss<'a> {
    pub(crate) layout: RecordLayout,
    pub(crate) critics: &'a [&'a Network],
    /// α, in the units of the critics' outputs.
    pub(crate) temperature: f32,
}

impl Loss for SacActorLoss<'_> {
    type Scratch = MinQ;

    fn create_scratch(&self) -> MinQ {
        MinQ::new(self.critics, self.layout)
    }

    fn field_count(&self) -> usize {
        self.layout.field_count()
    }

    #[inline(always)]
    fn differentiate<S: Simd>(
        &self,
        simd: S,
        tile: &Tile,
        outputs: &mut [f32],
        free_gradient: &mut [f32],
        min_q: &mut MinQ,
    ) -> LossMetrics {
        let noise = &tile.fields[self.layout.noise() * TILE..];
        min_q.actions_mut().copy_from_slice(noise);
        let log_densities =
            Sampler::Squashed.sample_actions(simd, outputs, tile.sample_count, min_q.actions_mut());
        let values = min_q.evaluate(simd, self.critics, tile.fields, tile.sample_count);

        let zero = splat(simd, 0.0);
        let one = splat(simd, 1.0);
        let alpha = splat(simd, self.temperature);
        let mut loss = zero;
        let mut entropy_excess = zero;
        for offset in list_column_offsets::<S>(tile.sample_count) {
            let weight = load(simd, tile.weights, offset);
            let log_density = load(simd, &log_densities, offset);
            loss = weight.mul_add(alpha * log_density - load(simd, &values, offset), loss);
            entropy_excess = weight
                .mul_add(zero.splat(self.layout.action_count as f32) - log_density, entropy_excess);
            for index in (offset..noise.len()).step_by(TILE) {
                let action = load(simd, min_q.actions_mut(), index);
                let raw_log_deviation = load(simd, outputs, noise.len() + index);
                let tanh_derivative = one - action * action;
                let mean_gradient = weight
                    * tanh_derivative
                    * (alpha * (action + action) / (tanh_derivative + zero.splat(SQUASH_EPSILON))
                        - load(simd, &min_q.action_gradients, index));
                let log_deviation_gradient = mean_gradient
                    * clamp_log_deviation(raw_log_deviation).exp()
                    * load(simd, noise, index)
                    - weight * alpha;
                store(mean_gradient, outputs, index);
                // Outside the bounds of log σ, only a gradient that leads back inside is kept.
                let restoring_sign = (raw_log_deviation - clamp_log_deviation(raw_log_deviation))
                    * log_deviation_gradient;
                store(
                    restoring_sign.if_less(zero, zero, log_deviation_gradient),
                    outputs,
                    noise.len() + index,
                );
            }
        }
        free_gradient[0] += entropy_excess.0.reduce_sum();
        LossMetrics { loss: loss.0.reduce_sum(), kl_divergence: 0.0 }
    }
}
