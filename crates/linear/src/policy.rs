//! Policy optimisation: the regulator by direct search over gains (sections 4.1, 4.2 and 4.4).

mod descent;
mod flow;
mod gradient_estimator;
mod lbfgs;
mod objective;
mod rollouts;
mod stabilisation;
mod stepper;
mod structure;
mod structured;
mod zeroth_order;

pub use descent::{Direction, StepRule, descend};
pub use flow::integrate_flow;
pub use gradient_estimator::Estimator;
pub use objective::{GainEvaluation, LqrObjective};
pub use rollouts::{LinearRollouts, RolloutAccumulator, RolloutBatch, Rollouts, run_in_chunks};
pub use stabilisation::find_stabilising_gain;
pub use structure::Structure;
pub use structured::{StructuredResult, StructuredSettings, design_structured};
pub use zeroth_order::{ZerothOrderResult, ZerothOrderSettings, search_by_rollouts};

use crate::Matrix;

/// The conditions that end an iteration.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StoppingRule {
    /// The target for [`IterationRecord::error`].
    pub tolerance: f64,
    /// The maximum number of iterations.
    pub max_iterations: usize,
}

impl Default for StoppingRule {
    fn default() -> Self {
        Self { tolerance: 1e-10, max_iterations: 200_000 }
    }
}

/// One entry of the history of a search.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct IterationRecord {
    /// The number of iterations so far, the time of a flow, or the number of rollouts so far.
    pub at: f64,
    /// `tr XΣ`, or its estimate from rollouts.
    pub cost: f64,
    /// The relative size of a Gauss–Newton step; see [`LqrObjective::estimate_error`].
    pub error: f64,
}

/// The result of a search with exact gradients.
#[derive(Clone, Debug)]
pub struct DescentResult {
    /// `F` in `u = −Fy`. It equals `k` except for output feedback.
    pub gain: Matrix,
    /// The gain on the state.
    pub k: Matrix,
    /// The cost of this gain from the initial state `x` is `xᵀXx`.
    pub x: Matrix,
    /// One record for the initial gain, and one for each iterate.
    pub history: Vec<IterationRecord>,
    /// Whether the error met the tolerance, or rounding stopped it within 100 times the tolerance.
    pub converged: bool,
}

impl DescentResult {
    /// The record of the final gain.
    pub fn last_record(&self) -> IterationRecord {
        self.history[self.history.len() - 1]
    }
}
