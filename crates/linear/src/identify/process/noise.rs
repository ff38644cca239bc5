//! Autoregressive noise models, for logs that were recorded under feedback.

use faer::Col;

use crate::Matrix;
use crate::identify::Record;
use crate::identify::arx::{Arx, Signal};
use crate::identify::record::count_rows;

const NOISE_ORDER: usize = 10;

/// Whether the `residual` of a model that ignores feedback is so small, below 20% of the output's
/// deviation, that the excitation must dominate the disturbance.
pub(super) fn is_well_excited(residual: &Col<f64>) -> bool {
    residual.squared_norm_l2() < 0.04 * residual.nrows() as f64
}

/// Estimates of the coefficients `[c, θ₁, …]` of the noise model `e(t) = c + Σ θₖe(t − k)` of `output`.
///
/// The first is fitted to the `residual` of a model that ignores feedback. Under weak excitation,
/// others come from a high-order ARX model and from the output alone.
pub(super) fn estimate_noise_models(
    records: &[Record],
    output: usize,
    residual: &Col<f64>,
) -> Vec<Vec<f64>> {
    let residual_record =
        Record { u: Matrix::zeros(residual.nrows(), 0), y: residual.as_mat().to_owned() };
    let past_residuals = Signal::Output(0).to_regressors(1..=NOISE_ORDER);
    let mut regressions = vec![Arx::new(&[residual_record], Signal::Output(0), &past_residuals)];
    if !is_well_excited(residual) {
        let input_count = records[0].input_count();
        let input_lags =
            (count_rows(records) / 10 / input_count).clamp(NOISE_ORDER, 6 * NOISE_ORDER);
        let target = Signal::Output(output);
        let mut regressors = target.to_regressors(1..=NOISE_ORDER);
        regressors
            .extend((0..input_count).flat_map(|j| Signal::Input(j).to_regressors(1..=input_lags)));
        regressions.push(Arx::new(records, target, &regressors));
        regressions.push(Arx::new(records, target, &regressors[..NOISE_ORDER]));
    }
    regressions.into_iter().filter_map(|arx| arx?.solve().ok()).collect()
}

/// Filters all signals by the inverse of the noise model with these `coefficients`. Minimising the
/// simulation error is then unbiased, although feedback correlates the disturbance with the inputs.
pub(super) fn prewhiten(records: &[Record], coefficients: &[f64]) -> Vec<Record> {
    let filter = |values: &Matrix| {
        Matrix::from_fn(values.nrows() - NOISE_ORDER, values.ncols(), |t, j| {
            let terms =
                (1..=NOISE_ORDER).map(|lag| coefficients[lag] * values[(t + NOISE_ORDER - lag, j)]);
            values[(t + NOISE_ORDER, j)] - terms.sum::<f64>()
        })
    };
    let long_records = records.iter().filter(|record| record.row_count() > NOISE_ORDER);
    long_records.map(|record| record.map_signals(&filter)).collect()
}
