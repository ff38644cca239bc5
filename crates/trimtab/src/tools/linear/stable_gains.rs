//! The stabilising values of one gain, or of two.

use std::path::Path;

use serde::Serialize;
use trimtab_linear::gains::{GainInterval, SisoLoop};
use trimtab_linear::policy::{LqrObjective, Structure, StructuredSettings, design_structured};
use trimtab_linear::{InterruptCheck, Lqr, Matrix, Time, multiply};

use super::Model;
use crate::{Error, Interval, Monitor, Result};

/// The number of values of the second gain, for each of which the first one's intervals are found.
const SLICE_COUNT: usize = 160;

/// The gains for which `u = −Ky` is stabilising. An end that is infinite is written as `null`.
#[derive(Clone, Debug, Serialize)]
pub struct StableGains {
    /// The time domain.
    pub time: Time,
    /// The row and column, from 0, of each gain in `K`.
    pub entries: Vec<(usize, usize)>,
    /// For one gain: the open intervals in which it is stabilising.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stable: Option<Vec<[f64; 2]>>,
    /// For one gain: every interval, with its number of unstable poles.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intervals: Option<Vec<GainInterval>>,
    /// For two gains: the range of each that is shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<[Interval; 2]>,
    /// For two gains: the set, line by line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slices: Option<Vec<Slice>>,
    /// The assumptions that were made.
    pub notes: Vec<String>,
    /// The loop of a single gain.
    #[serde(skip)]
    pub(crate) single: Option<SisoLoop>,
}

/// One line through the set of two gains.
#[derive(Clone, Debug, Serialize)]
pub struct Slice {
    /// The second gain.
    pub second: f64,
    /// The open intervals in which the first is then stabilising.
    pub stable: Vec<[f64; 2]>,
}

fn select_stable_intervals(intervals: &[GainInterval]) -> Vec<[f64; 2]> {
    intervals
        .iter()
        .filter(|gains| gains.unstable == 0)
        .map(|gains| [gains.low, gains.high])
        .collect()
}

impl Model {
    /// The stabilising set of a gain with one or two free entries. It acts on `y` if there is a `C`, and else on the state.
    ///
    /// For two, the `window` is by default one about a stabilising gain.
    ///
    /// # Errors
    /// If there are more, a matrix is invalid, or upon interruption.
    pub fn gains(
        &self,
        window: Option<[Interval; 2]>,
        monitor: &dyn Monitor,
    ) -> Result<StableGains> {
        let has_outputs = self.arrays.get_matrix("C")?.is_some();
        let used =
            format!("B C {} {}", if has_outputs { "D" } else { "" }, self.list_structure_keys());
        let mut notes = self.check_usage("`gains`", &used)?;
        if !has_outputs {
            notes.extend(self.note_unused("state feedback", &["D"]));
        }
        let b = self.get_input_matrix()?;
        let structure = self.get_structure(has_outputs)?;
        let entries = structure.list_free_entries(&b);
        let c = structure.outputs.clone().unwrap_or(Matrix::identity(b.nrows(), b.nrows()));
        let d = if has_outputs { self.get_feedthrough((c.nrows(), b.ncols()))? } else { None };
        let analysis =
            GainAnalysis { model: self, b, c, d, interrupted: &|| monitor.interrupted() };
        let mut result = StableGains {
            time: self.time,
            entries,
            stable: None,
            intervals: None,
            window: None,
            slices: None,
            notes,
            single: None,
        };
        match (&result.entries[..], window) {
            (&[entry], None) => {
                let single = analysis.build_loop(entry, entry, 0.0);
                let intervals = self.run_stage("intervals", monitor, || {
                    single.find_gain_intervals(analysis.interrupted)
                })?;
                result.stable = Some(select_stable_intervals(&intervals));
                result.intervals = Some(intervals);
                result.single = Some(single);
            }
            (&[_], Some(_)) => {
                return Err(Error::input(
                    "a window is for two gains, and there is one",
                    "leave it out",
                ));
            }
            (&[_, _], _) if analysis.d.is_some() => {
                return Err(Error::input(
                    "two gains need `D` to be zero",
                    "design for y − Du, and leave `D` out",
                ));
            }
            (&[first, second], _) => {
                let window =
                    window.map_or_else(|| analysis.select_window(structure, first, second), Ok)?;
                if !window.iter().all(|range| range.width() > 0.0 && range.width().is_finite()) {
                    return Err(Error::input(
                        "the window is empty or unbounded",
                        "give a low and a high bound for each gain",
                    ));
                }
                result.slices = Some(self.run_stage("slices", monitor, || {
                    analysis.compute_slices(first, second, window[1])
                })?);
                result.window = Some(window);
            }
            (entries, _) => {
                let help =
                    "give one input and one output, or a `pattern` that frees one or two entries";
                return Err(Error::input(
                    format!("the gain has {} free entries", entries.len()),
                    help,
                ));
            }
        }
        Ok(result)
    }

