//! The equations and the data of a fit.

use crate::Matrix;

/// A numerical function from a flat list of arguments to a flat list of results.
pub type Function = Box<dyn Fn(&[f64]) -> Vec<f64> + Sync>;

/// A fitted value that is common to the whole log.
#[derive(Clone, Copy)]
pub struct Unknown {
    /// The initial guess.
    pub initial: f64,
    /// The typical magnitude, which sets the finite-difference step.
    pub scale: f64,
    /// The lower bound, which may be infinite.
    pub min: f64,
    /// The upper bound, which may be infinite.
    pub max: f64,
}

/// A discrete-time plant with actuators, as functions of the unknowns.
///
/// In the signatures, `positions` are the actuators' states, and `history` is the present input
/// followed by `delay_steps` earlier inputs.
pub struct Model {
    /// The plant's parameters, followed by those of the actuators.
    pub unknowns: Vec<Unknown>,
    /// The number of leading `unknowns` that do not affect the actuators.
    pub plant_parameter_count: usize,
    /// `(x, positions, unknowns, history, t, commands, y) → (x⁺, positions⁺, y − predicted y)`.
    pub step: Function,
    /// `(positions, unknowns, history) → positions⁺`.
    pub advance_actuators: Function,
    /// `y → x`, an initial guess of the state.
    pub guess_state: Function,
    /// The duration of one step, in seconds.
    pub period: f64,
    /// The number of steps between two rows of the log.
    pub steps_per_row: usize,
    /// The longest input delay, in steps.
    pub delay_steps: usize,
    /// Whether there is a position for each input. Otherwise `positions` is empty.
    pub has_actuator_state: bool,
    /// The number of steps after which an input no longer affects the actuators.
    pub memory_steps: usize,
    /// The inputs at the trim, which are the prior for the inputs before a segment.
    pub trim_inputs: Vec<f64>,
    /// The typical magnitude of each state.
    pub state_scales: Vec<f64>,
    /// The typical magnitude of each input.
    pub input_scales: Vec<f64>,
    /// The typical magnitude of each logged output.
    pub output_scales: Vec<f64>,
}

/// Evenly spaced rows of a log.
pub struct Segment {
    /// The time of the first row, in seconds since its experiment began.
    pub start_time: f64,
    /// A column for each input and then for each logged command. Each row is held until the next.
    pub inputs: Matrix,
    /// A column for each logged output.
    pub outputs: Matrix,
}
