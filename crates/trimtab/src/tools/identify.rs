//! System identification from a log: a low-order linear model, or the parameters of a scenario's equations.
//!
//! ```no_run
//! use trimtab::Silent;
//! use trimtab::identify::{Settings, Source, identify};
//!
//! let settings = Settings { inputs: vec!["heater".into()], outputs: vec!["2".into()], ..Settings::default() };
//! let model = identify(&Source::File("oven.csv".into()), &settings, &Silent)?;
//! let scenario = model.scenario()?;
//! # Ok::<(), trimtab::Error>(())
//! ```
//!
//! The numerical methods are in [`algebra::identify`](crate::tools::linear::algebra::identify).

mod job;
mod parameters;
mod report;
mod response;
mod save;
mod scenario;
mod summary;

use std::path::PathBuf;

pub use job::{FitJob, IdentificationJob};
pub use parameters::{FittedParameters, ParameterEstimate, fit};
pub use response::{AffineModel, fit_markov_parameters};
use serde::{Deserialize, Serialize};
use summary::INTEGRATOR_TOLERANCE;
use trimtab_data::log::Log;
pub use trimtab_data::log::{Source, Timing};
use trimtab_linear::identify::statistics::{
    SignalStatistics, are_inputs_collinear, estimate_white_noise, measure_signals,
};
pub use trimtab_linear::identify::{Candidate, Method};
use trimtab_linear::identify::{
    DelayedSystem, IdentificationSettings, Identified, IdentifyError, InitialState, MAX_ORDER,
    Record, System,
};
use trimtab_linear::{Complex, Error as LinearError, Matrix, Time, poles};
use trimtab_support::validate::check_count_range;

use crate::tools::linear::{as_pairs, by_rows};
use crate::{Error, Monitor, Options, Result, Signal};

/// The maximum number of inputs, and of outputs.
const MAX_SIGNALS: u64 = 32;

/// The columns and the options of [`identify`]. Unset options are selected on held-out rows.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The input columns, by name or by 1-based number.
    pub inputs: Vec<String>,
    /// The output columns, by name or by 1-based number.
    pub outputs: Vec<String>,
    /// The time column, the episode column and the period.
    #[serde(flatten)]
    pub timing: Timing,
    /// The number of states, excluding those of the dead time.
    pub order: Option<u64>,
    /// The only method to use.
    pub method: Option<Method>,
    /// Whether to minimise the simulation error. The default is true unless `method` is set.
    pub refine: Option<bool>,
    /// Whether each experiment begins with zero state, and zero is the operating point.
    pub from_rest: bool,
    /// The number of threads, which does not affect the result.
    pub threads: Option<u64>,
}

impl Settings {
    fn get_initial_state(&self) -> InitialState {
        if self.from_rest { InitialState::Rest } else { InitialState::Unknown }
    }
}

/// `x⁺ = Ax + B(u − u₀)`, `y = y₀ + Cx + D(u − u₀)`, with its validation results. The states include the delayed inputs.
#[derive(Clone, Debug, Serialize)]
pub struct Identification {
    /// The state matrix.
    #[serde(rename = "A", serialize_with = "by_rows")]
    pub a: Matrix,
    /// The input matrix.
    #[serde(rename = "B", serialize_with = "by_rows")]
    pub b: Matrix,
    /// The output matrix.
    #[serde(rename = "C", serialize_with = "by_rows")]
    pub c: Matrix,
    /// The feedthrough matrix.
    #[serde(rename = "D", serialize_with = "by_rows")]
    pub d: Matrix,
    /// Always [`Time::Discrete`].
    pub time: Time,
    /// The sampling period in seconds, if it is known.
    #[serde(rename = "Ts")]
    pub period: Option<f64>,
    /// The dead time from each input (column) to each output (row): in seconds, or in rows if the period is unknown.
    pub dead_times: Vec<Vec<f64>>,
    /// The names and units of the inputs.
    pub inputs: Vec<Signal>,
    /// The names and units of the outputs.
    pub outputs: Vec<Signal>,
    /// The equilibrium input `u₀`.
    pub input_offsets: Vec<f64>,
    /// The equilibrium output `y₀`.
    pub output_offsets: Vec<f64>,
    /// For each output, the linear drift over the longest segment. The model excludes it.
    pub output_drifts: Vec<f64>,
    /// The minimum and the maximum of each input in the log.
    pub input_ranges: Vec<[f64; 2]>,
    /// The standard deviation of each input in the log.
    pub input_deviations: Vec<f64>,
    /// The standard deviation of each output in the log.
    pub output_deviations: Vec<f64>,
    /// The standard deviation of the white part of each output's residual.
    pub noise: Vec<f64>,
    /// `100·(1 − ‖y − ŷ‖/‖y − mean y‖)` for each output, in a free simulation of the whole log.
    pub fit: Vec<f64>,
    /// The order, the method, and the error.
    #[serde(flatten)]
    pub chosen: Candidate,
    /// Whether that error is on held-out rows, and not on all.
    pub held_out: bool,
    /// The weight of the nuclear norm, as a fraction of the weight that removes all dynamics.
    pub lambda: Option<f64>,
    /// The poles, excluding those of the dead time, which are zero.
    #[serde(serialize_with = "as_pairs")]
    pub poles: Vec<Complex>,
    /// Whether all poles are inside the unit circle.
    pub stable: bool,
    /// The Hankel singular values of the fitted Markov parameters, for normalised signals.
    pub singular_values: Vec<f64>,
    /// The models that were compared.
    pub candidates: Vec<Candidate>,
    /// The number of rows that were used.
    pub rows: usize,
    /// The assumptions that were made about the log and the model.
    pub notes: Vec<String>,
    /// Reasons to distrust the model.
    pub warnings: Vec<String>,
    /// The log's name in messages.
    #[serde(skip)]
    origin: String,
    /// The log's file, which no output may replace.
    #[serde(skip)]
    log_path: Option<PathBuf>,
    /// The outputs of the longest segment, for the report.
    #[serde(skip)]
    plotted_outputs: Matrix,
    /// The simulation error on that segment, which may omit the first rows.
    #[serde(skip)]
    plotted_residual: Matrix,
    /// The model with its delays as taps, and not as states.
    #[serde(skip)]
    model: DelayedSystem,
}

