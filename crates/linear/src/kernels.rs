//! In-place operations for the doubling algorithms, which spend all their time here.

use faer::linalg::matmul::triangular::BlockStructure::{Rectangular, TriangularLower};
use faer::linalg::matmul::{matmul, triangular};
use faer::prelude::ReborrowMut;
use faer::{Accum, MatMut, MatRef, Par};
use fearless_simd::{Level, dispatch};

use crate::Matrix;

/// From this size on, computing only one triangle of a symmetric product is faster.
const MIN_TRIANGULAR_SIZE: usize = 64;
/// Rows that are mirrored together, so that they stay in the cache.
const MIRROR_BLOCK_SIZE: usize = 64;
/// Columns that are eliminated one by one. Wider panels are split, and joined by products.
const PANEL_WIDTH: usize = 16;

/// `output ← a·b`.
pub(crate) fn multiply_into(output: &mut Matrix, a: MatRef<f64>, b: MatRef<f64>) {
    accumulate_product(output, Accum::Replace, a, b);
}

/// `output ← output + a·b`.
pub(crate) fn add_product(output: &mut Matrix, a: MatRef<f64>, b: MatRef<f64>) {
    accumulate_product(output, Accum::Add, a, b);
}

/// For the smallest square matrices, `faer`'s kernel selection takes longer than the product.
#[inline(always)]
fn accumulate_product(output: &mut Matrix, accumulation: Accum, a: MatRef<f64>, b: MatRef<f64>) {
    match (a.nrows(), a.ncols(), b.ncols()) {
        (2, 2, 2) => multiply_unrolled::<2>(output, accumulation, a, b),
        (3, 3, 3) => multiply_unrolled::<3>(output, accumulation, a, b),
        (4, 4, 4) => multiply_unrolled::<4>(output, accumulation, a, b),
        _ => matmul(output, accumulation, a, b, 1.0, Par::Seq),
    }
}

#[inline(always)]
fn multiply_unrolled<const N: usize>(
    output: &mut Matrix,
    accumulation: Accum,
    a: MatRef<f64>,
    b: MatRef<f64>,
) {
    let a = a.get(..N, ..N);
    let b = b.get(..N, ..N);
    let columns: [[f64; N]; N] = std::array::from_fn(|k| std::array::from_fn(|i| a[(i, k)]));
    for j in 0..N {
        let output = &mut output.col_as_slice_mut(j)[..N];
        let mut sum: [f64; N] =
            std::array::from_fn(|i| if accumulation == Accum::Add { output[i] } else { 0.0 });
        for (k, column) in columns.iter().enumerate() {
            let factor = b[(k, j)];
            for (sum, entry) in sum.iter_mut().zip(column) {
                *sum += entry * factor;
            }
        }
        output.copy_from_slice(&sum);
    }
}

/// `output ← output + a·b`, where the sum is known to be symmetric. The result is exactly symmetric.
pub(crate) fn add_symmetric_product(output: &mut Matrix, a: MatRef<f64>, b: MatRef<f64>) {
    if output.nrows() < MIN_TRIANGULAR_SIZE {
        add_product(output, a, b);
    } else {
        triangular::matmul(
            &mut *output,
            TriangularLower,
            Accum::Add,
            a,
            Rectangular,
            b,
            Rectangular,
            1.0,
            Par::Seq,
        );
    }
    for first_row in (0..output.nrows()).step_by(MIRROR_BLOCK_SIZE) {
        for j in first_row + 1..output.nrows() {
            for i in first_row..j.min(first_row + MIRROR_BLOCK_SIZE) {
                output[(i, j)] = output[(j, i)];
            }
        }
    }
}

/// `matrix ← factor·matrix + shift·I`.
pub(crate) fn scale_and_shift(matrix: &mut Matrix, factor: f64, shift: f64) {
    for j in 0..matrix.ncols() {
        let column = matrix.col_as_slice_mut(j);
        column.iter_mut().for_each(|entry| *entry *= factor);
        column[j] += shift;
    }
}

