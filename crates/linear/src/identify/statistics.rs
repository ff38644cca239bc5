//! Statistics of signals that are stored as the columns of several matrices, one for each record.

use super::{InitialState, Record};
use crate::{Matrix, symmetric_eigenvalues};

/// Inputs are collinear if their correlation matrix has an eigenvalue below this.
const MIN_CORRELATION_EIGENVALUE: f64 = 1e-4;

/// The statistics of one signal over all records.
pub struct SignalStatistics {
    /// The smallest value.
    pub min: f64,
    /// The largest value.
    pub max: f64,
    /// The arithmetic mean.
    pub mean: f64,
    /// The population standard deviation.
    pub deviation: f64,
    /// The root mean square.
    pub rms: f64,
}

/// The centre and the scale of each signal, by which it is normalised.
pub(super) struct Moments {
    pub(super) means: Vec<f64>,
    pub(super) deviations: Vec<f64>,
}

impl SignalStatistics {
    fn measure(values: &[f64]) -> Self {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let compute_rms_about = |centre: f64| {
            (values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / count).sqrt()
        };
        Self {
            min: values.iter().copied().fold(f64::INFINITY, f64::min),
            max: values.iter().copied().fold(f64::NEG_INFINITY, f64::max),
            mean,
            deviation: compute_rms_about(mean),
            rms: compute_rms_about(0.0),
        }
    }
}

impl Moments {
    /// The moments of the columns of `blocks`. With [`InitialState::Rest`] they are about zero.
    pub(super) fn measure(blocks: &[&Matrix], initial_state: InitialState) -> Self {
        let select = |signal: SignalStatistics| match initial_state {
            InitialState::Rest => (0.0, signal.rms.max(1e-300)),
            InitialState::Unknown => (signal.mean, signal.deviation.max(1e-300)),
        };
        let (means, deviations) = measure_signals(blocks).into_iter().map(select).unzip();
        Self { means, deviations }
    }

    /// `(value − mean)/deviation` for each column of `values`.
    pub(super) fn normalise(&self, values: &Matrix) -> Matrix {
        Matrix::from_fn(values.nrows(), values.ncols(), |t, j| {
            (values[(t, j)] - self.means[j]) / self.deviations[j]
        })
    }

    /// The inverse of [`normalise`](Self::normalise), for one value of each signal.
    pub(super) fn denormalise(&self, values: &[f64]) -> Vec<f64> {
        (0..self.means.len()).map(|j| self.means[j] + self.deviations[j] * values[j]).collect()
    }
}

/// Each column of `blocks`, concatenated over the blocks.
fn concatenate_columns<'a>(blocks: &'a [&Matrix]) -> impl Iterator<Item = Vec<f64>> + 'a {
    let column_count = blocks.first().map_or(0, |block| block.ncols());
    (0..column_count).map(|j| blocks.iter().flat_map(|b| b.col_as_slice(j)).copied().collect())
}

/// The statistics of each column of `blocks`.
pub fn measure_signals(blocks: &[&Matrix]) -> Vec<SignalStatistics> {
    concatenate_columns(blocks).map(|values| SignalStatistics::measure(&values)).collect()
}

/// The standard deviation of the white part of each column: that of its first difference over √2.
pub fn estimate_white_noise(blocks: &[&Matrix]) -> Vec<f64> {
    let estimate = |values: Vec<f64>| {
        let differences: Vec<_> = values.windows(2).map(|pair| pair[1] - pair[0]).collect();
        SignalStatistics::measure(&differences).deviation / 2.0_f64.sqrt()
    };
    concatenate_columns(blocks).map(estimate).collect()
}

/// Whether a linear combination of the inputs is nearly constant, or from rest nearly zero.
pub fn are_inputs_collinear(records: &[Record], initial_state: InitialState) -> bool {
    let inputs: Vec<_> = records.iter().map(|record| &record.u).collect();
    let moments = Moments::measure(&inputs, initial_state);
    let row_count = super::record::count_rows(records) as f64;
    let mut correlation = Matrix::zeros(moments.means.len(), moments.means.len());
    for u in inputs {
        let normalised = moments.normalise(u);
        correlation += normalised.transpose() * &normalised / row_count;
    }
    symmetric_eigenvalues(&correlation).is_ok_and(|values| values[0] < MIN_CORRELATION_EIGENVALUE)
}
