//! The HTML report of a replay.

use std::path::Path;

use crate::deploy::replay::ReplayResult;
use crate::html::chart::{Chart, GREY, Line, create_line};
use crate::html::page::Figure;
use crate::html::page::{BLUE, GREEN, Page, RED};
use crate::{Result, Status};

const CHART_SIZE: [f64; 2] = [480.0, 220.0];
const STATUS_FLAGS: [Status; 4] =
    [Status::LOST_READING, Status::SATURATED, Status::AT_BOUND, Status::FALLBACK];

impl ReplayResult {
    /// Writes a page with the commands, the estimates and the status over time.
    ///
    /// # Errors
    /// If `path` is an input of the replay, or cannot be written.
    pub fn write_report(&self, path: impl AsRef<Path>) -> Result<()> {
        crate::reject_input_overwrite([&path], &self.input_paths)?;
        let mut figures: Vec<_> =
            (0..self.description.inputs.len()).map(|index| self.plot_command(index)).collect();
        for flag in STATUS_FLAGS {
            let is_raised: Vec<_> =
                self.series.status.iter().map(|status| f64::from(status & flag.0 != 0)).collect();
            if is_raised.contains(&1.0) {
                figures.push(self.plot_series(format!("Status: {flag}"), &is_raised, RED));
            }
        }
        for (name, values) in &self.series.estimates {
            figures.push(self.plot_series(format!("Estimate of {name}"), values, GREEN));
        }
        let title = format!("Replay of {}", self.description.name);
        Page { title: &title, headline: self.summary(), notes: &self.notes, figures }
            .write(path.as_ref())
    }

    /// The logged and the replayed values of input `index`, with a marker at the first difference.
    fn plot_command(&self, index: usize) -> Figure {
        let input = &self.description.inputs[index];
        let u = &self.series.u[index];
        let mut chart = Chart::new();
        chart.add_line(
            self.create_time_series(&self.series.logged[index], GREY).with_stroke_width(3.5),
        );
        chart.add_line(self.create_time_series(u, BLUE).with_stroke_width(1.2));
        if let Some(difference) = &self.first_difference {
            chart.add_points(
                vec![(self.compute_time(difference.step), u[difference.step])],
                RED,
                4.0,
            );
        }
        let caption = format!("{} {}: logged in grey, replayed in blue", input.name, input.unit);
        self.render_figure(caption, chart)
    }

    fn plot_series(&self, caption: String, values: &[f64], colour: &str) -> Figure {
        let mut chart = Chart::new();
        chart.add_line(self.create_time_series(values, colour));
        self.render_figure(caption, chart)
    }

    fn create_time_series(&self, values: &[f64], colour: &str) -> Line {
        let points =
            values.iter().enumerate().map(|(step, value)| (self.compute_time(step), *value));
        create_line(points, colour)
    }

    /// The time of `step` in seconds, or `step` itself if the controller has no period.
    fn compute_time(&self, step: usize) -> f64 {
        step as f64 * self.description.period.unwrap_or(1.0)
    }

    fn render_figure(&self, caption: String, chart: Chart) -> Figure {
        let x_label = self.description.period.map_or("step", |_| "seconds");
        Figure { caption, svg: chart.into_svg(x_label, CHART_SIZE) }
    }
}
