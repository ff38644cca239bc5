//! Applies fitted parameters to a scenario.

use std::path::Path;

use indexmap::IndexMap;
use toml::Value;

use super::{FittedParameters, ParameterEstimate};
use crate::{Error, Interval, Result, Scenario, reject_input_overwrite};
use trimtab_data::log::Source;

impl FittedParameters {
    /// `scenario` with the fitted values. Each range under `[uncertainty]` covers the declared range
    /// and the confidence interval; with `narrow`, it is the confidence interval.
    ///
    /// # Errors
    /// If a parameter is not determined, or the scenario is invalid with the fitted values.
    pub fn update_scenario(&self, scenario: &Scenario, narrow: bool) -> Result<Scenario> {
        let mut changes = IndexMap::<_, Value>::new();
        for ParameterEstimate { name, value, .. } in &self.parameters {
            changes.insert(format!("plant.parameters.{name}"), (*value).into());
        }
        let intervals =
            self.parameters.iter().map(|estimate| estimate.interval).collect::<Option<Vec<_>>>();
        let intervals = intervals
            .ok_or_else(|| Error::input(self.warnings.join("; "), "name the parameters to fit"))?;
        // A spread such as "±20%" moves with its parameter.
        let recentred =
            if narrow { scenario.clone() } else { scenario.with_overrides(&changes)? };
        for (ParameterEstimate { name, .. }, [min, max]) in self.parameters.iter().zip(intervals) {
            let declared = [scenario, &recentred]
                .into_iter()
                .filter_map(|scenario| get_declared_range(scenario, name));
            let range = declared.filter(|_| !narrow).fold(Interval { min, max }, |hull, range| {
                hull.including(range.min).including(range.max)
            });
            if get_declared_range(&recentred, name) != Some(range) {
                changes.insert(
                    format!("uncertainty.parameters.{name}"),
                    vec![range.min, range.max].into(),
                );
            }
        }
        let updated = scenario.with_overrides(&changes)?;
        // A scenario without any range has a default fault, which its first range would remove.
        match (&scenario.uncertainty.faults[..], &updated.uncertainty.faults[..]) {
            ([fault], []) => {
                let range = vec![fault.effectiveness.min, fault.effectiveness.max];
                updated.with_overrides(
                    &[("uncertainty.effectiveness.any".to_owned(), range.into())].into(),
                )
            }
            _ => Ok(updated),
        }
    }

    /// Checks that `path` is neither the log, the scenario nor a file that it includes, so that a caller can fail before the
    /// fit starts.
    ///
    /// # Errors
    /// [`Error::Input`] if it is.
    pub fn check_output_path(
        path: impl AsRef<Path>,
        scenario: &Scenario,
        log: &Source,
    ) -> Result<()> {
        reject_input_overwrite([path], scenario.source_paths.iter().chain(&log.get_path()))
    }

    /// Writes the result of [`update_scenario`](Self::update_scenario) to `path`, atomically.
    ///
    /// # Errors
    /// If `update_scenario` fails, or if `path` is an input of the fit or cannot be written.
    pub fn save_scenario(
        &self,
        path: impl AsRef<Path>,
        scenario: &Scenario,
        narrow: bool,
    ) -> Result<()> {
        reject_input_overwrite([&path], scenario.source_paths.iter().chain(&self.log_path))?;
        self.update_scenario(scenario, narrow)?.save(path)
    }
}

fn get_declared_range(scenario: &Scenario, name: &str) -> Option<Interval> {
    let index =
        scenario.problem.plant.parameters.iter().position(|parameter| parameter.name == name)?;
    Some(scenario.uncertainty.ranges.parameters[index]).filter(|range| !range.is_point())
}
