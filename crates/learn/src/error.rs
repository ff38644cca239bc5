//! The error type.

/// A loss or gradient became non-finite. A trainer keeps its networks from before that iteration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the {network}'s loss or its gradient stopped being finite after {steps} steps")]
pub struct DivergenceError {
    /// `actor`, `critic` or `model`.
    pub network: &'static str,
    /// The number of environment steps so far.
    pub steps: u64,
}