/// Identifies a low-order linear model, with its dead times.
///
/// # Errors
/// If the log cannot be read or has too few rows, a signal is constant, an input is feedback without
/// excitation, or `monitor` interrupts.
pub fn identify(
    source: &Source,
    settings: &Settings,
    monitor: &dyn Monitor,
) -> Result<Identification> {
    check_count_range("states", settings.order.unwrap_or(1), MAX_ORDER as u64)?;
    let data = LoggedData::read(source, settings, monitor)?;
    let numerical_settings = IdentificationSettings {
        order: settings.order.map(|order| order as usize),
        method: settings.method,
        refine: settings.refine.unwrap_or(settings.method.is_none()),
        initial_state: settings.get_initial_state(),
    };
    let identified = Options::run_on_threads(settings.threads, || {
        trimtab_linear::identify::identify(&data.records, numerical_settings, monitor)
            .map_err(|error| data.explain_failure(error))
    })?;
    let has_feedback = identified.has_feedback;
    let has_collinear_inputs = are_inputs_collinear(&data.records, settings.get_initial_state());
    let mut result = data.build_result(identified, settings.get_initial_state())?;
    result.notes.extend(result.list_notes(has_feedback));
    result.warnings = result.list_warnings(has_collinear_inputs);
    Ok(result)
}

/// The selected columns of a log.
struct LoggedData {
    origin: String,
    path: Option<PathBuf>,
    records: Vec<Record>,
    period: Option<f64>,
    inputs: Vec<Signal>,
    outputs: Vec<Signal>,
    input_statistics: Vec<SignalStatistics>,
    output_statistics: Vec<SignalStatistics>,
    notes: Vec<String>,
}

impl LoggedData {
    fn read(source: &Source, settings: &Settings, monitor: &dyn Monitor) -> Result<Self> {
        let names: Vec<_> =
            settings.inputs.iter().chain(&settings.outputs).map(|name| name.trim()).collect();
        let log = Log::open_with_monitor(source, &names, &settings.timing, monitor)?;
        let origin = log.origin();
        let segments = log.read_segments(&[settings.inputs.clone(), settings.outputs.clone()])?;
        let [inputs, outputs] =
            <[_; 2]>::try_from(segments.groups).expect("two groups were requested");
        check_count_range("inputs", inputs.len() as u64, MAX_SIGNALS)?;
        check_count_range("outputs", outputs.len() as u64, MAX_SIGNALS)?;
        let to_record =
            |mut groups: Vec<Matrix>| Record { y: groups.remove(1), u: groups.remove(0) };
        let records: Vec<_> = segments.values.into_iter().map(to_record).collect();
        let mut input_statistics =
            measure_signals(&records.iter().map(|r| &r.u).collect::<Vec<_>>());
        let output_statistics = measure_signals(&records.iter().map(|r| &r.y).collect::<Vec<_>>());
        if settings.from_rest {
            input_statistics.iter_mut().for_each(include_initial_zero);
        }
        let help = "leave it out, or log an experiment that changes it";
        let input_help = format!(
            "{help}; a step needs a row before it, or `--from-rest` if the input was zero until the log began"
        );
        reject_constant_signals(&inputs, &input_statistics, origin, &input_help)?;
        reject_constant_signals(&outputs, &output_statistics, origin, help)?;
        if settings.from_rest && segments.start_times.iter().any(|time| *time != 0.0) {
            let message =
                format!("{origin} is cut within an experiment, so not every part begins at rest");
            return Err(Error::input(message, segments.notes.join("; ")));
        }
        Ok(Self {
            origin: origin.to_owned(),
            path: source.get_path(),
            records,
            period: segments.period,
            inputs,
            outputs,
            input_statistics,
            output_statistics,
            notes: segments.notes,
        })
    }

