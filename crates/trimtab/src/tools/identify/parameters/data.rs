//! The part of a log that a fit uses.

use trimtab_linear::identify::nonlinear::{Segment, Span};
use trimtab_linear::{Matrix, Time};
use trimtab_sim::{Command, Plant, Signal};

use crate::{Error, Monitor, Result};
use trimtab_data::log::{Log, Sampling, Source, Timing};

/// A longer log is subsampled, in windows of `WINDOW_ROWS`.
const MAX_ROWS: usize = 50_000;
const WINDOW_ROWS: usize = 512;
/// A shorter span determines little beyond its initial state.
const MIN_SPAN_ROWS: usize = 4;
/// The maximum ratio of the log's period to the scenario's.
const MAX_PERIODS_PER_ROW: f64 = 1000.0;

/// The columns of a log that belong to a scenario's signals. The inputs are clamped to their limits.
pub(super) struct FitData {
    pub(super) origin: String,
    pub(super) segments: Vec<Segment>,
    /// Seconds between rows.
    pub(super) period: f64,
    /// The indices of the logged measurements.
    pub(super) sensors: Vec<usize>,
    /// The indices of the commands that are read from the log.
    pub(super) commands: Vec<usize>,
    /// For each input, the number of rows that were beyond its limits.
    pub(super) clamped_counts: Vec<usize>,
    pub(super) notes: Vec<String>,
}

impl FitData {
    pub(super) fn read(
        plant: &Plant,
        source: &Source,
        timing: &Timing,
        monitor: &dyn Monitor,
    ) -> Result<Self> {
        let (sensor_signals, command_signals) = plant.measurements.split_at(plant.sensor_count());
        let inputs = plant.inputs.iter().map(|input| &input.signal);
        let names: Vec<_> =
            inputs.clone().chain(&plant.measurements).map(|signal| &signal.name[..]).collect();
        let log = Log::open_with_monitor(source, &names, timing, monitor)?;
        let find_logged = |signals: &[Signal]| {
            (0..signals.len()).filter(|i| log.has_column(&signals[*i].name)).collect::<Vec<_>>()
        };
        // Asking for the first measurement gives the error that lists the log's columns.
        let sensors = Some(find_logged(sensor_signals))
            .filter(|selected| !selected.is_empty())
            .unwrap_or(vec![0]);
        let commands = select_commands(plant, &sensors, &log)?;

        let held: Vec<_> = inputs.chain(commands.iter().map(|i| &command_signals[*i])).collect();
        let outputs: Vec<_> = sensors.iter().map(|i| &sensor_signals[*i]).collect();
        let find_quaternion = |first: usize| {
            sensors.windows(4).position(|parts| parts[0] == first && parts[3] == first + 3)
        };
        let quaternions: Vec<_> =
            plant.find_measured_quaternions().into_iter().filter_map(find_quaternion).collect();
        let sampling = Sampling {
            model_period: Some(plant.period),
            select_period: &|logged| select_period(plant, logged, log.origin()),
            ..Sampling::default()
        };
        let selected = log.read_signals(&held, &outputs, &quaternions, sampling)?;

        let period = selected.period.unwrap_or(plant.period);
        let mut notes = selected.notes;
        let unlogged = (0..sensor_signals.len()).filter(|i| !sensors.contains(i));
        notes.extend(unlogged.map(|i| format!("the log has no `{}`", sensor_signals[i].name)));
        notes.extend((period != plant.period).then(|| {
            format!("the rows are {period} s apart, and the scenario's period is {} s: each row's inputs are held until the next", plant.period)
        }));
        let build_segment = |(mut blocks, start_time): (Vec<Matrix>, f64)| Segment {
            start_time,
            outputs: blocks.remove(1),
            inputs: blocks.remove(0),
        };
        let mut segments: Vec<_> =
            selected.values.into_iter().zip(selected.start_times).map(build_segment).collect();
        let clamped_counts = clamp_inputs(plant, &mut segments);
        Ok(Self {
            origin: log.origin().to_owned(),
            segments,
            period,
            sensors,
            commands,
            clamped_counts,
            notes,
        })
    }

    /// The rows to fit. The first `delay_rows` of a segment respond to inputs from before it, and are
    /// skipped, up to a quarter of the segment.
    pub(super) fn select_spans(&self, delay_rows: usize, notes: &mut Vec<String>) -> Vec<Span> {
        let row_counts = self.segments.iter().map(|segment| segment.outputs.nrows()).enumerate();
        let spans: Vec<_> = row_counts
            .map(|(segment, count)| Span { segment, rows: delay_rows.min(count / 4)..count })
            .filter(|span| span.rows.len() >= MIN_SPAN_ROWS)
            .collect();
        let stride = spans.iter().map(|span| span.rows.len()).sum::<usize>().div_ceil(MAX_ROWS);
        if stride <= 1 {
            return spans;
        }
        notes.push(format!(
            "the log is long, so one window of {WINDOW_ROWS} rows in {stride} is used"
        ));
        spans.iter().flat_map(|span| span.split(WINDOW_ROWS)).step_by(stride).collect()
    }
}

/// The commands that are read from the log: those that it has, and that the dynamics or the logged `sensors` use.
fn select_commands(plant: &Plant, sensors: &[usize], log: &Log) -> Result<Vec<usize>> {
    let point = plant.create_symbolic_point();
    let mut formulas = point.evaluate(&plant.dynamics);
    let readings = point.evaluate(&plant.sensors);
    formulas.extend(sensors.iter().map(|index| readings[*index].clone()));
    let mut selected = Vec::new();
    for (index, command) in plant.commands.iter().enumerate() {
        let name = &plant.measurements[plant.sensor_count() + index].name;
        if !formulas.iter().any(|formula| formula.depends_on(&point.c[index..=index])) {
            continue;
        }
        if log.has_column(name) {
            selected.push(index);
        } else if let Command::Steps { .. } = command {
            let message = format!(
                "{} has no column `{name}`, and the equations use that command",
                log.origin()
            );
            return Err(Error::input(message, "log the command beside the inputs"));
        }
    }
    Ok(selected)
}

/// A continuous plant is integrated at the log's period. A discrete one needs a multiple of its period.
fn select_period(plant: &Plant, logged: f64, origin: &str) -> Result<f64> {
    let ratio = logged / plant.period;
    if ratio > MAX_PERIODS_PER_ROW {
        let message = format!(
            "the rows of {origin} are {logged} s apart, and the scenario's period is {} s",
            plant.period
        );
        return Err(Error::input(message, "check the unit of the time"));
    }
    Ok(if plant.time == Time::Continuous { logged } else { ratio.round().max(1.0) * plant.period })
}

/// Clamps the inputs. Returns the number of rows that were clearly beyond the limits, for each input.
fn clamp_inputs(plant: &Plant, segments: &mut [Segment]) -> Vec<usize> {
    let clamp_input = |(index, limits): (usize, trimtab_sim::Interval)| {
        let mut count = 0;
        for value in segments.iter_mut().flat_map(|segment| segment.inputs.col_as_slice_mut(index))
        {
            let clamped = value.clamp(limits.min, limits.max);
            count += usize::from((*value - clamped).abs() > 5e-4 * limits.width());
            *value = clamped;
        }
        count
    };
    plant.input_limits().into_iter().enumerate().map(clamp_input).collect()
}
