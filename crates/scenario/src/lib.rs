//! Scenario files: a plant, its task and its uncertainty, in TOML.
//!
//! A [`Scenario`] is a validated file. Its [`problem`](Scenario::problem) and
//! [`uncertainty`](Scenario::uncertainty) are the inputs of a controller design, its
//! [`cases`](Scenario::cases) are the conditions of a study, and its [`settings`](Scenario::settings)
//! configure the built-in controllers. Errors point to the line that caused them.
//!
//! ```
//! use trimtab_scenario::Scenario;
//!
//! let scenario = Scenario::load("crane")?;
//! let longer_rope = [("plant.parameters.rope".to_owned(), 2.0.into())].into();
//! let scenario = scenario.with_overrides(&longer_rope)?;
//!
//! scenario.require_trim()?;
//! let linearisation = scenario.problem.linearise(&scenario.uncertainty);
//! assert_eq!(linearisation.b.shape(), (4, 1));
//! # Ok::<(), trimtab_support::Error>(())
//! ```

/// Includes a file of `examples/` or `docs/` as a string. See `build.rs`.
macro_rules! include_asset {
    ($($path:expr),*) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", env!("TRIMTAB_ASSET_ROOT"), "/", $($path),*))
    };
}

mod builtin;
mod conditions;
mod diagnostics;
mod document;
mod include;
#[cfg(test)]
mod json_schema;
mod model_reference;
mod plant;
mod scenario;
mod schema;
mod scope;
mod settings;
mod source;
mod task;
pub mod training;
mod vectors;

pub use builtin::{BUILTINS, Builtin};
pub use scenario::{Case, Scenario};
pub use scope::MAX_STATES;
pub use settings::{ControllerList, MAX_EPISODES, ScenarioSettings};
pub use training::MAX_TRAINING_STEPS;
