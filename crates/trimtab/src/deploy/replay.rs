//! Replay of a log through a controller, to compare its commands with the logged ones.

mod job;
mod recording;
mod report;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub(super) use recording::Recording;
pub use recording::ReplayColumns;
use serde::Serialize;

use crate::deploy::import::resolve_tolerance;
use crate::{Controller, Description, Result, Status, format_significant};
pub use trimtab_data::log::{Source, Timing};

/// A logged command that differs from the controller's.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    /// The index of the row, among all rows of the log.
    pub step: usize,
    /// The line of the file, or the row of the arrays.
    #[serde(rename = "place")]
    pub location: String,
    /// The command's name.
    pub input: String,
    /// The value in the log; NaN if it is missing.
    pub logged: f64,
    /// The value that the controller computed.
    pub computed: f32,
}

/// The result of [`Controller::replay`].
#[derive(Clone, Debug, Serialize)]
pub struct ReplayResult {
    /// The number of rows in the log.
    pub steps: usize,
    /// The number of rows in which a command differs.
    pub differing: usize,
    /// The first command that differs.
    pub first_difference: Option<Difference>,
    /// The largest absolute error of a command; `None` if the log has no commands.
    pub largest_error: Option<f64>,
    /// The number of steps with each status.
    pub statuses: BTreeMap<String, usize>,
    /// The assumptions made in reading the log.
    pub notes: Vec<String>,
    /// The controller's signals.
    #[serde(skip)]
    pub description: Description,
    /// The series that [`write_report`](Self::write_report) plots.
    #[serde(skip)]
    pub series: Series,
    /// The files that the report must not replace.
    #[serde(skip)]
    pub(crate) input_paths: Vec<PathBuf>,
}

/// Values at each step. A missing one is a NaN.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Series {
    /// For each input, the controller's command.
    pub u: Vec<Vec<f64>>,
    /// For each input, the logged command.
    pub logged: Vec<Vec<f64>>,
    /// The controller's estimates, by name.
    pub estimates: indexmap::IndexMap<String, Vec<f64>>,
    /// The flags of the controller's [`Status`].
    pub status: Vec<u32>,
}

impl Controller {
    /// Steps a reset copy with each row's measurements, and compares the commands. `tolerance` is as in [`verify`](Self::verify).
    ///
    /// # Errors
    /// If the log cannot be read, lacks a measurement, or has other units or another period.
    pub fn replay(
        &self,
        log: &Source,
        columns: &ReplayColumns,
        tolerance: Option<f64>,
    ) -> Result<ReplayResult> {
        let tolerance = resolve_tolerance(tolerance)?;
        let recording = Recording::read(self.description(), log, columns)?;
        let input_paths = log.get_path().into_iter().chain(self.source_path().map(PathBuf::from));
        let mut result = ReplayResult::new(self.description(), &recording, input_paths.collect());
        let mut controller = self.clone();
        for (step, row) in recording.steps.iter().enumerate() {
            if row.is_segment_start {
                controller.reset();
            }
            let (u, status) = controller.step(&row.y)?;
            result.record_step(u, &row.u, status);
            if recording.has_commands {
                result.compare_commands(&recording, step, u, tolerance);
            }
            for (name, value) in controller.estimates() {
                result.series.estimates.entry(name.to_owned()).or_default().push(value.into());
            }
        }
        Ok(result)
    }
}

impl ReplayResult {
    /// The result before any step of `recording` is replayed.
    fn new(description: &Description, recording: &Recording, input_paths: Vec<PathBuf>) -> Self {
        let empty_series = vec![Vec::new(); description.inputs.len()];
        Self {
            steps: recording.steps.len(),
            differing: 0,
            first_difference: None,
            largest_error: None,
            statuses: BTreeMap::new(),
            notes: recording.notes.clone(),
            description: description.clone(),
            series: Series { u: empty_series.clone(), logged: empty_series, ..Series::default() },
            input_paths,
        }
    }

    fn record_step(&mut self, u: &[f32], logged_u: &[f64], status: Status) {
        for (index, (computed, logged)) in u.iter().zip(logged_u).enumerate() {
            self.series.u[index].push(f64::from(*computed));
            self.series.logged[index].push(*logged);
        }
        self.series.status.push(status.0);
        *self.statuses.entry(status.to_string()).or_default() += 1;
    }

    /// Compares the computed commands `u` with those in row `step` of `recording`.
    fn compare_commands(&mut self, recording: &Recording, step: usize, u: &[f32], tolerance: f64) {
        let mut has_difference = false;
        let commands = u.iter().zip(&recording.steps[step].u);
        for ((&computed, &logged), input) in commands.zip(&self.description.inputs) {
            // The comparison is in `f32`, since a log has only the digits that identify an `f32`.
            let error = f64::from((computed - logged as f32).abs());
            let differs =
                !error.is_finite() || error > tolerance * input.compute_error_scale(logged);
            if differs && recording.is_truncated_command(step, logged, computed) {
                let location = recording.describe_row(step);
                self.notes
                    .push(format!("{location} is cut off, so its last command is not compared"));
                continue;
            }
            self.largest_error = Some(self.largest_error.unwrap_or(0.0).max(error));
            if differs {
                has_difference = true;
                self.first_difference.get_or_insert_with(|| Difference {
                    step,
                    location: recording.describe_row(step),
                    input: input.name.clone(),
                    logged,
                    computed,
                });
            }
        }
        self.differing += usize::from(has_difference);
    }

    /// The result in a sentence or two.
    pub fn summary(&self) -> String {
        let verdict = match (&self.first_difference, self.largest_error) {
            (Some(Difference { step, location, input, logged, computed }), _) => format!(
                "The commands first differ at step {step} ({location}): `{input}` is {logged} in the log, and {computed} here. They differ at {} of {} steps.",
                self.differing, self.steps
            ),
            (None, Some(error)) => format!(
                "All {} steps match; the largest error is {}.",
                self.steps,
                format_significant(error)
            ),
            (None, None) => {
                format!("The log has no commands to compare with, in its {} steps.", self.steps)
            }
        };
        let counts: Vec<_> =
            self.statuses.iter().map(|(status, count)| format!("{status} {count}")).collect();
        format!("{verdict} Status: {}.", counts.join("; "))
    }
}
