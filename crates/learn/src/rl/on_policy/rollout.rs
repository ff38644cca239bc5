//! Rollouts of a stochastic policy, with generalised advantage estimates.

use fearless_simd::prelude::*;
use rand::RngExt;
use rand_distr::StandardNormal;
use trimtab_graph::{Batch, Real};
use trimtab_sim::{Stream, Transition};

use crate::nn::buffer::{Buffer, TILE, pad_to_line};
use crate::nn::inference::InferenceNetwork;
use crate::nn::network::Network;
use crate::nn::scaling::{MomentAccumulator, Moments, Scaling, normalise};
use crate::nn::transpose::{records_to_tile, tile_to_records};
use crate::rl::environment::MonitoredEnvironment;
use crate::rl::policy::ActionHead;

/// The field indices of a record: the normalised observation, the return, the advantage, the action
/// and the actor's outputs.
///
/// A discrete action is one-hot, and its outputs are stored as log-probabilities.
#[derive(Clone, Copy)]
pub(crate) struct RecordLayout {
    pub(crate) observation_count: usize,
    pub(crate) output_count: usize,
}

impl RecordLayout {
    pub(crate) fn target(self) -> usize {
        self.observation_count
    }
    pub(crate) fn advantage(self) -> usize {
        self.observation_count + 1
    }
    pub(crate) fn action(self, index: usize) -> usize {
        self.observation_count + 2 + index
    }
    pub(crate) fn output(self, index: usize) -> usize {
        self.action(self.output_count + index)
    }
    pub(crate) fn field_count(self) -> usize {
        self.output(self.output_count)
    }
}

/// The networks and settings that are fixed during a rollout.
pub(crate) struct RolloutContext<'a> {
    /// For continuous actions, its free parameters are the log standard deviations.
    pub(crate) actor: &'a Network,
    pub(crate) head: &'a ActionHead,
    pub(crate) critic: &'a Network,
    pub(crate) observation_scalings: &'a [Scaling],
    pub(crate) value_scaling: Scaling,
    pub(crate) discount: f32,
    pub(crate) gae_lambda: f32,
}

/// The moments of one rollout.
pub(crate) struct RolloutMoments {
    pub(crate) observations: Vec<Moments>,
    pub(crate) returns: Moments,
    pub(crate) advantages: Moments,
}

/// The buffers for one environment's rollouts. Samples are ordered by step, then by lane.
pub(crate) struct RolloutCollector {
    layout: RecordLayout,
    /// One record per sample.
    records: Buffer,
    /// The normalised observations after each truncated episode, then after the last step of each
    /// lane.
    bootstrap_observations: Vec<f32>,
    /// The index of the last sample of each truncated episode.
    truncated: Vec<usize>,
    rewards: Vec<f32>,
    /// 1 if the episode continues after the sample, else 0.
    continues: Vec<f32>,
    is_idle: Vec<bool>,
}

impl RolloutCollector {
    pub(crate) fn new(layout: RecordLayout, sample_count: usize) -> Self {
        Self {
            layout,
            records: Buffer::zeros(sample_count * pad_to_line(layout.field_count())),
            bootstrap_observations: Vec::new(),
            truncated: Vec::new(),
            rewards: vec![0.0; sample_count],
            continues: vec![0.0; sample_count],
            is_idle: vec![false; sample_count],
        }
    }

    /// The records of the last rollout, without those of idle lanes.
    pub(crate) fn records(&self) -> impl Iterator<Item = &[f32]> {
        let records = self.records.chunks_exact(pad_to_line(self.layout.field_count()));
        records.zip(&self.is_idle).filter(|(_, is_idle)| !**is_idle).map(|(record, _)| record)
    }

