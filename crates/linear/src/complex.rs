//! Complex products and LU factorisation on real kernels.
//!
//! `faer`'s own complex routines would compile its product and solver kernels a second time.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use fearless_simd::{Level, dispatch};

use crate::Matrix;

/// Columns that are eliminated one by one, before the rest is updated by real products.
const PANEL_WIDTH: usize = 16;

/// A complex number.
pub type Complex = faer::c64;

pub(crate) type ComplexMatrix = Mat<Complex>;

pub(crate) fn to_complex(matrix: &Matrix) -> ComplexMatrix {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)].into())
}

pub(crate) fn real_part(matrix: &ComplexMatrix) -> Matrix {
    Matrix::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)].re)
}

fn imaginary_part(matrix: &ComplexMatrix) -> Matrix {
    Matrix::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)].im)
}

/// The conjugate transpose.
pub(crate) fn adjoint(matrix: &ComplexMatrix) -> ComplexMatrix {
    Mat::from_fn(matrix.ncols(), matrix.nrows(), |i, j| matrix[(j, i)].conj())
}

/// `a·b`, by four real products.
pub(crate) fn multiply_complex(a: &ComplexMatrix, b: &ComplexMatrix) -> ComplexMatrix {
    let [a_re, b_re] = [a, b].map(real_part);
    let [a_im, b_im] = [a, b].map(imaginary_part);
    let re = &a_re * &b_re - &a_im * &b_im;
    let im = &a_re * &b_im + &a_im * &b_re;
    Mat::from_fn(a.nrows(), b.ncols(), |i, j| Complex::new(re[(i, j)], im[(i, j)]))
}

/// The real part of `numerator·denominator⁻¹`, which is not finite if `denominator` is singular.
pub(crate) fn divide_right(numerator: MatRef<Complex>, denominator: MatRef<Complex>) -> Matrix {
    let lu = ComplexLu::new(denominator.transpose());
    let solve_row = |i: usize| lu.solve(numerator.row(i).iter().copied().collect());
    let rows: Vec<_> = (0..numerator.nrows()).map(solve_row).collect();
    Matrix::from_fn(numerator.nrows(), numerator.ncols(), |i, j| rows[i][j].re)
}

/// `PA = LU` with partial pivoting. Both factors share one column-major array for each part.
pub(crate) struct ComplexLu {
    re: Vec<f64>,
    im: Vec<f64>,
    /// Step `k` exchanged the rows `k` and `pivots[k]`.
    pivots: Vec<usize>,
}

impl ComplexLu {
    pub(crate) fn new(a: MatRef<Complex>) -> Self {
        let n = a.nrows();
        let entries = || (0..n).flat_map(|j| (0..n).map(move |i| a[(i, j)]));
        let mut lu = Self {
            re: entries().map(|entry| entry.re).collect(),
            im: entries().map(|entry| entry.im).collect(),
            pivots: vec![0; n],
        };
        for start in (0..n).step_by(PANEL_WIDTH) {
            let end = n.min(start + PANEL_WIDTH);
            dispatch!(Level::new(), _ => lu.factorise_panel(start, end));
            if end < n {
                lu.update_trailing_block(start, end);
            }
        }
        lu
    }

    /// Solves `Ax = b`. The result is not finite if `A` is singular.
    pub(crate) fn solve(&self, mut b: Vec<Complex>) -> Vec<Complex> {
        let n = self.pivots.len();
        self.pivots.iter().enumerate().for_each(|(row, pivot)| b.swap(row, *pivot));
        for k in 0..n {
            let factor = b[k];
            (k + 1..n).for_each(|i| b[i] -= self.get_entry(i, k) * factor);
        }
        for k in (0..n).rev() {
            let factor = b[k].fdiv(self.get_entry(k, k));
            b[k] = factor;
            (0..k).for_each(|i| b[i] -= self.get_entry(i, k) * factor);
        }
        b
    }

    #[inline(always)]
    fn get_entry(&self, row: usize, column: usize) -> Complex {
        let index = column * self.pivots.len() + row;
        Complex::new(self.re[index], self.im[index])
    }

