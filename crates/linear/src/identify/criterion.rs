//! Compares models of one output without held-out rows: Schwarz's criterion on a whitened residual.

use super::System;
use crate::Matrix;

/// The decay factors of the noise models that are tried.
const DECAY_GRID: [f64; 10] = [-0.7, 0.0, 0.5, 0.75, 0.87, 0.93, 0.96, 0.98, 0.99, 0.996];
/// The weight of the unwhitened error, in rows. It keeps a noise model from replacing the plant's dynamics.
const UNWHITENED_WEIGHT: f64 = 10.0;
/// The penalty per row for a steady gain that is entirely extrapolated.
const EXTRAPOLATION_PENALTY: f64 = 0.1;
/// The penalty for each omitted row, so that a long dead time cannot hide rows that fit badly.
const SKIPPED_ROW_PENALTY: f64 = 0.5;
/// Smaller variances of normalised signals are rounding errors.
const MIN_VARIANCE: f64 = 1e-15;
/// Added to filter inputs, so that decaying filter states never become subnormal.
pub(super) const SUBNORMAL_GUARD: f64 = 1e-100;

/// An ARMA(1, 1) disturbance, whose one-step prediction is `gain·Σₖ decayᵏ·e(t − 1 − k)`.
#[derive(Clone, Copy)]
pub(super) struct NoiseModel {
    decay: f64,
    gain: f64,
}

impl NoiseModel {
    /// Replaces the disturbance `values` by their one-step prediction errors.
    pub(super) fn whiten(self, values: &mut [f64]) {
        let mut sum = 0.0;
        for value in values {
            let disturbance = *value;
            *value = disturbance - self.gain * sum;
            sum = self.decay * sum + (disturbance + SUBNORMAL_GUARD);
        }
    }

    /// The model whose [`whiten`](Self::whiten) is the inverse filter.
    pub(super) fn invert(self) -> Self {
        Self { decay: self.decay + self.gain, gain: -self.gain }
    }

    /// Returns the best model of the records' `residuals`, and the squared error that it explains.
    pub(super) fn fit(residuals: &[&[f64]]) -> (Self, f64) {
        let mut products = [0.0; DECAY_GRID.len()];
        let mut squares = [1e-300; DECAY_GRID.len()];
        for residual in residuals {
            let mut sums = [0.0; DECAY_GRID.len()];
            for value in *residual {
                for (i, decay) in DECAY_GRID.iter().enumerate() {
                    products[i] += sums[i] * value;
                    squares[i] += sums[i] * sums[i];
                    sums[i] = decay * sums[i] + (value + SUBNORMAL_GUARD);
                }
            }
        }
        let compute_explained = |i: usize| products[i] * products[i] / squares[i];
        let best = (0..DECAY_GRID.len())
            .max_by(|a, b| compute_explained(*a).total_cmp(&compute_explained(*b)))
            .expect("the grid is not empty");
        let decay = DECAY_GRID[best];
        // The clamp keeps the pole, `decay + gain`, in the unit circle.
        let gain = (products[best] / squares[best]).clamp(-1.0 - decay, 1.0 - decay);
        (Self { decay, gain }, compute_explained(best))
    }
}

/// Approximately −2·log likelihood over `row_count` rows, plus penalties for the parameters and for
/// the fraction `extrapolation` of the steady gain that the log does not show.
///
/// `residuals` has an entry for each record, which may omit the record's first rows.
pub(super) fn compute_criterion(
    residuals: &[&[f64]],
    row_count: usize,
    parameter_count: f64,
    extrapolation: f64,
) -> f64 {
    let rows = row_count as f64;
    let used_rows = residuals.iter().map(|residual| residual.len()).sum::<usize>() as f64;
    let squared_error: f64 = residuals.iter().copied().flatten().map(|value| value * value).sum();
    if used_rows < (parameter_count + 3.0).max(rows / 2.0) || !squared_error.is_finite() {
        return f64::MAX;
    }
    let compute_log_variance = |sum: f64| (sum.max(0.0) / used_rows + MIN_VARIANCE).ln();
    let (_, explained) = NoiseModel::fit(residuals);
    let with_white_noise = rows * compute_log_variance(squared_error);
    let with_noise_model = rows * compute_log_variance(squared_error - explained) + 2.0 * rows.ln();
    // The last factor is a small-sample correction.
    let parameter_penalty = parameter_count * rows.ln() * used_rows / (used_rows - parameter_count);
    with_white_noise.min(with_noise_model)
        + UNWHITENED_WEIGHT * compute_log_variance(squared_error)
        + parameter_penalty
        + SKIPPED_ROW_PENALTY * (rows - used_rows)
        + EXTRAPOLATION_PENALTY * rows * extrapolation.min(1.0)
}

/// The part of a step response that lies beyond the end of a log.
pub(super) struct Extrapolation {
    /// The norm of the response's change after the end.
    pub(super) remainder: f64,
    /// The largest norm of the response before the end.
    pub(super) peak: f64,
}

/// Divides the step response of `system` at the power of two nearest to `row_count`.
pub(super) fn compute_extrapolation(system: &System, row_count: usize) -> Extrapolation {
    // After each doubling, `power` is Aᵏ and `state` is the state k rows after a step.
    let mut power = system.a.clone();
    let mut state = system.b.clone();
    let mut response_at_end = Matrix::zeros(system.d.nrows(), system.d.ncols());
    let mut peak = 0.0_f64;
    let doubling_count = (row_count as f64).log2().round() as usize;
    for doubling in 1..=doubling_count + 8 {
        state = &state + &power * &state;
        power = &power * &power;
        if doubling <= doubling_count {
            response_at_end = &system.c * &state;
            peak = peak.max((&response_at_end + &system.d).norm_l2());
        }
    }
    let remainder = (&system.c * state - response_at_end).norm_l2();
    Extrapolation { remainder: if remainder.is_nan() { f64::INFINITY } else { remainder }, peak }
}
