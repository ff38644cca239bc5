//! The order of a log's rows in time: experiments, repeated instants and rows out of order.

use super::clock::Clock;
use super::spacing::{Spacing, compute_steps, interpolate_repeated_timestamps, undo_rounding};
use super::{Log, summarise_rows};
use trimtab_support::{Result, format_significant};

/// A row may be this many steps late. A longer jump back starts another experiment.
const MAX_REORDERING: f64 = 5.0;
/// A coarse clock that skips more ticks than this has a gap.
const MAX_TICKS: f64 = 2.5;

/// Rows of one experiment, with their times.
#[derive(Default)]
pub(super) struct Experiment {
    pub(super) rows: Vec<usize>,
    pub(super) times: Vec<f64>,
}

pub(super) fn measure_spacing(experiments: &[Experiment]) -> Spacing {
    Spacing::measure(experiments.iter().flat_map(|experiment| compute_steps(&experiment.times)))
}

/// Splits `rows` before each for which `is_first` holds, given the experiment so far.
pub(super) fn split_experiments(
    rows: impl Iterator<Item = (usize, f64)>,
    mut is_first: impl FnMut(&Experiment, usize, f64) -> bool,
) -> Vec<Experiment> {
    let mut experiments: Vec<Experiment> = Vec::new();
    for (row, time) in rows {
        if experiments.last().is_none_or(|current| is_first(current, row, time)) {
            experiments.push(Experiment::default());
        }
        let current = experiments.last_mut().expect("one was pushed");
        current.rows.push(row);
        current.times.push(time);
    }
    experiments
}

impl Log<'_> {
    /// The rows that have a time, reversed if the log begins with its newest row.
    fn list_timed_rows(&self, clock: &Clock, notes: &mut Vec<String>) -> Result<Vec<usize>> {
        let (mut rows, untimed): (Vec<_>, Vec<_>) =
            (0..clock.times.len()).partition(|row| clock.times[*row].is_finite());
        if let Some(row) = untimed.first().filter(|_| self.keeps_all_rows) {
            return Err(self.source.build_row_error(
                *row,
                "the time is missing",
                "give each row a time",
            ));
        }
        notes.extend(summarise_rows(self, &untimed, "rows have no time and are left out"));
        let steps = compute_steps(&clock.times);
        if !self.keeps_all_rows
            && steps.clone().filter(|step| *step < 0.0).count()
                > steps.clone().filter(|step| *step > 0.0).count() * 10
        {
            rows.reverse();
            notes.push("the newest row comes first, so the log is read backwards".to_owned());
        }
        Ok(rows)
    }

    /// The rows that have a time, split where the episode number changes or the time restarts.
    pub(super) fn find_experiments(
        &self,
        clock: &Clock,
        episodes: &[usize],
        notes: &mut Vec<String>,
    ) -> Result<Vec<Experiment>> {
        let rows = self.list_timed_rows(clock, notes)?;
        let median =
            Spacing::measure(rows.windows(2).map(|r| clock.times[r[1]] - clock.times[r[0]])).median;
        if rows.len() > 1 && median.is_nan() {
            let cause = format!("the time, in `{}`, never rises", clock.name);
            return Err(self.source.build_row_error(
                rows[1],
                &cause,
                "name another column as the time",
            ));
        }
        let mut jumps = Vec::new();
        let timed = rows.into_iter().map(|row| (row, clock.times[row]));
        let experiments = split_experiments(timed, |current, row, time| {
            let last = current.rows.len() - 1;
            let jump = current.times[last] - time;
            let is_restart = jump > 0.0 && time <= current.times[0] + median / 2.0;
            if is_restart || episodes[row] != episodes[current.rows[last]] {
                return true;
            }
            jumps.extend((jump > MAX_REORDERING * median).then_some(row));
            jump > MAX_REORDERING * median
        });
        if 4 * jumps.len() > clock.times.len() {
            let cause = format!(
                "the time, in `{}`, jumps back here and at {} other rows",
                clock.name,
                jumps.len() - 1
            );
            return Err(self.source.build_row_error(
                jumps[0],
                &cause,
                "sort the rows by time, or name another column as the time",
            ));
        }
        notes.extend(summarise_rows(
            self,
            &jumps,
            "jumps back in time each begin another experiment",
        ));
        Ok(experiments)
    }

    /// Notes the irregular steps of a log whose every row counts as one step.
    pub(super) fn note_irregular_steps(
        &self,
        experiments: &[Experiment],
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let spacing = measure_spacing(experiments);
        let steps = experiments
            .iter()
            .flat_map(|e| e.rows[1..].iter().copied().zip(compute_steps(&e.times)));
        if let Some((row, step)) = steps.clone().find(|(_, step)| *step < 0.0) {
            let cause = format!("the time goes back by {}", format_significant(-step));
            return Err(self.source.build_row_error(
                row,
                &cause,
                "put the rows in the order of the controller's steps",
            ));
        }
        let uneven_count = steps.clone().filter(|(_, step)| spacing.is_uneven(*step)).count();
        notes.extend(
            (uneven_count > 0).then(|| format!("{uneven_count} steps of the time are uneven")),
        );
        let gaps: Vec<_> =
            steps.filter(|(_, step)| spacing.is_gap(*step)).map(|(row, _)| row).collect();
        notes.extend(gaps.first().map(|row| {
            format!(
                "the log has {} gaps in its time; the first is before {}",
                gaps.len(),
                self.describe_row(*row)
            )
        }));
        Ok(())
    }

    /// Sorts each experiment by time, and leaves one row at each instant. `outputs` tell a coarse clock from rows that
    /// were written twice.
    pub(super) fn order_rows(
        &self,
        experiments: &mut [Experiment],
        outputs: &[&[f64]],
        notes: &mut Vec<String>,
    ) {
        let late: Vec<_> = experiments.iter_mut().flat_map(Experiment::sort).collect();
        notes.extend(summarise_rows(self, &late, "rows are out of order and are sorted by time"));
        let is_coarse = has_coarse_clock(experiments, outputs);
        notes.extend(is_coarse.then(|| "the clock is coarser than the sampling, so the rows are spread evenly between its ticks".to_owned()));
        let repeated: Vec<_> = match is_coarse || self.keeps_all_rows {
            true => Vec::new(),
            false => experiments.iter_mut().flat_map(Experiment::remove_repeats).collect(),
        };
        notes.extend(summarise_rows(
            self,
            &repeated,
            "rows repeat an instant, and replace the row before",
        ));
        let median = measure_spacing(experiments).median;
        for experiment in experiments.iter_mut() {
            for run in experiment.times.chunk_by_mut(|a, b| b - a < MAX_TICKS * median) {
                if is_coarse {
                    interpolate_repeated_timestamps(run, median)
                } else {
                    undo_rounding(run)
                }
            }
            // A run within a single tick cannot be spread.
            if is_coarse && !self.keeps_all_rows {
                experiment.sort();
                experiment.remove_repeats();
            }
        }
    }
}

