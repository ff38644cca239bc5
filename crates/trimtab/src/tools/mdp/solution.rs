//! The result of any method.

use serde::Serialize;
use trimtab_mdp::gradient::IterationRecord;

use super::{Method, Names};
use crate::format_significant;

/// The result for one state, with names instead of indices.
#[derive(Clone, Debug, PartialEq, Serialize)]

pub struct SolutionRow {
    /// The name of the state.
    pub state: String,
    /// The name of the policy's most likely action.
    pub action: String,
    /// The value of the state.
    pub value: f64,
}

/// A policy with its values and error bounds.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Solution {
    /// The method that was used.
    pub method: Method,
    /// The mean of `values` under the start distribution.
    pub value: f64,
    /// A bound on the distance from `values` to the optimal values. It is absent for Monte Carlo,
    /// and at a discount of 1 if the optimum is unknown.
    pub error_bound: Option<f64>,
    /// Whether a method with a tolerance has met it.
    pub converged: Option<bool>,
    /// The number of iterations.
    pub iterations: usize,
    /// The value of each state under the policy. It is exact unless there are `standard_errors`.
    pub values: Vec<f64>,
    /// The most likely action in each state.
    pub policy: Vec<usize>,
    /// The probability of each action in each state, unless the policy is deterministic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probabilities: Option<Vec<Vec<f64>>>,
    /// The standard errors of Monte Carlo's `values`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standard_errors: Option<Vec<f64>>,
    /// Q-learning's estimates, by state and action.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub q: Option<Vec<Vec<f64>>>,
    /// The number of simulated transitions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub samples: Option<u64>,
    /// For a policy gradient: the largest ratio of an optimal policy's occupancy to μ.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mismatch: Option<f64>,
    /// The names of the states and actions, if the input has any.
    #[serde(flatten)]
    pub names: Option<Names>,
    /// The policy and the values, by name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub table: Vec<SolutionRow>,
    /// The learning curve of a policy gradient.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<IterationRecord>,
    /// Notes on how the input was interpreted.
    pub notes: Vec<String>,
    /// Reasons why the result may be inaccurate.
    pub warnings: Vec<String>,
}

impl Solution {
    /// The result in a sentence or two.
    pub fn summary(&self) -> String {
        let mut text = format!(
            "{}: the value of the start is {}",
            self.method,
            format_significant(self.value)
        );
        text.extend(self.samples.map(|samples| format!(" after {samples} samples")));
        text.extend(
            self.error_bound
                .map(|bound| format!(". Every value is within {bound:.1e} of the optimum")),
        );
        text.extend(
            self.mismatch.map(|ratio| {
                format!(". The mismatch coefficient is {}", format_significant(ratio))
            }),
        );
        text + "."
    }
}
