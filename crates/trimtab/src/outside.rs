//! External simulators: train on one, [`study`](fn@crate::study) controllers in it, or compare a model with it.

pub use crate::env::simulation::{Autoreset, Simulation, Spaces, Step};
pub use crate::env::simulation_plant::SimulationPlant;
pub use crate::pipeline::external_training::train;
pub use crate::tools::compare::{Comparison, ComparisonOptions, Mismatch, SignalError, compare};
