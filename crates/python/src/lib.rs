//! The extension module `trimtab._core`.
//!
//! Each function converts its arguments, releases the GIL, calls the library, and converts the result.
//! `python/trimtab/_core.pyi` declares the same signatures for type checkers.

mod arrays;
mod cluster;
mod controller;
mod convert;
mod environments;
mod equations;
mod explore;
mod formula;
mod identify;
mod import;
mod jobs;
mod linear;
mod mdp;
mod monitor;
mod planning;
mod scenario;
mod search;
mod simulation;
mod study;

/// With glibc's allocator, a matrix equation of 100 states spends half its time in page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _core {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        cluster::run_shard,
        controller::{Controller, read_controller, reject_input_overwrite},
        environments::Environments,
        equations::{solve_lyapunov, solve_riccati},
        explore::explore,
        formula::Formula,
        identify::{fit, fit_markov_parameters, identify, simulate_model, solve_hankel_regression},
        import::{import_layers, import_onnx},
        jobs::{adapt, fly, run, sweep, train},
        linear::Model,
        mdp::Process,
        planning::{Planner, learn_model},
        scenario::{Scenario, builtins},
        search::{learn_gain, minimise},
        simulation::{compare, train_external},
        study::{study_external, study_scenario},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Executes a `trimtab` command line, and returns its exit code.
    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| trimtab_cli::main(arguments, &crate::cluster::connect_for_command))
    }
}
