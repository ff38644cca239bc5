//! The inputs and outcomes of one training iteration.

use rayon::ThreadPool;
use serde::{Deserialize, Serialize};
use trimtab_sim::Seed;

use crate::Settings;

/// One point of the learning curve. Its episodes include the exploration noise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IterationStats {
    /// The number of environment steps so far.
    pub steps: u64,
    /// The number of episodes that ended in this iteration.
    pub episodes: u32,
    /// The number of those episodes that succeeded.
    pub successes: u32,
    /// The total reward of those episodes.
    pub reward: f64,
}

/// The reason why an iteration was aborted.
pub(crate) enum IterationError {
    EnvironmentFailed,
    /// The loss of the named network is not finite.
    NotFinite(&'static str),
}

pub(crate) const ACTOR_DIVERGED: IterationError = IterationError::NotFinite("actor");
pub(crate) const CRITIC_DIVERGED: IterationError = IterationError::NotFinite("critic");

/// The inputs of one iteration.
pub(crate) struct IterationContext<'a> {
    pub(crate) settings: &'a Settings,
    /// Derived from the iteration index, so checkpoints need no random state.
    pub(crate) seed: Seed,
    /// The number of environment steps before this iteration.
    pub(crate) steps: u64,
    /// The fraction of the step budget that is left.
    pub(crate) remaining_fraction: f64,
    pub(crate) workers: Option<&'a ThreadPool>,
}

impl IterationContext<'_> {
    pub(crate) fn get_learning_rate(&self) -> f32 {
        (self.settings.learning_rate * self.remaining_fraction) as f32
    }

    pub(crate) fn run_on_workers<T: Send>(&self, job: impl FnOnce() -> T + Send) -> T {
        match self.workers {
            Some(pool) => pool.install(job),
            None => job(),
        }
    }
}
