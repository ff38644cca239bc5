//! The settings and the results of an identification.

use serde::{Deserialize, Serialize};

use super::record::Offsets;
use super::{DelayedSystem, InitialState, Record};
use crate::Matrix;

/// The method that gives the initial model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Method {
    /// Markov parameters with a Hankel nuclear-norm penalty, then the Ho–Kalman realisation.
    Nuclear,
    /// Markov parameters by ordinary least squares, then the Ho–Kalman realisation.
    LeastSquares,
    /// MOESP, unweighted or with canonical weights; or N4SID.
    Subspace,
    /// A low-order transfer function with dead time, from each input to each output.
    Process,
}

/// The settings of [`identify`](super::identify).
#[derive(Clone, Copy, Debug)]
pub struct IdentificationSettings {
    /// The number of states, excluding those of the dead time. `None` selects it from the data.
    pub order: Option<usize>,
    /// The only method to use. `None` compares all methods.
    pub method: Option<Method>,
    /// Whether to minimise the simulation error, starting from the initial model.
    pub refine: bool,
    /// With [`InitialState::Rest`], the signals are also assumed to have no offsets.
    pub initial_state: InitialState,
}

/// One of the models that were compared.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Candidate {
    /// The number of states.
    pub order: usize,
    /// The method that gave the initial model.
    pub method: Method,
    /// Whether the simulation error was minimised.
    pub refined: bool,
    /// The RMS simulation error on the held-out rows, or on all rows if none are held out. It is
    /// relative to each output's standard deviation, and averaged over the outputs.
    pub error: f64,
}

/// A model of the signals minus their offsets.
#[derive(Clone, Debug)]
pub struct Identified {
    /// The model, in the units of the records. Each state of its core has an RMS value of 1 on them.
    pub model: DelayedSystem,
    /// The dead times in periods, with a row for each output and a column for each input.
    pub dead_times: Vec<Vec<usize>>,
    /// For each output, the linear drift over the longest record. The model excludes it.
    pub drifts: Vec<f64>,
    /// Whether an input depends on the outputs.
    pub has_feedback: bool,
    /// The inputs of an equilibrium near the mean of the inputs.
    pub input_offsets: Vec<f64>,
    /// The outputs of that equilibrium.
    pub output_offsets: Vec<f64>,
    /// The selected candidate. After the selection, `model` was fitted again to all rows.
    pub chosen: Candidate,
    /// The best candidate of each order and method, before and after refinement.
    pub candidates: Vec<Candidate>,
    /// Whether `chosen.error` was measured on held-out rows.
    pub is_held_out: bool,
    /// The weight of the nuclear norm, as a fraction of the weight that removes all dynamics.
    pub lambda: Option<f64>,
    /// The Hankel singular values of the fitted Markov parameters, for normalised signals.
    pub singular_values: Vec<f64>,
}

impl Identified {
    /// The simulation error on `record`. See [`DelayedSystem::simulate`] for the omitted rows.
    pub fn compute_residual(&self, record: &Record, initial_state: InitialState) -> Matrix {
        let offsets =
            Offsets { inputs: self.input_offsets.clone(), outputs: self.output_offsets.clone() };
        self.model.compute_residual(&record.subtract_offsets(&offsets), initial_state)
    }
}

/// Why an identification failed.
#[derive(Debug, thiserror::Error)]
pub enum IdentifyError {
    /// The records describe a controller, and not the plant.
    #[error("input {input} is feedback without excitation")]
    FeedbackOnly {
        /// The index of the input.
        input: usize,
    },
    /// Invalid or too few data, a numerical failure, or an interruption.
    #[error(transparent)]
    Other(#[from] crate::Error),
}
