//! The HTML report of an exploration.

use super::{Axis, EpochRecord, Exploration, VISITED_THRESHOLD};
use crate::format_significant;
use crate::html::chart::{Chart, create_line};
use crate::html::page::Figure;
use crate::html::page::{BLUE, FIGURE_SIZE, Page, RED, render_heatmap};

/// The maximum number of squares along each side of a heat map.
const MAX_SIDE: usize = 128;
/// The number of decades that the shades of a heat map span.
const DECADES: f64 = 4.0;

impl Exploration {
    pub(super) fn build_page(&self) -> Page<'_> {
        let mut figures = vec![
self.plot_epochs("Entropy in nats: the mixture in blue, the random policy in orange, the uniform distribution dotted",
Some((self.occupancy.len() as f64).ln()), |record| [record.entropy, record.random_entropy]),
self.plot_epochs("The objective, with its smoothing", None, |record| [record.objective, record.random_objective]),
];
        for pair in 0..self.axes.len().div_ceil(2).max(1) {
            // With an odd number of axes, the last is plotted against the one before it.
            figures.extend(self.plot_heat_maps((2 * pair).min(self.axes.len().saturating_sub(2))));
        }
        Page { title: &self.name, headline: self.summary(), notes: &[], figures }
    }

    /// Plots the `[mixture, random policy]` values that `select` returns, and a horizontal `level`.
    fn plot_epochs(
        &self,
        caption: &str,
        level: Option<f64>,
        select: fn(&EpochRecord) -> [f64; 2],
    ) -> Figure {
        let mut chart = Chart::new();
        for (index, colour) in [BLUE, RED].into_iter().enumerate() {
            let points =
                self.epochs.iter().map(|record| (record.epoch as f64, select(record)[index]));
            chart.add_line(create_line(points, colour));
        }
        level.into_iter().for_each(|level| chart.add_level(level));
        Figure { caption: caption.to_owned(), svg: chart.into_svg("epoch", FIGURE_SIZE) }
    }

    /// Plots both occupancies over `first_axis` and the next axis, on one logarithmic scale.
    fn plot_heat_maps(&self, first_axis: usize) -> [Figure; 2] {
        let mixture = self.compute_marginal(&self.occupancy, first_axis);
        let random = self.compute_marginal(&self.random_occupancy, first_axis);
        let peak = mixture.iter().chain(&random).flatten().copied().fold(0.0, f64::max);
        [("The mixture", BLUE, mixture), ("The random policy", RED, random)].map(
            |(subject, colour, map)| {
                let get_shade = |i: usize, j: usize| {
                    let intensity = (1.0 + (map[i][j] / peak).log10() / DECADES).max(0.0);
                    (map[i][j] > VISITED_THRESHOLD).then_some((colour, intensity))
                };
                let axes = self.describe_axes(first_axis);
                let caption = format!("{subject}: log occupancy of {axes}; white is never visited");
                Figure { caption, svg: render_heatmap(map.len(), map[0].len(), get_shade) }
            },
        )
    }

    /// The rows of a heat map, from the top: `occupancy` summed over all axes but `first_axis` and
    /// the next. The states of a finite process fill a square, row by row.
    fn compute_marginal(&self, occupancy: &[f64], first_axis: usize) -> Vec<Vec<f64>> {
        let bins = |index: usize| self.axes.get(index).map_or(1, |axis| axis.bins);
        let stride = (first_axis + 2..self.axes.len()).map(bins).product::<usize>();
        let side = (occupancy.len() as f64).sqrt().ceil() as usize;
        let (row_count, column_count) = if self.axes.is_empty() {
            (occupancy.len().div_ceil(side), side)
        } else {
            (bins(first_axis + 1), bins(first_axis))
        };
        let block_size = row_count.max(column_count).div_ceil(MAX_SIDE);
        let mut map =
            vec![vec![0.0; column_count.div_ceil(block_size)]; row_count.div_ceil(block_size)];
        for (cell, fraction) in occupancy.iter().enumerate() {
            let (row, column) = match self.axes.is_empty() {
                true => (cell / side, cell % side),
                false => (
                    row_count - 1 - cell / stride % row_count,
                    cell / stride / row_count % column_count,
                ),
            };
            map[row / block_size][column / block_size] += fraction;
        }
        map
    }

    fn describe_axes(&self, first_axis: usize) -> String {
        let describe = |(axis, orientation): (&Axis, &str)| {
            format!(
                "{} ({} to {}, {orientation})",
                axis.signal,
                format_significant(axis.min),
                format_significant(axis.max)
            )
        };
        let axes: Vec<_> =
            self.axes[first_axis..].iter().zip(["horizontal", "vertical"]).map(describe).collect();
        if axes.is_empty() { "the states, row by row".to_owned() } else { axes.join(" and ") }
    }
}
