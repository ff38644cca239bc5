//! Least squares on a tall matrix that is stored as its triangular QR factor, so that memory does
//! not grow with the number of rows.

use super::algebra::compute_triangular_factor;
use crate::{Error, Matrix, pseudo_inverse};

/// The number of rows that are buffered between factorisations.
const BATCH_ROWS: usize = 1024;

/// Accumulates the rows of a matrix `M`.
pub(super) struct IncrementalQr {
    /// The triangular factor of the earlier rows, followed by the buffered rows.
    buffer: Matrix,
    used_rows: usize,
}

impl IncrementalQr {
    /// `expected_rows` only sizes the buffer.
    pub(super) fn new(expected_rows: usize, column_count: usize) -> Self {
        let batch_rows = expected_rows.clamp(1, BATCH_ROWS.max(2 * column_count));
        Self { buffer: Matrix::zeros(column_count + batch_rows, column_count), used_rows: 0 }
    }

    pub(super) fn push_row(&mut self, row: impl IntoIterator<Item = f64>) {
        if self.used_rows == self.buffer.nrows() {
            self.compress_buffer();
        }
        let entries = self.buffer.row_mut(self.used_rows).iter_mut();
        entries.zip(row).for_each(|(entry, value)| *entry = value);
        self.used_rows += 1;
    }

    fn compress_buffer(&mut self) {
        let factor = self.compute_factor();
        self.used_rows = factor.nrows();
        self.buffer.subrows_mut(0, self.used_rows).copy_from(&factor);
    }

    /// The square, upper triangular `R` with `RᵀR = MᵀM`.
    pub(super) fn compute_factor(&self) -> Matrix {
        compute_triangular_factor(self.buffer.subrows(0, self.used_rows.max(self.buffer.ncols())))
    }

    /// The minimum-norm least-squares coefficients of the remaining columns on the first
    /// `regressor_count` columns.
    pub(super) fn solve(&self, regressor_count: usize) -> Result<Matrix, Error> {
        let factor = self.compute_factor();
        let leading = factor.get(..regressor_count, ..regressor_count).to_owned();
        Ok(pseudo_inverse(&leading)? * factor.get(..regressor_count, regressor_count..))
    }
}
