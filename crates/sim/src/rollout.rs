//! Batches of closed-loop episodes.

pub(crate) mod batch_plant;
pub(crate) mod episodes;
pub(crate) mod fault_injector;
mod refinement;
mod simulated_plant;
pub(crate) mod simulator;
pub(crate) mod success;
pub(crate) mod trace;
