//! Analyses that stand apart from a run.

pub(crate) mod compare;
pub mod explore;
pub mod identify;
pub mod linear;
pub mod mdp;
pub(crate) mod overrides;
pub mod planning;
pub mod regret;
