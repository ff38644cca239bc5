//! Identification and fitting with their output files, as `trimtab identify` and `trimtab fit` run them.

use std::path::Path;

use trimtab_scenario::Scenario;
use trimtab_support::{Monitor, Result, reject_input_overwrite};

use super::{FittedParameters, Identification, Settings, Source, Timing, fit, identify};

/// A call of [`identify`], and the files to write its result to.
#[derive(Clone, Copy)]
pub struct IdentificationJob<'a> {
    /// The log of inputs and outputs.
    pub log: &'a Source,
    /// The columns, the order and the method.
    pub settings: &'a Settings,
    /// The HTML report to write.
    pub report_path: Option<&'a Path>,
    /// The scenario file to write.
    pub scenario_path: Option<&'a Path>,
}

impl IdentificationJob<'_> {
    /// Identifies the model, and writes the output files.
    ///
    /// # Errors
    /// Before any computation, if an output would replace the log or an edited scenario. Otherwise as
    /// [`identify`], or if an output cannot be written.
    pub fn run(&self, monitor: &dyn Monitor) -> Result<Identification> {
        let output_paths = self.report_path.into_iter().chain(self.scenario_path);
        reject_input_overwrite(output_paths, self.log.get_path())?;
        if let Some(path) = self.scenario_path {
            Identification::check_scenario_path(path)?;
        }
        let model = identify(self.log, self.settings, monitor)?;
        if let Some(path) = self.report_path {
            model.report(path)?;
        }
        if let Some(path) = self.scenario_path {
            model.save_scenario(path)?;
        }
        Ok(model)
    }
}

/// A call of [`fit`], and the file to write the updated scenario to.
#[derive(Clone, Copy)]
pub struct FitJob<'a> {
    /// The equations, with the initial parameter values.
    pub scenario: &'a Scenario,
    /// A log whose columns have the scenario's signal names.
    pub log: &'a Source,
    /// The parameters to fit; all of them if this is empty.
    pub parameter_names: &'a [String],
    /// The log's time column, episode column and period.
    pub timing: &'a Timing,
    /// The scenario file to write.
    pub output_path: Option<&'a Path>,
    /// Whether the fitted intervals replace the declared ranges in that file.
    pub narrow: bool,
}

impl FitJob<'_> {
    /// Fits the parameters, and writes the output file.
    ///
    /// # Errors
    /// Before any computation, if `output_path` is the log or a file of the scenario. Otherwise as
    /// [`fit`], or if the output cannot be written.
    pub fn run(&self, monitor: &dyn Monitor) -> Result<FittedParameters> {
        if let Some(path) = self.output_path {
            FittedParameters::check_output_path(path, self.scenario, self.log)?;
        }
        let fitted = fit(self.scenario, self.log, self.parameter_names, self.timing, monitor)?;
        if let Some(path) = self.output_path {
            fitted.save_scenario(path, self.scenario, self.narrow)?;
        }
        Ok(fitted)
    }
}
