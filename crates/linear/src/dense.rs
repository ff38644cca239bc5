//! Dense real matrices: construction, products and decompositions.
//!
//! The public functions are not generic, so that the `faer` kernels behind them are compiled in
//! this crate only.

use faer::{Mat, MatRef, Side};
use rand::Rng;
use rand_distr::{Distribution, StandardNormal};

use crate::Error;

/// A dense matrix.
pub type Matrix = Mat<f64>;

/// The square matrix with these diagonal `entries`.
pub fn diagonal(entries: &[f64]) -> Matrix {
    Matrix::from_fn(entries.len(), entries.len(), |i, j| if i == j { entries[i] } else { 0.0 })
}

/// Concatenates `blocks` with equal row counts horizontally.
pub fn hstack(blocks: &[Matrix]) -> Matrix {
    let columns: Vec<_> = blocks.iter().flat_map(Matrix::col_iter).collect();
    Matrix::from_fn(blocks.first().map_or(0, Matrix::nrows), columns.len(), |i, j| columns[j][i])
}

/// The entries of `matrix` in row-major order.
pub fn flatten_rows(matrix: &Matrix) -> Vec<f64> {
    matrix.row_iter().flat_map(|row| row.iter().copied()).collect()
}

/// The entries of `matrix`, as one vector for each row.
pub fn to_nested_rows(matrix: &Matrix) -> Vec<Vec<f64>> {
    matrix.row_iter().map(|row| row.iter().copied().collect()).collect()
}

/// The product `a·b`. The operator `*` gives the same result, but compiles `faer`'s kernels
/// again in the calling crate, at that crate's optimisation level.
#[inline(never)]
pub fn multiply(a: MatRef<f64>, b: MatRef<f64>) -> Matrix {
    a * b
}

/// The inverse, which is not finite if `matrix` is singular.
pub fn inverse(matrix: &Matrix) -> Matrix {
    let mut inverse = matrix.clone();
    crate::kernels::invert(&mut inverse);
    inverse
}

/// The inverse, or `None` if `matrix` is numerically singular in every scaling of its rows and columns.
pub(crate) fn try_inverse(matrix: &Matrix) -> Option<Matrix> {
    let inverse = inverse(matrix);
    let n = matrix.nrows();
    let condition: f64 = (0..n)
        .flat_map(|j| (0..n).map(move |i| (i, j)))
        .map(|(i, j)| (matrix[(i, j)] * inverse[(j, i)]).abs())
        .sum();
    (condition < 1e15).then_some(inverse)
}

/// The Moore–Penrose inverse.
///
/// # Errors
/// If `matrix` is not finite.
pub fn pseudo_inverse(matrix: &Matrix) -> Result<Matrix, Error> {
    let svd = check_finite(matrix)?.thin_svd().map_err(|_| Error::Eigenvalues)?;
    let singular_values = svd.S().column_vector();
    let cutoff = 1e-12 * singular_values.norm_max();
    let reciprocals: Vec<_> =
        singular_values.iter().map(|s| if *s > cutoff { 1.0 / s } else { 0.0 }).collect();
    Ok(svd.V() * diagonal(&reciprocals) * svd.U().transpose())
}

/// The eigenvalues of a symmetric matrix, in ascending order.
///
/// # Errors
/// If `matrix` is not finite.
pub fn symmetric_eigenvalues(matrix: &Matrix) -> Result<Vec<f64>, Error> {
    check_finite(matrix)?.self_adjoint_eigenvalues(Side::Lower).map_err(|_| Error::Eigenvalues)
}

/// `T` with `TᵀPT ≈ I`, for a positive semidefinite `P` whose diagonal is increased by the fraction `ridge`.
///
/// # Errors
/// If `p` is not finite.
pub fn compute_whitening(p: &Matrix, ridge: f64) -> Result<Matrix, Error> {
    let invert_root = |entry: &f64| if *entry > 0.0 { entry.sqrt().recip() } else { 1.0 };
    let scales: Vec<_> = p.diagonal().column_vector().iter().map(invert_root).collect();
    let correlation = scale_both_sides(&scales, p, &scales);
    let eigen = check_finite(&correlation)?
        .self_adjoint_eigen(Side::Lower)
        .map_err(|_| Error::Eigenvalues)?;
    let eigenvalues = eigen.S().column_vector().iter();
    let inverse_roots: Vec<_> =
        eigenvalues.map(|value| (value.max(0.0) + ridge).sqrt().recip()).collect();
    Ok(scale_both_sides(&scales, &eigen.U().to_owned(), &inverse_roots))
}

