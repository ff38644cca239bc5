//! Type-erased environments, with episode statistics.

use trimtab_graph::Batch;
use trimtab_sim::{Environment, Interval, Transition};

use crate::IterationStats;

/// [`Environment`] without its snapshot type, so that the trainers need not be generic. A dynamic
/// call costs little, since it covers a whole batch.
pub(crate) trait DynEnvironment: Send {
    fn get_action_ranges(&self) -> &[Interval];
    fn get_observations(&self) -> &Batch;
    fn get_transition(&self) -> &Transition;
    fn is_failed(&self) -> bool;
    fn apply_actions(&mut self, actions: &Batch);
}

impl<E: Environment> DynEnvironment for E {
    fn get_action_ranges(&self) -> &[Interval] {
        self.action_ranges()
    }

    fn get_observations(&self) -> &Batch {
        self.observations()
    }

    fn get_transition(&self) -> &Transition {
        self.transition()
    }

    fn is_failed(&self) -> bool {
        self.has_failed()
    }

    fn apply_actions(&mut self, actions: &Batch) {
        self.step(actions);
    }
}

/// An environment, with the statistics of the episodes that end in one iteration.
pub(crate) struct MonitoredEnvironment<'a> {
    inner: &'a mut dyn DynEnvironment,
    /// The reward so far of each lane's current episode.
    episode_returns: &'a mut [f32],
    /// The actions for the next [`step`](Self::step).
    pub(crate) actions: Batch,
    pub(crate) stats: IterationStats,
}

impl<'a> MonitoredEnvironment<'a> {
    pub(crate) fn new(inner: &'a mut dyn DynEnvironment, episode_returns: &'a mut [f32]) -> Self {
        let actions = Batch::zeros(inner.get_action_ranges().len(), episode_returns.len());
        Self { inner, episode_returns, actions, stats: IterationStats::default() }
    }

    pub(crate) fn lane_count(&self) -> usize {
        self.episode_returns.len()
    }

    pub(crate) fn action_ranges(&self) -> &[Interval] {
        self.inner.get_action_ranges()
    }

    pub(crate) fn observations(&self) -> &Batch {
        self.inner.get_observations()
    }

    pub(crate) fn transition(&self) -> &Transition {
        self.inner.get_transition()
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.inner.is_failed()
    }

    /// Applies `actions`, and records the episodes that end.
    #[inline(always)]
    pub(crate) fn step(&mut self) -> &Transition {
        self.inner.apply_actions(&self.actions);
        let transition = self.inner.get_transition();
        let outcomes = transition.rewards.iter().zip(&transition.episode_ends);
        for (episode_return, (reward, end)) in self.episode_returns.iter_mut().zip(outcomes) {
            *episode_return += reward;
            if let Some(end) = end {
                self.stats.episodes += 1;
                self.stats.successes += u32::from(end.success);
                self.stats.reward += f64::from(std::mem::take(episode_return));
            }
        }
        transition
    }
}
