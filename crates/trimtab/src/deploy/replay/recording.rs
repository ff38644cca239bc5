//! Reading a controller's measurements and commands from a log.

use serde::Deserialize;

use crate::{Actuator, Description, Error, Result, Signal};
use trimtab_data::log::{Log, Source, Timing};
use trimtab_support::validate::check_count;

/// The columns of a log that hold the signals. By default they are those with the signals' names.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ReplayColumns {
    /// The columns of the measurements, by name or by number from 1, in the order of `y`.
    pub measurements: Vec<String>,
    /// The columns of the commands, in the order of `u`.
    pub inputs: Vec<String>,
    /// The time base of the rows.
    #[serde(flatten)]
    pub timing: Timing,
}

/// One row of a log.
pub(crate) struct RecordedStep {
    /// Whether this is the first row of an experiment, at which the controller is reset.
    pub(crate) is_segment_start: bool,
    pub(crate) y: Vec<f32>,
    /// NaN where nothing was logged.
    pub(crate) u: Vec<f64>,
}

/// Every row of a log.
pub(crate) struct Recording {
    log: Log<'static>,
    pub(crate) steps: Vec<RecordedStep>,
    pub(crate) has_commands: bool,
    pub(crate) notes: Vec<String>,
}

impl Recording {
    pub(crate) fn read(
        description: &Description,
        source: &Source,
        columns: &ReplayColumns,
    ) -> Result<Self> {
        let to_signal = |input: &Actuator| Signal {
            name: input.name.clone(),
            unit: input.unit.clone(),
            angle: false,
        };
        let y = &description.measurements;
        let u: Vec<_> = description.inputs.iter().map(to_signal).collect();
        let signal_names = y.iter().chain(&u).map(|signal| &signal.name);
        let names: Vec<_> = signal_names
            .chain(&columns.measurements)
            .chain(&columns.inputs)
            .map(String::as_str)
            .collect();
        let timing = resolve_timing(&columns.timing, description.period)?;
        let log = Log::open(source, &names, &timing)?.with_all_rows();

        let y_columns = select_columns(&log, &columns.measurements, y, "y");
        let u_columns = select_columns(&log, &columns.inputs, &u, "u");
        let has_commands =
            !columns.inputs.is_empty() || u_columns.iter().any(|name| log.has_column(name));
        let missing_commands_note = (!has_commands).then(|| {
            let names = u_columns.join(", ");
            format!("there is no column {names:.200}; to compare commands, name their columns as the inputs")
        });
        let segments =
            log.read_segments(&[y_columns, if has_commands { u_columns } else { Vec::new() }])?;
        check_count("columns of measurements", segments.groups[0].len(), y.len())?;
        let expected_command_count = if has_commands { u.len() } else { 0 };
        check_count("columns of commands", segments.groups[1].len(), expected_command_count)?;
        log.check_units(y.iter().chain(&u), &segments)?;

        let mut steps = Vec::new();
        for matrices in &segments.values {
            for row in 0..matrices[0].nrows() {
                let get_command =
                    |index| if has_commands { matrices[1][(row, index)] } else { f64::NAN };
                steps.push(RecordedStep {
                    is_segment_start: row == 0,
                    y: matrices[0].row(row).iter().map(|value| *value as f32).collect(),
                    u: (0..u.len()).map(get_command).collect(),
                });
            }
        }
        let notes = segments.notes.into_iter().chain(missing_commands_note).collect();
        Ok(Self { log, steps, has_commands, notes })
    }

    /// Whether the file ends within the digits of `computed`, so that the last cell parses as `logged`.
    pub(crate) fn is_truncated_command(&self, step: usize, logged: f64, computed: f32) -> bool {
        let Some(cell) = self.log.get_unterminated_cell() else { return false };
        let cell = cell.replace(',', ".");
        let representations =
            [computed.to_string(), format!("{computed:.20}"), format!("{computed:.20e}")];
        step + 1 == self.steps.len()
            && cell.parse() == Ok(logged)
            && representations.iter().any(|text| text.starts_with(&cell))
    }

    /// The location of row `step`, for a message.
    pub(crate) fn describe_row(&self, step: usize) -> String {
        self.log.describe_row(step)
    }
}

/// `timing` with the controller's period, which a period that the user states must equal.
fn resolve_timing(timing: &Timing, controller_period: Option<f64>) -> Result<Timing> {
    if let (Some(stated), Some(period)) = (timing.period, controller_period)
        && stated != period
    {
        let message =
            format!("the log's period is given as {stated} s, and the controller's is {period} s");
        return Err(Error::input(
            message,
            "a replay takes one step for each row, and never resamples",
        ));
    }
    Ok(Timing { period: controller_period.or(timing.period), ..timing.clone() })
}

/// The `requested` columns. By default they are those named as the `signals`, or else the one matrix
/// `matrix_name` that holds all of them.
fn select_columns(
    log: &Log,
    requested: &[String],
    signals: &[Signal],
    matrix_name: &str,
) -> Vec<String> {
    if !requested.is_empty() {
        return requested.to_vec();
    }
    if log.has_array(matrix_name) && !signals.iter().all(|signal| log.has_column(&signal.name)) {
        return vec![matrix_name.to_owned()];
    }
    signals.iter().map(|signal| signal.name.clone()).collect()
}
