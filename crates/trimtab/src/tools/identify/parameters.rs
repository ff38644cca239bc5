//! Fits the parameters of a scenario's equations to a log.
//!
//! This module reads the log and compiles the equations. [`trimtab_linear::identify::nonlinear`] does the fit.

mod data;
mod model;
mod output;

use std::path::PathBuf;

use data::FitData;
use indexmap::{IndexMap, IndexSet};
use model::ModelBuilder;
use serde::Serialize;
use trimtab_data::log::{Source, Timing};
use trimtab_linear::identify::nonlinear::FitProblem;
use trimtab_linear::identify::statistics::measure_signals;
use trimtab_sim::Plant;
use trimtab_support::validate::check_count_range;

use crate::{Error, Monitor, Result, Scenario, format_significant};

const MAX_PARAMETERS: u64 = 100;
/// The measured values must outnumber the fitted values by at least this many.
const MIN_DEGREES_OF_FREEDOM: f64 = 8.0;
/// A residual above this fraction of its measurement's standard deviation causes a warning.
const MAX_RESIDUAL_FRACTION: f64 = 0.3;

/// The estimate of one parameter.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ParameterEstimate {
    /// The parameter's name in the scenario.
    pub name: String,
    /// The scenario's value, which is the initial guess.
    pub nominal: f64,
    /// The fitted value.
    pub value: f64,
    /// The 95% confidence interval, or `None` if the log does not determine the parameter.
    pub interval: Option<[f64; 2]>,
}

/// The result of [`fit`].
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FittedParameters {
    /// The estimates, in the requested order.
    pub parameters: Vec<ParameterEstimate>,
    /// The fitted value of each lag, rate limit or delay that the scenario declares as a range, by its key.
    pub actuators: IndexMap<String, f64>,
    /// The root mean square of each measurement's residual.
    pub residuals: IndexMap<String, f64>,
    /// The number of rows that were used.
    pub rows: usize,
    /// The assumptions that were made about the log.
    pub notes: Vec<String>,
    /// Reasons to distrust the estimates.
    pub warnings: Vec<String>,
    /// The log's file, which no output may replace.
    #[serde(skip)]
    log_path: Option<PathBuf>,
}

/// Fits the parameters in `names`, or all parameters if it is empty. The log needs a column, under
/// the scenario's name, for each input, each stepping command that the equations use, and at least
/// one measurement.
///
/// # Errors
/// If a parameter does not exist, the log does not match the scenario or is too short, or `monitor` interrupts.
pub fn fit(
    scenario: &Scenario,
    source: &Source,
    names: &[String],
    timing: &Timing,
    monitor: &dyn Monitor,
) -> Result<FittedParameters> {
    let plant = &scenario.problem.plant;
    let indices = select_parameters(plant, names)?;
    let data = FitData::read(plant, source, timing, monitor)?;
    let builder = ModelBuilder::new(scenario, &data, &indices);
    let model = builder.build(1)?;
    let mut notes = data.notes.clone();
    let spans = data.select_spans(model.delay_steps.div_ceil(model.steps_per_row), &mut notes);
    let problem = FitProblem { model: &model, segments: &data.segments, spans: &spans, monitor };
    let missing_values = MIN_DEGREES_OF_FREEDOM - problem.count_degrees_of_freedom();
    if missing_values > 0.0 {
        let message = format!("{} is too short to fit {} parameters", data.origin, indices.len());
        let missing_rows = (missing_values / data.sensors.len() as f64).ceil();
        notes.insert(0, format!("give at least {missing_rows} more consecutive rows"));
        return Err(Error::input(message, notes.join("; ")));
    }
    let result = problem.solve(&|refinement| builder.build(refinement))?;

    let build_estimate = |(position, index): (usize, &usize)| {
        let parameter = &plant.parameters[*index];
        let value = result.values[position];
        let interval = result.half_widths[position].map(|width| [value - width, value + width]);
        ParameterEstimate {
            name: parameter.name.clone(),
            nominal: parameter.nominal,
            value,
            interval,
        }
    };
    let unknowns = builder.list_unknown_names().into_iter().zip(result.values.iter().copied());
    let sensor_names = data.sensors.iter().map(|index| plant.measurements[*index].name.clone());
    let mut fitted = FittedParameters {
        parameters: indices.iter().enumerate().map(build_estimate).collect(),
        actuators: unknowns.skip(indices.len()).collect(),
        residuals: sensor_names.zip(result.residual_rms).collect(),
        rows: result.row_count,
        notes,
        warnings: Vec::new(),
        log_path: source.get_path(),
    };
    fitted.warnings = fitted.list_warnings(plant, &data);
    Ok(fitted)
}

