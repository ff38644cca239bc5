//! The solution methods and their settings.

use serde::{Deserialize, Serialize};
use trimtab_mdp::Stop;

use crate::{Error, Result};

/// A method for solving a process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Method {
    /// Repeated Bellman steps.
    ValueIteration,
    /// Bellman steps with exact policy evaluation.
    PolicyIteration,
    /// Bellman steps with partial policy evaluation.
    #[default]
    ModifiedPolicyIteration,
    /// Exact evaluation of the given policy, or else of the uniform one.
    Evaluate,
    /// Evaluation of that policy by rollouts.
    MonteCarlo,
    /// Tabular Q-learning.
    QLearning,
    /// Ascent along the exact gradient of a softmax policy.
    Gradient,
    /// Gradient ascent with a relative-entropy regulariser.
    #[serde(alias = "regularized")]
    Regularised,
    /// Ascent along the exact natural gradient.
    Natural,
    /// The model-free natural gradient, with logits that are linear in the features.
    LogLinear,
    /// The model-free natural gradient, with logits from a network.
    Neural,
    /// Conservative policy iteration.
    Conservative,
}

impl Method {
    pub(super) fn is_fitted(self) -> bool {
        matches!(self, Self::LogLinear | Self::Neural | Self::Conservative)
    }

    pub(super) fn is_ascent(self) -> bool {
        matches!(self, Self::Gradient | Self::Regularised | Self::Natural)
    }

    pub(super) fn is_sampled(self) -> bool {
        self.is_fitted() || matches!(self, Self::MonteCarlo | Self::QLearning)
    }
}

/// The settings of [`Process::solve`](super::Process::solve). `None` selects the method's default.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The method. The default is modified policy iteration, or `evaluate` if the process has a
    /// policy.
    pub method: Option<Method>,
    /// The error at which to stop, relative to the largest absolute value.
    pub tolerance: Option<f64>,
    /// The iteration limit, or the number of updates of a fitted method.
    pub iterations: Option<u64>,
    /// The number of simulated transitions, for a model-free method.
    pub samples: Option<u64>,
    /// A fixed step size η, or a fixed mixing weight.
    pub step: Option<f64>,
    /// A fixed regularisation weight λ.
    pub regulariser: Option<f64>,
    /// The seed of all random numbers.
    pub seed: u64,
    /// The number of threads, which does not affect the result.
    pub threads: Option<u64>,
}

impl Settings {
    /// Rejects a setting that `method` does not use, or that is out of range.
    pub(super) fn check(&self, method: Method) -> Result<()> {
        use Method::{Conservative, Evaluate, Regularised};
        let is_fitted = method.is_fitted();
        let is_ascent = method.is_ascent();
        let is_sampled = method.is_sampled();
        let is_iterative = !is_sampled && method != Evaluate;
        let settings = [
            ("tolerance", self.tolerance, is_iterative, 1.0),
            (
                "iterations",
                self.iterations.map(|count| count as f64),
                is_iterative || is_fitted,
                1e9,
            ),
            ("samples", self.samples.map(|count| count as f64), is_sampled, 1e12),
            (
                "step",
                self.step,
                is_fitted || is_ascent,
                if method == Conservative { 1.0 } else { 1e12 },
            ),
            ("regulariser", self.regulariser, method == Regularised, 1e12),
        ];
        for (name, value, is_used, max_value) in settings {
            match value {
                Some(_) if !is_used => {
                    return Err(Error::input(
                        format!("`{method}` has no use for `{name}`"),
                        "remove it, or choose another method",
                    ));
                }
                Some(value) if !(value > 0.0 && value <= max_value) => {
                    return Err(Error::input(
                        format!("`{name}` is {value}"),
                        format!("it must be above 0 and at most {max_value:e}"),
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn get_stopping_rule(&self, default: Stop) -> Stop {
        Stop {
            tolerance: self.tolerance.unwrap_or(default.tolerance),
            max_iterations: self.iterations.map_or(default.max_iterations, |count| count as usize),
        }
    }
}
