//! The HTML report of an identified model.

use std::path::Path;

use crate::Result;
use crate::html::chart::{Chart, GREY, create_line};
use crate::html::page::Figure;
use crate::html::page::{BLUE, FIGURE_SIZE, GREEN, Page, RED};
use crate::tools::identify::{Identification, Method};
use crate::tools::linear::report::render_pole_plot;

const MAX_PLOTTED_SINGULAR_VALUES: usize = 25;
const MAX_PLOTTED_ROWS: usize = 2000;

fn compute_clamped_log10(value: f64) -> f64 {
    value.max(1e-16).log10()
}

impl Identification {
    /// Writes an HTML page with the Hankel singular values, the errors of the candidates, the poles,
    /// and each output with its simulation.
    ///
    /// # Errors
    /// If `path` is the log, or cannot be written.
    pub fn report(&self, path: impl AsRef<Path>) -> Result<()> {
        crate::reject_input_overwrite([&path], &self.log_path)?;
        let mut figures = vec![self.plot_singular_values(), self.plot_candidate_errors()];
        figures.extend((0..self.outputs.len()).flat_map(|output| self.plot_output(output)));
        let svg = render_pole_plot(self.time, &[(self.poles.clone(), BLUE)]);
        figures.push(Figure { caption: "Poles".to_owned(), svg });
        let title = Path::new(&self.origin).file_name().unwrap_or_default().to_string_lossy();
        let notes = [&self.warnings[..], &self.notes].concat();
        Page { title: &title, headline: self.summary(), notes: &notes, figures }
            .write(path.as_ref())
    }

    fn plot_singular_values(&self) -> Figure {
        let mut chart = Chart::new();
        let values = (1..=MAX_PLOTTED_SINGULAR_VALUES).zip(&self.singular_values);
        chart.add_points(
            values.map(|(i, value)| (i as f64, compute_clamped_log10(*value))).collect(),
            BLUE,
            3.5,
        );
        chart.add_x_margin(0.04);
        let caption = "Hankel singular values of the Markov parameters, log₁₀".to_owned();
        Figure { caption, svg: chart.into_svg("number", FIGURE_SIZE) }
    }

    fn plot_candidate_errors(&self) -> Figure {
        let mut chart = Chart::new();
        let colours = [
            (Method::Nuclear, BLUE),
            (Method::LeastSquares, RED),
            (Method::Subspace, GREEN),
            (Method::Process, GREY),
        ];
        for (method, colour) in colours {
            for (refined, size) in [(false, 2.0), (true, 4.0)] {
                let candidates =
                    self.candidates.iter().filter(|c| c.method == method && c.refined == refined);
                let points =
                    candidates.map(|c| (c.order as f64, compute_clamped_log10(c.error.min(10.0))));
                chart.add_points(points.collect(), colour, size);
            }
        }
        chart.add_x_margin(0.04);
        let caption = format!(
            "{}, log₁₀: nuclear norm in blue, least squares in orange, subspace in green, process model in grey; large if refined",
            if self.held_out { "Held-out error" } else { "Error on all rows" }
        );
        Figure { caption, svg: chart.into_svg("order", FIGURE_SIZE) }
    }

    /// Plots the measured and the simulated values of `output`, and their difference.
    fn plot_output(&self, output: usize) -> [Figure; 2] {
        let measured = self.plotted_outputs.col_as_slice(output);
        let residual = self.plotted_residual.col_as_slice(output);
        let first_simulated_row = measured.len() - residual.len();
        let simulated: Vec<_> =
            measured[first_simulated_row..].iter().zip(residual).map(|(y, e)| y - e).collect();
        let create_curve = |first_row: usize, values: &[f64], colour| {
            let rows = (first_row..).zip(values).take(MAX_PLOTTED_ROWS);
            create_line(
                rows.map(|(t, value)| (t as f64 * self.period.unwrap_or(1.0), *value)),
                colour,
            )
        };
        let mut comparison = Chart::new();
        comparison.add_line(create_curve(0, measured, GREY).with_stroke_width(1.0));
        comparison
            .add_line(create_curve(first_simulated_row, &simulated, BLUE).with_stroke_width(1.2));
        let mut errors = Chart::new();
        errors.add_line(create_curve(first_simulated_row, residual, RED).with_stroke_width(1.0));
        let crate::Signal { name, unit, .. } = &self.outputs[output];
        let fit = self.fit[output];
        let noise = crate::format_significant(self.noise[output]);
        let axis = if self.period.is_some() { "seconds" } else { "row" };
        [
            (
                format!("{name} {unit}: measured in grey, simulated in blue; the fit is {fit:.1}%"),
                comparison,
            ),
            (format!("The residual of {name}, whose white part is about {noise}"), errors),
        ]
        .map(|(caption, chart)| Figure { caption, svg: chart.into_svg(axis, FIGURE_SIZE) })
    }
}
