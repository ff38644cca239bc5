//! Signal values for many SIMD lanes.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

/// The row stride is a multiple of this, so that the widest SIMD vectors can load and store rows.
const ROW_ALIGNMENT: usize = 16;

/// A matrix with a row for each signal and a column for each lane.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batch {
    rows: usize,
    lanes: usize,
    stride: usize,
    values: Vec<f32>,
}

impl Batch {
    /// A batch of zeros.
    pub fn zeros(rows: usize, lanes: usize) -> Self {
        let stride = lanes.next_multiple_of(ROW_ALIGNMENT);
        Self { rows, lanes, stride, values: vec![0.0; rows * stride] }
    }

    /// The number of signals.
    pub fn row_count(&self) -> usize {
        self.rows
    }

    /// The number of lanes.
    pub fn lane_count(&self) -> usize {
        self.lanes
    }

    /// The values of signal `row` in every lane.
    #[inline]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.stride..][..self.lanes]
    }

    /// The values of signal `row` in every lane.
    #[inline]
    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        &mut self.values[row * self.stride..][..self.lanes]
    }

    /// Each row from `first_lane` on, including its padding, whose values are unspecified.
    #[inline(always)]
    pub(crate) fn padded_rows(&self, first_lane: usize) -> impl Iterator<Item = &[f32]> {
        (0..self.rows)
            .map(move |row| &self.values[row * self.stride + first_lane..(row + 1) * self.stride])
    }

    #[inline(always)]
    pub(crate) fn padded_row_mut(&mut self, row: usize, first_lane: usize) -> &mut [f32] {
        &mut self.values[row * self.stride + first_lane..(row + 1) * self.stride]
    }

    /// The value of every signal in `lane`.
    #[inline]
    pub fn lane(&self, lane: usize) -> impl Iterator<Item = f32> {
        (0..self.rows).map(move |row| self[(row, lane)])
    }

    /// Overwrites the leading signals of `lane` with `values`.
    #[inline]
    pub fn set_lane(&mut self, lane: usize, values: impl IntoIterator<Item = f32>) {
        for (row, value) in values.into_iter().enumerate() {
            self[(row, lane)] = value;
        }
    }
}

impl PartialEq for Batch {
    fn eq(&self, other: &Self) -> bool {
        (self.rows, self.lanes) == (other.rows, other.lanes)
            && (0..self.rows).all(|row| self.row(row) == other.row(row))
    }
}

/// The index is `(row, lane)`.
impl Index<(usize, usize)> for Batch {
    type Output = f32;

    #[inline]
    fn index(&self, (row, lane): (usize, usize)) -> &f32 {
        &self.values[row * self.stride + lane]
    }
}

impl IndexMut<(usize, usize)> for Batch {
    #[inline]
    fn index_mut(&mut self, (row, lane): (usize, usize)) -> &mut f32 {
        &mut self.values[row * self.stride + lane]
    }
}