/// The matrix exponential, by scaling and squaring.
pub fn expm(matrix: &Matrix) -> Matrix {
    let squaring_count = (2.0 * matrix.norm_l2()).log2().ceil().clamp(0.0, 1024.0) as i32;
    let scaled = matrix * 0.5_f64.powi(squaring_count);
    let identity = Matrix::identity(matrix.nrows(), matrix.nrows());
    // At a norm of ½, the terms after the 14th are below rounding.
    let series =
        (1..=14).rev().fold(identity.clone(), |tail, k| &identity + &scaled * tail / k as f64);
    (0..squaring_count).fold(series, |power, _| &power * &power)
}

/// The lower triangular `L` with `LLᵀ = matrix`. The error refers to the matrix by `name`.
pub(crate) fn compute_cholesky_factor(
    name: &'static str,
    matrix: &Matrix,
) -> Result<Matrix, Error> {
    match matrix.llt(Side::Lower) {
        Ok(factorisation) => Ok(factorisation.L().to_owned()),
        Err(_) => Err(Error::Property { name, property: "positive definite" }),
    }
}

pub(crate) fn check_finite(matrix: &Matrix) -> Result<&Matrix, Error> {
    if matrix.is_all_finite() { Ok(matrix) } else { Err(Error::NotFinite("a matrix")) }
}

pub(crate) fn is_symmetric(matrix: &Matrix) -> bool {
    (0..matrix.ncols()).all(|j| (0..j).all(|i| matrix[(i, j)] == matrix[(j, i)]))
}

/// `(matrix + matrixᵀ)/2`.
pub(crate) fn symmetrise(matrix: &Matrix) -> Matrix {
    Matrix::from_fn(matrix.nrows(), matrix.nrows(), |i, j| 0.5 * (matrix[(i, j)] + matrix[(j, i)]))
}

/// The Frobenius inner product `tr AᵀB`.
pub(crate) fn inner_product(a: &Matrix, b: &Matrix) -> f64 {
    (0..a.ncols()).map(|j| a.col(j).transpose() * b.col(j)).sum()
}

/// `diag(left)·matrix·diag(right)`.
pub(crate) fn scale_both_sides(left: &[f64], matrix: &Matrix, right: &[f64]) -> Matrix {
    Matrix::from_fn(left.len(), right.len(), |i, j| left[i] * matrix[(i, j)] * right[j])
}

/// The largest singular value.
pub(crate) fn spectral_norm(matrix: &Matrix) -> Result<f64, Error> {
    Ok(check_finite(matrix)?.singular_values().map_err(|_| Error::Eigenvalues)?[0])
}

/// The Frobenius norm. The overflow-safe algorithm is several times slower, so it is the fallback.
pub(crate) fn frobenius_norm(matrix: MatRef<f64>) -> f64 {
    let square = matrix.squared_norm_l2();
    if square.is_normal() { square.sqrt() } else { matrix.norm_l2() }
}

/// `norm`, or 1 unless it is positive: a scale that is safe to divide by.
pub(crate) fn positive_or_one(norm: f64) -> f64 {
    if norm > 0.0 { norm } else { 1.0 }
}

/// A matrix of independent standard normal entries.
pub(crate) fn sample_gaussian(row_count: usize, column_count: usize, rng: &mut impl Rng) -> Matrix {
    Matrix::from_fn(row_count, column_count, |_, _| StandardNormal.sample(rng))
}

/// The block matrix of `blocks`, where `None` is zero. The diagonal blocks are square, with these `sizes`.
pub(crate) fn assemble_blocks<const N: usize>(
    sizes: [usize; N],
    blocks: [[Option<&Matrix>; N]; N],
) -> Matrix {
    let offset = |index: usize| sizes[..index].iter().sum::<usize>();
    let mut matrix = Matrix::zeros(offset(N), offset(N));
    for (i, row) in blocks.iter().enumerate() {
        for (j, block) in row.iter().enumerate() {
            if let Some(block) = block {
                matrix.submatrix_mut(offset(i), offset(j), sizes[i], sizes[j]).copy_from(*block);
            }
        }
    }
    matrix
}
