//! The pages of a regulator, and of a stabilising set.

use std::f64::consts::TAU;
use std::path::Path;

use trimtab_linear::gains::{GainInterval, SisoLoop};
use trimtab_linear::policy::IterationRecord;
use trimtab_linear::{Complex, Matrix, Time, poles};

use crate::html::chart::{Chart, GREY, create_line};
use crate::html::page::Figure;
use crate::html::page::{BLUE, FIGURE_SIZE, GREEN, Page, RED, render_heatmap};
use crate::tools::linear::{Model, Regulator, Slice, StableGains};
use crate::{Interval, Result, format_significant};

/// Poles that a root locus is drawn from.
const LOCUS_POLES: usize = 4000;
/// A larger gain is drawn in blocks.
const MAX_CELLS: usize = 128;

/// The file's name, without its directories.
fn get_title(model: &Model) -> String {
    Path::new(&model.arrays.origin).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Regulator {
    /// The result in a sentence or two.
    pub fn summary(&self) -> String {
        let mut text = format!(
            "{}: cost {} after {} iterations",
            self.method,
            format_significant(self.cost),
            self.iterations
        );
        text.extend(self.rollouts.map(|rollouts| format!(" and {rollouts} rollouts")));
        if self.rollouts.is_some() || !self.starts.is_empty() || self.converged == Some(false) {
            let excess = 100.0 * (self.cost - self.centralised_cost) / self.centralised_cost.abs();
            text += &format!(
                ", {}% above that of the best gain on the whole state",
                format_significant(excess.max(0.0))
            );
        }
        text += &format!(". The residual is {:.1e}.", self.residual);
        let stabilised = self.starts.iter().flatten().count();
        text.extend(
            (!self.starts.is_empty())
                .then(|| format!(" {stabilised} of {} starts were stabilised.", self.starts.len())),
        );
        text
    }

    /// The cost and the error over the history of a search, if there is one.
    fn plot_convergence(&self) -> Vec<Figure> {
        if self.history.len() <= 1 {
            return Vec::new();
        }
        let plot = |get_value: fn(&IterationRecord) -> f64| {
            let mut chart = Chart::new();
            chart.add_line(create_line(
                self.history.iter().map(|record| (record.at, get_value(record))),
                BLUE,
            ));
            chart
        };
        let to_figure = |chart: Chart, axis: &str, caption: &str| Figure {
            caption: caption.to_owned(),
            svg: chart.into_svg(axis, FIGURE_SIZE),
        };
        let mut cost = plot(|record| record.cost);
        if self.rollouts.is_some() {
            return vec![to_figure(cost, "rollouts", "Mean cost of the rollouts")];
        }
        cost.add_level(self.centralised_cost);
        let axis = if self.method.to_string().ends_with("flow") { "time" } else { "iteration" };
        vec![
            to_figure(cost, axis, "Cost; the best gain on the whole state is dotted"),
            to_figure(plot(|record| record.error.log10()), axis, "Relative error, log₁₀"),
        ]
    }

    /// Writes a page with the convergence, the poles and the pattern of the gain.
    ///
    /// # Errors
    /// If `path` is one of the model's files, or cannot be written.
    pub fn report(&self, model: &Model, path: impl AsRef<Path>) -> Result<()> {
        model.check_outputs(&[path.as_ref()], &[])?;
        let mut figures = self.plot_convergence();
        let svg =
            render_pole_plot(self.time, &[(poles(&model.a)?, RED), (self.poles.clone(), BLUE)]);
        figures.push(Figure {
            caption: "Poles: open loop in red, closed loop in blue".to_owned(),
            svg,
        });
        let gain = self.f.as_ref().unwrap_or(&self.k);
        let caption = format!(
            "The {}×{} gain: positive in blue, negative in red, zero in white",
            gain.nrows(),
            gain.ncols()
        );
        figures.push(Figure { caption, svg: render_gain_heatmap(gain) });
        Page {
            title: &get_title(model),
            headline: self.summary(),
            notes: &[&self.warnings[..], &self.notes].concat(),
            figures,
        }
        .write(path.as_ref())
    }
}

impl StableGains {
    /// The result in a sentence.
    pub fn summary(&self) -> String {
        let end = |end: f64| {
            if end.is_finite() {
                format!("{}", end as f32)
            } else {
                format!("{}∞", if end < 0.0 { "−" } else { "" })
            }
        };
        match (self.stable.as_deref(), self.slices.as_deref().unwrap_or_default()) {
            (Some([]), _) => "No gain k in u = −ky is stabilising.".to_owned(),
            (Some(stable), _) => {
                let intervals: Vec<_> = stable
                    .iter()
                    .map(|[low, high]| format!("({}, {})", end(*low), end(*high)))
                    .collect();
                format!("u = −ky is stabilising for k in {}.", intervals.join(" and "))
            }
            (None, slices) => {
                let nonempty_count = slices.iter().filter(|slice| !slice.stable.is_empty()).count();
                format!(
                    "{nonempty_count} of {} values of the second gain leave the first a stabilising range.",
                    slices.len()
                )
            }
        }
    }

    /// Writes a page with the count of unstable poles and the root locus, or with the set of two gains.
    ///
    /// # Errors
    /// If `path` is one of the model's files, or cannot be written.
    pub fn report(&self, model: &Model, path: impl AsRef<Path>) -> Result<()> {
        model.check_outputs(&[path.as_ref()], &[])?;
        let figures = match (
            self.single.as_ref().zip(self.intervals.as_ref()),
            self.window.zip(self.slices.as_ref()),
        ) {
            (Some((single, intervals)), _) => plot_single_gain(single, intervals)?,
            (_, plane) => plane
                .map(|(window, slices)| plot_gain_plane(window, slices, &self.entries))
                .into_iter()
                .collect(),
        };
        Page { title: &get_title(model), headline: self.summary(), notes: &self.notes, figures }
            .write(path.as_ref())
    }
}

fn plot_single_gain(single: &SisoLoop, intervals: &[GainInterval]) -> Result<Vec<Figure>> {
    // The window is that of the stable intervals, if any has an end.
    let is_shown = |gains: &&GainInterval| {
        gains.unstable == 0 || intervals.iter().all(|gains| gains.unstable > 0)
    };
    let ends = intervals
        .iter()
        .filter(is_shown)
        .flat_map(|gains| [gains.low, gains.high])
        .filter(|end| end.is_finite());
    let hull = ends.fold(Interval::point(0.0), Interval::including);
    let window = if hull.is_point() {
        Interval { min: -1.0, max: 1.0 }
    } else {
        hull.scaled_about(hull.interpolate(0.5), 1.6)
    };

    let mut counts = Chart::new();
    let mut loci = [(Vec::new(), RED), (Vec::new(), GREEN)];
    counts.include_y(0.0);
    let shown: Vec<_> = intervals
        .iter()
        .filter(|gains| gains.high > window.min && gains.low < window.max)
        .collect();
    let samples = (LOCUS_POLES / (shown.len() * single.a.nrows())).clamp(1, 150);
    for gains in shown {
        let range = Interval { min: gains.low.max(window.min), max: gains.high.min(window.max) };
        let (locus, colour) = &mut loci[usize::from(gains.unstable == 0)];
        counts.add_line(
            create_line(
                [range.min, range.max].into_iter().map(|k| (k, gains.unstable as f64)),
                colour,
            )
            .with_stroke_width(4.0),
        );
        for k in (0..samples).map(|i| range.interpolate((i as f64 + 0.5) / samples as f64)) {
            locus.extend(poles(&single.closed_loop(k))?);
        }
    }
    Ok(vec![
        Figure { caption: "Unstable poles".to_owned(), svg: counts.into_svg("k", FIGURE_SIZE) },
        Figure {
            caption: "The poles for those gains, in green where all are stable".to_owned(),
            svg: render_pole_plot(single.time, &loci),
        },
    ])
}

fn plot_gain_plane(
    [x_range, y_range]: [Interval; 2],
    slices: &[Slice],
    entries: &[(usize, usize)],
) -> Figure {
    let mut chart = Chart::new();
    chart.include_rectangle([x_range.min, x_range.max], [y_range.min, y_range.max]);
    for slice in slices {
        for [low, high] in
            slice.stable.iter().filter(|[low, high]| *high > x_range.min && *low < x_range.max)
        {
            let ends = [low.max(x_range.min), high.min(x_range.max)];
            chart.add_line(
                create_line(ends.into_iter().map(|first| (first, slice.second)), GREEN)
                    .with_stroke_width(2.4),
            );
        }
    }
    let name = |index: usize| format!("K[{}][{}]", entries[index].0, entries[index].1);
    Figure {
        caption: format!("The stabilising set, with {} upwards", name(1)),
        svg: chart.into_svg(&name(0), FIGURE_SIZE),
    }
}

/// Points of the complex plane, with the boundary of stability.
pub(crate) fn render_pole_plot(time: Time, groups: &[(Vec<Complex>, &str)]) -> String {
    let mut chart = Chart::new();
    let height = groups
        .iter()
        .flat_map(|(modes, _)| modes)
        .fold(0.0, |height: f64, mode| height.max(mode.im).max(0.2 * mode.norm()));
    let boundary = (0..=96).map(|i| f64::from(i) / 96.0).map(|fraction| match time {
        Time::Continuous => (0.0, height * (2.0 * fraction - 1.0)),
        Time::Discrete => ((TAU * fraction).cos(), (TAU * fraction).sin()),
    });
    chart.add_line(create_line(boundary, GREY).with_stroke_width(1.0));
    for (modes, colour) in groups {
        chart.add_points(
            modes.iter().map(|mode| (mode.re, mode.im)).collect(),
            colour,
            if modes.len() > 200 { 1.5 } else { 3.5 },
        );
    }
    chart.add_x_margin(0.05);
    chart.into_svg("real part", FIGURE_SIZE)
}

/// A square for each entry, the darker the larger.
fn render_gain_heatmap(gain: &Matrix) -> String {
    let block = gain.nrows().max(gain.ncols()).div_ceil(MAX_CELLS);
    let row_count = gain.nrows().div_ceil(block);
    let column_count = gain.ncols().div_ceil(block);
    let largest = gain.norm_max();
    render_heatmap(row_count, column_count, |i, j| {
        let cell = gain.get(
            i * block..gain.nrows().min((i + 1) * block),
            j * block..gain.ncols().min((j + 1) * block),
        );
        let colour = if cell.sum() < 0.0 { RED } else { BLUE };
        (cell.norm_max() > 0.0).then(|| (colour, (cell.norm_max() / largest).sqrt()))
    })
}
