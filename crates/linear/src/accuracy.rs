//! Accuracy criteria for the residual of a matrix equation.

use crate::Matrix;
use crate::dense::frobenius_norm;

/// A solution whose relative residual exceeds this threshold is reported with a warning.
pub const GOOD_RESIDUAL: f64 = 1e-10;
/// A solution whose relative residual exceeds this threshold is rejected.
pub(crate) const MAX_RESIDUAL: f64 = 1e-6;
/// A solution is refined unless each scaled entry of its residual is below this tolerance.
const ENTRY_TOLERANCE: f64 = 4e-13;

/// The left side of a matrix equation whose right side is zero.
pub(crate) struct Residual {
    pub(crate) matrix: Matrix,
    /// The Frobenius norm of `matrix`, divided by the sum of the norms of the equation's terms.
    pub(crate) relative: f64,
    /// Whether `matrix` is at the level of rounding errors, whatever the units of the states.
    pub(crate) is_negligible: bool,
}

impl Residual {
    /// Entry `(i, j)` of `matrix` is scaled by the entries `(i, i)` and `(j, j)` of the `terms`,
    /// which makes the test invariant under a diagonal change of units.
    pub(crate) fn new(matrix: Matrix, terms: &[&Matrix]) -> Self {
        let term_norm: f64 = terms.iter().map(|term| frobenius_norm(term.as_ref())).sum();
        let compute_scale =
            |i: usize| terms.iter().map(|term| term[(i, i)].abs()).sum::<f64>().sqrt();
        let scales: Vec<_> = (0..matrix.nrows()).map(compute_scale).collect();
        let is_column_negligible = |j: usize| {
            let entries = matrix.col_as_slice(j).iter().zip(&scales);
            entries.fold(true, |all, (entry, scale)| {
                all & (entry.abs() <= ENTRY_TOLERANCE * scale * scales[j])
            })
        };
        Self {
            is_negligible: (0..matrix.ncols()).all(is_column_negligible) && term_norm.is_finite(),
            relative: frobenius_norm(matrix.as_ref()) / term_norm.max(f64::MIN_POSITIVE),
            matrix,
        }
    }
}
