//! The complex Schur form, and the Bartels–Stewart method for Lyapunov equations.

use crate::complex::{ComplexMatrix, adjoint, multiply_complex, real_part, to_complex};
use crate::dense::check_finite;
use crate::error::Mode;
use crate::{Complex, Error, Matrix, Time};

/// The maximum number of QR sweeps for each eigenvalue.
const MAX_SWEEPS: usize = 100;

/// `A = UTUᴴ`, with `U` unitary and `T` upper triangular.
pub(crate) struct Schur {
    u: ComplexMatrix,
    t: ComplexMatrix,
}

/// A Givens rotation of two adjacent coordinates.
#[derive(Clone, Copy)]
struct Rotation {
    c: Complex,
    s: Complex,
}

impl Rotation {
    /// The rotation that maps `[a, b]` onto the first axis.
    fn from_vector(a: Complex, b: Complex) -> Self {
        let length = a.norm().hypot(b.norm());
        Self { c: a.unscale(length), s: b.unscale(length) }
    }
}

impl Schur {
    /// Reduces `a` to Hessenberg form, and then to triangular form by the shifted QR algorithm.
    pub(crate) fn new(a: &Matrix) -> Result<Self, Error> {
        let n = a.nrows();
        let mut schur = Self { u: ComplexMatrix::identity(n, n), t: to_complex(check_finite(a)?) };
        for j in 0..n.saturating_sub(2) {
            (j + 1..n - 1).rev().for_each(|i| schur.annihilate_below(i, j, n));
        }
        for last in (1..n).rev() {
            (0..MAX_SWEEPS)
                .find(|sweep| schur.deflate_or_sweep(last, *sweep))
                .ok_or(Error::Eigenvalues)?;
        }
        Ok(schur)
    }

    /// The Schur vectors `U`.
    pub(crate) fn vectors(&self) -> &ComplexMatrix {
        &self.u
    }

    /// Reorders the eigenvalues by ascending `key`.
    pub(crate) fn sort_by_key(&mut self, key: impl Fn(Complex) -> f64) {
        for sorted_count in 1..self.t.nrows() {
            for i in (0..sorted_count).rev() {
                let upper = self.t[(i, i)];
                let lower = self.t[(i + 1, i + 1)];
                if key(upper) <= key(lower) || upper == lower {
                    break;
                }
                // The vector is the 2×2 block's eigenvector for `lower`.
                self.rotate(i, Rotation::from_vector(self.t[(i, i + 1)], lower - upper), i, i + 2);
                self.t[(i + 1, i)] = Complex::ZERO;
            }
        }
    }

    /// Rejects a matrix whose Lyapunov equation is singular.
    pub(crate) fn check_lyapunov_solvable(&self, time: Time) -> Result<(), Error> {
        let n = self.t.nrows();
        let modes: Vec<_> = (0..n).map(|i| self.t[(i, i)]).collect();
        let entries = (0..n).flat_map(|j| self.t.col_as_slice(j));
        let max_entry = entries.fold(0.0, |max: f64, z| max.max(z.re.abs()).max(z.im.abs()));
        let tolerance = 8.0 * f64::EPSILON * max_entry;
        let is_singular = |(a, b): &(Complex, Complex)| match time {
            Time::Continuous => (a + b).norm() <= tolerance,
            Time::Discrete => (a * b - 1.0).norm() <= tolerance * (a.norm() + b.norm()),
        };
        let mut pairs = modes.iter().flat_map(|a| modes.iter().map(move |b| (*a, *b)));
        pairs
            .find(is_singular)
            .map_or(Ok(()), |(a, b)| Err(Error::SingularLyapunov(Mode(a), Mode(b))))
    }

    /// Returns whether row `last` has deflated. Otherwise it performs one shifted QR sweep.
    fn deflate_or_sweep(&mut self, last: usize, sweep_index: usize) -> bool {
        let t = &mut self.t;
        let is_negligible = |i: usize| {
            let block_norm = t[(i, i)].norm() + t[(i - 1, i - 1)].norm() + t[(i - 1, i)].norm();
            t[(i, i - 1)].norm() <= f64::EPSILON * block_norm + f64::MIN_POSITIVE
        };
        let first = (1..=last).rev().find(|i| is_negligible(*i)).unwrap_or(0);
        if first > 0 {
            t[(first, first - 1)] = Complex::ZERO;
        }
        if first == last {
            return true;
        }
        let shift = self.compute_shift(last, sweep_index);
        let rotation =
            Rotation::from_vector(self.t[(first, first)] - shift, self.t[(first + 1, first)]);
        self.rotate(first, rotation, first, (first + 3).min(last + 1));
        (first + 1..last).for_each(|i| self.annihilate_below(i, i - 1, (i + 3).min(last + 1)));
        false
    }

