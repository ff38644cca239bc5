//! From experiments with gaps, missing values and jitter to segments of evenly spaced rows.

use std::ops::Range;

use super::columns::Column;
use super::resample::{
    align_quaternions, average_held, interpolate, normalise_quaternions, unwrap_angle,
};
use super::spacing::{Spacing, compute_steps, snap_to_periods};
use super::timeline::Experiment;
use super::{Log, Sampling};
use crate::table::INTERRUPT_CHECK_ROWS;
use trimtab_support::{Error, Result};

/// Evenly spaced rows.
pub(super) struct Segment {
    /// The time of the first row, since its experiment began.
    pub(super) start_time: f64,
    pub(super) columns: Vec<Vec<f64>>,
}

/// Cuts and resamples the experiments of one log. Times are in seconds.
pub(super) struct Segmenter<'a> {
    pub(super) log: &'a Log<'a>,
    pub(super) sampling: &'a Sampling<'a>,
    /// The first `input_count` are inputs.
    pub(super) columns: &'a [Column],
    pub(super) input_count: usize,
    pub(super) spacing: &'a Spacing,
    /// The period of the log.
    pub(super) logged_period: f64,
    /// The period of the segments.
    pub(super) period: f64,
}

/// What was done to the log, for the notes.
#[derive(Default)]
struct Repairs {
    filled_count: usize,
    /// Each row that is left out, and the column that it lacks.
    incomplete: Vec<(usize, usize)>,
    /// The row after each gap at which the log is split.
    cut: Vec<usize>,
    /// The row after each gap that is interpolated.
    bridged: Vec<usize>,
    is_resampled: bool,
}

