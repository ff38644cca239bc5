//! Neural networks, policy trainers, and planning on a learned model.
//!
//! The module `nn` has the networks, their kernels and the optimiser. The module `rl` builds the
//! trainers and the planner on it.
//!
//! Work is partitioned independently of the thread count, and sums have a fixed order, so one seed
//! gives one result on a given processor.
//!
//! Equation numbers refer to Guha (2022), *AC-RL: A Framework for Real-Time Control, Learning & Adaptation*.

mod error;
mod nn;
mod rl;

pub use error::DivergenceError;
pub use nn::network::Activation;
pub use nn::regression::Regression;
pub use rl::exploration::{SeparableObjective, StateDiscretiser};
pub use rl::iteration::IterationStats;
pub use rl::planner::{Planner, PlannerSettings};
pub use rl::policy::Policy;
pub use rl::policy_class::NeuralClass;
pub use rl::settings::{Algorithm, Settings, Surrogate};
pub use rl::trainer::{Checkpoint, Trainer};
