//! The non-generic implementation of [`Trainer`](crate::Trainer).

use rayon::ThreadPool;
use serde::{Deserialize, Serialize};
use trimtab_sim::{Purpose, Seed};

use super::environment::{DynEnvironment, MonitoredEnvironment};
use super::iteration::{IterationContext, IterationError};
use super::off_policy::{OffPolicy, OffPolicyState, get_steps_per_iteration};
use super::on_policy::{OnPolicy, OnPolicyState};
use crate::{DivergenceError, IterationStats, Policy, Settings};

/// The environments of a run, borrowed for one call.
pub(super) type Environments<'a> = Vec<&'a mut dyn DynEnvironment>;

enum Learner {
    OnPolicy(Box<OnPolicy>),
    OffPolicy(Box<OffPolicy>),
}

impl Learner {
    fn new(settings: &Settings, environments: &[MonitoredEnvironment], seed: Seed) -> Self {
        let stream = &mut seed.create_stream(Purpose::Weights, 0);
        match settings.algorithm.is_off_policy() {
            true => Self::OffPolicy(Box::new(OffPolicy::new(settings, environments, stream))),
            false => Self::OnPolicy(Box::new(OnPolicy::new(settings, environments, stream))),
        }
    }
}

/// The checkpointed state of a [`Learner`].
#[derive(Serialize, Deserialize)]
pub(super) enum LearnerState {
    #[serde(rename = "On")]
    OnPolicy(Box<OnPolicyState>),
    #[serde(rename = "Off")]
    OffPolicy(Box<OffPolicyState>),
}

/// A training run without its environments. The methods are documented on `Trainer`.
pub(super) struct TrainingLoop {
    settings: Settings,
    seed: Seed,
    learner: Learner,
    pub(super) curve: Vec<IterationStats>,
    /// For each environment and lane, the reward so far of the current episode.
    pub(super) episode_returns: Vec<Vec<f32>>,
}

fn attach_monitors<'a>(
    environments: Environments<'a>,
    episode_returns: &'a mut [Vec<f32>],
) -> Vec<MonitoredEnvironment<'a>> {
    let pairs = environments.into_iter().zip(episode_returns);
    pairs.map(|(environment, returns)| MonitoredEnvironment::new(environment, returns)).collect()
}

/// Shortens the lifetimes of `environments`, which are invariant behind `&mut`.
fn reborrow<'a>(environments: &'a mut Environments) -> Environments<'a> {
    environments.iter_mut().map(|environment| &mut **environment as _).collect()
}

impl TrainingLoop {
    pub(super) fn new(settings: Settings, mut environments: Environments, seed: Seed) -> Self {
        let lane_counts =
            environments.iter().map(|environment| environment.get_observations().lane_count());
        let mut episode_returns: Vec<_> =
            lane_counts.map(|lane_count| vec![0.0; lane_count]).collect();
        let learner = Learner::new(
            &settings,
            &attach_monitors(reborrow(&mut environments), &mut episode_returns),
            seed,
        );
        Self { settings, seed, learner, curve: Vec::new(), episode_returns }
    }

    pub(super) fn iterate(
        &mut self,
        mut environments: Environments,
        workers: Option<&ThreadPool>,
    ) -> Result<(), DivergenceError> {
        let steps = self.get_steps();
        let context = IterationContext {
            settings: &self.settings,
            seed: self.seed.derive(Purpose::Exploration, self.curve.len() as u64),
            remaining_fraction: 1.0 - steps as f64 / self.get_total_steps() as f64,
            steps,
            workers,
        };
        let mut stats = IterationStats {
            steps: steps + self.get_iteration_size(),
            ..IterationStats::default()
        };
        let mut environments =
            attach_monitors(reborrow(&mut environments), &mut self.episode_returns);
        let result = match &mut self.learner {
            Learner::OnPolicy(learner) => learner.iterate(&mut environments, &context),
            Learner::OffPolicy(learner) => learner.iterate(&mut environments, &context),
        };
        for environment in environments {
            stats.episodes += environment.stats.episodes;
            stats.successes += environment.stats.successes;
            stats.reward += environment.stats.reward;
        }
        match result {
            Ok(()) => self.curve.push(stats),
            Err(IterationError::EnvironmentFailed) => {}
            Err(IterationError::NotFinite(network)) => {
                return Err(DivergenceError { network, steps });
            }
        }
        Ok(())
    }

    pub(super) fn restart_budget(&mut self, seed: Seed) {
        self.seed = seed;
        self.curve.clear();
        self.episode_returns.iter_mut().for_each(|returns| returns.fill(0.0));
        if let Learner::OffPolicy(learner) = &mut self.learner {
            learner.clear_replay();
        }
    }

    pub(super) fn reinitialize_networks(&mut self, mut environments: Environments, seed: Seed) {
        let environments = attach_monitors(reborrow(&mut environments), &mut self.episode_returns);
        self.learner = Learner::new(&self.settings, &environments, seed);
    }

    /// The number of environment steps in one iteration.
    fn get_iteration_size(&self) -> u64 {
        let lane_count: usize = self.episode_returns.iter().map(Vec::len).sum();
        let steps_per_lane = match self.learner {
            Learner::OnPolicy(_) => self.settings.rollout,
            Learner::OffPolicy(_) => get_steps_per_iteration(lane_count),
        };
        (lane_count * steps_per_lane) as u64
    }

    pub(super) fn get_steps(&self) -> u64 {
        self.curve.last().map_or(0, |stats| stats.steps)
    }

    pub(super) fn get_total_steps(&self) -> u64 {
        self.settings.steps.next_multiple_of(self.get_iteration_size())
    }

    pub(super) fn extract_policy(&self) -> Policy {
        match &self.learner {
            Learner::OnPolicy(learner) => learner.extract_policy(),
            Learner::OffPolicy(learner) => learner.extract_policy(),
        }
    }

    pub(super) fn save_learner(&self) -> LearnerState {
        match &self.learner {
            Learner::OnPolicy(learner) => LearnerState::OnPolicy(Box::new(learner.state.clone())),
            Learner::OffPolicy(learner) => LearnerState::OffPolicy(Box::new(learner.state.clone())),
        }
    }

    pub(super) fn restore_learner(&mut self, state: LearnerState) {
        match (&mut self.learner, state) {
            (Learner::OnPolicy(learner), LearnerState::OnPolicy(state)) => learner.state = *state,
            (Learner::OffPolicy(learner), LearnerState::OffPolicy(state)) => learner.state = *state,
            _ => panic!("the checkpoint and the trainer must both be on-policy or both off-policy"),
        }
    }
}
