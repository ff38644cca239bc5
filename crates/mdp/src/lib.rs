//! Finite Markov decision processes. Rewards are maximised, and states and actions are indexed
//! from 0. A *pair* is a state and an action, with the index `state·action_count + action`.
//!
//! ```
//! use trimtab_mdp::{CsrMatrix, Mdp, Planner, Stop};
//!
//! // One row per pair: wait for a reward of 1 per step, or leave for 5.
//! let transitions = CsrMatrix::dense(&[1.0, 0.0, 0.0, 1.0, 0.0, 1.0, 0.0, 1.0], 2);
//! let mdp = Mdp::new(transitions, vec![1.0, 5.0, 0.0, 0.0], 0.9)?;
//! let plan = mdp.plan(Planner::ModifiedPolicyIteration, Stop::default(), &|| false)?;
//! assert!(plan.policy[0] == 0 && (plan.values[0] - 10.0).abs() <= plan.error_bound);
//! # Ok::<(), trimtab_mdp::Error>(())
//! ```

mod absorbing_chain;
mod chain;
pub mod conjugate_gradient;
mod csr;
pub mod entropy;
mod episodic;
mod error;
pub mod gradient;
mod mdp;
mod monte_carlo;
mod partial_evaluation;
mod planning;
mod policy;
mod q_learning;
mod simulator;
mod tensor;
mod transition_list;
mod vector;

pub use csr::CsrMatrix;
pub use error::{Error, UNBOUNDED_HELP};
pub use mdp::Mdp;
pub use monte_carlo::{MonteCarloEstimate, evaluate_by_monte_carlo};
pub use planning::{Plan, Planner, Stop};
pub use policy::Policy;
pub use q_learning::run_q_learning;
pub use simulator::Simulator;
pub use tensor::{AxisOrder, TransitionTensor};
pub use transition_list::{Transition, TransitionTable};

/// A callback that returns true when a long computation should stop.
pub type InterruptCheck<'a> = &'a (dyn Fn() -> bool + Sync);
