//! Operations on dense vectors.

use std::ops::{AddAssign, Mul};

/// The inner product, with eight partial sums so that it vectorises.
pub(crate) fn dot(left: &[f64], right: &[f64]) -> f64 {
    let (left_chunks, left_tail) = left.as_chunks::<8>();
    let (right_chunks, right_tail) = right.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for (left, right) in left_chunks.iter().zip(right_chunks) {
        (0..8).for_each(|i| sums[i] += left[i] * right[i]);
    }
    sums.into_iter().chain(left_tail.iter().zip(right_tail).map(|(a, b)| a * b)).sum()
}

/// `sum += factor·term`.
pub(crate) fn add_scaled<T: Copy + AddAssign + Mul<Output = T>>(
    sum: &mut [T],
    factor: T,
    term: &[T],
) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += factor * *term);
}

/// The minimum and the maximum of `values`, or `(∞, −∞)` if there are none.
pub(crate) fn find_min_max(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    values.into_iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(min, max), value| {
        (if value < min { value } else { min }, if value > max { value } else { max })
    })
}

/// The maximum of `values`, or −∞ if there are none.
pub(crate) fn find_max(values: impl IntoIterator<Item = f64>) -> f64 {
    find_min_max(values).1
}

/// The index of the first maximum.
pub(crate) fn argmax(values: &[f64]) -> usize {
    (1..values.len()).fold(0, |best, i| if values[i] > values[best] { i } else { best })
}

/// `max |value|`.
pub(crate) fn compute_max_norm(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().map(f64::abs).fold(0.0, f64::max)
}

/// Divides non-negative `weights` by their sum.
pub(crate) fn divide_by_sum(weights: &mut [f64]) {
    let sum: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= sum);
}
