//! Cache-aligned `f32` storage for SIMD.
//!
//! Networks operate on *tiles*: matrices with one row per feature and [`TILE`] columns, one per
//! sample. A *record* is the transposed form: all the fields of one sample.

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

/// The number of values in a cache line, and in the widest SIMD vector.
pub(crate) const LINE: usize = 16;
/// The number of samples in a tile. One layer's working set then fits in the L1 cache.
pub(crate) const TILE: usize = 64;

/// Rounds `count` up to a multiple of [`LINE`].
pub(crate) fn pad_to_line(count: usize) -> usize {
    count.next_multiple_of(LINE)
}

#[derive(Clone, Copy, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C, align(64))]
struct Line([f32; LINE]);

/// An aligned array whose length is a multiple of [`LINE`].
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Buffer(Vec<Line>);

impl Buffer {
    pub(crate) fn zeros(count: usize) -> Self {
        Self(vec![Line::zeroed(); count.div_ceil(LINE)])
    }

    pub(crate) fn zero_tile(row_count: usize) -> Self {
        Self::zeros(row_count * TILE)
    }

    pub(crate) fn add_scaled(&mut self, factor: f32, other: &[f32]) {
        self.iter_mut().zip(other).for_each(|(sum, term)| *sum += factor * term);
    }
}

/// The inner product, accumulated in double precision.
pub(crate) fn dot(left: &[f32], right: &[f32]) -> f32 {
    left.iter().zip(right).map(|(left, right)| f64::from(left * right)).sum::<f64>() as f32
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for Buffer {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
