//! Sampling of a process, for the model-free methods.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{Mdp, Policy};

/// The number of samples between two progress reports.
const REPORT_INTERVAL: u64 = 1 << 16;

/// Samples start states and transitions, and counts the transitions. The model-free methods
/// access the dynamics only through it.
pub struct Simulator<'a> {
    pub(crate) mdp: &'a Mdp,
    /// The cumulative distribution of the start state.
    start_cdf: Vec<f64>,
    /// Whether each state is absorbing with zero reward, so that an episode ends there.
    pub(crate) is_terminal: Vec<bool>,
    pub(crate) rng: ChaCha8Rng,
    /// The number of transitions sampled so far.
    pub sample_count: u64,
    report_progress: &'a (dyn Fn(u64) + Sync),
}

/// Inverse transform sampling of `(index, probability)` entries, for `quantile` in [0, 1).
fn sample_categorical(entries: impl Iterator<Item = (usize, f64)>, mut quantile: f64) -> usize {
    let mut sampled_index = 0;
    for (index, probability) in entries.filter(|(_, probability)| *probability > 0.0) {
        sampled_index = index;
        quantile -= probability;
        if quantile < 0.0 {
            break;
        }
    }
    sampled_index
}

impl<'a> Simulator<'a> {
    /// A simulator whose episodes begin in the distribution `start`.
    pub fn new(mdp: &'a Mdp, start: &[f64], seed: u64) -> Self {
        let accumulate = |total: &mut f64, probability: &f64| {
            *total += probability;
            Some(*total)
        };
        let is_terminal = |state| mdp.compute_absorbing_value(state) == Some(0.0);
        Self {
            mdp,
            start_cdf: start.iter().scan(0.0, accumulate).collect(),
            is_terminal: (0..mdp.state_count()).map(is_terminal).collect(),
            rng: ChaCha8Rng::seed_from_u64(seed),
            sample_count: 0,
            report_progress: &|_| (),
        }
    }

    /// Calls `report_progress` periodically, with the number of samples since the last call.
    pub fn with_progress(self, report_progress: &'a (dyn Fn(u64) + Sync)) -> Self {
        Self { report_progress, ..self }
    }

    pub(crate) fn sample_start(&mut self) -> usize {
        let quantile = self.rng.random::<f64>() * self.start_cdf[self.start_cdf.len() - 1];
        self.start_cdf.partition_point(|cumulative| *cumulative <= quantile)
    }

    pub(crate) fn sample_action(&mut self, policy: &Policy, state: usize) -> usize {
        sample_categorical(policy.row(state).iter().copied().enumerate(), self.rng.random())
    }

    /// Samples one transition. Returns the reward and the next state.
    pub(crate) fn step(&mut self, state: usize, action: usize) -> (f64, usize) {
        let pair = state * self.mdp.action_count + action;
        self.sample_count += 1;
        if self.sample_count.is_multiple_of(REPORT_INTERVAL) {
            (self.report_progress)(REPORT_INTERVAL);
        }
        (
            self.mdp.rewards[pair],
            sample_categorical(self.mdp.transitions.row(pair), self.rng.random()),
        )
    }

    /// The geometric length of an episode that continues with `survival_probability` after each
    /// step.
    pub(crate) fn sample_length(&mut self, survival_probability: f64) -> u64 {
        if survival_probability == 1.0 {
            return u64::MAX;
        }
        1 + ((1.0 - self.rng.random::<f64>()).ln() / survival_probability.ln()) as u64
    }

    /// Samples an episode that continues with probability γ, for at most `max_steps`. Returns
    /// `[state, action, next state]` for each step.
    pub fn sample_episode(&mut self, policy: &Policy, max_steps: u64) -> Vec<[usize; 3]> {
        let mut next_state = self.sample_start();
        let length = self.sample_length(self.mdp.discount).min(max_steps);
        let sample_step = |_| {
            let state = next_state;
            let action = self.sample_action(policy, state);
            next_state = self.step(state, action).1;
            [state, action, next_state]
        };
        (0..length).map(sample_step).collect()
    }

    /// Samples a state from the discounted occupancy of `policy`. Returns `None` if the episode
    /// terminates first.
    pub(crate) fn sample_occupancy(&mut self, policy: &Policy) -> Option<usize> {
        let start = self.sample_start();
        (1..self.sample_length(self.mdp.discount)).try_fold(start, |state, _| {
            let action = self.sample_action(policy, state);
            Some(self.step(state, action).1).filter(|next_state| !self.is_terminal[*next_state])
        })
    }

    /// An unbiased estimate of `Q^π(state, action)`, from one rollout. The discount is split into a
    /// survival probability √γ and a weight √γ, so the sum is finite and has a low variance.
    /// Rollouts with the same `seed` use common random numbers.
    pub(crate) fn estimate_q_value(
        &mut self,
        policy: &Policy,
        mut state: usize,
        mut action: usize,
        seed: u64,
    ) -> f64 {
        let outer_rng = std::mem::replace(&mut self.rng, ChaCha8Rng::seed_from_u64(seed));
        let sqrt_discount = self.mdp.discount.sqrt();
        let mut weight = 1.0;
        let mut total = 0.0;
        for _ in 0..self.sample_length(sqrt_discount) {
            let (reward, next_state) = self.step(state, action);
            total += weight * reward;
            weight *= sqrt_discount;
            if self.is_terminal[next_state] {
                break;
            }
            state = next_state;
            action = self.sample_action(policy, state);
        }
        self.rng = outer_rng;
        total
    }

    /// An unbiased estimate of `V^π(state)`, from one rollout.
    pub(crate) fn estimate_value(&mut self, policy: &Policy, state: usize) -> f64 {
        let action = self.sample_action(policy, state);
        let seed = self.rng.random();
        self.estimate_q_value(policy, state, action, seed)
    }
}
