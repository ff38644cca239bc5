//! Deep deterministic policy gradient: the actor maximises the value of one critic.

use fearless_simd::prelude::*;
use trimtab_graph::Real;

use super::critics::{MinQ, TargetPolicy};
use super::replay::RecordLayout;
use super::sampler::Sampler;
use super::{Agent, UpdateWorkspace};
use crate::nn::buffer::TILE;
use crate::nn::kernel::{list_column_offsets, load, splat, store};
use crate::nn::network::Network;
use crate::nn::optimiser::{Loss, LossMetrics, Tile};
use crate::rl::iteration::{ACTOR_DIVERGED, IterationContext, IterationError};

/// The weight of the penalty on a saturated pre-activation.
pub(crate) const BOUND_PENALTY: f32 = 0.01;
/// Beyond this magnitude, the derivative of `tanh` is nearly zero.
pub(crate) const SATURATION_THRESHOLD: f32 = 2.5;

pub(super) fn update(
    agent: &mut Agent,
    workspace: &mut UpdateWorkspace,
    context: &IterationContext,
) -> Result<(), IterationError> {
    let target_policy = TargetPolicy {
        actor: &agent.target_actor,
        sampler: Sampler::DETERMINISTIC,
        temperature: 0.0,
    };
    agent.critics.fit(
        workspace,
        &target_policy,
        agent.normaliser.get_return_scaling(),
        context.get_learning_rate(),
    )?;
    update_actor(agent, workspace, context)
}

/// Takes one actor step against the first critic, then updates the target networks.
pub(super) fn update_actor(
    Agent { actor, target_actor, critics, .. }: &mut Agent,
    workspace: &mut UpdateWorkspace,
    context: &IterationContext,
) -> Result<(), IterationError> {
    let loss = DdpgActorLoss {
        layout: workspace.minibatch.layout,
        critic: critics.list_online_networks()[0],
    };
    actor
        .step(
            &workspace.minibatch.records(),
            &loss,
            &mut workspace.actor,
            context.get_learning_rate(),
        )
        .ok_or(ACTOR_DIVERGED)?;
    target_actor.soft_update(&actor.network, context.settings.tau as f32);
    critics.soft_update(context.settings.tau);
    Ok(())
}

/// `−Q(s, tanh z) + ½·BOUND_PENALTY·d²`, where `d` is how far `|z|` is beyond
/// [`SATURATION_THRESHOLD`].
pub(crate) struct DdpgActorLoss<'a> {
    pub(crate) layout: RecordLayout,
    pub(crate) critic: &'a Network,
}

impl Loss for DdpgActorLoss<'_> {
    type Scratch = MinQ;

    fn create_scratch(&self) -> MinQ {
        MinQ::new(&[self.critic], self.layout)
    }

    fn field_count(&self) -> usize {
        self.layout.observation_count
    }

    #[inline(always)]
    fn differentiate<S: Simd>(
        &self,
        simd: S,
        tile: &Tile,
        outputs: &mut [f32],
        _: &mut [f32],
        min_q: &mut MinQ,
    ) -> LossMetrics {
        Sampler::DETERMINISTIC.sample_actions(
            simd,
            outputs,
            tile.sample_count,
            min_q.actions_mut(),
        );
        let values = min_q.evaluate(simd, &[self.critic], tile.fields, tile.sample_count);
        let one = splat(simd, 1.0);
        let threshold = splat(simd, SATURATION_THRESHOLD);
        let mut loss = splat(simd, 0.0);
        for offset in list_column_offsets::<S>(tile.sample_count) {
            let weight = load(simd, tile.weights, offset);
            loss = loss - weight * load(simd, &values, offset);
            for index in (offset..outputs.len()).step_by(TILE) {
                let z = load(simd, outputs, index);
                let action = load(simd, min_q.actions_mut(), index);
                let excess = one.splat(BOUND_PENALTY) * (z - z.max(-threshold).min(threshold));
                store(
                    weight
                        * (excess
                            - (one - action * action) * load(simd, &min_q.action_gradients, index)),
                    outputs,
                    index,
                );
            }
        }
        LossMetrics { loss: loss.0.reduce_sum(), kl_divergence: 0.0 }
    }
}
