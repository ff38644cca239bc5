//! Matrix products. Each entry is summed in the same order, whatever the tiling.

use super::{CHUNK_LEN, Memory, mul_add};
use crate::{Layout, Operand, Real};

/// The fields of [`Instruction::Product`](crate::Instruction::Product), with layouts resolved to strides.
pub(super) struct Product {
    dst: u32,
    a: Operand,
    b: Operand,
    c: Option<Operand>,
    shape: [u32; 3],
    a_strides: [u32; 2],
    b_strides: [u32; 2],
}

impl Product {
    #[inline(always)]
    pub(super) fn new(
        dst: u32,
        [a, b]: [Operand; 2],
        c: Option<Operand>,
        shape @ [rows, inner, columns]: [u32; 3],
        [a_layout, b_layout]: [Layout; 2],
    ) -> Self {
        let a_strides = a_layout.strides(rows, inner);
        let b_strides = b_layout.strides(inner, columns);
        Self { dst, a, b, c, shape, a_strides, b_strides }
    }
}

impl<R: Real, const N: usize> Memory<'_, R, N> {
    /// Computes `product` for `TILE` outputs at a time.
    #[inline(always)]
    pub(super) fn execute_product<const TILE: usize>(&mut self, product: &Product) {
        let Product {
            dst,
            b,
            c,
            shape: [rows, inner, columns],
            b_strides: [b_row_stride, b_column_stride],
            ..
        } = *product;
        // If the processor's registers hold only two sums of `N` vectors, each pass takes two of the vectors.
        if const { TILE == 2 && N.is_multiple_of(2) } {
            for first in (0..N).step_by(2) {
                self.multiply_2x2_tiles::<2>(product, first);
            }
            return;
        }
        // The remaining kernels are for one scalar lane: they vectorise along the rows of `b`.
        if const { TILE <= CHUNK_LEN } || b_column_stride != 1 || rows == 0 || inner == 0 {
            return self.multiply_2x2_tiles::<N>(product, 0);
        }
        // A tile may be wider than the matrices, if there is memory beyond their last rows.
        let count_available =
            |first: Operand, offset: u32| self.get_slice(first).len() - offset as usize;
        let last_row_offset = (rows - 1) * columns;
        let max_width = count_available(b, (inner - 1) * b_row_stride)
            .min(count_available(Operand::register(dst), last_row_offset))
            .min(c.map_or(usize::MAX, |c| count_available(c, last_row_offset)));
        match (rows, columns, max_width) {
            (4.., 9.., 16..) => self.multiply_tiled::<4, 16>(product),
            (4.., 5.., 8..) => self.multiply_tiled::<4, 8>(product),
            (4.., 2.., 4..) => self.multiply_tiled::<4, 4>(product),
            (1, 16.., _) if inner == 1 => self.multiply_scalar_row(product),
            (1, 64.., _) => self.multiply_wide_row(product),
            (_, 17.., 32..) => self.multiply_tiled::<1, 32>(product),
            (_, 9.., 16..) => self.multiply_tiled::<1, 16>(product),
            (_, 5.., 8..) => self.multiply_tiled::<1, 8>(product),
            (_, 2.., 4..) => self.multiply_tiled::<1, 4>(product),
            _ => self.multiply_tiled::<1, 1>(product),
        }
    }

    /// A scalar times a row of at least `CHUNK_LEN` entries.
    #[inline(always)]
    fn multiply_scalar_row(&mut self, product: &Product) {
        let factor = [self.get_slice(product.a)[0]; CHUNK_LEN];
        let len = product.shape[2] as usize;
        for first in (0..len).step_by(CHUNK_LEN) {
            let first = first.min(len - CHUNK_LEN) as u32;
            let [mut chunk, mut sums] = [[self.zero; CHUNK_LEN]; 2];
            chunk.copy_from_slice(&self.get_slice(product.b.offset(first))[..CHUNK_LEN]);
            if let Some(c) = product.c {
                sums.copy_from_slice(&self.get_slice(c.offset(first))[..CHUNK_LEN]);
            }
            let dst = &mut self.registers.as_flattened_mut()[(product.dst + first) as usize..];
            dst[..CHUNK_LEN].copy_from_slice(&mul_add(factor, chunk, sums));
        }
    }

    /// A row times a wide matrix, as in a network's layer. Four separate accumulators stay in
    /// CPU registers, whereas one long array would spill to the stack.
    #[inline(always)]
    fn multiply_wide_row(&mut self, product: &Product) {
        let [_, inner, columns] = product.shape.map(|size| size as usize);
        let a_column_stride = product.a_strides[1] as usize;
        let b_row_stride = product.b_strides[0] as usize;
        for left in (0..columns).step_by(4 * CHUNK_LEN) {
            let left = left.min(columns - 4 * CHUNK_LEN);
            let mut sums = [[self.zero; CHUNK_LEN]; 4];
            if let Some(c) = product.c {
                sums = read_four_chunks(&self.get_slice(c)[left..]);
            }
            let a = self.get_slice(product.a);
            let b = &self.get_slice(product.b)[left..];
            let [mut first, mut second, mut third, mut fourth] = sums;
            for k in 0..inner {
                let factor = [a[k * a_column_stride]; CHUNK_LEN];
                let row = read_four_chunks(&b[k * b_row_stride..]);
                first = mul_add(factor, row[0], first);
                second = mul_add(factor, row[1], second);
                third = mul_add(factor, row[2], third);
                fourth = mul_add(factor, row[3], fourth);
            }
            let dst = &mut self.registers.as_flattened_mut()[product.dst as usize + left..];
            dst[..4 * CHUNK_LEN].as_chunks_mut().0.copy_from_slice(&[first, second, third, fourth]);
        }
    }

    /// Tiles of `HEIGHT` by `WIDTH` sums. At an edge, a tile overlaps the one before it.
    #[inline(always)]
    fn multiply_tiled<const HEIGHT: usize, const WIDTH: usize>(&mut self, product: &Product) {
        let [rows, _, columns] = product.shape.map(|size| size as usize);
        for top in 0..rows.div_ceil(HEIGHT) {
            let top = (top * HEIGHT).min(rows - HEIGHT);
            for left in 0..columns.div_ceil(WIDTH) {
                let left = (left * WIDTH).min(columns.saturating_sub(WIDTH));
                let sums = self.compute_tile::<HEIGHT, WIDTH>(product, top, left);
                let dst = &mut self.registers.as_flattened_mut()
                    [product.dst as usize + top * columns + left..];
                // A tile row that is too wide overruns into the next row, which is written later.
                // No write may pass the end of the matrix.
                for (i, sums) in sums.iter().enumerate() {
                    let row = &mut dst[i * columns..][..WIDTH];
                    let remaining = ((rows - top - i) * columns) as u32;
                    if remaining >= WIDTH as u32 {
                        row.copy_from_slice(sums);
                    } else {
                        for j in 0..WIDTH {
                            row[j] = if (j as u32) < remaining { sums[j] } else { row[j] };
                        }
                    }
                }
            }
        }
    }

    /// The sums of the tile whose first entry is in row `top` and column `left`.
    #[inline(always)]
    fn compute_tile<const HEIGHT: usize, const WIDTH: usize>(
        &self,
        product: &Product,
        top: usize,
        left: usize,
    ) -> [[R; WIDTH]; HEIGHT] {
        let [_, inner, columns] = product.shape.map(|size| size as usize);
        let [a_row_stride, a_column_stride] = product.a_strides.map(|stride| stride as usize);
        let b_row_stride = product.b_strides[0] as usize;
        let mut sums = [[self.zero; WIDTH]; HEIGHT];
        if let Some(c) = product.c {
            let c = &self.get_slice(c)[top * columns + left..];
            for (i, sums) in sums.iter_mut().enumerate() {
                sums.copy_from_slice(&c[i * columns..][..WIDTH]);
            }
        }
        let a = &self.get_slice(product.a)[top * a_row_stride..];
        let b = &self.get_slice(product.b)[left..];
        // Slicing the rows of `a` to one length leaves a single bounds check for all of them.
        let mut rows = [a; HEIGHT];
        for (i, row) in rows.iter_mut().enumerate() {
            *row = &a[i * a_row_stride..][..(inner - 1) * a_column_stride + 1];
        }
        for k in 0..inner {
            let mut chunk = [self.zero; WIDTH];
            let mut factors = [self.zero; HEIGHT];
            chunk.copy_from_slice(&b[k * b_row_stride..][..WIDTH]);
            for i in 0..HEIGHT {
                factors[i] = rows[i][k * a_column_stride];
            }
            for i in 0..HEIGHT {
                sums[i] = mul_add([factors[i]; WIDTH], chunk, sums[i]);
            }
        }
        sums
    }

    /// The registers or constants from `first` on. Valid on one scalar lane only.
    #[inline(always)]
    fn get_slice(&self, first: Operand) -> &[R] {
        let all = if first.is_constant() {
            R::from_scalar_slice(self.constants)
        } else {
            self.registers.as_flattened()
        };
        &all[first.index() as usize..]
    }

    /// `PARTS` of the `N` values of `operand`, from index `first` on.
    #[inline(always)]
    fn read_parts<const PARTS: usize>(&self, first: usize, operand: Operand) -> [R; PARTS] {
        if operand.is_constant() {
            return [self.zero.splat(self.constants[operand.index() as usize]); PARTS];
        }
        *self.registers[operand.0 as usize][first..]
            .first_chunk()
            .expect("first + PARTS is at most N")
    }

    /// Tiles of 2×2 sums, which halve the number of reads. If a dimension is odd, its last index is computed twice.
    #[inline(always)]
    fn multiply_2x2_tiles<const PARTS: usize>(&mut self, product: &Product, first: usize) {
        let Product { dst, a, b, c, shape: [rows, inner, columns], .. } = *product;
        let [a_row_stride, a_column_stride] = product.a_strides;
        let [b_row_stride, b_column_stride] = product.b_strides;
        for top in (0..rows).step_by(2) {
            for left in (0..columns).step_by(2) {
                let i = [top, (top + 1).min(rows - 1)];
                let j = [left, (left + 1).min(columns - 1)];
                let mut sums = [[self.zero; PARTS]; 4];
                if let Some(c) = c {
                    for (corner, sum) in sums.iter_mut().enumerate() {
                        *sum = self
                            .read_parts(first, c.offset(i[corner / 2] * columns + j[corner % 2]));
                    }
                }
                for k in 0..inner {
                    let a = a.offset(k * a_column_stride);
                    let b = b.offset(k * b_row_stride);
                    let b = [
                        self.read_parts(first, b.offset(j[0] * b_column_stride)),
                        self.read_parts(first, b.offset(j[1] * b_column_stride)),
                    ];
                    for row in 0..2 {
                        let a = self.read_parts(first, a.offset(i[row] * a_row_stride));
                        sums[2 * row] = mul_add(a, b[0], sums[2 * row]);
                        sums[2 * row + 1] = mul_add(a, b[1], sums[2 * row + 1]);
                    }
                }
                for (corner, sum) in sums.into_iter().enumerate() {
                    let register = dst + i[corner / 2] * columns + j[corner % 2];
                    self.registers[register as usize][first..first + PARTS].copy_from_slice(&sum);
                }
            }
        }
    }
}

#[inline(always)]
fn read_four_chunks<R: Copy>(values: &[R]) -> [[R; CHUNK_LEN]; 4] {
    *values[..4 * CHUNK_LEN].as_chunks().0.first_chunk().expect("the slice holds four chunks")
}