    /// Wilkinson's shift. It can cycle, as on a permutation, so every tenth shift is exceptional.
    fn compute_shift(&self, last: usize, sweep_index: usize) -> Complex {
        let corner = self.t[(last, last)];
        let subdiagonal = self.t[(last, last - 1)];
        if sweep_index % 10 == 9 {
            return corner + Complex::from_polar(subdiagonal.norm(), sweep_index as f64);
        }
        let half = (self.t[(last - 1, last - 1)] - corner) / 2.0;
        let root = (half * half + self.t[(last - 1, last)] * subdiagonal).sqrt();
        corner + if (half + root).norm() < (half - root).norm() { half + root } else { half - root }
    }

    /// Zeroes the entry `(i + 1, j)`. `row_count` is as in [`rotate`](Self::rotate).
    fn annihilate_below(&mut self, i: usize, j: usize, row_count: usize) {
        if self.t[(i + 1, j)] != Complex::ZERO {
            self.rotate(i, Rotation::from_vector(self.t[(i, j)], self.t[(i + 1, j)]), j, row_count);
            self.t[(i + 1, j)] = Complex::ZERO;
        }
    }

    /// Rotates the coordinates `i` and `i + 1`. In `T`, those rows are zero before `first_column`,
    /// and those columns are zero from `row_count` on.
    fn rotate(&mut self, i: usize, rotation: Rotation, first_column: usize, row_count: usize) {
        let Rotation { c, s } = rotation;
        let n = self.t.nrows();
        for j in first_column..n {
            let pair = &mut self.t.col_as_slice_mut(j)[i..i + 2];
            (pair[0], pair[1]) =
                (c.conj() * pair[0] + s.conj() * pair[1], c * pair[1] - s * pair[0]);
        }
        for (matrix, row_count) in [(&mut self.t, row_count), (&mut self.u, n)] {
            let (left, right) = matrix.get_mut(..row_count, ..).two_cols_mut(i, i + 1);
            faer::zip!(left, right).for_each(|faer::unzip!(a, b)| {
                (*a, *b) = (*a * c + *b * s, *b * c.conj() - *a * s.conj())
            });
        }
    }

    /// Solves `X = AXAᵀ + Q`, or `AX + XAᵀ + Q = 0`, for the columns of `Y = UᴴXU` from the last.
    pub(crate) fn solve_lyapunov(&self, time: Time, q: &Matrix) -> Matrix {
        let Self { u, t } = self;
        let n = q.nrows();
        let u_h = adjoint(u);
        let mut y = multiply_complex(&multiply_complex(&u_h, &to_complex(q)), u);
        for j in (0..n).rev() {
            let mut solved_sum = vec![Complex::ZERO; n];
            for k in j + 1..n {
                add_multiple(&mut solved_sum, t[(j, k)].conj(), y.col_as_slice(k));
            }
            let column = y.col_as_slice_mut(j);
            // The unknown column solves (scale·T + shift·I)·y = −column.
            let (scale, shift) = match time {
                Time::Continuous => {
                    add_multiple(column, Complex::ONE, &solved_sum);
                    (Complex::ONE, t[(j, j)].conj())
                }
                Time::Discrete => {
                    for (k, factor) in solved_sum.iter().enumerate() {
                        add_multiple(&mut column[..=k], *factor, t.col_as_slice(k));
                    }
                    (t[(j, j)].conj(), Complex::from(-1.0))
                }
            };
            for i in (0..n).rev() {
                column[i] /= -(scale * t[(i, i)] + shift);
                let factor = scale * column[i];
                add_multiple(&mut column[..i], factor, t.col_as_slice(i));
            }
        }
        real_part(&multiply_complex(&multiply_complex(u, &y), &u_h))
    }
}

/// `sum ← sum + factor·vector`, over the length of `sum`.
fn add_multiple(sum: &mut [Complex], factor: Complex, vector: &[Complex]) {
    sum.iter_mut().zip(vector).for_each(|(sum, entry)| *sum += factor * entry);
}
