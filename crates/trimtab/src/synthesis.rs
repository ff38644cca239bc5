//! Controller kinds: how a scenario becomes a controller.
//!
//! A kind is a [`ControllerFactory`] in a [`Registry`]. Its control law is written with a [`ControllerBuilder`], as
//! [`Expr`]essions that compile to the same program for studies, for `serve` and for firmware. `examples/custom-controller`
//! adds a kind from outside this crate, studies it and exports it.

pub(crate) mod context;
mod factory;
pub(crate) mod kinds;
pub(crate) mod model_reference;
mod registry;
pub(crate) mod selection;

pub use context::DesignContext;
pub use factory::{ControllerFactory, OptionUsage, Requirements};
pub use registry::Registry;
pub use trimtab_graph::Expr;
pub use trimtab_scenario::training::TrainingProfile;
pub use trimtab_sim::{
    Conditions, ControllerBuilder, Diagnostic, Goal, PolicyWrapper, Problem, ProgramController,
    Trace, TrainingTask,
};
