//! Shorter versions of a long log, which bound the cost of a structure search.

use super::algebra::difference_rows;
use super::record::count_rows;
use super::{InitialState, Record};
use crate::Matrix;

/// The maximum number of rows in an excerpt.
pub(super) const EXCERPT_ROWS: usize = 4096;
/// The factor by which one decimation lengthens the period.
pub(super) const DECIMATION_FACTOR: usize = 4;

/// At most [`EXCERPT_ROWS`] rows: whole records if they are short, and otherwise the windows in
/// which the inputs change most.
pub(super) fn select_excerpt(records: &[Record], initial_state: InitialState) -> Vec<Record> {
    let mut windows = Vec::new();
    for record in records {
        let length = record.row_count().min(EXCERPT_ROWS);
        let last_start =
            if initial_state == InitialState::Rest { 0 } else { record.row_count() - length };
        for start in (0..last_start).step_by(EXCERPT_ROWS / 2).chain([last_start]) {
            // The last quarter of a window is reserved for the response.
            let inputs = record.u.subrows(start, length - length / 4);
            let excitation = difference_rows(inputs).squared_norm_l2();
            windows.push((excitation, record, start..start + length));
        }
    }
    if count_rows(records) > EXCERPT_ROWS {
        windows.sort_by(|a, b| b.0.total_cmp(&a.0));
    }
    let mut excerpt = Vec::new();
    let mut row_count = 0;
    for (_, record, rows) in windows {
        row_count += rows.len();
        if row_count > EXCERPT_ROWS {
            break;
        }
        excerpt.push(record.slice_rows(rows));
    }
    excerpt
}

/// Averages each `factor` rows. Returns `None` unless that keeps 90% of the variance of the inputs
/// or of the outputs.
pub(super) fn decimate(records: &[Record], factor: usize) -> Option<Vec<Record>> {
    let average = |values: &Matrix| {
        Matrix::from_fn(values.nrows() / factor, values.ncols(), |t, j| {
            values.col(j).subrows(t * factor, factor).sum() / factor as f64
        })
    };
    let long_records = records.iter().filter(|record| record.row_count() >= 32 * factor);
    let decimated: Vec<_> = long_records.map(|record| record.map_signals(&average)).collect();
    let keeps_variance = |select: fn(&Record) -> &Matrix| {
        let sum_squares = |records: &[Record]| {
            records.iter().map(|record| select(record).squared_norm_l2()).sum::<f64>()
        };
        factor as f64 * sum_squares(&decimated) / sum_squares(records) > 0.9
    };
    (keeps_variance(|record| &record.u) || keeps_variance(|record| &record.y)).then_some(decimated)
}
