//! The oracles for a finite process: from its model, or from samples alone.

use std::collections::BTreeMap;

use super::{Mixture, Oracles};
use crate::error::check_interrupted;
use crate::vector::{divide_by_sum, find_max};
use crate::{CsrMatrix, Error, InterruptCheck, Mdp, Planner, Policy, Simulator, Stop};

/// The visit count from which a pair is *known*: its empirical transitions are trusted.
const KNOWN_VISIT_COUNT: u64 = 20;
/// The limit on plans in one oracle call, while rollouts still find unknown pairs.
const MAX_PLANS: u64 = 20;

fn find_optimal_actions(mdp: &Mdp, interrupted: InterruptCheck) -> Result<Vec<usize>, Error> {
    let stop = Stop { tolerance: 1e-8, ..Stop::default() };
    Ok(mdp.plan(Planner::ModifiedPolicyIteration, stop, interrupted)?.policy)
}

/// Model-based oracles: dynamic programming, and the exact discounted occupancy.
pub struct ExactOracles<'a> {
    /// The process. Its rewards are replaced in each epoch.
    pub mdp: Mdp,
    /// The start distribution.
    pub start: &'a [f64],
    /// Polled during each oracle call.
    pub interrupted: InterruptCheck<'a>,
}

impl Oracles for ExactOracles<'_> {
    type Policy = Policy;
    type Error = Error;

    fn plan(&mut self, state_rewards: &[f64]) -> Result<Policy, Error> {
        self.mdp.set_state_rewards(state_rewards);
        let actions = find_optimal_actions(&self.mdp, self.interrupted)?;
        Ok(Policy::deterministic(self.mdp.action_count, &actions))
    }

    fn estimate_density(&mut self, policy: &Policy) -> Result<Vec<f64>, Error> {
        self.mdp.compute_occupancy(policy, self.start, self.interrupted)
    }
}

/// The observed outcomes of one pair.
#[derive(Clone, Default)]
struct PairCounts {
    visit_count: u64,
    next_state_counts: BTreeMap<usize, u64>,
}

/// The statistics of a batch of episodes.
struct VisitStatistics {
    state_visits: Vec<f64>,
    has_visited_unknown_pair: bool,
}

/// Model-free oracles. They plan on the empirical transitions, optimistically for unknown pairs.
pub struct SampledOracles<'a> {
    simulator: Simulator<'a>,
    samples_per_density: u64,
    interrupted: InterruptCheck<'a>,
    pair_counts: Vec<PairCounts>,
}

impl<'a> SampledOracles<'a> {
    /// Oracles without any data. Each density estimate takes `samples_per_density` transitions.
    pub fn new(
        simulator: Simulator<'a>,
        samples_per_density: u64,
        interrupted: InterruptCheck<'a>,
    ) -> Self {
        let pair_counts = vec![PairCounts::default(); simulator.mdp.pair_count()];
        Self { simulator, samples_per_density, interrupted, pair_counts }
    }

    /// Runs episodes of geometric length for at least `sample_count` transitions, and counts them.
    fn collect_episodes(
        &mut self,
        policy: &Policy,
        sample_count: u64,
    ) -> Result<VisitStatistics, Error> {
        let mdp = self.simulator.mdp;
        let sample_limit = self.simulator.sample_count + sample_count;
        let mut state_visits = vec![0.0; mdp.state_count()];
        let mut has_visited_unknown_pair = false;
        while self.simulator.sample_count < sample_limit {
            check_interrupted(self.interrupted)?;
            for [state, action, next_state] in self.simulator.sample_episode(policy, sample_count) {
                let counts = &mut self.pair_counts[state * mdp.action_count + action];
                state_visits[state] += 1.0;
                has_visited_unknown_pair |= counts.visit_count < KNOWN_VISIT_COUNT;
                counts.visit_count += 1;
                *counts.next_state_counts.entry(next_state).or_default() += 1;
            }
        }
        Ok(VisitStatistics { state_visits, has_visited_unknown_pair })
    }

    /// The empirical process, as in R-max: every unknown pair leads to an additional absorbing
    /// state with the maximum reward.
    fn build_optimistic_mdp(&self, state_rewards: &[f64]) -> Result<Mdp, Error> {
        let mdp = self.simulator.mdp;
        let optimistic_state = state_rewards.len();
        let mut transitions = CsrMatrix::with_capacity(optimistic_state + 1, 0);
        let mut rewards = Vec::new();
        for (pair, PairCounts { visit_count, next_state_counts }) in
            self.pair_counts.iter().enumerate()
        {
            if *visit_count < KNOWN_VISIT_COUNT {
                transitions.push_row([(optimistic_state, 1.0)]);
            } else {
                let to_frequency =
                    |(next, count): (&usize, &u64)| (*next, *count as f64 / *visit_count as f64);
                transitions.push_row(next_state_counts.iter().map(to_frequency));
            }
            let state = pair / mdp.action_count;
            rewards.push(if mdp.is_allowed(pair) {
                state_rewards[state]
            } else {
                f64::NEG_INFINITY
            });
        }
        (0..mdp.action_count).for_each(|_| transitions.push_row([(optimistic_state, 1.0)]));
        rewards.resize(transitions.row_count(), find_max(state_rewards.iter().copied()));
        Mdp::new(transitions, rewards, mdp.discount)
    }
}

impl Oracles for SampledOracles<'_> {
    type Policy = Policy;
    type Error = Error;

    fn plan(&mut self, state_rewards: &[f64]) -> Result<Policy, Error> {
        let samples_per_plan = self.samples_per_density.div_ceil(MAX_PLANS);
        let mut plan_count = 0;
        loop {
            let actions =
                find_optimal_actions(&self.build_optimistic_mdp(state_rewards)?, self.interrupted)?;
            let policy = Policy::deterministic(
                self.simulator.mdp.action_count,
                &actions[..state_rewards.len()],
            );
            plan_count += 1;
            if plan_count == MAX_PLANS
                || !self.collect_episodes(&policy, samples_per_plan)?.has_visited_unknown_pair
            {
                return Ok(policy);
            }
        }
    }

    fn estimate_density(&mut self, policy: &Policy) -> Result<Vec<f64>, Error> {
        let mut density = self.collect_episodes(policy, self.samples_per_density)?.state_visits;
        divide_by_sum(&mut density);
        Ok(density)
    }
}

impl Mixture<Policy> {
    /// The stationary policy with the same occupancy: `π(a|s) ∝ Σ wᵢ dᵢ(s) πᵢ(a|s)`.
    pub fn to_stationary_policy(&self) -> Policy {
        let action_count = self.policies[0].action_count;
        // The floor gives a state that no policy visits the weighted mean of the policies.
        let compute_pair_occupancy = |(policy, density): (&Policy, &Vec<f64>)| {
            let pairs = policy.probabilities.iter().enumerate();
            pairs.map(|(pair, p)| p * density[pair / action_count].max(1e-200)).collect()
        };
        let occupancies: Vec<_> =
            self.policies.iter().zip(&self.densities).map(compute_pair_occupancy).collect();
        let mut probabilities = self.compute_average(&occupancies);
        probabilities.chunks_mut(action_count).for_each(divide_by_sum);
        Policy { action_count, probabilities }
    }
}
