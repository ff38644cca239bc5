//! A log's time column, and the length of its unit in seconds.

use super::Log;
use super::columns::Column;
use super::dates::{DateError, is_date_or_time, parse_times};
use super::period::round_to_digits;
use super::spacing::{Spacing, compute_steps};
use super::time_unit::{Evidence, TimeUnit, classify_time_name, list_units, read_time_unit};
use crate::table::{extract_unit, strip_unit};
use trimtab_support::validate::check_count;
use trimtab_support::{Error, Result, format_significant};

/// Unix times of the years 2000 to 2100.
const EPOCH: std::ops::Range<f64> = 9.4e8..4.2e9;
/// Those years as a spreadsheet's serial days, and as MATLAB's `datenum`.
const SERIAL_DAYS: [std::ops::Range<f64>; 2] = [36526.0..73051.0, 730486.0..767011.0];

/// The values of a time column, in the unit of that column.
pub(super) struct Clock {
    pub(super) name: String,
    /// Relative to `origin`. NaN where the cell is empty.
    pub(super) times: Vec<f64>,
    origin: f64,
    index: usize,
    unit: TimeUnit,
}

impl Log<'_> {
    /// The column that `Timing::time` names, or else the one that is most clearly the time.
    pub(super) fn find_clock(&self, signals: &[Column], row_count: usize) -> Result<Option<Clock>> {
        if let Some(name) = &self.timing.time {
            return self.read_clock(self.source.require_entry(name)?, row_count).map(Some);
        }
        let mut clocks: Vec<Clock> = Vec::new();
        for signal in signals.iter().take(if self.source.has_structs() { usize::MAX } else { 1 }) {
            let found = self.find_clock_near(signal.entry, signals, row_count)?;
            if let (Some(first), Some(other)) = (clocks.first(), &found)
                && first.name != other.name
                && (first.origin, &first.times) != (other.origin, &other.times)
            {
                let message = format!(
                    "{} has two different times, `{}` and `{}`",
                    self.origin(),
                    first.name,
                    other.name
                );
                return Err(Error::input(
                    message,
                    "log all signals at the same instants, or name one as the time",
                ));
            }
            clocks.extend(found.filter(|_| clocks.is_empty()));
        }
        Ok(clocks.pop())
    }

    /// Finds the time column of the entry `neighbour`, preferring one in the same struct.
    fn find_clock_near(
        &self,
        neighbour: usize,
        signals: &[Column],
        row_count: usize,
    ) -> Result<Option<Clock>> {
        let source = &self.source;
        let rate = |index: usize| {
            let name = source.get_field_name(index);
            let is_signal = signals.iter().any(|signal| signal.entry == index)
                || self.signals.iter().any(|signal| signal == strip_unit(name));
            let evidence =
                classify_time_name(name, source.get_unit(index)).filter(|_| !is_signal)?;
            let depth = source.count_shared_structs(index, neighbour);
            Some((std::cmp::Reverse(depth), evidence, index))
        };
        let entries =
            (0..source.count_entries()).filter(|index| source.is_in_scope(*index, neighbour));
        let mut candidates: Vec<_> = entries.filter_map(rate).collect();
        candidates.sort();
        let mut first_error = None;
        for (_, evidence, index) in candidates.into_iter().filter(|c| source.has_series(c.2)) {
            match (self.read_clock(index, row_count), evidence) {
                (Ok(clock), Evidence::Certain(_)) => return Ok(Some(clock)),
                (Ok(clock), _) if first_error.is_none() && clock.is_monotonic(evidence) => {
                    return Ok(Some(clock));
                }
                (Err(Error::Interrupted), _) => return Err(Error::Interrupted),
                (Err(error), Evidence::Certain(_)) if source.has_structs() => {
                    first_error = first_error.or(Some(error))
                }
                (Err(error), Evidence::Certain(_)) => return Err(error),
                _ => {}
            }
        }
        first_error.map_or(Ok(None), Err)
    }

    pub(super) fn is_named_as_time(&self, index: usize) -> bool {
        let evidence =
            classify_time_name(self.source.get_field_name(index), self.source.get_unit(index));
        matches!(evidence, Some(Evidence::Certain(_)))
    }

    fn read_clock(&self, index: usize, row_count: usize) -> Result<Clock> {
        let source = &self.source;
        let name = source.get_name(index);
        let cells = source.get_cells(index).filter(|cells| {
            cells.iter().find(|cell| !cell.is_empty()).is_some_and(|cell| is_date_or_time(cell))
        });
        let (mut times, unit) = match cells {
            Some(cells) => parse_times(&cells, self.timing.period.is_some()).map_err(|error| match error {
                DateError::Unreadable(row) => source.build_row_error(
                    row,
                    &format!("the time `{:.40}` is not understood", cells[row]),
                    "give seconds, or a time such as 13:05:00 or 2027-01-31T13:05:00.25",
                ),
                DateError::Ambiguous(row) => source.build_row_error(
                    row,
                    &format!("the step to `{:.40}` depends on whether the day or the month comes first", cells[row]),
                    "write dates as 2027-01-31, or give `--period` to take the order without a jump",
                ),
            })?,
            None => {
                let unit = read_time_unit(source.get_field_name(index), source.get_unit(index));
                (source.read_vector(index, self.monitor)?, unit)
            }
        };
        check_count(&format!("values of `{name}`"), times.len(), row_count)?;
        let origin = times.iter().copied().find(|time| time.is_finite()).unwrap_or(0.0);
        times.iter_mut().for_each(|time| *time -= origin);
        let name = if name.is_empty() { format!("column {}", index + 1) } else { name.to_owned() };
        Ok(Clock { name, times, origin, index, unit })
    }

    /// The seconds in one unit of a clock with this `spacing`. A note says what was inferred.
    pub(super) fn resolve_unit(
        &self,
        clock: &Clock,
        spacing: &Spacing,
        model_period: Option<f64>,
        notes: &mut Vec<String>,
    ) -> Result<f64> {
        let step = spacing.period;
        let name = &clock.name;
        if let TimeUnit::Known(seconds) = clock.unit {
            return Ok(seconds);
        } else if step.is_nan() {
            return Ok(1.0);
        }
        let match_period = |period: f64| {
            list_units().find(|(_, seconds)| agrees_with_period(spacing, *seconds, period))
        };
        let is_whole = clock.times.iter().all(|time| time.is_nan() || time.fract() == 0.0);
        let is_absent = clock.unit == TimeUnit::Absent;
        let may_be_seconds = is_absent && is_plausible_in_seconds(step, clock.origin);
        let is_epoch = |(_, seconds): &(&str, f64)| {
            is_absent
                && *seconds < 1.0
                && EPOCH.contains(&(clock.origin * seconds))
                && step * seconds < 100.0
        };
        let inferred = match self.timing.period {
            Some(period) => match_period(period),
            None => {
                let stated = self.source.find_period(clock.index).map(|(_, period)| period);
                stated
                    .into_iter()
                    .chain(model_period)
                    .find_map(match_period)
                    .or(list_units().find(is_epoch))
            }
        };
        match (inferred, self.timing.period) {
            (Some((unit, seconds)), _) => {
                notes.extend((seconds != 1.0).then(|| format!("`{name}` is read in {unit}")));
                Ok(seconds)
            }
            (None, Some(period)) if !may_be_seconds || is_whole => {
                notes.push(format!(
                    "a step of {} in `{name}` is taken as the period, {period} s",
                    format_significant(step)
                ));
                Ok(period / step)
            }
            // Whole numbers that disagree with the model's period may count rows or ticks.
            (None, _) if may_be_seconds && !(is_whole && model_period.is_some()) => {
                let is_suspicious = is_whole && step >= 5.0 && !EPOCH.contains(&clock.origin);
                notes.extend(is_suspicious.then(|| {
                    format!("`{name}` has no unit, and its steps of {} are read as seconds; if they are not, give the period", format_significant(step))
                }));
                Ok(1.0)
            }
            (None, _) => Err(self.build_unknown_unit_error(name, step)),
        }
    }

    fn build_unknown_unit_error(&self, name: &str, step: f64) -> Error {
        let message = format!(
            "{}: `{name:.40}` rises by {} a row, in {}: how many seconds is that?",
            self.origin(),
            format_significant(step),
            if extract_unit(name).is_empty() {
                "a unit that is not clear"
            } else {
                "an unknown unit"
            }
        );
        let help = format!(
            "give `--period SECONDS`, such as {} for milliseconds; or name the unit in the header, as in `time (ms)`",
            round_to_digits(1e-3 * step, 3)
        );
        Error::input(message, help)
    }
}

