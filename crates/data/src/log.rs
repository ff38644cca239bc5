//! Reads time series as segments of evenly spaced rows.
//!
//! [`Log`] locates the time column and its unit, orders the rows, splits them at gaps and between
//! experiments, and resamples them if their spacing is uneven.

mod clock;
mod columns;
mod dates;
mod period;
mod resample;
mod segments;
mod signals;
mod spacing;
mod time_unit;
mod timeline;

use std::path::PathBuf;

use columns::{Column, ColumnSource};
use segments::{Segment, Segmenter};
use serde::Deserialize;
use timeline::{Experiment, measure_spacing, split_experiments};
use trimtab_linear::Matrix;

use crate::arrays::Arrays;
use trimtab_support::{Error, Monitor, Result, Signal, Silent};

/// Names that help to find a table's header.
const TIME_NAMES: &[&str] =
    &["time", "time_s", "t_s", "time_ms", "t_ms", "time_us", "t_us", "timestamp", "t"];
const EPISODE_NAMES: &[&str] = &["episode", "rollout", "run", "trial", "experiment"];

/// Where a log comes from.
#[derive(Clone, Debug)]
pub enum Source {
    /// A delimited text file, or an `.npz`, `.mat` or JSON file.
    File(PathBuf),
    /// Columns, or matrices with a row for each instant.
    Arrays(Arrays),
}

impl Source {
    /// The absolute path of a file source, so that callers can avoid overwriting it.
    pub fn get_path(&self) -> Option<PathBuf> {
        let Self::File(path) = self else { return None };
        Some(std::path::absolute(path).unwrap_or(path.clone()))
    }
}

/// The timing of a log's rows. Columns are given by name, or by 1-based number.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Timing {
    /// The time column. By default it is detected by its name.
    pub time: Option<String>,
    /// A column that changes where another experiment begins. By default it is detected by its name.
    pub episode: Option<String>,
    /// Seconds between rows. A time column with a unit must agree with it; one without takes its unit from it.
    pub period: Option<f64>,
}

/// An opened log, from which columns can be read.
pub struct Log<'a> {
    monitor: &'a dyn Monitor,
    source: ColumnSource,
    timing: Timing,
    /// The caller's signal names, which are never taken as the time or the episode column.
    signals: Vec<String>,
    /// See [`with_all_rows`](Self::with_all_rows).
    keeps_all_rows: bool,
}

/// How the caller needs a log to be sampled.
pub struct Sampling<'a> {
    /// The period of the caller's model. It is the default for a log without a time column, and
    /// helps to infer the unit of one.
    pub model_period: Option<f64>,
    /// Maps the log's period to the period of the segments.
    pub select_period: &'a dyn Fn(f64) -> Result<f64>,
    /// Whether short gaps may be interpolated.
    pub bridges_gaps: bool,
    /// The index of each angle, among the columns of all groups.
    pub angles: Vec<usize>,
    /// The index of each quaternion's first component, among the columns of all groups.
    pub quaternions: Vec<usize>,
}

impl Default for Sampling<'_> {
    fn default() -> Self {
        Self {
            model_period: None,
            select_period: &Ok,
            bridges_gaps: true,
            angles: Vec::new(),
            quaternions: Vec::new(),
        }
    }
}

/// The requested columns of a log, as segments of evenly spaced rows.
pub struct SegmentedLog {
    /// The signals of each group that was requested.
    pub groups: Vec<Vec<Signal>>,
    /// For each segment and each group, a matrix with a row for each sample.
    pub values: Vec<Vec<Matrix>>,
    /// The time of each segment's first row, since its experiment began.
    pub start_times: Vec<f64>,
    /// The period of the segments in seconds, if it is known.
    pub period: Option<f64>,
    /// The assumptions and the repairs that were made.
    pub notes: Vec<String>,
}

impl<'a> Log<'a> {
    /// Opens `source`. `signals` are the column names that the caller may request.
    ///
    /// # Errors
    /// If the source cannot be read, or `timing.period` is not positive.
    pub fn open(source: &Source, signals: &[&str], timing: &Timing) -> Result<Self> {
        Self::open_with_monitor(source, signals, timing, &Silent)
    }

