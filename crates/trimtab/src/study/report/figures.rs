//! The report's figures of success against the fault's size, and of training.

use crate::html::chart::{Chart, create_line};
use crate::html::page::Figure;
use crate::{Cell, CurvePoint, Results};

const FULL_WIDTH_SIZE: [f64; 2] = [980.0, 320.0];
const HALF_WIDTH_SIZE: [f64; 2] = [480.0, 240.0];

/// `None` if the study has no sweep.
pub(super) fn plot_sweep(results: &Results) -> Option<Figure> {
    let sweep = Some(&results.sweep).filter(|sweep| !sweep.cells.is_empty())?;
    let mut chart = Chart::new();
    for entry in &results.legend {
        let list_percentages = |get_rate: fn(&Cell) -> f64| {
            let column = sweep.cells.iter().filter(|cell| cell.controller == entry.name);
            column.map(|cell| 100.0 * get_rate(cell)).collect::<Vec<_>>()
        };
        let points = sweep.sizes.iter().copied().zip(list_percentages(|cell| cell.success));
        chart.add_line(create_line(points, &entry.colour).with_band(
            &list_percentages(|cell| cell.success_low),
            &list_percentages(|cell| cell.success_high),
        ));
    }
    [0.0, 100.0].into_iter().for_each(|level| chart.include_y(level));
    let svg = chart.into_svg(&format!("{} (%)", sweep.quantity), FULL_WIDTH_SIZE);
    Some(Figure { caption: "Success (%)".to_owned(), svg })
}

/// Empty if nothing was trained.
pub(super) fn plot_learning_curves(results: &Results) -> Vec<Figure> {
    if results.training.is_empty() {
        return Vec::new();
    }
    let plot = |caption: &str, get_value: fn(&CurvePoint) -> f64| {
        let mut chart = Chart::new();
        for training in &results.training {
            let get_progress =
                |point: &CurvePoint| 100.0 * point.steps as f64 / training.steps as f64;
            let points = training.curve.iter().map(|point| (get_progress(point), get_value(point)));
            chart.add_line(create_line(points, results.get_colour(&training.name)));
        }
        Figure {
            caption: caption.to_owned(),
            svg: chart.into_svg("training progress (%)", HALF_WIDTH_SIZE),
        }
    };
    vec![
        plot("Success (%)", |point| 100.0 * point.success),
        plot("Reward of an episode", |point| point.reward),
    ]
}
