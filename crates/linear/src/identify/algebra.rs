//! Non-generic wrappers of the matrix operations that the identification methods share.

use faer::linalg::solvers::{SelfAdjointEigen, Solve, Svd};
use faer::{ColRef, MatRef, Side};

use crate::dense::check_finite;
use crate::{Error, Matrix};

pub(super) fn compute_thin_svd(matrix: &Matrix) -> Result<Svd<f64>, Error> {
    check_finite(matrix)?.thin_svd().map_err(|_| Error::Eigenvalues)
}

/// The singular values in descending order.
pub(super) fn compute_singular_values(matrix: &Matrix) -> Result<Vec<f64>, Error> {
    check_finite(matrix)?.singular_values().map_err(|_| Error::Eigenvalues)
}

/// The eigenvectors of a positive semidefinite matrix, and the square roots of its eigenvalues in
/// ascending order.
pub(super) fn decompose_semidefinite(matrix: &Matrix) -> Result<(Matrix, Vec<f64>), Error> {
    let eigen: SelfAdjointEigen<f64> =
        check_finite(matrix)?.self_adjoint_eigen(Side::Lower).map_err(|_| Error::Eigenvalues)?;
    let roots = eigen.S().column_vector().iter().map(|value| value.max(0.0).sqrt()).collect();
    Ok((eigen.U().to_owned(), roots))
}

/// The upper triangular factor of a thin QR decomposition.
pub(super) fn compute_triangular_factor(matrix: MatRef<f64>) -> Matrix {
    matrix.qr().thin_R().to_owned()
}

/// Solves `left·X = right` by Cholesky factorisation of the lower triangle of `left`. Returns
/// `None` if `left` is not positive definite.
pub(super) fn solve_positive_definite(left: MatRef<f64>, right: MatRef<f64>) -> Option<Matrix> {
    Some(left.llt(Side::Lower).ok()?.solve(right))
}

/// Solves `(G + diag(ridge))·x = g`, where `gram` is `[G g; gᵀ ·]`. Returns `None` unless `x` is finite.
pub(super) fn solve_normal_equations(
    gram: &Matrix,
    ridge: &dyn Fn(usize) -> f64,
) -> Option<Vec<f64>> {
    let count = gram.nrows() - 1;
    let mut left = gram.get(..count, ..count).to_owned();
    (0..count).for_each(|i| left[(i, i)] += ridge(i));
    let solution = solve_positive_definite(left.as_ref(), gram.get(..count, count..))?;
    solution.is_all_finite().then(|| solution.col_as_slice(0).to_vec())
}

/// Eliminates the first `count` variables from `gram`, after `ridge` is added to their diagonal:
/// the Schur complement `G₂₂ − G₂₁(G₁₁ + diag(ridge))⁻¹G₁₂`.
pub(super) fn compute_schur_complement(
    gram: &Matrix,
    count: usize,
    ridge: &dyn Fn(usize) -> f64,
) -> Option<Matrix> {
    let mut leading = gram.get(..count, ..count).to_owned();
    (0..count).for_each(|i| leading[(i, i)] += ridge(i));
    let eliminated = solve_positive_definite(leading.as_ref(), gram.get(..count, count..))?;
    Some(gram.get(count.., count..) - gram.get(count.., ..count) * eliminated)
}

/// The change from each row of `values` to the next.
pub(super) fn difference_rows(values: MatRef<f64>) -> Matrix {
    values.get(1.., ..) - values.get(..values.nrows() - 1, ..)
}

/// The inner product, by faer's vectorised kernel.
pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    ColRef::from_slice(a).transpose() * ColRef::from_slice(b)
}

/// `sum += factor·values`, over the length of the shorter slice.
pub(super) fn add_scaled(sum: &mut [f64], factor: f64, values: &[f64]) {
    sum.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}
