//! A page of figures under a headline.

use std::path::Path;

use askama::Template;

use crate::Result;
use trimtab_support::files::write_atomically;

pub(crate) const FIGURE_SIZE: [f64; 2] = [480.0, 340.0];
pub(crate) const BLUE: &str = "#0060c0";
pub(crate) const GREEN: &str = "#009e73";
pub(crate) const RED: &str = "#d55e00";

#[derive(Template)]
#[template(path = "figures.html")]
pub(crate) struct Page<'a> {
    pub(crate) title: &'a str,
    pub(crate) headline: String,
    pub(crate) notes: &'a [String],
    pub(crate) figures: Vec<Figure>,
}

impl Page<'_> {
    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        write_atomically(path, &self.to_bytes())
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        self.render().expect("rendering to a string cannot fail").into_bytes()
    }
}

/// An SVG grid, with a square wherever `get_style(row, column)` gives a colour and an intensity from 0 to 1.
pub(crate) fn render_heatmap(
    row_count: usize,
    column_count: usize,
    get_style: impl Fn(usize, usize) -> Option<(&'static str, f64)>,
) -> String {
    let render_square = |(i, j)| {
        let (colour, intensity) = get_style(i, j)?;
        Some(format!(
            r#"<path d="M{j} {i}h1v1h-1z" fill="{colour}" opacity="{:.2}"/>"#,
            0.12 + 0.88 * intensity
        ))
    };
    let squares: String = (0..row_count)
        .flat_map(|i| (0..column_count).map(move |j| (i, j)))
        .filter_map(render_square)
        .collect();
    format!(
        r#"<svg viewBox="0 0 {column_count} {row_count}" role="img" class="pattern" shape-rendering="crispEdges">{squares}</svg>"#
    )
}

/// A chart and its caption.
pub(crate) struct Figure {
    pub(crate) caption: String,
    pub(crate) svg: String,
}
