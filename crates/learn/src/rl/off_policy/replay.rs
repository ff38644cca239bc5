//! The replay buffer of n-step transitions, and minibatches sampled from it.

use fearless_simd::dispatch;
use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};
use trimtab_graph::{Batch, detect_simd_level};
use trimtab_sim::{Stream, Transition};

use crate::Settings;
use crate::nn::buffer::{Buffer, pad_to_line};
use crate::nn::scaling::{Moments, Scaling};

/// The field indices of a record: an observation, an action, the discounted sum of up to n rewards,
/// the bootstrap weight (γⁿ, or 0 after termination) and the next observation. A minibatch appends
/// action noise for each of the two observations.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RecordLayout {
    #[serde(rename = "observations")]
    pub(crate) observation_count: usize,
    #[serde(rename = "actions")]
    pub(crate) action_count: usize,
}

impl RecordLayout {
    /// In a minibatch, the TD target overwrites this field.
    pub(crate) fn reward(self) -> usize {
        self.observation_count + self.action_count
    }
    pub(crate) fn bootstrap_weight(self) -> usize {
        self.reward() + 1
    }
    pub(crate) fn next_observation(self) -> usize {
        self.reward() + 2
    }
    pub(crate) fn next_noise(self) -> usize {
        self.next_observation() + self.observation_count
    }
    pub(crate) fn noise(self) -> usize {
        self.next_noise() + self.action_count
    }
    pub(crate) fn field_count(self) -> usize {
        self.noise() + self.action_count
    }
}

/// A ring buffer of records, with unnormalised observations.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ReplayBuffer {
    layout: RecordLayout,
    capacity: usize,
    lookahead: usize,
    discount: f32,
    #[serde(with = "as_bytes")]
    records: Vec<f32>,
    /// The number of records ever added.
    count: usize,
    /// For each lane, the offsets of the records that still accumulate rewards, oldest first.
    #[serde(rename = "open")]
    pending: Vec<Vec<usize>>,
}

pub(super) struct Minibatch {
    pub(super) layout: RecordLayout,
    pub(super) records: Buffer,
}

impl ReplayBuffer {
    pub(super) fn new(layout: RecordLayout, settings: &Settings, lane_count: usize) -> Self {
        let lookahead = settings.lookahead;
        let discount = settings.discount as f32;
        let capacity = settings.replay.max((lookahead + 1) * lane_count);
        Self {
            layout,
            capacity,
            lookahead,
            discount,
            records: Vec::new(),
            count: 0,
            pending: vec![Vec::new(); lane_count],
        }
    }

    pub(super) fn clear(&mut self) {
        self.records = Vec::new();
        self.count = 0;
        self.pending.iter_mut().for_each(Vec::clear);
    }

    /// Adds one step of an environment, whose lanes are numbered from `first_lane`.
    pub(super) fn record_step(
        &mut self,
        first_lane: usize,
        observations: &Batch,
        actions: &Batch,
        next_observations: &Batch,
        transition: &Transition,
    ) {
        let layout = self.layout;
        let width = layout.next_noise();
        for lane in
            (0..observations.lane_count()).filter(|lane| !transition.idle_lanes.contains(lane))
        {
            let pending = &mut self.pending[first_lane + lane];
            let offset = self.count % self.capacity * width;
            // Drop the pending records if the episode was restarted, as an external simulator is on
            // resumption.
            pending.retain(|old| {
                observations
                    .lane(lane)
                    .eq(self.records[old + layout.next_observation()..old + width].iter().copied())
            });
            self.records.resize(self.records.len().max(offset + width), 0.0);
            let start = observations.lane(lane).chain(actions.lane(lane)).chain([0.0, 1.0]);
            self.records[offset..].iter_mut().zip(start).for_each(|(field, value)| *field = value);
            pending.push(offset);
            self.count += 1;

            let (bootstrap_observations, discount) = match transition.episode_ends[lane] {
                None => (next_observations, self.discount),
                Some(end) if end.truncated => (&transition.last_observations, self.discount),
                Some(_) => (observations, 0.0),
            };
            for offset in pending.iter() {
                let record = &mut self.records[*offset..][..width];
                record[layout.reward()] +=
                    record[layout.bootstrap_weight()] * transition.rewards[lane];
                record[layout.bootstrap_weight()] *= discount;
                record[layout.next_observation()..]
                    .iter_mut()
                    .zip(bootstrap_observations.lane(lane))
                    .for_each(|(field, value)| *field = value);
            }
            let keep_count =
                if transition.episode_ends[lane].is_some() { 0 } else { self.lookahead - 1 };
            pending.drain(..pending.len().saturating_sub(keep_count));
        }
    }

