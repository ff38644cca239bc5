//! Learning a forward model from any source of data, as `trimtab plan` does.

use std::path::{Path, PathBuf};

use trimtab_scenario::Scenario;
use trimtab_support::{Monitor, Result, format_significant, reject_input_overwrite};

use super::{Fit, Model, Settings};
use crate::env::simulation::Simulation;

/// The source of the transitions that a forward model is fitted to.
pub enum TransitionSource<'a> {
    /// A CSV file; see [`Model::from_log`].
    Log(&'a Path),
    /// Episodes of a scenario's case; see [`Model::from_rollouts`].
    Rollouts {
        /// The case's name, or its number from 1.
        case: Option<&'a str>,
        /// The number of steps.
        samples: Option<u64>,
    },
    /// Episodes of an external simulator; see [`Model::from_simulation`].
    Simulation {
        /// The simulator.
        simulation: &'a mut dyn Simulation,
        /// The number of steps.
        samples: Option<u64>,
    },
}

/// The result of [`learn_model`].
pub struct LearnedModel {
    /// The forward model.
    pub model: Model,
    /// The model's prediction errors.
    pub fit: Fit,
    /// The files of the scenario and the log, which the model's file must not replace.
    pub input_paths: Vec<PathBuf>,
}

/// Learns a forward model of the plant of `scenario`, and saves it to `output_path`, if one is given.
///
/// # Errors
/// Before any computation, if `output_path` is the log or a file of the scenario. Otherwise as the
/// constructor of [`Model`] that `source` selects, or if the output cannot be written.
pub fn learn_model(
    scenario: &Scenario,
    source: TransitionSource,
    settings: &Settings,
    output_path: Option<&Path>,
    monitor: &dyn Monitor,
) -> Result<LearnedModel> {
    let mut input_paths = scenario.source_paths.clone();
    if let TransitionSource::Log(path) = source {
        // The caller may change the working directory before it saves the model.
        input_paths.push(std::path::absolute(path).unwrap_or_else(|_| path.to_owned()));
    }
    reject_input_overwrite(output_path, &input_paths)?;
    let (model, fit) = match source {
        TransitionSource::Log(path) => Model::from_log(scenario, path, settings.seed),
        TransitionSource::Rollouts { case, samples } => {
            Model::from_rollouts(scenario, case, samples, settings, monitor)
        }
        TransitionSource::Simulation { simulation, samples } => {
            Model::from_simulation(scenario, simulation, samples, settings, monitor)
        }
    }?;
    if let Some(path) = output_path {
        model.file().save_monitored(path, monitor)?;
    }
    Ok(LearnedModel { model, fit, input_paths })
}

impl Fit {
    /// The prediction error of each state, and the warnings, as lines of text.
    pub fn format_summary(&self) -> String {
        let mut lines =
            vec![format!("A model from {} steps has these errors over one period:", self.samples)];
        for entry in &self.errors {
            let error = format_significant(entry.error);
            let change = format_significant(entry.change);
            lines.push(format!("  {}: {error}, for a state change of {change}", entry.state));
        }
        lines.extend(self.warnings.iter().map(|warning| format!("warning: {warning}")));
        lines.join("\n")
    }
}
