//! One or two estimates of `Q(s, a)`, and their target networks. Their outputs are normalised.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use trimtab_graph::detect_simd_level;
use trimtab_sim::Stream;

use super::replay::RecordLayout;
use super::sampler::Sampler;
use super::{Agent, CHUNK_SIZE, UpdateWorkspace};
use crate::nn::buffer::{Buffer, TILE, pad_to_line};
use crate::nn::network::{Network, Workspace};
use crate::nn::optimiser::TrainableNetwork;
use crate::nn::scaling::Scaling;
use crate::nn::squared_error::SquaredError;
use crate::nn::transpose::records_to_tile;
use crate::rl::iteration::{CRITIC_DIVERGED, IterationError};
use crate::{Algorithm, Settings};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Critics {
    #[serde(rename = "learners")]
    online: Vec<TrainableNetwork>,
    targets: Vec<Network>,
}

/// The policy that chooses the next action `a′` in a TD target, and the entropy weight α.
pub(super) struct TargetPolicy<'a> {
    pub(super) actor: &'a Network,
    pub(super) sampler: Sampler,
    pub(super) temperature: f32,
}

impl Critics {
    pub(super) fn new(settings: &Settings, layout: RecordLayout, stream: &mut Stream) -> Self {
        let critic_count = if settings.algorithm == Algorithm::Ddpg { 1 } else { 2 };
        let widths = settings.list_widths(layout.reward(), 1);
        let targets: Vec<_> = (0..critic_count)
            .map(|_| Network::new(&widths, settings.activation, 0.3, &[], stream))
            .collect();
        Self { online: targets.iter().cloned().map(TrainableNetwork::new).collect(), targets }
    }

    pub(super) fn list_online_networks(&self) -> Vec<&Network> {
        self.online.iter().map(|critic| &critic.network).collect()
    }

    pub(super) fn networks_mut(&mut self) -> impl Iterator<Item = &mut Network> {
        self.online.iter_mut().map(|critic| &mut critic.network).chain(&mut self.targets)
    }

    /// Takes one gradient step of each critic towards `y = r + γ(min Q′(s′, a′) − α log π(a′|s′))`.
    pub(super) fn fit(
        &mut self,
        workspace: &mut UpdateWorkspace,
        target_policy: &TargetPolicy,
        scaling: Scaling,
        learning_rate: f32,
    ) -> Result<(), IterationError> {
        let UpdateWorkspace { minibatch, targets, critics: gradient_workspaces, .. } = workspace;
        let layout = minibatch.layout;
        let chunks = minibatch
            .records
            .par_chunks_mut(CHUNK_SIZE * pad_to_line(layout.field_count()))
            .zip(targets);
        chunks.for_each(|(records, td_targets)| {
            dispatch!(detect_simd_level(), simd => {
                td_targets.compute(simd, records, &self.targets, target_policy, scaling)
            })
        });

        let records = minibatch.records();
        let loss = SquaredError { first_target: layout.reward(), scalings: &[scaling] };
        let online = self.online.par_iter_mut().zip(gradient_workspaces);
        online
            .try_for_each(|(critic, gradient_workspaces)| {
                critic.step(&records, &loss, gradient_workspaces, learning_rate).map(drop)
            })
            .ok_or(CRITIC_DIVERGED)
    }

    pub(super) fn soft_update(&mut self, tau: f64) {
        self.targets
            .iter_mut()
            .zip(&self.online)
            .for_each(|(target, critic)| target.soft_update(&critic.network, tau as f32));
    }
}

/// Per-thread workspace for TD targets.
pub(super) struct TdTargets {
    layout: RecordLayout,
    fields: Buffer,
    actor: Workspace,
    critic: Workspace,
}

impl TdTargets {
    pub(super) fn new(agent: &Agent, layout: RecordLayout) -> Self {
        let actor = agent.actor.network.create_workspace();
        let critic = agent.critics.targets[0].create_workspace();
        Self { layout, fields: Buffer::zero_tile(layout.noise()), actor, critic }
    }