/// Inverts by Gauss–Jordan elimination with partial pivoting. A singular matrix becomes non-finite.
///
/// Nearly all its work is in products, which makes it two to six times as fast as an inverse through LU.
pub(crate) fn invert(matrix: &mut Matrix) {
    let mut pivots = vec![0; matrix.nrows()];
    eliminate_panel(matrix.as_mut(), 0, &mut pivots);
    for (column, pivot) in
        pivots.into_iter().enumerate().rev().filter(|(column, pivot)| column != pivot)
    {
        faer::perm::swap_cols_idx(matrix.as_mut(), column, pivot);
    }
}

/// Replaces a panel, whose diagonal starts in row `first`, by the columns of the transform that eliminates it.
fn eliminate_panel(panel: MatMut<f64>, first_row: usize, pivots: &mut [usize]) {
    if panel.ncols() <= PANEL_WIDTH {
        return dispatch!(Level::new(), _ => eliminate_narrow_panel(panel, first_row, pivots));
    }
    let half = (panel.ncols() / 2).next_multiple_of(PANEL_WIDTH / 2);
    let (mut left, mut right) = panel.split_at_col_mut(half);
    let (left_pivots, right_pivots) = pivots.split_at_mut(half);
    eliminate_panel(left.rb_mut(), first_row, left_pivots);
    apply_elimination(left.as_ref(), first_row, left_pivots, right.rb_mut());
    eliminate_panel(right.rb_mut(), first_row + half, right_pivots);
    apply_elimination(right.as_ref(), first_row + half, right_pivots, left);
}

/// Applies the row exchanges and the `transform` of an eliminated panel to the `others` columns.
fn apply_elimination(
    transform: MatRef<f64>,
    first_row: usize,
    pivots: &[usize],
    mut others: MatMut<f64>,
) {
    let mut rows = Matrix::zeros(pivots.len(), others.ncols());
    for j in 0..others.ncols() {
        let column = get_column_slice(others.rb_mut(), j);
        (first_row..).zip(pivots).for_each(|(row, pivot)| column.swap(row, *pivot));
        rows.col_as_slice_mut(j).swap_with_slice(&mut column[first_row..first_row + pivots.len()]);
    }
    matmul(others, Accum::Add, transform, &rows, 1.0, Par::Seq);
}

#[inline(always)]
fn eliminate_narrow_panel(mut panel: MatMut<f64>, first_row: usize, pivots: &mut [usize]) {
    for (k, pivot) in pivots.iter_mut().enumerate() {
        let (before, rest) = panel.rb_mut().split_at_col_mut(k);
        let (pivot_column, after) = rest.split_at_col_mut(1);
        let pivot_column = get_column_slice(pivot_column, 0);
        let row = first_row + k;
        let mut largest = -1.0;
        *pivot = row;
        for (i, entry) in pivot_column.iter().enumerate().skip(row) {
            if entry.abs() > largest {
                largest = entry.abs();
                *pivot = i;
            }
        }
        pivot_column.swap(row, *pivot);
        let reciprocal = -std::mem::replace(&mut pivot_column[row], -1.0).recip();
        pivot_column.iter_mut().for_each(|entry| *entry *= reciprocal);
        for mut side in [before, after] {
            for j in 0..side.ncols() {
                let column = get_column_slice(side.rb_mut(), j);
                let factor = column[*pivot];
                column[*pivot] = column[row];
                column[row] = 0.0;
                column
                    .iter_mut()
                    .zip(&*pivot_column)
                    .for_each(|(entry, multiplier)| *entry += factor * multiplier);
            }
        }
    }
}

#[inline(always)]
fn get_column_slice(matrix: MatMut<'_, f64>, column: usize) -> &mut [f64] {
    matrix
        .col_mut(column)
        .try_as_col_major_mut()
        .expect("the matrix is column-major")
        .as_slice_mut()
}