/// Whether many rows share an instant, and the outputs change between those as they do between the others.
fn has_coarse_clock(experiments: &[Experiment], outputs: &[&[f64]]) -> bool {
    // Steps and changes, first where the time rises and then where it repeats.
    let mut counts = [[0.0; 2]; 2];
    for Experiment { rows, times } in experiments {
        for (pair, step) in rows.windows(2).zip(compute_steps(times)) {
            let is_changed =
                outputs.iter().any(|values| (values[pair[1]] - values[pair[0]]).abs() > 0.0);
            let count = &mut counts[usize::from(step == 0.0)];
            *count = [count[0] + 1.0, count[1] + f64::from(is_changed)];
        }
    }
    let [[rising, rising_changes], [repeated, repeated_changes]] = counts;
    repeated > 0.2 * (rising + repeated)
        && repeated_changes / repeated > 0.5 * rising_changes / rising
}

impl Experiment {
    /// Sorts the rows by time. Returns the rows that were out of order.
    fn sort(&mut self) -> Vec<usize> {
        let steps = self.rows[1..].iter().zip(compute_steps(&self.times));
        let late: Vec<_> = steps.filter(|(_, step)| *step < 0.0).map(|(row, _)| *row).collect();
        if !late.is_empty() {
            let mut pairs: Vec<_> =
                self.rows.iter().copied().zip(self.times.iter().copied()).collect();
            pairs.sort_by(|a, b| a.1.total_cmp(&b.1));
            (self.rows, self.times) = pairs.into_iter().unzip();
        }
        late
    }

    /// Keeps the last row of each instant. Returns the rows that replaced another.
    fn remove_repeats(&mut self) -> Vec<usize> {
        let mut kept = Self::default();
        let mut replacing = Vec::new();
        for (row, time) in self.rows.iter().zip(&self.times) {
            if kept.times.last() == Some(time) {
                *kept.rows.last_mut().expect("it has a time") = *row;
                replacing.push(*row);
            } else {
                kept.rows.push(*row);
                kept.times.push(*time);
            }
        }
        *self = kept;
        replacing
    }
}
