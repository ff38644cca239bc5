//! Finite Markov decision processes, from a file or from arrays.
//!
//! ```no_run
//! use trimtab::Silent;
//! use trimtab::mdp::{Arrays, Process, Settings};
//!
//! let process = Process::open("forest.json", &Arrays::new("no changes"))?;
//! let solution = process.solve(&Settings::default(), &Silent)?;
//! println!("{:?} ± {:?}", solution.values, solution.error_bound);
//! # Ok::<(), trimtab::Error>(())
//! ```
//!
//! The algorithms are in [`methods`].

mod entries;
mod labels;
mod matrices;
mod process;
mod progress;
mod settings;
mod solution;
mod solve;
mod transitions;

pub use process::{Names, Process, TransitionSource};
pub use settings::{Method, Settings};
pub use solution::{Solution, SolutionRow};
pub use transitions::ToyText;
pub use trimtab_data::arrays::{Arrays, Entry};
pub use trimtab_mdp as methods;