    /// Opens `source` like [`open`](Self::open), with a `monitor` that can interrupt all reading.
    ///
    /// # Errors
    /// As for [`open`](Self::open), or [`Error::Interrupted`].
    pub fn open_with_monitor(
        source: &Source,
        signals: &[&str],
        timing: &Timing,
        monitor: &'a dyn Monitor,
    ) -> Result<Self> {
        if timing.period.is_some_and(|period| !(period > 0.0 && period.is_finite())) {
            return Err(Error::input("the period must be positive", "give it in seconds"));
        }
        let given = timing.time.iter().chain(&timing.episode).map(String::as_str);
        let names = signals.iter().chain(TIME_NAMES).chain(EPISODE_NAMES).copied().chain(given);
        let source = ColumnSource::open(
            source,
            &names.filter(|name| name.parse::<usize>().is_err()).collect::<Vec<_>>(),
            monitor,
        )?;
        Ok(Self {
            monitor,
            source,
            timing: timing.clone(),
            keeps_all_rows: false,
            signals: signals.iter().map(|name| (*name).to_owned()).collect(),
        })
    }

    /// Disables resampling and splitting at gaps: a missing value is NaN, and an uneven step gives a note.
    pub fn with_all_rows(self) -> Self {
        Self { keeps_all_rows: true, ..self }
    }

    /// `line N` for a table or `row N` for arrays, for the data row with the index `row`.
    pub fn describe_row(&self, row: usize) -> String {
        self.source.describe_row(row)
    }

    /// The text of a table's last cell, if no line break follows it.
    pub fn get_unterminated_cell(&self) -> Option<&str> {
        let ColumnSource::Table(table) = &self.source else { return None };
        table.unterminated_cell.as_deref()
    }

    /// Whether the source consists of arrays, and one of them is called `name`.
    pub fn has_array(&self, name: &str) -> bool {
        matches!(self.source, ColumnSource::Arrays(_)) && self.has_column(name)
    }

    /// The source's name in error messages.
    pub fn origin(&self) -> &str {
        self.source.origin()
    }

    /// Whether at least one column or array matches `name`.
    pub fn has_column(&self, name: &str) -> bool {
        !matches!(self.source.find_entry(&[name]), Ok(None))
    }

    /// Whether the source is a table of exactly `columns` columns, none of which is the time.
    pub fn has_only_signal_columns(&self, columns: usize) -> bool {
        matches!(&self.source, ColumnSource::Table(table) if table.column_count() == columns)
            && !(0..columns).any(|index| self.is_named_as_time(index))
    }

    /// Reads `groups` of columns. The first group holds inputs, which are constant between rows, and
    /// the others hold outputs. A segment ends at another experiment, and at a gap or a missing value
    /// that cannot be interpolated.
    ///
    /// # Errors
    /// If a column is missing or not numeric, the time is ambiguous, or no row is complete.
    pub fn read_segments(&self, groups: &[Vec<String>]) -> Result<SegmentedLog> {
        self.read_with_sampling(groups, &Sampling::default())
    }

    fn read_with_sampling(
        &self,
        groups: &[Vec<String>],
        sampling: &Sampling,
    ) -> Result<SegmentedLog> {
        let (columns, groups) = self.read_groups(groups)?;
        let input_count = groups.first().map_or(0, Vec::len);
        let mut notes = if let ColumnSource::Table(table) = &self.source {
            table.notes.clone()
        } else {
            Vec::new()
        };
        let (experiments, logged_period) =
            self.read_timeline(&columns, input_count, sampling, &mut notes)?;
        let period = logged_period.map(sampling.select_period).transpose()?;
        let segments = if self.keeps_all_rows {
            let copy_rows = |experiment: &Experiment| {
                let copy = |column: &Column| {
                    experiment.rows.iter().map(|row| column.values[*row]).collect()
                };
                Segment { start_time: 0.0, columns: columns.iter().map(copy).collect() }
            };
            experiments.iter().map(copy_rows).collect()
        } else {
            let segmenter = Segmenter {
                log: self,
                sampling,
                columns: &columns,
                input_count,
                spacing: &measure_spacing(&experiments),
                logged_period: logged_period.unwrap_or(1.0),
                period: period.unwrap_or(1.0),
            };
            segmenter.build_segments(&experiments, &mut notes)?
        };
        if segments.is_empty() {
            let message = format!("{} has no row with all the values", self.origin());
            return Err(Error::input(message, notes.join("; ")));
        }
        let start_times = segments.iter().map(|segment| segment.start_time).collect();
        let values =
            segments.iter().map(|segment| split_groups(&segment.columns, &groups)).collect();
        Ok(SegmentedLog { groups, values, start_times, period, notes })
    }

