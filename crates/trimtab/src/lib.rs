//! Train a policy, put an adaptive loop under it, and prove it against faults.
//!
//! ```no_run
//! use trimtab::{Controller, Options, Scenario, Silent};
//!
//! let scenario = Scenario::load("landing")?;
//! let results = trimtab::run(&scenario, &Options::new("out/landing"), &Silent)?;
//! println!("{}", results.verdict());
//!
//! let mut controller = Controller::load("out/landing/controllers/adaptive.safetensors")?;
//! let (thrusts, status) = controller.step(&[0.0, 0.0, 2.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0])?;
//! # Ok::<(), trimtab::Error>(())
//! ```
//!
//! Without the default feature `toolkit`, the crate only loads, steps and saves a [`Controller`]. It then builds no
//! scenario reader, trainer, report, ONNX or zip code.

#![cfg_attr(not(feature = "toolkit"), allow(dead_code, reason = "the toolkit uses these helpers"))]

mod controller;

pub use controller::Controller;
pub use controller::description::{Actuator, Description};
pub use trimtab_graph as graph;
pub use trimtab_runtime::Status;
pub use trimtab_sim as sim;
pub use trimtab_sim::{Interval, Outcome};
pub use trimtab_support::terminal::replace_control_characters;
pub use trimtab_support::{
    Error, Monitor, Result, Signal, Silent, format_percent, format_significant,
    format_significant_or_dash, parse_enum, reject_input_overwrite,
};

#[cfg(feature = "toolkit")]
mod deploy;
#[cfg(feature = "toolkit")]
mod env;
#[cfg(feature = "toolkit")]
mod html;
#[cfg(feature = "toolkit")]
mod job;
#[cfg(feature = "toolkit")]
pub mod outside;
#[cfg(feature = "toolkit")]
mod pipeline;
#[cfg(feature = "toolkit")]
mod study;
#[cfg(feature = "toolkit")]
pub mod synthesis;
#[cfg(feature = "toolkit")]
mod tools;

#[cfg(feature = "toolkit")]
pub use {
    deploy::{export, import, replay},
    env::environments::Environments,
    job::cluster::{Cluster, ShardResult},
    job::options::Options,
    pipeline::check::{Check, FaultCheck, check, check_monitored, check_with_registry},
    pipeline::json::{FormatJson, JsonLayout, JsonOutput},
    pipeline::run::{run, run_with_registry},
    pipeline::sweep::{Grid, SweepResults, SweepRun, sweep},
    pipeline::train::{Trained, train},
    pipeline::worker::work,
    study::cell::{Cell, WorstEpisode},
    study::episode::{Episode, fly},
    study::named_controller::NamedController,
    study::results::{
        CurvePoint, Design, FaultSweep, Learned, LearnedParameter, Results, Training,
    },
    study::{EvaluationPlant, StudyOptions, study},
    synthesis::kinds::adaptive::adapt,
    toml::{Table, Value},
    tools::overrides::ProcessOverrides,
    tools::{explore, identify, linear, mdp, planning, regret},
    trimtab_control::model_reference::LearnedGain,
    trimtab_learn::Algorithm,
    trimtab_scenario::{BUILTINS, Builtin, Case, Scenario},
};