    /// Overwrites the reward of each record with its TD target.
    #[inline(always)]
    fn compute<S: Simd>(
        &mut self,
        simd: S,
        records: &mut [f32],
        critics: &[Network],
        target_policy: &TargetPolicy,
        scaling: Scaling,
    ) {
        let layout = self.layout;
        let stride = pad_to_line(self.layout.field_count());
        for records in records.chunks_mut(TILE * stride) {
            let sample_count = records.len() / stride;
            records_to_tile(simd, &records.chunks(stride).collect::<Vec<_>>(), &mut self.fields);
            let next = &mut self.fields[layout.next_observation() * TILE..];
            let outputs = target_policy.actor.forward(simd, next, sample_count, &mut self.actor);
            let log_densities = target_policy.sampler.sample_actions(
                simd,
                outputs,
                sample_count,
                &mut next[layout.observation_count * TILE..],
            );
            let mut min_q = [f32::INFINITY; TILE];
            for critic in critics {
                for (min_q, value) in
                    min_q.iter_mut().zip(critic.forward(simd, next, sample_count, &mut self.critic))
                {
                    *min_q = if *min_q < *value { *min_q } else { *value };
                }
            }
            for (i, record) in records.chunks_mut(stride).enumerate() {
                record[layout.reward()] += record[layout.bootstrap_weight()]
                    * (scaling.unscale(min_q[i]) - target_policy.temperature * log_densities[i]);
            }
        }
    }
}

/// Per-thread workspace for min Q and ∂Q/∂a.
pub(crate) struct MinQ {
    observation_count: usize,
    input: Buffer,
    workspaces: Vec<Workspace>,
    /// `∂ min Q/∂a`, after [`evaluate`](Self::evaluate).
    pub(super) action_gradients: Buffer,
}

impl MinQ {
    pub(super) fn new(critics: &[&Network], layout: RecordLayout) -> Self {
        let input = Buffer::zero_tile(layout.reward());
        let action_gradients = Buffer::zero_tile(layout.action_count);
        Self {
            observation_count: layout.observation_count,
            input,
            workspaces: critics.iter().map(|critic| critic.create_workspace()).collect(),
            action_gradients,
        }
    }

    /// The tile of the actions at which to evaluate the critics.
    pub(super) fn actions_mut(&mut self) -> &mut [f32] {
        &mut self.input[self.observation_count * TILE..]
    }

    /// Returns `min Q` for the observations in `fields`, and computes its action gradients.
    #[inline(always)]
    pub(super) fn evaluate<S: Simd>(
        &mut self,
        simd: S,
        critics: &[&Network],
        fields: &[f32],
        sample_count: usize,
    ) -> [f32; TILE] {
        self.input[..self.observation_count * TILE]
            .copy_from_slice(&fields[..self.observation_count * TILE]);
        let mut min_q = [f32::INFINITY; TILE];
        let mut argmin = [0; TILE];
        for ((critic, workspace), index) in critics.iter().zip(&mut self.workspaces).zip(0_u32..) {
            let values = &critic.forward(simd, &self.input, sample_count, workspace)[..TILE];
            for i in 0..TILE {
                (min_q[i], argmin[i]) =
                    if min_q[i] < values[i] { (min_q[i], argmin[i]) } else { (values[i], index) };
            }
        }
        self.action_gradients.fill(0.0);
        for ((critic, workspace), index) in critics.iter().zip(&mut self.workspaces).zip(0_u32..) {
            workspace
                .output_mut()
                .iter_mut()
                .zip(argmin)
                .for_each(|(gradient, argmin)| *gradient = f32::from(argmin == index));
            critic.backward_to_inputs(
                simd,
                self.observation_count,
                sample_count,
                workspace,
                &mut self.action_gradients,
            );
        }
        min_q
    }
}