    /// Samples records uniformly, normalises their observations, and appends noise.
    pub(super) fn sample(
        &self,
        minibatch: &mut Minibatch,
        scalings: &[Scaling],
        stream: &mut Stream,
    ) {
        let layout = self.layout;
        let width = self.layout.next_noise();
        let stride = pad_to_line(self.layout.field_count());
        // A separate loop lets the cache misses overlap.
        for record in minibatch.records.chunks_mut(stride) {
            let offset =
                stream.random_range(0..self.count.min(self.capacity) as u32) as usize * width;
            record[..width].copy_from_slice(&self.records[offset..offset + width]);
        }
        dispatch!(detect_simd_level(), _ => {
            for record in minibatch.records.chunks_mut(stride) {
                for start in [0, layout.next_observation()] {
                    for (value, scaling) in record[start..].iter_mut().zip(scalings) {
                        *value = scaling.apply_clipped(*value);
                    }
                }
                record[width..layout.field_count()].fill_with(|| stream.sample(StandardNormal));
            }
        });
    }
}

impl Minibatch {
    pub(super) fn new(layout: RecordLayout, sample_count: usize) -> Self {
        Self { layout, records: Buffer::zeros(sample_count * pad_to_line(layout.field_count())) }
    }

    pub(super) fn records(&self) -> Vec<&[f32]> {
        self.records.chunks(pad_to_line(self.layout.field_count())).collect()
    }

    pub(super) fn compute_target_moments(&self) -> Moments {
        Moments::from_values(
            &self.records().iter().map(|record| record[self.layout.reward()]).collect::<Vec<_>>(),
        )
    }
}

/// Serialises the records as one string of little-endian bytes, which is faster than a list of
/// floats.
mod as_bytes {
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(
        values: &[f32],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(
            &values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>(),
        )
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Vec<f32>, D::Error> {
        let bytes = serde_bytes::ByteBuf::deserialize(deserializer)?;
        Ok(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Algorithm;
    use crate::rl::on_policy::rollout::tests::ScriptedEnvironment;
    use trimtab_sim::Environment;

    #[test]
    fn n_step_records_stop_at_episode_end() {
        let settings = Settings { lookahead: 3, discount: 0.5, ..Settings::new(Algorithm::Sac) };
        let mut script = ScriptedEnvironment::new();
        let actions = Batch::zeros(1, 3);
        let mut replay =
            ReplayBuffer::new(RecordLayout { observation_count: 1, action_count: 1 }, &settings, 3);
        for _ in 0..4 {
            let observations = script.observations().clone();
            script.step(&actions);
            replay.record_step(
                0,
                &observations,
                &actions,
                script.observations(),
                script.transition(),
            );
        }
        // The first record of an episode that continues, one that terminates, and one that is
        // truncated.
        let first_records: Vec<_> =
            replay.records.chunks(5).take(3).map(|record| &record[2..]).collect();
        assert_eq!(first_records, [[1.75, 0.125, 4.0], [1.5, 0.0, 2.0], [1.5, 0.25, 8.0]]);
        assert_eq!(replay.count, 11);
    }
}