    /// The columns of all groups, and the signals of each.
    fn read_groups(&self, groups: &[Vec<String>]) -> Result<(Vec<Column>, Vec<Vec<Signal>>)> {
        let mut columns = Vec::<Column>::new();
        let mut signals = Vec::new();
        for names in groups {
            let first = columns.len();
            for name in names {
                columns.extend(self.source.select_columns(name, self.monitor)?);
            }
            signals.push(columns[first..].iter().map(|column| column.signal.clone()).collect());
        }
        for (index, column) in columns.iter().enumerate() {
            let name = &column.signal.name;
            let first = &columns[0];
            if column.values.len() != first.values.len() {
                let message = format!(
                    "{} has {} values of `{}`, and {} of `{name}`",
                    self.origin(),
                    first.values.len(),
                    first.signal.name,
                    column.values.len()
                );
                return Err(Error::input(message, "give each signal at every instant"));
            }
            if columns[..index]
                .iter()
                .any(|other| (other.entry, other.component) == (column.entry, column.component))
            {
                let message = format!("`{name}` is requested twice");
                return Err(Error::input(message, "a column is one input or one output"));
            }
        }
        Ok((columns, signals))
    }

    /// The number of each row's episode.
    fn read_episodes(&self, columns: &[Column], row_count: usize) -> Result<Vec<usize>> {
        let is_free = |name: &&str| !self.signals.iter().any(|signal| signal == name);
        let index = match &self.timing.episode {
            Some(name) => Some(self.source.require_entry(name)?),
            None => self
                .source
                .find_entry(&EPISODE_NAMES.iter().copied().filter(is_free).collect::<Vec<_>>())?
                .filter(|index| {
                    self.source.has_series(*index)
                        && columns.iter().all(|column| column.entry != *index)
                }),
        };
        index.map_or(Ok(vec![0; row_count]), |index| {
            self.source.count_changes(index, row_count, self.monitor)
        })
    }

    /// The experiments with their times in seconds, and the log's period. Without any period, a row lasts 1.
    fn read_timeline(
        &self,
        columns: &[Column],
        input_count: usize,
        sampling: &Sampling,
        notes: &mut Vec<String>,
    ) -> Result<(Vec<Experiment>, Option<f64>)> {
        let row_count = columns.first().map_or(0, |column| column.values.len());
        let episodes = self.read_episodes(columns, row_count)?;
        let Some(clock) = self.find_clock(columns, row_count)? else {
            let period = self.get_stated_period(columns, sampling, notes);
            let rows = (0..row_count).map(|row| (row, row as f64 * period.unwrap_or(1.0)));
            return Ok((
                split_experiments(rows, |_, row, _| episodes[row] != episodes[row - 1]),
                period,
            ));
        };
        let mut experiments = self.find_experiments(&clock, &episodes, notes)?;
        if self.keeps_all_rows {
            self.note_irregular_steps(&experiments, notes)?;
        }
        let has_outputs = input_count < columns.len() && !self.keeps_all_rows;
        let outputs = if has_outputs { &columns[input_count..] } else { columns };
        self.order_rows(
            &mut experiments,
            &outputs.iter().map(|column| &column.values[..]).collect::<Vec<_>>(),
            notes,
        );
        let spacing = measure_spacing(&experiments);
        let unit_seconds = self.resolve_unit(&clock, &spacing, sampling.model_period, notes)?;
        experiments
            .iter_mut()
            .flat_map(|experiment| &mut experiment.times)
            .for_each(|time| *time *= unit_seconds);
        Ok((experiments, self.resolve_period(&spacing, unit_seconds, sampling)?))
    }
}

/// A matrix for each group, from the columns of all.
fn split_groups(columns: &[Vec<f64>], groups: &[Vec<Signal>]) -> Vec<Matrix> {
    let row_count = columns[0].len();
    let mut first = 0;
    let take_group = |signals: &Vec<Signal>| {
        let group = &columns[first..first + signals.len()];
        first += signals.len();
        Matrix::from_fn(row_count, group.len(), |row, column| group[column][row])
    };
    groups.iter().map(take_group).collect()
}

/// A note with the number of `rows`, their `description`, and the first of them.
fn summarise_rows(log: &Log, rows: &[usize], description: &str) -> Option<String> {
    Some(format!("{} {description}; the first is {}", rows.len(), log.describe_row(*rows.first()?)))
}
