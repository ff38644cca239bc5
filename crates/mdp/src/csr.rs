//! A matrix in compressed sparse row (CSR) form.

use std::ops::Range;

use crate::vector::dot;

/// A matrix in compressed sparse row form. A row that is more than half full is stored densely,
/// so that products with it need no column indices.
#[derive(Clone, Debug, PartialEq)]
pub struct CsrMatrix {
    column_count: usize,
    /// The index of each row's first entry, and then the entry count.
    row_starts: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

impl CsrMatrix {
    /// A matrix without rows, with memory reserved for `entry_count` entries.
    pub fn with_capacity(column_count: usize, entry_count: usize) -> Self {
        Self {
            column_count,
            row_starts: vec![0],
            columns: Vec::with_capacity(entry_count),
            values: Vec::with_capacity(entry_count),
        }
    }

    /// The matrix with these `entries`, in row-major order.
    pub fn dense(entries: &[f64], column_count: usize) -> Self {
        let mut matrix = Self::with_capacity(column_count, 0);
        for row in entries.chunks(column_count.max(1)) {
            matrix.push_row(row.iter().copied().enumerate());
        }
        matrix
    }

    /// The matrix with SciPy's CSR arrays `indptr`, `indices` and `data`.
    ///
    /// # Panics
    /// If an index is out of range.
    pub fn from_parts(
        column_count: usize,
        row_starts: &[i64],
        columns: &[i64],
        values: &[f64],
    ) -> Self {
        let mut matrix = Self::with_capacity(column_count, values.len());
        for bounds in row_starts.windows(2) {
            let entries = bounds[0] as usize..bounds[1] as usize;
            matrix.push_row(entries.map(|index| (columns[index] as usize, values[index])));
        }
        matrix
    }

    /// The `size`×`size` identity matrix.
    pub fn identity(size: usize) -> Self {
        let mut matrix = Self::with_capacity(size, size);
        (0..size).for_each(|index| matrix.push_row([(index, 1.0)]));
        matrix
    }

    /// Appends a row of `(column, value)` entries. Entries in the same column add up.
    ///
    /// # Panics
    /// If a column index is out of range.
    pub fn push_row(&mut self, entries: impl IntoIterator<Item = (usize, f64)>) {
        for (column, value) in entries.into_iter().filter(|(_, value)| *value != 0.0) {
            assert!(column < self.column_count, "the column index is out of range");
            self.columns.push(column as u32);
            self.values.push(value);
        }
        self.finish_row();
    }

    /// Ends the row that is being appended, and makes it dense if it is more than half full.
    fn finish_row(&mut self) {
        let start = self.row_starts[self.row_count()];
        if 2 * (self.values.len() - start) > self.column_count {
            let mut dense_row = vec![0.0; self.column_count];
            for (column, value) in self.columns.drain(start..).zip(self.values.drain(start..)) {
                dense_row[column as usize] += value;
            }
            self.columns.extend(0..self.column_count as u32);
            self.values.extend(dense_row);
        }
        self.row_starts.push(self.values.len());
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.row_starts.len() - 1
    }

    /// The number of columns.
    pub fn column_count(&self) -> usize {
        self.column_count
    }

    /// The number of stored entries.
    pub fn entry_count(&self) -> usize {
        self.values.len()
    }

    #[inline(always)]
    fn get_entry_range(&self, row: usize) -> Range<usize> {
        self.row_starts[row]..self.row_starts[row + 1]
    }

    /// The stored `(column, value)` entries of one row.
    #[inline(always)]
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let columns = &self.columns[self.get_entry_range(row)];
        let values = &self.values[self.get_entry_range(row)];
        columns.iter().zip(values).map(|(column, value)| (*column as usize, *value))
    }

    /// The inner product of one row with `x`.
    #[inline(always)]
    pub(crate) fn dot_row(&self, row: usize, x: &[f64]) -> f64 {
        match &self.values[self.get_entry_range(row)] {
            dense_row if dense_row.len() == self.column_count => dot(dense_row, x),
            _ => self.row(row).fold(0.0, |sum, (column, value)| sum + value * x[column]),
        }
    }

    pub(crate) fn row_values_mut(&mut self, row: usize) -> &mut [f64] {
        let range = self.get_entry_range(row);
        &mut self.values[range]
    }

    /// Replaces the contents with the given `rows` of `source`, reusing the allocation.
    pub(crate) fn copy_rows_from(&mut self, source: &Self, rows: impl Iterator<Item = usize>) {
        self.row_starts.truncate(1);
        self.columns.clear();
        self.values.clear();
        for row in rows {
            self.columns.extend_from_slice(&source.columns[source.get_entry_range(row)]);
            self.values.extend_from_slice(&source.values[source.get_entry_range(row)]);
            self.row_starts.push(self.values.len());
        }
    }

    pub(crate) fn transpose(&self) -> Self {
        let mut entries_by_column = vec![Vec::new(); self.column_count];
        for row in 0..self.row_count() {
            self.row(row).for_each(|(column, value)| entries_by_column[column].push((row, value)));
        }
        let mut transposed = Self::with_capacity(self.row_count(), self.entry_count());
        entries_by_column.into_iter().for_each(|entries| transposed.push_row(entries));
        transposed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_parts_sums_duplicates_in_sparse_and_dense_rows() {
        let matrix =
            CsrMatrix::from_parts(4, &[0, 2, 2, 5], &[1, 1, 0, 3, 0], &[1.0, 2.0, 3.0, 4.0, 5.0]);
        let product = [0, 1, 2].map(|row| matrix.dot_row(row, &[1.0, 10.0, 100.0, 1000.0]));
        assert_eq!(product, [30.0, 0.0, 4008.0]);
        // The last row is stored densely.
        assert_eq!(matrix.entry_count(), 2 + 4);
    }
}
