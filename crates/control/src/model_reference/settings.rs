//! The user's settings for the inner loops.

use trimtab_graph::Function;
use trimtab_sim::Problem;

use super::{GainSettings, Tuner};

/// An additional equilibrium (4.42).
#[derive(Clone)]
pub struct Equilibrium {
    /// The problem with this equilibrium as its trim.
    pub problem: Problem,
    /// The indices of the states that distinguish this equilibrium from the others.
    pub named_states: Vec<usize>,
}

/// The settings of the inner loops. Each has a default.
#[derive(Clone, Default)]
pub struct ModelReferenceSettings {
    /// The gains that are fixed instead of designed.
    pub gains: GainSettings,
    /// The order and the modifications of the adaptive law.
    pub tuner: Tuner,
    /// The entries of `Φₙ` after its constant: their names, and a function of a point. `None` derives them.
    pub regressors: Option<(Vec<String>, Function)>,
    /// The amplitude of the probing signal that is added to the reference input, in half input ranges.
    pub probing: f64,
    /// The equilibria besides the plant's trim. Each has a separate inner loop.
    pub equilibria: Vec<Equilibrium>,
    /// The least number of periods between switches of equilibrium.
    pub dwell_steps: u32,
    /// The number of generations of the gain search. `None` derives it from the budget.
    pub generations: Option<u64>,
}
