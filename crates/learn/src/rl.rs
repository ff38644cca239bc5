//! Reinforcement learning: the trainers, the sampling planner, and support for exploration.

mod environment;
pub(crate) mod exploration;
#[cfg(test)]
mod gradient_tests;
pub(crate) mod iteration;
mod normaliser;
mod off_policy;
mod on_policy;
pub(crate) mod planner;
pub(crate) mod policy;
pub(crate) mod policy_class;
pub(crate) mod settings;
pub(crate) mod trainer;
mod training_loop;
