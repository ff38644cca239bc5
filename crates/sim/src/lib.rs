//! Plants, tasks and faults, and episodes of them in batches.
//!
//! A [`Problem`] is a plant and its task, and [`Conditions`] are the ways in which the real plant may differ. A
//! [`Simulator`] compiles both. It evaluates a [`Controller`] for a study, or backs an [`Environment`] for a trainer.
//!
//! The modules, lowest first, are `model`, `uncertainty`, `controller`, `rollout` and `env`.

mod controller;
mod env;
mod model;
mod rollout;
mod uncertainty;

pub use controller::builder::ControllerBuilder;
pub use controller::policy_wrapper::PolicyWrapper;
pub use controller::program::{Diagnostic, ProgramController};
pub use controller::{BatchController, Controller};
pub use env::environment::{Environment, EpisodeEnd, Transition};
pub use env::open_loop::{OpenLoopEpisodes, OpenLoopSnapshot, StepScore};
pub use env::reward::{Goal, RewardTerms, estimate_typical_cost};
pub use env::training::{TaskEnvironment, TrainingTask};
pub use model::discontinuities::Discontinuities;
pub use model::interval::Interval;
pub use model::plant::{Command, Input, Parameter, Plant, Point, State};
pub use model::problem::{Problem, ProblemError};
pub use model::random::{Purpose, Seed, Stream};
pub use model::scales::SETTLING_PERIODS;
pub use model::substeps::Tolerances;
pub use model::task::{Success, Task};
pub use model::trim::Trim;
pub use rollout::batch_plant::{BatchPlant, EpisodeResult, PlantInterface, run_closed_loop};
pub use rollout::fault_injector::FaultInjector;
pub use rollout::simulator::{Outcome, Simulator};
pub use rollout::success::SuccessEvaluator;
pub use rollout::trace::{Sample, Trace};
pub use trimtab_linear::Time;
pub use trimtab_support::Signal;
pub use uncertainty::conditions::{Conditions, Fault, FaultTarget, Gust, PlantSample};
pub use uncertainty::linearisation::ActuatorModel;
pub use uncertainty::variation::{UNLIMITED, Variation};