    /// Computes the columns `start..end` of `L`, and the rows `start..end` of `U`.
    #[inline(always)]
    fn factorise_panel(&mut self, start: usize, end: usize) {
        let n = self.pivots.len();
        for k in start..end {
            self.select_pivot(k);
            let reciprocal = self.get_entry(k, k).finv();
            for i in k + 1..n {
                let multiplier = self.get_entry(i, k) * reciprocal;
                self.re[k * n + i] = multiplier.re;
                self.im[k * n + i] = multiplier.im;
            }
            for j in k + 1..end {
                self.eliminate_column(k, j, n);
            }
        }
        for j in end..n {
            for k in start..end {
                self.eliminate_column(k, j, end);
            }
        }
    }

    /// Moves the largest entry of column `k`, from the diagonal down, onto the diagonal.
    fn select_pivot(&mut self, k: usize) {
        let n = self.pivots.len();
        let magnitude = |i: usize| self.get_entry(i, k).l1_norm();
        let pivot =
            (k + 1..n).fold(k, |best, i| if magnitude(i) > magnitude(best) { i } else { best });
        self.pivots[k] = pivot;
        for part in [&mut self.re, &mut self.im] {
            part.chunks_exact_mut(n).for_each(|column| column.swap(k, pivot));
        }
    }

    /// `aᵢⱼ ← aᵢⱼ − lᵢₖ·uₖⱼ` for the rows `k < i < end_row`, where `k < j`.
    #[inline(always)]
    fn eliminate_column(&mut self, k: usize, j: usize, end_row: usize) {
        let n = self.pivots.len();
        let u = self.get_entry(k, j);
        let (left_re, column_re) = self.re.split_at_mut(j * n);
        let (left_im, column_im) = self.im.split_at_mut(j * n);
        let l = left_re[k * n..][k + 1..end_row].iter().zip(&left_im[k * n..][k + 1..end_row]);
        let a = column_re[k + 1..end_row].iter_mut().zip(&mut column_im[k + 1..end_row]);
        for ((a_re, a_im), (l_re, l_im)) in a.zip(l) {
            *a_re -= l_re * u.re - l_im * u.im;
            *a_im -= l_re * u.im + l_im * u.re;
        }
    }

    /// `A₂₂ ← A₂₂ − L₂₁U₁₂`, after the panel `start..end`.
    fn update_trailing_block(&mut self, start: usize, end: usize) {
        let n = self.pivots.len();
        let [(l_re, u_re, mut a_re), (l_im, u_im, mut a_im)] =
            [&mut self.re, &mut self.im].map(|part| {
                let whole = MatMut::from_column_major_slice_mut(part, n, n);
                let (_, u, l, a) =
                    whole.get_mut(start.., start..).split_at_mut(end - start, end - start);
                (l, u, a)
            });
        for (l, u, sign) in [(&l_re, &u_re, -1.0), (&l_im, &u_im, 1.0)] {
            matmul(a_re.as_mut(), Accum::Add, l.as_ref(), u.as_ref(), sign, Par::Seq);
        }
        for (l, u) in [(&l_re, &u_im), (&l_im, &u_re)] {
            matmul(a_im.as_mut(), Accum::Add, l.as_ref(), u.as_ref(), -1.0, Par::Seq);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::dense::sample_gaussian;

    #[test]
    fn divide_right_undoes_product_across_panel_boundaries() {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        for n in [1, 2, 5, 16, 17, 32, 33, 70] {
            let [re, im, expected] = [(); 3].map(|()| sample_gaussian(n, n, &mut rng));
            // The zero diagonal forces row exchanges.
            let denominator = Mat::from_fn(n, n, |i, j| {
                Complex::new(re[(i, j)], im[(i, j)]) * f64::from(i != j || n == 1)
            });
            let numerator = multiply_complex(&to_complex(&expected), &denominator);
            let quotient = divide_right(numerator.as_ref(), denominator.as_ref());
            assert!((quotient - expected).norm_max() < 1e-11, "n = {n}");
        }
    }

    #[test]
    fn solve_is_not_finite_for_singular_matrix() {
        let singular = ComplexMatrix::from_fn(2, 2, |_, _| Complex::I);
        let solution = ComplexLu::new(singular.as_ref()).solve(vec![Complex::ONE, Complex::ZERO]);
        assert!(solution.iter().all(|entry| !entry.is_finite()));
    }
}
