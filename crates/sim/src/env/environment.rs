//! The interface between a trainer and a batch of episodes.

use serde::Serialize;
use serde::de::DeserializeOwned;
use trimtab_graph::Batch;

use crate::Interval;

/// How a training episode stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EpisodeEnd {
    /// Whether it was cut short, as by a time limit, so that the value of its last state is bootstrapped.
    pub truncated: bool,
    /// Whether it succeeded. Only learning curves use this.
    pub success: bool,
}

/// The result of one step, for each lane.
#[derive(Clone, Debug)]
pub struct Transition {
    /// The reward of each lane.
    pub rewards: Vec<f32>,
    /// How each lane's episode ended; `None` if it continues.
    pub episode_ends: Vec<Option<EpisodeEnd>>,
    /// The last observation of each episode that was truncated. Other lanes hold arbitrary values.
    pub last_observations: Batch,
    /// The lanes that spent this step on a restart. Their actions had no effect, and must not be trained on.
    pub idle_lanes: Vec<usize>,
}

/// Parallel episodes, one in each lane. A lane whose episode ends begins another within the same step, or idles
/// through the next.
pub trait Environment: Send {
    /// The state from which the episodes resume exactly.
    type Snapshot: Serialize + DeserializeOwned;

    /// For each entry of an action, the range beyond which it has no further effect.
    fn action_ranges(&self) -> &[Interval];
    /// The present observation of each lane.
    fn observations(&self) -> &Batch;

    /// Takes an action in each lane.
    fn step(&mut self, actions: &Batch);
    /// The result of the last step.
    fn transition(&self) -> &Transition;
    /// Whether an error has stopped the environment, so that steps have no effect.
    fn has_failed(&self) -> bool {
        false
    }
    /// Captures the present state.
    fn snapshot(&self) -> Self::Snapshot;
    /// Returns to a snapshot of an environment that was constructed with the same arguments.
    fn restore(&mut self, snapshot: Self::Snapshot);
}
