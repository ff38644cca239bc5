//! Policy gradients (3.2 and 4.6): exact ones for the softmax policy, and sampled ones for any
//! [`PolicyClass`].

mod class;
mod exact;
mod fitted;
mod regression;

pub use class::{LogLinearClass, PolicyClass};
pub use exact::{AscentSettings, GradientKind, SoftmaxPoint, run_gradient_ascent};
pub use fitted::{FittedSettings, run_conservative_policy_iteration, run_fitted_natural_gradient};
use serde::Serialize;

use crate::Policy;

/// One point of a learning curve.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct IterationRecord {
    /// The number of updates so far.
    pub iteration: usize,
    /// The exact value `V(ρ)` of the policy.
    pub value: f64,
    /// The errors of the advantage regression, for a sampled method.
    #[serde(flatten)]
    pub fit: Option<FitErrors>,
}

/// Root-mean-square errors of an advantage regression, over the sampled pairs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct FitErrors {
    /// The number of transitions sampled so far.
    pub samples: u64,
    /// The error against the advantages estimated from rollouts.
    pub regression_error: f64,
    /// The error against the exact advantages, which the method does not use.
    pub approximation_error: f64,
}

/// The result of a policy optimisation.
#[derive(Clone, Debug, PartialEq)]
pub struct LearnedPolicy {
    /// The final policy.
    pub policy: Policy,
    /// The exact values of `policy`.
    pub values: Vec<f64>,
    /// One record per policy, from the initial one to the final one.
    pub history: Vec<IterationRecord>,
    /// Whether `policy` is certified optimal, within the tolerance.
    pub converged: bool,
}
