//! Maximum-entropy exploration, section 4.7 of Fazel et al. (2019): Frank–Wolfe ascent of a concave function `R` of the state
//! distribution, which is called the *density*.
//!
//! A mixture follows one of its policies for a whole episode, so its density `d` is linear in the
//! weights. Each epoch plans for the reward `∇R(d)`, estimates the density of the new policy, and
//! re-optimises all the weights.

mod objective;
mod tabular;
mod weights;

pub use objective::{Entropy, Objective, RelativeEntropy, compute_entropy};
use serde::{Deserialize, Serialize};
pub use tabular::{ExactOracles, SampledOracles};
use weights::{compute_gap, compute_weighted_sum, optimise_weights};

/// The planning and density oracles through which exploration accesses the environment.
pub trait Oracles {
    /// The type of the policies.
    type Policy;
    /// The error of either oracle.
    type Error;

    /// Finds a policy that approximately maximises the return for `state_rewards`.
    fn plan(&mut self, state_rewards: &[f64]) -> Result<Self::Policy, Self::Error>;
    /// Estimates the fraction of time that `policy` spends in each state.
    fn estimate_density(&mut self, policy: &Self::Policy) -> Result<Vec<f64>, Self::Error>;
}

/// A weighted mixture of policies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mixture<P> {
    /// The component policies.
    pub policies: Vec<P>,
    /// The density of each policy.
    pub densities: Vec<Vec<f64>>,
    /// The probability that an episode follows each policy.
    pub weights: Vec<f64>,
}

impl<P> Mixture<P> {
    /// The mixture of a single `policy`, which has this `density`.
    pub fn new(policy: P, density: Vec<f64>) -> Self {
        Self { policies: vec![policy], densities: vec![density], weights: vec![1.0] }
    }

    /// The density of the mixture.
    pub fn compute_density(&self) -> Vec<f64> {
        self.compute_average(&self.densities)
    }

    /// The weighted average of `vectors`, which has one entry per policy.
    pub fn compute_average(&self, vectors: &[Vec<f64>]) -> Vec<f64> {
        compute_weighted_sum(&self.weights, vectors)
    }

    /// Assigns a policy to each of `episode_count` episodes, in proportion to the weights.
    pub fn assign_episodes(&self, episode_count: usize) -> Vec<&P> {
        let mut assigned = Vec::new();
        let mut cumulative_weight = 0.0;
        for (policy, weight) in self.policies.iter().zip(&self.weights) {
            cumulative_weight += weight;
            assigned.resize((cumulative_weight * episode_count as f64).round() as usize, policy);
        }
        assigned
    }

    /// Adds one policy and re-optimises the weights. Returns the Frank–Wolfe gap before this epoch:
    /// with exact oracles, a bound on the remaining increase of `objective`.
    ///
    /// # Errors
    /// Those of `oracles` and of `objective`.
    pub fn run_epoch<E>(
        &mut self,
        oracles: &mut dyn Oracles<Policy = P, Error = E>,
        objective: &dyn Objective<E>,
    ) -> Result<f64, E> {
        let density = self.compute_density();
        let state_rewards = objective.gradient(&density)?;
        let policy = oracles.plan(&state_rewards)?;
        let policy_density = oracles.estimate_density(&policy)?;
        let gap = compute_gap(&state_rewards, &policy_density, &density);
        self.policies.push(policy);
        self.densities.push(policy_density);
        self.weights.push(0.0);

        // The error is kept here, so that the numerical loop is not generic.
        let mut error = None;
        optimise_weights(&mut self.weights, &self.densities, density, &mut |density| {
            objective.gradient(density).map_err(|cause| error = Some(cause)).ok()
        });
        error.map_or(Ok(gap), Err)
    }

    /// Removes the policies of zero weight.
    pub fn prune(&mut self) {
        for index in (0..self.weights.len()).rev() {
            if self.weights[index] == 0.0 {
                self.policies.remove(index);
                self.densities.remove(index);
                self.weights.remove(index);
            }
        }
    }
}
