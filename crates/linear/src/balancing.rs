//! Diagonal similarity transforms that equalise the row and column norms of a matrix.

use crate::Matrix;
use crate::dense::frobenius_norm;

/// Limits the number of sweeps, by the total number of entries that they visit.
const MAX_VISITED_ENTRIES: usize = 2_000_000;

/// Powers of two `d`, for which each row of `D⁻¹AD` has about the norm of the matching column.
///
/// Only the result is rounded: rounding each step would leave a factor of two on each link of a chain.
pub(crate) fn compute_balancing_scales(a: &Matrix) -> Vec<f64> {
    let mut scales = vec![1.0; a.nrows()];
    let mut a = a.clone();
    for _ in 0..(MAX_VISITED_ENTRIES / scales.len().pow(2).max(1)).clamp(10, 500) {
        let mut has_changed = false;
        for (i, scale) in scales.iter_mut().enumerate() {
            // Both norms include the diagonal, so that the scales of a triangular matrix converge.
            let factor = (frobenius_norm(a.subrows(i, 1)) / frobenius_norm(a.subcols(i, 1))).sqrt();
            if factor.is_normal() && !(0.95..1.05).contains(&factor) {
                a.col_mut(i).iter_mut().for_each(|entry| *entry *= factor);
                a.row_mut(i).iter_mut().for_each(|entry| *entry /= factor);
                *scale *= factor;
                has_changed = true;
            }
        }
        if !has_changed {
            break;
        }
    }
    scales.into_iter().map(|scale| scale.log2().round().exp2()).collect()
}

/// `D⁻¹AD`, for the scales of [`compute_balancing_scales`].
pub(crate) fn balance(a: &Matrix) -> Matrix {
    let scales = compute_balancing_scales(a);
    Matrix::from_fn(a.nrows(), a.nrows(), |i, j| a[(i, j)] * (scales[j] / scales[i]))
}

pub(crate) fn invert_scales(scales: &[f64]) -> Vec<f64> {
    scales.iter().map(|scale| scale.recip()).collect()
}
