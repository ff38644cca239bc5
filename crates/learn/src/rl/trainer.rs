//! The public interface of a training run.
//!
//! [`Trainer`] only owns the environments. All computation is in the non-generic [`TrainingLoop`],
//! which is compiled once, with this crate's optimisation level.

use rayon::ThreadPool;
use serde::{Deserialize, Serialize};
use trimtab_sim::{Environment, Seed};

use super::training_loop::{Environments, LearnerState, TrainingLoop};
use crate::{DivergenceError, IterationStats, Policy, Settings};

/// The state of a training run between two iterations, with environment snapshots of type `S`.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint<S> {
    #[serde(rename = "knowledge")]
    learner: LearnerState,
    curve: Vec<IterationStats>,
    /// Each environment's snapshot, and the reward so far of each of its episodes.
    environments: Vec<(S, Vec<f32>)>,
}

/// A training run, by any [`Algorithm`](crate::Algorithm).
pub struct Trainer<E> {
    environments: Vec<E>,
    inner: TrainingLoop,
}

fn erase_type<E: Environment>(environments: &mut [E]) -> Environments<'_> {
    environments.iter_mut().map(|environment| environment as _).collect()
}

impl<E: Environment> Trainer<E> {
    /// Starts a run with new networks. On-policy algorithms step the `environments` in parallel.
    ///
    /// # Panics
    /// If `environments` is empty.
    pub fn new(settings: Settings, mut environments: Vec<E>, seed: Seed) -> Self {
        let inner = TrainingLoop::new(settings, erase_type(&mut environments), seed);
        Self { environments, inner }
    }

    /// Collects experience and updates the networks, on `workers` or else on the current pool. A
    /// single environment is stepped on the calling thread. If an environment fails, the networks
    /// are unchanged.
    ///
    /// # Errors
    /// If a loss is not finite.
    pub fn iterate(&mut self, workers: Option<&ThreadPool>) -> Result<(), DivergenceError> {
        self.inner.iterate(erase_type(&mut self.environments), workers)
    }

    /// Restarts the step budget, for a new reward function. Keeps the networks and clears the
    /// replay buffer.
    pub fn restart_budget(&mut self, seed: Seed) {
        self.inner.restart_budget(seed);
    }

    /// Replaces the networks with newly initialised ones.
    pub fn reinitialize_networks(&mut self, seed: Seed) {
        self.inner.reinitialize_networks(erase_type(&mut self.environments), seed);
    }

    /// The number of environment steps so far.
    pub fn steps(&self) -> u64 {
        self.inner.get_steps()
    }

    /// The number of environment steps at the end of training.
    pub fn total_steps(&self) -> u64 {
        self.inner.get_total_steps()
    }

    /// The environments, in their original order.
    pub fn environments_mut(&mut self) -> impl Iterator<Item = &mut E> {
        self.environments.iter_mut()
    }

    /// The learning curve: one point per iteration so far.
    pub fn curve(&self) -> &[IterationStats] {
        &self.inner.curve
    }

    /// A copy of the current policy, without exploration noise.
    pub fn extract_policy(&self) -> Policy {
        self.inner.extract_policy()
    }

    /// Copies all the state that the rest of the run depends on.
    pub fn create_checkpoint(&self) -> Checkpoint<E::Snapshot> {
        let snapshots = self.environments.iter().map(E::snapshot);
        Checkpoint {
            learner: self.inner.save_learner(),
            curve: self.inner.curve.clone(),
            environments: snapshots.zip(self.inner.episode_returns.clone()).collect(),
        }
    }

    /// Resumes from the checkpoint of a run with the same settings, environments and seed.
    ///
    /// # Panics
    /// If one run is on-policy and the other is off-policy.
    pub fn restore(&mut self, checkpoint: Checkpoint<E::Snapshot>) {
        self.inner.restore_learner(checkpoint.learner);
        self.inner.curve = checkpoint.curve;
        for (index, (snapshot, returns)) in checkpoint.environments.into_iter().enumerate() {
            self.environments[index].restore(snapshot);
            self.inner.episode_returns[index] = returns;
        }
    }
}
