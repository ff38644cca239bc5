//! Stationary policies, and their exact evaluation.

use crate::absorbing_chain::AbsorbingChain;
use crate::chain::ChainEquation;
use crate::error::check_length;
use crate::mdp::renormalise;
use crate::vector::{argmax, divide_by_sum, find_max};
use crate::{CsrMatrix, Error, InterruptCheck, Mdp};

/// A stationary stochastic policy `π(a|s)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub(crate) action_count: usize,
    /// One entry per pair.
    pub(crate) probabilities: Vec<f64>,
}

impl Policy {
    /// The policy with these `probabilities`, one per pair.
    ///
    /// # Errors
    /// Unless they are a distribution over the allowed actions in each state.
    pub fn new(mdp: &Mdp, mut probabilities: Vec<f64>) -> Result<Self, Error> {
        let action_count = mdp.action_count;
        check_length("the policy", probabilities.len(), mdp.pair_count())?;
        for (pair, p) in probabilities.iter().enumerate() {
            if p.is_nan() || *p < 0.0 || (*p > 0.0 && !mdp.is_allowed(pair)) {
                return Err(Error::InvalidPair {
                    state: pair / action_count,
                    action: pair % action_count,
                    reason: format!("the policy cannot have the probability {p}"),
                });
            }
        }
        for (state, row) in probabilities.chunks_mut(action_count).enumerate() {
            renormalise(row).map_err(|sum| {
                Error::InvalidInput(format!("in state {state} the policy sums to {sum}, not 1"))
            })?;
        }
        Ok(Self { action_count, probabilities })
    }

    /// The policy that takes `actions[s]` in state `s`.
    pub fn deterministic(action_count: usize, actions: &[usize]) -> Self {
        let to_one_hot =
            |&chosen: &usize| (0..action_count).map(move |action| f64::from(action == chosen));
        Self { action_count, probabilities: actions.iter().flat_map(to_one_hot).collect() }
    }

    /// The uniform distribution over the allowed actions.
    pub fn uniform(mdp: &Mdp) -> Self {
        Self::softmax(mdp, vec![0.0; mdp.pair_count()])
    }

    /// `π(a|s) ∝ exp logits(s, a)`, over the allowed actions.
    pub fn softmax(mdp: &Mdp, mut logits: Vec<f64>) -> Self {
        for (logit, reward) in logits.iter_mut().zip(&mdp.rewards) {
            if !reward.is_finite() {
                *logit = f64::NEG_INFINITY;
            }
        }
        for row in logits.chunks_mut(mdp.action_count) {
            let max_logit = row[argmax(row)];
            row.iter_mut().for_each(|logit| *logit = (*logit - max_logit).exp());
            divide_by_sum(row);
        }
        Self { action_count: mdp.action_count, probabilities: logits }
    }

    /// The action distribution of each state.
    pub fn rows(&self) -> std::slice::Chunks<'_, f64> {
        self.probabilities.chunks(self.action_count)
    }

    /// The action distribution of `state`.
    pub(crate) fn row(&self, state: usize) -> &[f64] {
        &self.probabilities[state * self.action_count..][..self.action_count]
    }

    /// The most probable action in each state.
    pub fn find_most_likely_actions(&self) -> Vec<usize> {
        self.rows().map(argmax).collect()
    }

    /// The pairs of `state` that have a positive probability, with that probability.
    fn list_support(&self, state: usize) -> impl Iterator<Item = (usize, f64)> {
        (state * self.action_count..).zip(self.row(state).iter().copied()).filter(|(_, p)| *p > 0.0)
    }
}

impl Mdp {
    /// The state-to-state transition matrix under `policy`.
    fn build_policy_transitions(&self, policy: &Policy) -> CsrMatrix {
        let weight_row =
            |(pair, weight)| self.transitions.row(pair).map(move |(next, p)| (next, weight * p));
        let mut transitions = CsrMatrix::with_capacity(self.state_count(), 0);
        for state in 0..self.state_count() {
            transitions.push_row(policy.list_support(state).flat_map(weight_row));
        }
        transitions
    }