    /// Adds the names of the log and of its signals to `error`.
    fn explain_failure(&self, error: IdentifyError) -> Error {
        match error {
            IdentifyError::FeedbackOnly { input } => Error::input(
                format!(
                    "{} holds feedback without excitation: `{}` follows from the outputs, so the log describes the controller and not the plant",
                    self.origin, self.inputs[input].name
                ),
                "move the set point or add a dither to that input while logging, or log a step in open loop",
            ),
            IdentifyError::Other(LinearError::Unsupported(message)) => {
                let help =
                    "give at least a few dozen consecutive rows, and more for a higher order";
                Error::input(message, [&[help.to_owned()], &self.notes[..]].concat().join("; "))
            }
            IdentifyError::Other(error) => error.into(),
        }
    }

    /// Simulates the `identified` model on the log, and combines the model with those results.
    fn build_result(
        self,
        identified: Identified,
        initial_state: InitialState,
    ) -> Result<Identification> {
        let residuals: Vec<_> =
            self.records.iter().map(|r| identified.compute_residual(r, initial_state)).collect();
        let residuals: Vec<_> = residuals.iter().collect();
        let longest = (0..self.records.len()).max_by_key(|index| self.records[*index].row_count());
        let longest = longest.expect("a log has a segment");
        let input_deviations: Vec<_> =
            self.input_statistics.iter().map(|input| input.deviation).collect();
        let System { a, b, c, d } = identified.model.augment(&input_deviations);
        let to_time = |periods: &usize| *periods as f64 * self.period.unwrap_or(1.0);
        let errors = measure_signals(&residuals).into_iter().zip(&self.output_statistics);
        Ok(Identification {
            a,
            b,
            c,
            d,
            time: Time::Discrete,
            period: self.period,
            dead_times: identified
                .dead_times
                .iter()
                .map(|row| row.iter().map(to_time).collect())
                .collect(),
            inputs: self.inputs,
            outputs: self.outputs,
            input_offsets: identified.input_offsets,
            output_offsets: identified.output_offsets,
            output_drifts: identified.drifts,
            input_ranges: self
                .input_statistics
                .iter()
                .map(|input| [input.min, input.max])
                .collect(),
            input_deviations,
            output_deviations: self
                .output_statistics
                .iter()
                .map(|output| output.deviation)
                .collect(),
            noise: estimate_white_noise(&residuals),
            fit: errors
                .map(|(error, output)| 100.0 * (1.0 - error.rms / output.deviation))
                .collect(),
            chosen: identified.chosen,
            held_out: identified.is_held_out,
            lambda: identified.lambda,
            poles: poles(&identified.model.core.a)?,
            stable: identified.model.core.spectral_radius() < 1.0 - INTEGRATOR_TOLERANCE,
            singular_values: identified.singular_values,
            candidates: identified.candidates,
            rows: self.records.iter().map(Record::row_count).sum(),
            notes: self.notes,
            warnings: Vec::new(),
            origin: self.origin,
            log_path: self.path,
            plotted_outputs: self.records[longest].y.clone(),
            plotted_residual: residuals[longest].clone(),
            model: identified.model,
        })
    }
}

/// Accounts for an input that was zero before the log. A constant one is then a step, and gets the
/// deviation of a step in the middle of a log.
fn include_initial_zero(input: &mut SignalStatistics) {
    if input.min == input.max {
        input.deviation = input.max.abs() / 2.0;
    }
    input.min = input.min.min(0.0);
    input.max = input.max.max(0.0);
}

fn reject_constant_signals(
    signals: &[Signal],
    statistics: &[SignalStatistics],
    origin: &str,
    help: &str,
) -> Result<()> {
    match statistics.iter().position(|signal| signal.min == signal.max) {
        Some(index) => {
            Err(Error::input(format!("`{}` never changes in {origin}", signals[index].name), help))
        }
        None => Ok(()),
    }
}
