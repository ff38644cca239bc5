//! Episodes that the caller steps: raw measurements out, inputs in actuator units in, and a reward.

use serde::{Deserialize, Serialize};
use trimtab_graph::Batch;

use super::reward::compute_open_loop_scores;
use crate::rollout::episodes::{EpisodeState, Episodes};
use crate::{Conditions, Outcome, Problem, Seed, Simulator};

/// The result of the last period in one lane.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepScore {
    /// Minus the task's cost, plus terms for its potential, a failure and an early success.
    pub reward: f32,
    /// `None` while the episode continues. An episode ends exactly as it would in a study.
    pub outcome: Option<Outcome>,
    /// Whether the time limit alone ended the episode.
    pub truncated: bool,
}

/// Parallel episodes without a controller, one in each lane.
pub struct OpenLoopEpisodes {
    episodes: Episodes,
    /// Substitutes for a lost first reading.
    typical_readings: Vec<f32>,
    readings: Batch,
    /// Whether each of the last readings was lost, in lane-major order.
    is_lost: Vec<bool>,
}

/// The state of [`OpenLoopEpisodes`].
#[derive(Serialize, Deserialize)]
pub struct OpenLoopSnapshot(EpisodeState, Batch, Vec<bool>);

impl OpenLoopEpisodes {
    /// Lanes in which no episode has begun.
    pub fn new(problem: &Problem, conditions: &Conditions, lane_count: usize) -> Self {
        let conditions = std::slice::from_ref(conditions);
        let substeps = problem.fine_substeps;
        let simulator =
            Simulator::with_scores(problem, conditions, substeps, compute_open_loop_scores);
        let typical = problem.compute_typical_measurements();
        Self::from_simulator(
            &simulator,
            typical.into_iter().map(|y| y as f32).collect(),
            lane_count,
        )
    }

    /// New lanes for the same problem, without compiling it again.
    #[must_use]
    pub fn with_lanes(&self, lane_count: usize) -> Self {
        Self::from_simulator(&self.episodes.simulator, self.typical_readings.clone(), lane_count)
    }

    fn from_simulator(simulator: &Simulator, typical: Vec<f32>, lane_count: usize) -> Self {
        Self {
            episodes: Episodes::new(simulator, lane_count, typical.len()),
            readings: Batch::zeros(typical.len(), lane_count),
            is_lost: vec![false; typical.len() * lane_count],
            typical_readings: typical,
        }
    }

    /// Begins an episode in `lane`. All that is random in it depends on `seed` and `episode` alone.
    pub fn begin_episode(&mut self, lane: usize, seed: Seed, episode: u64) {
        self.episodes.begin(lane, 0, seed, episode);
        self.readings.set_lane(lane, self.typical_readings.iter().copied());
    }

    /// Holds the inputs `u` for one period.
    pub fn advance(&mut self, u: &Batch) {
        self.episodes.advance(u);
    }

    /// The result of the last period in `lane`.
    pub fn get_score(&self, lane: usize) -> StepScore {
        let [reward, truncated] = [1, 2].map(|row| self.episodes.scores[(row, lane)]);
        StepScore { reward, outcome: self.episodes.get_outcome(lane), truncated: truncated > 0.0 }
    }

    /// Measures the lanes that are marked in `is_selected`. A lost or non-finite reading holds its last value.
    pub fn measure_lanes(&mut self, is_selected: &[bool]) {
        self.episodes.measure_lanes(|lane| is_selected[lane]);
        let lanes = self.is_lost.chunks_mut(self.readings.row_count()).enumerate();
        for (lane, is_lost) in lanes.filter(|(lane, _)| is_selected[*lane]) {
            for (row, (reading, is_lost)) in self.episodes.y.lane(lane).zip(is_lost).enumerate() {
                *is_lost = !reading.is_finite();
                if !*is_lost {
                    self.readings[(row, lane)] = reading;
                }
            }
        }
    }

    /// The last measurements.
    pub fn readings(&self) -> &Batch {
        &self.readings
    }

    /// Whether each of the last measurements was lost, in lane-major order.
    pub fn is_lost(&self) -> &[bool] {
        &self.is_lost
    }

    /// Captures the present state.
    pub fn snapshot(&self) -> OpenLoopSnapshot {
        OpenLoopSnapshot(self.episodes.state.clone(), self.readings.clone(), self.is_lost.clone())
    }

    /// Returns to a snapshot of episodes that were constructed with the same arguments.
    pub fn restore(&mut self, OpenLoopSnapshot(state, readings, is_lost): OpenLoopSnapshot) {
        self.episodes.restore(state);
        self.readings = readings;
        self.is_lost = is_lost;
    }

    /// The plant's true state in `lane`.
    pub fn get_state(&self, lane: usize) -> impl Iterator<Item = f32> {
        self.episodes.state.variables.lane(lane).take(self.episodes.simulator.states.len())
    }
}