    fn compute_mean_rewards(&self, policy: &Policy) -> Vec<f64> {
        let compute_mean =
            |state| policy.list_support(state).map(|(pair, p)| p * self.rewards[pair]).sum();
        (0..self.state_count()).map(compute_mean).collect()
    }

    pub(crate) fn build_absorbing_chain(&self, policy: &Policy) -> Result<AbsorbingChain, Error> {
        let reason = "the policy never ends the episode";
        AbsorbingChain::new(
            &self.build_policy_transitions(policy),
            self.compute_mean_rewards(policy),
        )
        .map_err(|state| Error::Unbounded { state, reason })
    }

    /// Computes `V^π`, to the level of rounding error.
    ///
    /// # Errors
    /// On interruption, if the linear solver does not converge on a large, slowly mixing chain, or
    /// if γ = 1 and `policy` collects rewards for ever.
    pub fn evaluate(
        &self,
        policy: &Policy,
        interrupted: InterruptCheck,
    ) -> Result<Vec<f64>, Error> {
        if self.is_undiscounted() {
            return Ok(self.build_absorbing_chain(policy)?.evaluate(interrupted)?.values);
        }
        let rewards = self.compute_mean_rewards(policy);
        let transitions = &self.build_policy_transitions(policy);
        let mut values = rewards.clone();
        ChainEquation { transitions, discount: self.discount }.solve(
            &rewards,
            &mut values,
            interrupted,
        )?;
        Ok(values)
    }

    /// The discounted occupancy `d(s) = (1 − γ) Σ γᵗ Pr(sₜ = s)`, from the distribution `start`.
    ///
    /// # Errors
    /// As [`evaluate`](Self::evaluate), or if γ = 1.
    pub fn compute_occupancy(
        &self,
        policy: &Policy,
        start: &[f64],
        interrupted: InterruptCheck,
    ) -> Result<Vec<f64>, Error> {
        self.require_discount("this method")?;
        let transitions = &self.build_policy_transitions(policy).transpose();
        let mut visits = start.to_vec();
        ChainEquation { transitions, discount: self.discount }.solve(
            start,
            &mut visits,
            interrupted,
        )?;
        Ok(visits.iter().map(|visits| (1.0 - self.discount) * visits.max(0.0)).collect())
    }

    /// `A(s, a) = Q(s, a) − V(s)` for each pair, and 0 for a forbidden action.
    pub fn compute_advantages(&self, values: &[f64]) -> Vec<f64> {
        let compute_advantage = |pair| match self.is_allowed(pair) {
            true => self.compute_q_value(pair, values) - values[pair / self.action_count],
            false => 0.0,
        };
        (0..self.pair_count()).map(compute_advantage).collect()
    }

    /// `max A/(1 − γ)`: a bound on `V* − V` in every state, for a policy with these `values`. It is
    /// not finite if γ = 1.
    pub fn bound_suboptimality(&self, values: &[f64]) -> f64 {
        find_max(self.compute_advantages(values)).max(0.0) / (1.0 - self.discount)
    }

    /// The distribution mismatch coefficient `max d*ρ(s)/μ(s)`, on which the convergence rate of
    /// the plain policy gradient depends. `d*ρ` is the occupancy of `optimal_policy` from `rho`.
    ///
    /// # Errors
    /// As [`compute_occupancy`](Self::compute_occupancy).
    pub fn compute_mismatch(
        &self,
        optimal_policy: &Policy,
        rho: &[f64],
        mu: &[f64],
        interrupted: InterruptCheck,
    ) -> Result<f64, Error> {
        let occupancy = self.compute_occupancy(optimal_policy, rho, interrupted)?;
        let visited = occupancy.into_iter().zip(mu).filter(|(d, _)| *d > 1e-14);
        Ok(find_max(visited.map(|(d, mu)| d / mu)))
    }
}
