//! The process and its validation.

use std::ops::Range;

use crate::error::check_length;
use crate::vector::{find_max, find_min_max};
use crate::{CsrMatrix, Error};

/// The allowed deviation of a probability sum from 1. It admits single-precision input.
const PROBABILITY_SUM_TOLERANCE: f64 = 2e-6;
/// Larger rewards could overflow when they are squared.
const MAX_REWARD: f64 = 1e150;

/// A finite Markov decision process: transitions, rewards and a discount.
#[derive(Clone, Debug)]
pub struct Mdp {
    pub(crate) transitions: CsrMatrix,
    pub(crate) rewards: Vec<f64>,
    pub(crate) discount: f64,
    pub(crate) action_count: usize,
}

impl Mdp {
    /// `transitions` has the distribution of the next state for each pair, and `rewards` has the
    /// expected reward. A reward of −∞ forbids the action.
    ///
    /// # Errors
    /// If a row is not a distribution, a reward is NaN, or `discount` is outside [0, 1].
    pub fn new(
        mut transitions: CsrMatrix,
        rewards: Vec<f64>,
        discount: f64,
    ) -> Result<Self, Error> {
        if !(0.0..=1.0).contains(&discount) {
            return Err(Error::InvalidDiscount(discount));
        }
        let pair_count = transitions.row_count();
        let state_count = transitions.column_count();
        let Some(action_count @ 1..) = pair_count.checked_div(state_count) else {
            return Err(Error::InvalidInput(
                "there must be at least one state and one action".into(),
            ));
        };
        check_length("the list of transitions", pair_count, state_count * action_count)?;
        check_length("the list of rewards", rewards.len(), pair_count)?;
        for (state, state_rewards) in rewards.chunks(action_count).enumerate() {
            if state_rewards.iter().all(|reward| *reward == f64::NEG_INFINITY) {
                let reason = "the reward is −∞, and no other action is allowed".into();
                return Err(Error::InvalidPair { state, action: 0, reason });
            }
            for (action, reward) in state_rewards.iter().enumerate() {
                validate_pair(&mut transitions, state * action_count + action, *reward)
                    .map_err(|reason| Error::InvalidPair { state, action, reason })?;
            }
        }
        Ok(Self { transitions, rewards, discount, action_count })
    }

    /// The number of states.
    pub fn state_count(&self) -> usize {
        self.transitions.column_count()
    }

    /// The number of actions.
    pub fn action_count(&self) -> usize {
        self.action_count
    }

    pub(crate) fn pair_count(&self) -> usize {
        self.rewards.len()
    }

    /// The indices of the pairs of `state`.
    #[inline(always)]
    pub(crate) fn get_pairs(&self, state: usize) -> Range<usize> {
        state * self.action_count..(state + 1) * self.action_count
    }

    /// The discount factor γ.
    pub fn discount(&self) -> f64 {
        self.discount
    }

    /// Whether γ = 1, so that a value is the total reward of an episode.
    pub fn is_undiscounted(&self) -> bool {
        self.discount == 1.0
    }

    /// Rejects γ = 1 for a `method` that is defined by the discounted occupancy.
    pub(crate) fn require_discount(&self, method: &str) -> Result<(), Error> {
        if !self.is_undiscounted() {
            return Ok(());
        }
        Err(Error::InvalidInput(format!(
            "{method} needs a discount under 1, since it weights states by their discounted occupancy"
        )))
    }

    /// Whether the action of `pair` may be taken in its state.
    pub fn is_allowed(&self, pair: usize) -> bool {
        self.rewards[pair].is_finite()
    }

    /// Validates `probabilities` as a distribution over the states, and rescales it to sum to 1.
    /// Error messages call it `name`.
    ///
    /// # Errors
    /// If the length is wrong, an entry is negative, or the sum is not near 1.
    pub fn validate_distribution(
        &self,
        name: &'static str,
        mut probabilities: Vec<f64>,
    ) -> Result<Vec<f64>, Error> {
        check_length(name, probabilities.len(), self.state_count())?;
        if let Some(state) = probabilities.iter().position(|p| p.is_nan() || *p < 0.0) {
            let probability = probabilities[state];
            return Err(Error::InvalidInput(format!(
                "{name} gives state {state} the probability {probability}"
            )));
        }
        renormalise(&mut probabilities)
            .map_err(|sum| Error::InvalidInput(format!("{name} sums to {sum}, not 1")))?;
        Ok(probabilities)
    }

    /// `Q(s, a) = r(s, a) + γ E V(s′)`.
    #[inline(always)]
    pub(crate) fn compute_q_value(&self, pair: usize, values: &[f64]) -> f64 {
        self.rewards[pair] + self.discount * self.transitions.dot_row(pair, values)
    }

    /// The exact value of `state` if it is absorbing under every action.
    pub(crate) fn compute_absorbing_value(&self, state: usize) -> Option<f64> {
        let is_self_loop =
            |pair| self.transitions.row(pair).all(|(next, p)| next == state || p == 0.0);
        if !self.get_pairs(state).all(is_self_loop) {
            return None;
        }
        let reward = find_max(self.rewards[self.get_pairs(state)].iter().copied());
        Some(if reward == 0.0 { 0.0 } else { reward / (1.0 - self.discount) })
    }

    /// `max r − min r` over the allowed pairs, or 1 if all rewards are equal.
    pub(crate) fn compute_reward_range(&self) -> f64 {
        let (min, max) = find_min_max(self.rewards.iter().copied().filter(|r| r.is_finite()));
        if max > min { max - min } else { 1.0 }
    }

    /// Sets the reward of each allowed pair to the entry of `state_rewards` for its state.
    pub(crate) fn set_state_rewards(&mut self, state_rewards: &[f64]) {
        for (rewards, state_reward) in self.rewards.chunks_mut(self.action_count).zip(state_rewards)
        {
            for reward in rewards.iter_mut().filter(|reward| reward.is_finite()) {
                *reward = *state_reward;
            }
        }
    }
}

/// Checks one pair and renormalises its row, or clears the row if the action is forbidden.
fn validate_pair(transitions: &mut CsrMatrix, pair: usize, reward: f64) -> Result<(), String> {
    let probabilities = transitions.row_values_mut(pair);
    if reward == f64::NEG_INFINITY {
        probabilities.fill(0.0);
        return Ok(());
    }
    if let Some(p) = probabilities.iter().find(|p| p.is_nan() || **p < 0.0) {
        return Err(format!("a probability is {p}"));
    }
    renormalise(probabilities)
        .map_err(|sum| format!("the probabilities sum to {}, not 1", sum as f32))?;
    if !(0.0..MAX_REWARD).contains(&reward.abs()) {
        return Err(format!("the reward is {reward:e}"));
    }
    Ok(())
}

/// Removes the rounding error from the sum of `probabilities`. Fails with the sum if it is not near
/// 1.
pub(crate) fn renormalise(probabilities: &mut [f64]) -> Result<(), f64> {
    let sum = probabilities.iter().fold(0.0, |sum, probability| sum + probability);
    if !(0.0..=PROBABILITY_SUM_TOLERANCE).contains(&(sum - 1.0).abs()) {
        return Err(sum);
    }
    if sum != 1.0 {
        probabilities.iter_mut().for_each(|probability| *probability /= sum);
    }
    Ok(())
}