    /// [`gains`](Self::gains), which also writes a page to `report`.
    ///
    /// # Errors
    /// As [`gains`](Self::gains); or, before any work, if `report` is one of the model's files.
    pub fn run_gains(
        &self,
        window: Option<[Interval; 2]>,
        report: Option<&Path>,
        monitor: &dyn Monitor,
    ) -> Result<StableGains> {
        self.check_outputs(report.as_slice(), &[])?;
        let gains = self.gains(window, monitor)?;
        report.map(|path| gains.report(self, path)).transpose()?;
        Ok(gains)
    }
}

/// The row and column of an entry of the gain.
type GainEntry = (usize, usize);

/// The plant whose stabilising gains are computed.
struct GainAnalysis<'a> {
    model: &'a Model,
    b: Matrix,
    c: Matrix,
    d: Option<Matrix>,
    interrupted: InterruptCheck<'a>,
}

impl GainAnalysis<'_> {
    /// The loop of the entry `free`, while the entry `fixed` has this `value`.
    fn build_loop(&self, free: GainEntry, fixed: GainEntry, value: f64) -> SisoLoop {
        SisoLoop {
            time: self.model.time,
            a: &self.model.a
                - multiply(self.b.subcols(fixed.0, 1), self.c.subrows(fixed.1, 1)) * value,
            b: self.b.subcols(free.0, 1).to_owned(),
            c: self.c.subrows(free.1, 1).to_owned(),
            d: self.d.as_ref().map_or(0.0, |d| d[(free.1, free.0)]),
        }
    }

    /// The stable intervals of `first`, for evenly spaced values of `second` in `range`.
    fn compute_slices(
        &self,
        first: GainEntry,
        second: GainEntry,
        range: Interval,
    ) -> Result<Vec<Slice>> {
        let compute_slice = |index: usize| {
            let value = range.interpolate((index as f64 + 0.5) / SLICE_COUNT as f64);
            let intervals =
                self.build_loop(first, second, value).find_gain_intervals(self.interrupted)?;
            Ok(Slice { second: value, stable: select_stable_intervals(&intervals) })
        };
        (0..SLICE_COUNT).map(compute_slice).collect()
    }

    /// The ranges of two entries about a stabilising gain, or about zero if none is found.
    fn select_window(
        &self,
        structure: Structure,
        first: GainEntry,
        second: GainEntry,
    ) -> Result<[Interval; 2]> {
        let (n, m) = self.b.shape();
        let (row_count, column_count) = structure.get_gain_shape(&self.b);
        let lqr = Lqr::new(
            self.model.time,
            self.model.a.clone(),
            self.b.clone(),
            Matrix::identity(n, n),
            Matrix::identity(m, m),
        );
        let settings = StructuredSettings { start_count: 2, ..StructuredSettings::default() };
        let design =
            design_structured(&LqrObjective::new(&lqr, structure)?, &settings, self.interrupted);
        let centre =
            design.map_or(Matrix::zeros(row_count, column_count), |design| design.best.gain);
        let compute_range = |free: GainEntry, fixed: GainEntry| -> Result<Interval> {
            let intervals = self
                .build_loop(free, fixed, centre[fixed])
                .find_gain_intervals(self.interrupted)?;
            Ok(compute_plot_range(centre[free], &intervals))
        };
        Ok([compute_range(first, second)?, compute_range(second, first)?])
    }
}

/// A range about zero that contains `centre` and the bounds of its interval, with a margin.
fn compute_plot_range(centre: f64, intervals: &[GainInterval]) -> Interval {
    let enclosing = intervals.iter().filter(|gains| (gains.low..=gains.high).contains(&centre));
    let bounds =
        enclosing.flat_map(|gains| [gains.low, gains.high]).filter(|bound| bound.is_finite());
    let magnitude = Some(bounds.fold(centre.abs(), |magnitude, bound| magnitude.max(bound.abs())))
        .filter(|magnitude| *magnitude > 0.0)
        .unwrap_or(1.0);
    Interval { min: -2.5 * magnitude, max: 2.5 * magnitude }
}
