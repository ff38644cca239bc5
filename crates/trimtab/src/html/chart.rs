//! Line and scatter charts as inline SVG.

use askama::Template;

use super::axis::Axis;

/// A longer line is decimated to about this many points.
const MAX_POINTS: usize = 600;
/// The margins around the plot area, in pixels: left, right, top, bottom.
const MARGINS: [f64; 4] = [56.0, 24.0, 8.0, 44.0];
pub(crate) const GREY: &str = "#555555";

type Point = (f64, f64);

/// A polyline and its style.
pub(crate) struct Line {
    points: Vec<Point>,
    colour: String,
    stroke_width: f64,
    /// The SVG `stroke-dasharray`.
    dash_pattern: &'static str,
    /// The outline of a shaded region behind the line; may be empty.
    band: Vec<Point>,
}

/// A solid line through `points`. Decimation keeps the minimum and the maximum of each group of points.
pub(crate) fn create_line(points: impl Iterator<Item = Point>, colour: &str) -> Line {
    let points: Vec<_> = points.filter(|(_, y)| y.abs() < 1e30).collect();
    let group_size = (2 * points.len()).div_ceil(MAX_POINTS).max(1);
    Line {
        points: points.chunks(group_size).flat_map(select_extremes).collect(),
        colour: colour.to_owned(),
        stroke_width: 1.8,
        dash_pattern: "none",
        band: Vec::new(),
    }
}

/// The points of `group` with the minimum and the maximum `y`, in their original order.
fn select_extremes(group: &[Point]) -> Vec<Point> {
    let compare_y = |a: &usize, b: &usize| group[*a].1.total_cmp(&group[*b].1);
    let indices = 0..group.len();
    let extremes = [indices.clone().min_by(compare_y), indices.clone().max_by(compare_y)];
    indices.filter(|index| extremes.contains(&Some(*index))).map(|index| group[index]).collect()
}

impl Line {
    pub(crate) fn with_stroke_width(self, stroke_width: f64) -> Self {
        Self { stroke_width, ..self }
    }

    pub(crate) fn with_dashes(self) -> Self {
        Self { dash_pattern: "6 4", ..self }
    }

    /// Holds each value until the next point.
    pub(crate) fn with_zero_order_hold(self) -> Self {
        let steps = self.points.windows(2).flat_map(|pair| [pair[0], (pair[1].0, pair[0].1)]);
        Self { points: steps.chain(self.points.last().copied()).collect(), ..self }
    }

    /// Shades the region between `lower` and `upper`, which have a value for each point.
    pub(crate) fn with_band(self, lower: &[f64], upper: &[f64]) -> Self {
        let x = || self.points.iter().map(|(x, _)| *x);
        let upper_edge = x().zip(upper.iter().copied()).rev();
        Self { band: x().zip(lower.iter().copied()).chain(upper_edge).collect(), ..self }
    }
}

/// A set of round markers.
struct Scatter {
    points: Vec<Point>,
    colour: String,
    radius: f64,
}

/// Lines and markers on shared axes, whose ranges grow to include them.
pub(crate) struct Chart {
    lines: Vec<Line>,
    scatters: Vec<Scatter>,
    x_range: (f64, f64),
    y_range: (f64, f64),
}

impl Chart {
    pub(crate) fn new() -> Self {
        let empty = (f64::INFINITY, f64::NEG_INFINITY);
        Self { lines: Vec::new(), scatters: Vec::new(), x_range: empty, y_range: empty }
    }

    /// Extends the vertical axis to include `y`.
    pub(crate) fn include_y(&mut self, y: f64) {
        self.y_range = (self.y_range.0.min(y), self.y_range.1.max(y));
    }

    /// Extends both axes to include a rectangle.
    pub(crate) fn include_rectangle(&mut self, [left, right]: [f64; 2], y_ends: [f64; 2]) {
        self.x_range = (self.x_range.0.min(left), self.x_range.1.max(right));
        y_ends.into_iter().for_each(|y| self.include_y(y));
    }

    /// Extends the horizontal axis on both sides by this `fraction` of its range.
    pub(crate) fn add_x_margin(&mut self, fraction: f64) {
        let margin = fraction * (self.x_range.1 - self.x_range.0);
        self.x_range = (self.x_range.0 - margin, self.x_range.1 + margin);
    }

    pub(crate) fn add_line(&mut self, line: Line) {
        line.points.iter().for_each(|(x, y)| self.include_rectangle([*x; 2], [*y; 2]));
        if line.points.len() > 1 {
            self.lines.push(line);
        }
    }

    pub(crate) fn add_points(&mut self, mut points: Vec<Point>, colour: &str, radius: f64) {
        points.retain(|(x, y)| x.is_finite() && y.is_finite());
        points.iter().for_each(|(x, y)| self.include_rectangle([*x; 2], [*y; 2]));
        self.scatters.push(Scatter { points, colour: colour.to_owned(), radius });
    }

    /// Adds a dotted horizontal line at `y`, across the present range of the horizontal axis.
    pub(crate) fn add_level(&mut self, y: f64) {
        let ends = [self.x_range.0, self.x_range.1].into_iter().filter(|x| x.is_finite());
        let line = create_line(ends.map(|x| (x, y)), GREY).with_stroke_width(1.2);
        self.add_line(Line { dash_pattern: "2 3", ..line });
    }

    pub(crate) fn into_svg(self, x_label: &str, [width, height]: [f64; 2]) -> String {
        let [left, right, top, bottom] = MARGINS;
        let svg = Svg {
            x_axis: Axis::new(self.x_range, 0.0, [left, width - right]),
            y_axis: Axis::new(self.y_range, 0.04, [height - bottom, top]),
            chart: self,
            x_label,
            width,
            height,
        };
        svg.render().expect("rendering to a string cannot fail")
    }
}

#[derive(Template)]
#[template(path = "chart.svg")]
struct Svg<'a> {
    chart: Chart,
    x_axis: Axis,
    y_axis: Axis,
    x_label: &'a str,
    width: f64,
    height: f64,
}

impl Svg<'_> {
    fn to_pixels(&self, points: &[Point]) -> Vec<Point> {
        points.iter().map(|(x, y)| (self.x_axis.to_pixel(*x), self.y_axis.to_pixel(*y))).collect()
    }

    /// The `points` attribute of a polyline or a polygon.
    fn format_points(&self, points: &[Point]) -> String {
        self.to_pixels(points).iter().map(|(x, y)| format!("{x:.1},{y:.1} ")).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn create_line_keeps_a_single_spike_when_it_decimates() {
        let points = (0..100_000).map(|k| (f64::from(k), if k == 31_415 { 7.0 } else { 0.0 }));
        let line = create_line(points, GREY);
        assert!(line.points.len() <= MAX_POINTS && line.points.contains(&(31_415.0, 7.0)));
    }

    #[test]
    fn into_svg_spans_the_plot_area_and_escapes_the_label() {
        let mut chart = Chart::new();
        chart.add_line(create_line([(2.0, 1.0), (4.0, 1.0)].into_iter(), GREY));
        let svg = chart.into_svg("<b>", [480.0, 252.0]);
        assert!(svg.contains("56.0,108.0 456.0,108.0") && !svg.contains("<b>"), "{svg}");
    }
}
