//! Sampled input and output signals.

use std::ops::Range;

use crate::error::check_matrix;
use crate::{Error, Matrix};

/// Evenly sampled signals, with a row for each sample.
#[derive(Clone, Debug)]
pub struct Record {
    /// A column for each input.
    pub u: Matrix,
    /// A column for each output.
    pub y: Matrix,
}

/// The assumption about the state at the first row of each record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InitialState {
    /// The state is estimated by least squares.
    Unknown,
    /// The state is zero, and so are all earlier inputs.
    Rest,
}

/// A constant value of each input and each output, such as an equilibrium.
pub(super) struct Offsets {
    pub(super) inputs: Vec<f64>,
    pub(super) outputs: Vec<f64>,
}

impl Offsets {
    /// Zero for each signal of `record`.
    pub(super) fn zeros_like(record: &Record) -> Self {
        Self { inputs: vec![0.0; record.input_count()], outputs: vec![0.0; record.output_count()] }
    }
}

impl Record {
    /// The number of samples.
    pub fn row_count(&self) -> usize {
        self.y.nrows()
    }

    /// The number of input signals.
    pub fn input_count(&self) -> usize {
        self.u.ncols()
    }

    /// The number of output signals.
    pub fn output_count(&self) -> usize {
        self.y.ncols()
    }

    /// Checks that `records` can be fitted together.
    ///
    /// # Errors
    /// If `records` is empty, their numbers of signals differ, or a value is not finite.
    pub fn validate(records: &[Self]) -> Result<(), Error> {
        let first = records.first().ok_or(Error::Unsupported("there is no record".to_owned()))?;
        for Self { u, y } in records {
            check_matrix("u", u, (y.nrows(), first.input_count()))?;
            check_matrix("y", y, (y.nrows(), first.output_count()))?;
        }
        Ok(())
    }

    pub(super) fn slice_rows(&self, rows: Range<usize>) -> Self {
        self.map_signals(&|values| values.get(rows.clone(), ..).to_owned())
    }

    /// Applies `transform` to the inputs and to the outputs.
    pub(super) fn map_signals(&self, transform: &dyn Fn(&Matrix) -> Matrix) -> Self {
        Self { u: transform(&self.u), y: transform(&self.y) }
    }

    pub(super) fn subtract_offsets(&self, offsets: &Offsets) -> Self {
        let subtract = |values: &Matrix, offsets: &[f64]| {
            Matrix::from_fn(values.nrows(), values.ncols(), |t, j| values[(t, j)] - offsets[j])
        };
        Self { u: subtract(&self.u, &offsets.inputs), y: subtract(&self.y, &offsets.outputs) }
    }
}

pub(super) fn count_rows(records: &[Record]) -> usize {
    records.iter().map(Record::row_count).sum()
}

/// The last record with the most rows. `records` must not be empty.
pub(super) fn find_longest(records: &[Record]) -> &Record {
    records.iter().max_by_key(|record| record.row_count()).expect("records is not empty")
}

/// The row count of the longest record, or 0 if there is none.
pub(super) fn count_longest_rows(records: &[Record]) -> usize {
    records.iter().map(Record::row_count).max().unwrap_or(0)
}
