//! Controllers: the interface that a study uses, and the builder of control laws.

pub(crate) mod builder;
mod guard;
pub(crate) mod policy_wrapper;
pub(crate) mod program;

use trimtab_graph::Batch;

/// A feedback law that can control many episodes at once.
pub trait Controller: Send + Sync {
    /// Whether `y` continues with the true value of each entry of a [`Variation`](crate::Variation).
    fn is_privileged(&self) -> bool {
        false
    }
    /// Allocates the controller's state for `lane_count` episodes.
    fn start_batch(&self, lane_count: usize) -> Box<dyn BatchController + '_>;
}

/// The state of a [`Controller`] in parallel episodes, one in each lane.
pub trait BatchController {
    /// Returns one lane to the initial state.
    fn reset(&mut self, lane: usize);
    /// Computes the inputs `u` from the measurements `y`.
    fn step(&mut self, y: &Batch, u: &mut Batch);
    /// The status of a lane at the last step, followed by the value of each [`Diagnostic`](crate::Diagnostic).
    fn get_diagnostics(&self, _lane: usize) -> Vec<f32> {
        Vec::new()
    }
}
