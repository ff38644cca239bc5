//! The register-tiled matrix product used by every pass through a network.

use fearless_simd::prelude::*;
use trimtab_graph::{Real, SimdVector};

use crate::nn::buffer::pad_to_line;

/// A SIMD vector whose multiply–add may be fused. It is for training only.
pub(crate) type Fused<S> = SimdVector<S, true>;

#[inline(always)]
pub(crate) fn splat<S: Simd>(simd: S, value: f32) -> Fused<S> {
    SimdVector(S::f32s::splat(simd, value))
}

#[inline(always)]
pub(crate) fn load<S: Simd>(simd: S, values: &[f32], offset: usize) -> Fused<S> {
    SimdVector(S::f32s::from_slice(simd, &values[offset..offset + S::f32s::LEN]))
}

#[inline(always)]
pub(crate) fn store<S: Simd>(vector: Fused<S>, values: &mut [f32], offset: usize) {
    vector.0.store_slice(&mut values[offset..offset + S::f32s::LEN]);
}

/// The offset of each SIMD vector in a tile row, for `sample_count` rounded up to a whole line.
#[inline(always)]
pub(crate) fn list_column_offsets<S: Simd>(sample_count: usize) -> impl Iterator<Item = usize> {
    (0..pad_to_line(sample_count)).step_by(S::f32s::LEN)
}

/// An elementwise operation on each entry of a product, applied before it is stored.
pub(crate) trait Epilogue {
    /// The value to store, from the product's entry `sum` and the `old` value of `C`.
    fn apply<R: Real>(sum: R, old: R) -> R;
}

/// `C = biases + A·B`, where `A` is `row_count`×`depth`. `column_count` is a multiple of the line
/// size.
pub(crate) struct Product<'a, const A_COLUMN_MAJOR: bool> {
    pub(crate) a: &'a [f32],
    pub(crate) a_stride: usize,
    /// The index of the first row of `A` to use, if `A` is column-major.
    pub(crate) a_first_row: usize,
    pub(crate) b: &'a [f32],
    /// One bias per row, or empty.
    pub(crate) biases: &'a [f32],
    pub(crate) b_stride: usize,
    pub(crate) c_stride: usize,
    pub(crate) row_count: usize,
    pub(crate) depth: usize,
    pub(crate) column_count: usize,
}

impl<const A_COLUMN_MAJOR: bool> Product<'_, A_COLUMN_MAJOR> {
    /// Writes the product to `c`, in blocks that fill the vector registers.
    pub(crate) fn write<S: Simd, E: Epilogue>(&self, simd: S, c: &mut [f32], _: E) {
        simd.vectorize(
            #[inline(always)]
            || {
                let mut column = 0;
                while column < self.column_count {
                    column += match S::f32s::LEN {
                        16 if column + 64 <= self.column_count => {
                            self.write_panel::<S, E, 4, 4>(simd, c, column)
                        }
                        16 if column + 48 <= self.column_count => {
                            self.write_panel::<S, E, 8, 3>(simd, c, column)
                        }
                        16 if column + 32 <= self.column_count => {
                            self.write_panel::<S, E, 8, 2>(simd, c, column)
                        }
                        16 => self.write_panel::<S, E, 8, 1>(simd, c, column),
                        8 => self.write_panel::<S, E, 6, 2>(simd, c, column),
                        _ => self.write_panel::<S, E, 4, 4>(simd, c, column),
                    };
                }
            },
        );
    }

    /// Computes `VECTORS` vectors of every row from `column` on, and returns their width.
    #[inline(always)]
    fn write_panel<S: Simd, E: Epilogue, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        c: &mut [f32],
        column: usize,
    ) -> usize {
        let mut row = 0;
        while row + ROWS <= self.row_count {
            self.write_block::<S, E, ROWS, VECTORS>(simd, c, row, column);
            row += ROWS;
        }
        if ROWS > 4 && row + 4 <= self.row_count {
            self.write_block::<S, E, 4, VECTORS>(simd, c, row, column);
            row += 4;
        }
        match self.row_count - row {
            1 => self.write_block::<S, E, 1, VECTORS>(simd, c, row, column),
            2 => self.write_block::<S, E, 2, VECTORS>(simd, c, row, column),
            3 => self.write_block::<S, E, 3, VECTORS>(simd, c, row, column),
            _ => {}
        }
        VECTORS * S::f32s::LEN
    }

    #[inline(always)]
    fn write_block<S: Simd, E: Epilogue, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        c: &mut [f32],
        row: usize,
        column: usize,
    ) {
        let len = S::f32s::LEN;
        let width = VECTORS * len;
        let mut sums = [[splat(simd, 0.0); VECTORS]; ROWS];
        let mut a_rows = [self.a; ROWS];
        for r in 0..ROWS {
            sums[r] = [splat(simd, self.biases.get(row + r).copied().unwrap_or(0.0)); VECTORS];
            if !A_COLUMN_MAJOR {
                a_rows[r] = &self.a[(row + r) * self.a_stride..][..self.depth];
            }
        }
        // Chunks of equal length let the compiler remove the bounds checks from the loop.
        let b_rows = self.b[..self.depth * self.b_stride].chunks_exact(self.b_stride);
        let a_columns = if A_COLUMN_MAJOR {
            self.a[..self.depth * self.a_stride].chunks_exact(self.a_stride)
        } else {
            b_rows.clone()
        };
        for ((b, a_column), k) in b_rows.zip(a_columns).zip(0..self.depth) {
            let b = &b[column..][..width];
            let a_column =
                if A_COLUMN_MAJOR { &a_column[self.a_first_row + row..][..ROWS] } else { &[] };
            for r in 0..ROWS {
                let a = splat(simd, if A_COLUMN_MAJOR { a_column[r] } else { a_rows[r][k] });
                for (v, sum) in sums[r].iter_mut().enumerate() {
                    *sum = a.mul_add(load(simd, b, v * len), *sum);
                }
            }
        }
        for (r, sums) in sums.iter().enumerate() {
            let c = &mut c[(row + r) * self.c_stride + column..][..width];
            for (v, sum) in sums.iter().enumerate() {
                store(E::apply(*sum, load(simd, c, v * len)), c, v * len);
            }
        }
    }
}
