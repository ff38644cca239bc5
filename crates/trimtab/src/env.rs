//! Step-by-step simulators, a scenario's and external ones, behind one interface.

mod checked_simulation;
pub(crate) mod environments;
pub(crate) mod interface;
pub(crate) mod simulation;
pub(crate) mod simulation_plant;
mod training;
pub(crate) mod trajectories;

pub(crate) use checked_simulation::CheckedSimulation;
pub(crate) use simulation::{Autoreset, MAX_LANES, Simulation, Spaces, Step};
pub(crate) use training::ExternalEnvironment;
