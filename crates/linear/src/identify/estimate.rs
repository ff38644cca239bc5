//! A candidate for the final model, and the measures by which it is compared with others.

use super::criterion::{compute_criterion, compute_extrapolation};
use super::process::ProcessModel;
use super::record::{Offsets, count_longest_rows, count_rows};
use super::{Candidate, DelayedSystem, InitialState, MarkovParameters, Record};
use crate::Matrix;

/// A steady gain is uncertain if this fraction of the step response remains after a quarter of the log.
const MAX_REMAINING_RESPONSE: f64 = 0.02;

/// A model of normalised signals. [`Identified`](super::Identified) documents the common fields.
pub(super) struct Estimate {
    pub(super) model: DelayedSystem,
    pub(super) dead_times: Vec<Vec<usize>>,
    pub(super) offsets: Offsets,
    pub(super) drifts: Vec<f64>,
    /// The initial state of the records, relative to the offsets.
    pub(super) initial_state: InitialState,
    pub(super) chosen: Candidate,
    pub(super) candidates: Vec<Candidate>,
    pub(super) is_held_out: bool,
    pub(super) lambda: Option<f64>,
    /// The fitted Markov parameters, if a method that uses them was tried.
    pub(super) markov: Option<MarkovParameters>,
}

impl Estimate {
    /// Whether the estimate has fewer states than the `process` model from which it was derived.
    pub(super) fn is_reduced(&self, process: &ProcessModel) -> bool {
        self.chosen.order < process.realise().core.a.nrows()
    }

    fn compute_residuals(&self, records: &[Record]) -> Vec<Matrix> {
        let duration = count_longest_rows(records) as f64;
        let compute = |record: &Record| {
            let mut record = record.subtract_offsets(&self.offsets);
            record.y -= Matrix::from_fn(record.row_count(), self.drifts.len(), |t, i| {
                self.drifts[i] * (t as f64 / duration - 0.5)
            });
            self.model.compute_residual(&record, self.initial_state)
        };
        records.iter().map(compute).collect()
    }

    /// The RMS residual, averaged over the outputs.
    pub(super) fn compute_error(&self, records: &[Record]) -> f64 {
        let residuals = self.compute_residuals(records);
        let row_count: usize = residuals.iter().map(Matrix::nrows).sum();
        let output_count = self.drifts.len();
        let compute_rms = |i: usize| {
            let squares = residuals.iter().map(|residual| residual.col(i).squared_norm_l2());
            (squares.sum::<f64>() / row_count as f64).sqrt()
        };
        (0..output_count).map(compute_rms).sum::<f64>() / output_count as f64
    }

    /// Whether the model was not validated, or has a pole slow enough to imitate an offset or a drift.
    pub(super) fn has_uncertain_gain(&self, records: &[Record]) -> bool {
        let response = compute_extrapolation(&self.model.core, count_longest_rows(records) / 4);
        !self.is_held_out || response.remainder > MAX_REMAINING_RESPONSE * response.peak
    }

    /// The sum of the outputs' criteria, with the parameter count of a minimal realisation.
    pub(super) fn compute_score(&self, records: &[Record]) -> f64 {
        let residuals = self.compute_residuals(records);
        let [n, m, p] = self.model.core.shape();
        let initial_state_count =
            if self.initial_state == InitialState::Rest { 0 } else { n * records.len() };
        let delay_count = self.model.taps.iter().filter(|tap| tap.delay > 0).count();
        let parameters_per_output =
            (n * (m + p) + m * p + p + initial_state_count + delay_count) as f64 / p as f64;
        let response = compute_extrapolation(&self.model.core, count_longest_rows(records));
        let extrapolation = response.remainder / response.peak;
        let score_output = |i: usize| {
            let columns: Vec<_> =
                residuals.iter().map(|residual| residual.col_as_slice(i)).collect();
            compute_criterion(&columns, count_rows(records), parameters_per_output, extrapolation)
        };
        (0..p).map(score_output).sum()
    }
}