impl Segmenter<'_> {
    pub(super) fn build_segments(
        &self,
        experiments: &[Experiment],
        notes: &mut Vec<String>,
    ) -> Result<Vec<Segment>> {
        let mut segments = Vec::new();
        let mut repairs = Repairs::default();
        for experiment in experiments {
            let mut values = self.gather_values(experiment);
            if self.sampling.bridges_gaps {
                for (index, values) in values.iter_mut().enumerate() {
                    repairs.filled_count +=
                        fill_missing(&experiment.times, values, index < self.input_count);
                }
            }
            for range in self.find_runs(experiment, &values, &mut repairs) {
                let columns = values.iter().map(|values| values[range.clone()].to_vec()).collect();
                let mut segment = self.resample(&experiment.times[range], columns, &mut repairs)?;
                segment.start_time -= experiment.times[0];
                segments.push(segment);
            }
        }
        notes.extend(self.describe_repairs(&repairs));
        Ok(segments)
    }

    /// The columns in the order of time, with angles and quaternions made continuous.
    fn gather_values(&self, experiment: &Experiment) -> Vec<Vec<f64>> {
        let gather =
            |column: &Column| experiment.rows.iter().map(|row| column.values[*row]).collect();
        let mut values: Vec<Vec<f64>> = self.columns.iter().map(gather).collect();
        self.sampling.angles.iter().for_each(|index| unwrap_angle(&mut values[*index]));
        self.sampling
            .quaternions
            .iter()
            .for_each(|first| align_quaternions(&mut values[*first..first + 4]));
        values
    }

    /// The ranges of complete rows between the gaps that cannot be bridged.
    fn find_runs(
        &self,
        experiment: &Experiment,
        values: &[Vec<f64>],
        repairs: &mut Repairs,
    ) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for (index, row) in experiment.rows.iter().enumerate() {
            if let Some(column) = values.iter().position(|values| !values[index].is_finite()) {
                repairs.incomplete.push((*row, column));
                continue;
            }
            let Some(run) = runs.last_mut().filter(|run| run.end == index) else {
                runs.push(index..index + 1);
                continue;
            };
            let step = experiment.times[index] - experiment.times[index - 1];
            if self.spacing.is_gap(step) && step > 1.25 * self.period.max(self.logged_period) {
                let is_input_constant =
                    values[..self.input_count].iter().all(|u| u[index] == u[index - 1]);
                if !(self.sampling.bridges_gaps
                    && self.spacing.can_interpolate(step, is_input_constant))
                {
                    repairs.cut.push(*row);
                    runs.push(index..index + 1);
                    continue;
                }
                repairs.bridged.push(*row);
            }
            run.end += 1;
        }
        runs
    }

    fn resample(
        &self,
        times: &[f64],
        columns: Vec<Vec<f64>>,
        repairs: &mut Repairs,
    ) -> Result<Segment> {
        // In logged periods, so that rows which are already on the grid are copied exactly.
        let snapped = snap_to_periods(times, self.logged_period);
        let stride = super::period::round_to_digits(self.period / self.logged_period, 7);
        repairs.is_resampled |= snapped.is_none() || stride != 1.0;
        let instants = snapped.unwrap_or_else(|| {
            times.iter().map(|time| (time - times[0]) / self.logged_period).collect()
        });
        let span = instants[instants.len() - 1];
        if stride == 1.0
            && instants.iter().enumerate().all(|(index, instant)| *instant == index as f64)
        {
            return Ok(Segment { start_time: times[0], columns });
        }
        // A controller that is slower than the logger changes its inputs on a coarser grid: align with that grid.
        let is_change =
            |index: &usize| columns[..self.input_count].iter().any(|u| u[*index] != u[index - 1]);
        let first_change = (1..instants.len()).find(is_change).filter(|_| stride > 1.5);
        let phase = first_change.map_or(0.0, |index| instants[index] % stride);
        let row_count = ((span - phase) / stride + 1e-9) as usize + 1;
        let mut resampled = vec![Vec::with_capacity(row_count); columns.len()];
        for row in 0..row_count {
            if row % INTERRUPT_CHECK_ROWS == 0 && self.log.monitor.interrupted() {
                return Err(Error::Interrupted);
            }
            let instant = phase + row as f64 * stride;
            for (index, (new, values)) in resampled.iter_mut().zip(&columns).enumerate() {
                new.push(match index < self.input_count {
                    true => average_held(&instants, values, instant, instant + stride),
                    false => interpolate(&instants, values, instant),
                });
            }
        }
        self.sampling
            .quaternions
            .iter()
            .for_each(|first| normalise_quaternions(&mut resampled[*first..first + 4]));
        Ok(Segment { start_time: times[0] + phase * self.logged_period, columns: resampled })
    }

    fn describe_repairs(&self, repairs: &Repairs) -> impl Iterator<Item = String> {
        let Repairs { filled_count, incomplete, cut, bridged, is_resampled } = repairs;
        let describe_gaps = |rows: &[usize], action: &str| {
            let first = self.log.describe_row(*rows.first()?);
            Some(format!(
                "the log is {action} {} gaps in its time; the first is before {first}",
                rows.len()
            ))
        };
        let notes = [
            is_resampled.then(|| {
                format!("the log is resampled every {} s: inputs are held and averaged over each period, and outputs are interpolated", self.period)
            }),
            describe_gaps(cut, "cut at"),
            describe_gaps(bridged, "interpolated across"),
            (*filled_count > 0).then(|| format!("{filled_count} missing values are filled in: inputs are held, and outputs are interpolated")),
            incomplete.first().map(|(row, column)| {
                format!(
                    "{} rows miss a value and are left out, which cuts the log there; the first is {}, under `{}`",
                    incomplete.len(),
                    self.log.describe_row(*row),
                    self.columns[*column].signal.name
                )
            }),
        ];
        notes.into_iter().flatten()
    }
}

/// Fills the short gaps of a column that is sampled less often than the log, or often lost. Returns the number of values.
fn fill_missing(times: &[f64], values: &mut [f64], is_held: bool) -> usize {
    if values.iter().all(|value| value.is_finite()) {
        return 0;
    }
    let known: Vec<_> = (0..values.len()).filter(|index| values[*index].is_finite()).collect();
    let holes: Vec<_> = known.windows(2).filter(|pair| pair[1] > pair[0] + 1).collect();
    // A few holes cost little to cut out, and the rest of the log then stays as it was measured.
    if holes.len() <= (known.len() / 50).max(4) {
        return 0;
    }
    let (known_times, known_values): (Vec<_>, Vec<_>) =
        known.iter().map(|i| (times[*i], values[*i])).unzip();
    let spacing = Spacing::measure(compute_steps(&known_times));
    let mut filled_count = 0;
    for hole in holes
        .into_iter()
        .filter(|hole| spacing.can_interpolate(times[hole[1]] - times[hole[0]], true))
    {
        for index in hole[0] + 1..hole[1] {
            values[index] = match is_held {
                true => values[hole[0]],
                false => interpolate(&known_times, &known_values, times[index]),
            };
            filled_count += 1;
        }
    }
    filled_count
}