    #[inline(always)]
    pub(crate) fn collect<S: Simd>(
        &mut self,
        simd: S,
        environment: &mut MonitoredEnvironment,
        context: &RolloutContext,
        stream: &mut Stream,
    ) -> RolloutMoments {
        let layout = self.layout;
        let lane_count = environment.lane_count();
        let stride = pad_to_line(self.layout.field_count());
        let mut actor = InferenceNetwork::new(context.actor, lane_count);
        let mut fields = Buffer::zero_tile(layout.field_count());
        let standard_deviations: Vec<_> =
            context.actor.free_parameters().iter().map(|log| Real::exp(*log)).collect();
        let mut observation_moments = MomentAccumulator::new(layout.observation_count);
        self.bootstrap_observations.clear();
        self.truncated.clear();
        self.is_idle.fill(false);

        for start in (0..self.rewards.len()).step_by(lane_count) {
            observation_moments.add_batch(environment.observations());
            for first in (0..lane_count).step_by(TILE) {
                let sample_count = TILE.min(lane_count - first);
                normalise(
                    environment.observations(),
                    first,
                    context.observation_scalings,
                    &mut fields,
                );
                let outputs = actor.forward(simd, &fields, sample_count);
                let (action_tile, output_tile) =
                    fields[layout.action(0) * TILE..].split_at_mut(layout.output_count * TILE);
                for (output_tile, outputs) in
                    output_tile.as_chunks_mut::<TILE>().0.iter_mut().zip(outputs.as_chunks().0)
                {
                    *output_tile = *outputs;
                }
                let actions = &mut environment.actions;
                let lane_range = first..first + sample_count;
                match context.head {
                    ActionHead::Categorical(entries) => sample_categorical(
                        entries,
                        output_tile,
                        action_tile,
                        actions,
                        lane_range,
                        stream,
                    ),
                    _ => sample_gaussian(
                        &standard_deviations,
                        output_tile,
                        action_tile,
                        actions,
                        lane_range,
                        stream,
                    ),
                }
                tile_to_records(
                    simd,
                    &fields,
                    sample_count,
                    &mut self.records[(start + first) * stride..],
                    stride,
                );
            }

            self.record_transition(start, environment.step(), context);
        }
        (0..lane_count).for_each(|lane| {
            self.push_bootstrap_observation(environment.observations(), lane, context)
        });
        let (returns, advantages) = self.estimate_advantages(simd, lane_count, context);
        RolloutMoments { observations: observation_moments.take(), returns, advantages }
    }

    /// Stores the rewards and episode ends of the step whose first sample has the index `start`.
    #[inline(always)]
    fn record_transition(
        &mut self,
        start: usize,
        transition: &Transition,
        context: &RolloutContext,
    ) {
        for (lane, (reward, end)) in
            transition.rewards.iter().zip(&transition.episode_ends).enumerate()
        {
            self.rewards[start + lane] = *reward;
            self.continues[start + lane] = f32::from(end.is_none());
            if end.is_some_and(|end| end.truncated) {
                self.truncated.push(start + lane);
                self.push_bootstrap_observation(&transition.last_observations, lane, context);
            }
        }
        transition.idle_lanes.iter().for_each(|lane| self.is_idle[start + lane] = true);
    }

    fn push_bootstrap_observation(
        &mut self,
        observations: &Batch,
        lane: usize,
        context: &RolloutContext,
    ) {
        let pairs = observations.lane(lane).zip(context.observation_scalings);
        self.bootstrap_observations
            .extend(pairs.map(|(value, scaling)| scaling.apply_clipped(value)));
        self.bootstrap_observations.resize(pad_to_line(self.bootstrap_observations.len()), 0.0);
    }

