//! Matrices in double-double precision, for residuals whose terms cancel.

use fearless_simd::{Level, dispatch};

use crate::Matrix;
use crate::kernels::{add_product, add_symmetric_product};

/// The arithmetic that a residual needs, in double or in double-double precision.
pub(crate) trait Precision: Sized {
    fn from_matrix(matrix: &Matrix) -> Self;
    fn multiply(&self, factor: &Matrix) -> Self;
    fn to_transposed(&self) -> Self;
    /// `self + sign·other`, for a sign of ±1.
    fn add_signed(self, sign: f64, other: &Self) -> Self;
    fn as_rounded(&self) -> &Matrix;
    fn into_rounded(self) -> Matrix;

    fn product(a: &Matrix, b: &Matrix) -> Self {
        Self::from_matrix(a).multiply(b)
    }
    fn add_matrix(self, other: &Matrix) -> Self {
        self.add_signed(1.0, &Self::from_matrix(other))
    }
    /// `self·factorᵀ`, which may be known to be symmetric.
    fn multiply_transposed(&self, factor: &Matrix, _is_symmetric: bool) -> Self {
        self.multiply(&factor.to_transposed())
    }
}

impl Precision for Matrix {
    fn from_matrix(matrix: &Matrix) -> Self {
        matrix.clone()
    }
    fn multiply(&self, factor: &Matrix) -> Self {
        self * factor
    }
    fn to_transposed(&self) -> Self {
        self.transpose().to_owned()
    }
    fn add_signed(mut self, sign: f64, other: &Self) -> Self {
        for j in 0..self.ncols() {
            self.col_as_slice_mut(j)
                .iter_mut()
                .zip(other.col_as_slice(j))
                .for_each(|(entry, other)| *entry += sign * other);
        }
        self
    }
    fn as_rounded(&self) -> &Matrix {
        self
    }
    fn into_rounded(self) -> Matrix {
        self
    }
    fn product(a: &Matrix, b: &Matrix) -> Self {
        a * b
    }
    fn add_matrix(self, other: &Matrix) -> Self {
        self.add_signed(1.0, other)
    }
    fn multiply_transposed(&self, factor: &Matrix, is_symmetric: bool) -> Self {
        let mut product = Matrix::zeros(self.nrows(), factor.nrows());
        let add = if is_symmetric { add_symmetric_product } else { add_product };
        add(&mut product, self.as_ref(), factor.transpose());
        product
    }
}

/// The unevaluated sum `head + tail`, where `tail` is the rounding error of `head`.
pub(crate) struct DoubleDouble {
    head: Matrix,
    tail: Matrix,
}

/// A sum, and its rounding error.
#[inline(always)]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let part = sum - a;
    (sum, (a - (sum - part)) + (b - part))
}

impl DoubleDouble {
    /// Adds `factor` times column `k` of `other` to column `j` of `self`.
    #[inline(always)]
    fn accumulate_column(&mut self, j: usize, other: &Self, k: usize, factor: f64) {
        let column = self.head.col_as_slice_mut(j).iter_mut().zip(self.tail.col_as_slice_mut(j));
        for ((head, tail), (x, other_tail)) in
            column.zip(other.head.col_as_slice(k).iter().zip(other.tail.col_as_slice(k)))
        {
            let product = x * factor;
            let (sum, error) = two_sum(*head, product);
            *head = sum;
            *tail += other_tail.mul_add(factor, x.mul_add(factor, -product) + error);
        }
    }

    fn renormalise(mut self) -> Self {
        for j in 0..self.head.ncols() {
            for (head, tail) in
                self.head.col_as_slice_mut(j).iter_mut().zip(self.tail.col_as_slice_mut(j))
            {
                (*head, *tail) = two_sum(*head, *tail);
            }
        }
        self
    }

    #[inline(always)]
    fn add_product(&mut self, left: &Self, right: &Matrix) {
        // A few columns of the result at a time stay in the cache.
        for first in (0..right.ncols()).step_by(4) {
            for k in 0..right.nrows() {
                for j in (first..right.ncols()).take(4).filter(|j| right[(k, *j)] != 0.0) {
                    self.accumulate_column(j, left, k, right[(k, j)]);
                }
            }
        }
    }
}

impl Precision for DoubleDouble {
    fn from_matrix(matrix: &Matrix) -> Self {
        Self { head: matrix.clone(), tail: Matrix::zeros(matrix.nrows(), matrix.ncols()) }
    }
    fn multiply(&self, factor: &Matrix) -> Self {
        let mut product = Self::from_matrix(&Matrix::zeros(self.head.nrows(), factor.ncols()));
        dispatch!(Level::new(), _ => product.add_product(self, factor));
        product.renormalise()
    }
    fn to_transposed(&self) -> Self {
        Self { head: self.head.to_transposed(), tail: self.tail.to_transposed() }
    }
    fn add_signed(mut self, sign: f64, other: &Self) -> Self {
        for j in 0..self.head.ncols() {
            dispatch!(Level::new(), _ => self.accumulate_column(j, other, j, sign));
        }
        self.renormalise()
    }
    fn as_rounded(&self) -> &Matrix {
        &self.head
    }
    fn into_rounded(self) -> Matrix {
        self.head
    }
}