impl Clock {
    /// Whether the values are nearly monotonic, and for weak `evidence` also evenly spaced.
    fn is_monotonic(&self, evidence: Evidence) -> bool {
        let steps = compute_steps(&self.times);
        let count =
            |is_counted: &dyn Fn(f64) -> bool| steps.clone().filter(|s| is_counted(*s)).count();
        if evidence == Evidence::Possible {
            let median = Spacing::measure(steps.clone()).median;
            return 10 * count(&|step| (step / median - 1.0).abs() < 0.5) >= 9 * count(&|_| true);
        }
        let rising_count = count(&|step| step > 0.0);
        let falling_count = count(&|step| step < 0.0);
        let larger_count = rising_count.max(falling_count);
        larger_count > 10 * rising_count.min(falling_count) && 20 * larger_count >= self.times.len()
    }
}

/// An irregular log has no exact period, so any `period` near its mean step is accepted.
pub(super) fn agrees_with_period(spacing: &Spacing, unit_seconds: f64, period: f64) -> bool {
    let tolerance = if spacing.is_regular { 0.02 } else { 0.25 };
    (spacing.period * unit_seconds / period - 1.0).abs() <= tolerance
}

/// Slow loggers count in whole minutes, so another step of 100 or more is likelier to be ms or µs.
fn is_plausible_in_seconds(step: f64, origin: f64) -> bool {
    let is_round_minutes = |seconds: f64, cycle_minutes: f64| {
        let minutes = (seconds / 60.0).round();
        (seconds / (60.0 * minutes) - 1.0).abs() < 2e-3 && cycle_minutes % minutes == 0.0
    };
    let may_be_days = SERIAL_DAYS.iter().any(|days| days.contains(&origin))
        && (step < 9e-4 || is_round_minutes(86400.0 * step, 60.0));
    origin < 1e11 && !may_be_days && (step < 99.0 || is_round_minutes(step, 1440.0))
}
