//! System identification: low-order models from records of inputs and outputs.
//!
//! Three methods each give an initial state-space model: [Markov parameters](MarkovParameters) by
//! least squares, Markov parameters with a Hankel nuclear-norm penalty (Fazel, Kakade and Mesbahi,
//! 2019, section 3.1), and a subspace method. [`identify`] minimises the simulation error of each,
//! and selects one on held-out rows. It compares that model with a
//! [process model](Method::Process), which also supplies the dead times.
//!
//! [`nonlinear`] fits the parameters of given nonlinear equations.

mod algebra;
mod arx;
mod averaging;
mod criterion;
mod delayed;
mod estimate;
mod excerpt;
mod excitation;
mod feedback;
mod incremental_qr;
mod initial_model;
mod markov;
mod model_class;
mod model_selection;
pub mod nonlinear;
mod nuclear;
mod process;
mod record;
mod reduction;
mod refinement;
mod scaling;
mod state_space;
pub mod statistics;
mod subspace;
mod system;
mod types;

pub use delayed::{DelayedSystem, Tap};
pub use markov::MarkovParameters;
pub use model_class::{MAX_ORDER, identify};
pub use nuclear::{HankelFit, HankelRegression};
pub use record::{InitialState, Record};
pub use system::System;
pub use types::{Candidate, IdentificationSettings, Identified, IdentifyError, Method};