/// The distinct indices of the parameters in `names`. A vector's name selects all of its components.
fn select_parameters(plant: &Plant, names: &[String]) -> Result<Vec<usize>> {
    let declared: Vec<_> =
        plant.parameters.iter().map(|parameter| parameter.name.as_str()).collect();
    let find_index = |name: &str| declared.iter().position(|other| *other == name.trim());
    let mut indices = IndexSet::new();
    if names.is_empty() {
        indices.extend(0..declared.len());
    }
    for name in names {
        let matches: Vec<_> = match find_index(name) {
            Some(index) => vec![index],
            None => (1..).map_while(|number| find_index(&format!("{name}{number}"))).collect(),
        };
        if matches.is_empty() {
            let message = format!("the scenario has no parameter `{name:.60}`");
            return Err(Error::input(message, format!("it has: {:.300}", declared.join(", "))));
        }
        indices.extend(matches);
    }
    check_count_range("parameters", indices.len() as u64, MAX_PARAMETERS)?;
    Ok(indices.into_iter().collect())
}

impl FittedParameters {
    fn list_warnings(&self, plant: &Plant, data: &FitData) -> Vec<String> {
        let mut warnings = Vec::new();
        let undetermined = self.parameters.iter().filter(|estimate| estimate.interval.is_none());
        let undetermined: Vec<_> = undetermined.map(|estimate| estimate.name.as_str()).collect();
        if !undetermined.is_empty() {
            warnings.push(format!("the log does not determine {}: at most a combination of them is identifiable, so fit fewer parameters", undetermined.join(", ")));
        }
        for ParameterEstimate { name, nominal, value, .. } in &self.parameters {
            if *nominal != 0.0 && !(1e-2..=1e2).contains(&(value / nominal)) {
                warnings.push(format!("`{name}` has changed its sign, or changed by a factor above 100: check the log's units and signs"));
            }
        }
        for (input, count) in
            plant.inputs.iter().zip(&data.clamped_counts).filter(|(_, count)| **count > 0)
        {
            warnings.push(format!("`{}` is beyond its limits in {count} rows, and was clamped: widen them if the actuator gave that much", input.signal.name));
        }
        let outputs: Vec<_> = data.segments.iter().map(|segment| &segment.outputs).collect();
        for ((name, residual), output) in self.residuals.iter().zip(measure_signals(&outputs)) {
            let fraction = residual / output.deviation;
            if fraction > MAX_RESIDUAL_FRACTION {
                warnings.push(format!("the residual of `{name}` is {}% of its deviation: unless that is noise, check the units and the equations", format_significant(100.0 * fraction)));
            }
        }
        warnings
    }

    /// The estimates as text, with a line for each parameter.
    pub fn summary(&self) -> String {
        let format_line =
            |ParameterEstimate { name, nominal, value, interval }: &ParameterEstimate| {
                match interval {
                    Some([_, high]) => format!(
                        "{name} = {} ± {}, where the scenario has {nominal}",
                        *value as f32,
                        format_significant(high - value)
                    ),
                    None => format!("{name} is not determined"),
                }
            };
        let actuators = self.actuators.iter().map(|(key, value)| {
            format!("{key} = {}, for the declared range", format_significant(*value))
        });
        self.parameters.iter().map(format_line).chain(actuators).collect::<Vec<_>>().join("\n")
    }
}
