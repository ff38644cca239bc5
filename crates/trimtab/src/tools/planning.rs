//! Model-based control: plan each input on the scenario's equations, or on a model that was learned.
//!
//! ```no_run
//! use trimtab::planning::{Model, Planner, Settings};
//! use trimtab::{Scenario, Silent};
//!
//! let scenario = Scenario::load("pendulum")?;
//! let settings = Settings::default();
//! let (model, fit) = Model::from_rollouts(&scenario, None, Some(5000), &settings, &Silent)?;
//! let mut planner = Planner::new(&scenario, Some(&model), &settings)?;
//! let torque = planner.step(&[-1.0, 0.0, 0.0])?;
//! # Ok::<(), trimtab::Error>(())
//! ```

mod actuators;
mod cost;
mod job;
mod model;
mod planner;
mod transitions;

pub use job::{LearnedModel, TransitionSource, learn_model};
pub use model::{Fit, Model, StateError};
pub use planner::{Planner, Trial};
use serde::Deserialize;
use trimtab_graph::Function;
use trimtab_learn::PlannerSettings;

use crate::{Error, Result, Scenario};
use trimtab_support::validate::check_count_range;

/// The settings of a planner.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The number of steps in a plan; 50 by default.
    pub horizon: Option<u64>,
    /// The number of input sequences in a round; 128 by default.
    pub candidates: Option<u64>,
    /// The number of rounds at each step; 3 by default.
    pub rounds: Option<u64>,
    /// Determines every random number.
    pub seed: u64,
    /// The number of threads for a study. It does not change the results.
    pub threads: Option<u64>,
}

impl Settings {
    fn to_planner_settings(&self) -> Result<PlannerSettings> {
        let read_count = |name: &str, given: Option<u64>, default: u64, max: u64| {
            check_count_range(name, given.unwrap_or(default), max)
                .map(|()| given.unwrap_or(default) as usize)
        };
        Ok(PlannerSettings {
            horizon: read_count("steps in a horizon", self.horizon, 50, 1000)?,
            candidates: read_count("candidates", self.candidates, 128, 1 << 14)?,
            rounds: read_count("rounds", self.rounds, 3, 100)?,
        })
    }
}

/// `x` as a function of `y`.
fn get_state_reconstruction(scenario: &Scenario) -> Result<&Function> {
    scenario.problem.plant.state_from_measurements.as_ref().ok_or_else(|| {
        Error::input(
            "a plan starts from the state, and the measurements do not determine it",
            trimtab_support::STATE_NOT_MEASURED_HELP,
        )
    })
}
