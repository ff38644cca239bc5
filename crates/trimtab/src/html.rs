//! Self-contained HTML pages with inline SVG charts.

mod axis;
pub(crate) mod chart;
pub(crate) mod page;