    /// Stores the returns and advantages in the records, and returns the moments of each.
    ///
    /// `Aₜ = δₜ + γλAₜ₊₁` with `δₜ = rₜ + γV(sₜ₊₁) − V(sₜ)`. Nothing is bootstrapped after a
    /// termination.
    #[inline(always)]
    fn estimate_advantages<S: Simd>(
        &mut self,
        simd: S,
        lane_count: usize,
        context: &RolloutContext,
    ) -> (Moments, Moments) {
        let layout = self.layout;
        let sample_count = self.rewards.len();
        let stride = pad_to_line(self.layout.field_count());
        let RolloutContext { discount, gae_lambda, .. } = *context;
        let mut values = context.compute_values(simd, self.records.chunks(stride));
        let bootstrap_values = context.compute_values(
            simd,
            self.bootstrap_observations.chunks(pad_to_line(layout.observation_count)),
        );
        self.truncated
            .iter()
            .zip(&bootstrap_values)
            .for_each(|(sample, value)| self.rewards[*sample] += discount * value);
        values.extend(&bootstrap_values[self.truncated.len()..]);

        let mut returns = vec![0.0; sample_count];
        let mut advantages = vec![0.0; sample_count + lane_count];
        for (i, record) in self.records.chunks_mut(stride).enumerate().rev() {
            let future = self.continues[i]
                * (values[i + lane_count] + gae_lambda * advantages[i + lane_count]);
            // A zero advantage keeps an idle lane from distorting the scalings.
            returns[i] =
                if self.is_idle[i] { values[i] } else { self.rewards[i] + discount * future };
            advantages[i] = returns[i] - values[i];
            record[layout.target()] = returns[i];
            record[layout.advantage()] = advantages[i];
        }
        let mut return_moments = Moments::default();
        let mut advantage_moments = Moments::default();
        for (returns, advantages) in
            returns.chunks(TILE).zip(advantages[..sample_count].chunks(TILE)).rev()
        {
            return_moments.merge(Moments::from_values(returns));
            advantage_moments.merge(Moments::from_values(advantages));
        }
        (return_moments, advantage_moments)
    }
}

impl RolloutContext<'_> {
    #[inline(always)]
    fn compute_values<'r, S: Simd>(
        &self,
        simd: S,
        records: impl Iterator<Item = &'r [f32]>,
    ) -> Vec<f32> {
        let mut input = Buffer::zero_tile(self.observation_scalings.len());
        let mut workspace = self.critic.create_workspace();
        let records: Vec<_> = records.collect();
        let mut values = Vec::new();
        for records in records.chunks(TILE) {
            records_to_tile(simd, records, &mut input);
            let scaled = self.critic.forward(simd, &input, records.len(), &mut workspace);
            values.extend(
                scaled[..records.len()].iter().map(|scaled| self.value_scaling.unscale(*scaled)),
            );
        }
        values
    }
}

/// Samples Gaussian actions around `means`, into the tile `action_tile` and into `lane_range` of
/// `actions`.
#[inline(always)]
fn sample_gaussian(
    standard_deviations: &[f32],
    means: &[f32],
    action_tile: &mut [f32],
    actions: &mut Batch,
    lane_range: std::ops::Range<usize>,
    stream: &mut Stream,
) {
    for (row, deviation) in standard_deviations.iter().enumerate() {
        for (offset, action) in (row * TILE..).zip(&mut actions.row_mut(row)[lane_range.clone()]) {
            *action = means[offset] + deviation * stream.sample::<f32, _>(StandardNormal);
            action_tile[offset] = *action;
        }
    }
}

/// Samples one value of each action entry, and converts `logits` to log-probabilities.
fn sample_categorical(
    entries: &[Vec<f64>],
    logits: &mut [f32],
    action_tile: &mut [f32],
    actions: &mut Batch,
    lane_range: std::ops::Range<usize>,
    stream: &mut Stream,
) {
    action_tile.fill(0.0);
    for (column, lane) in lane_range.enumerate() {
        let mut first = 0;
        for (row, values) in entries.iter().enumerate() {
            let indices = (first..first + values.len()).map(|choice| choice * TILE + column);
            let max_logit = indices.clone().map(|offset| logits[offset]).fold(f32::MIN, f32::max);
            let log_total = max_logit
                + Real::ln(
                    indices
                        .clone()
                        .map(|offset| Real::exp(logits[offset] - max_logit))
                        .sum::<f32>(),
                );
            let mut quantile = stream.random::<f32>();
            let mut chosen = 0;
            for (choice, offset) in indices.enumerate() {
                logits[offset] -= log_total;
                chosen = if quantile >= 0.0 { choice } else { chosen };
                quantile -= Real::exp(logits[offset]);
            }
            action_tile[(first + chosen) * TILE + column] = 1.0;
            actions[(row, lane)] = values[chosen] as f32;
            first += values.len();
        }
    }
}

#[cfg(test)]
pub(crate) mod tests;
