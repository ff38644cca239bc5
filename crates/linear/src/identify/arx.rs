//! ARX models: linear regressions of one signal on lagged signals.

use super::Record;
use super::incremental_qr::IncrementalQr;
use crate::Error;

/// The square root of the ridge penalty, for normalised signals.
const RIDGE: f64 = 1e-6;

/// A column of the inputs or of the outputs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Signal {
    Input(usize),
    Output(usize),
}

/// A signal and its lag in rows.
pub(super) type Regressor = (Signal, usize);

impl Signal {
    pub(super) fn get_values(self, record: &Record) -> &[f64] {
        match self {
            Self::Input(j) => record.u.col_as_slice(j),
            Self::Output(i) => record.y.col_as_slice(i),
        }
    }

    /// A regressor for each of `lags`.
    pub(super) fn to_regressors(self, lags: impl IntoIterator<Item = usize>) -> Vec<Regressor> {
        lags.into_iter().map(|lag| (self, lag)).collect()
    }
}

/// The regression `target(t) = c + Σ θ·signal(t − lag)`, over the rows at which all regressors exist.
pub(super) struct Arx {
    data: IncrementalQr,
    regressor_count: usize,
    pub(super) row_count: usize,
}

impl Arx {
    /// Returns `None` if there are fewer than three rows for each coefficient.
    pub(super) fn new(
        records: &[Record],
        target: Signal,
        regressors: &[Regressor],
    ) -> Option<Self> {
        Self::with_row_filter(records, target, regressors, &|_, _| true)
    }

    /// Like [`new`](Self::new), but only over the rows for which `is_used(record, row)` holds.
    pub(super) fn with_row_filter(
        records: &[Record],
        target: Signal,
        regressors: &[Regressor],
        is_used: &dyn Fn(&Record, usize) -> bool,
    ) -> Option<Self> {
        let max_lag = regressors.iter().map(|(_, lag)| *lag).max().unwrap_or(0);
        let rows: Vec<_> = records
            .iter()
            .flat_map(|record| (max_lag..record.row_count()).map(move |t| (record, t)))
            .filter(|(record, t)| is_used(record, *t))
            .collect();
        let row_count = rows.len();
        let coefficient_count = regressors.len() + 1;
        if row_count < 3 * coefficient_count {
            return None;
        }
        let mut data = IncrementalQr::new(row_count, coefficient_count + 1);
        // Without a ridge, the factorisation would skip a dependent column and shift all later rows of R.
        for k in 0..coefficient_count {
            data.push_row((0..=coefficient_count).map(|j| if j == k { RIDGE } else { 0.0 }));
        }
        for (record, t) in rows {
            let lagged = regressors.iter().map(|(signal, lag)| signal.get_values(record)[t - lag]);
            data.push_row([1.0].into_iter().chain(lagged).chain([target.get_values(record)[t]]));
        }
        Some(Self { data, regressor_count: regressors.len(), row_count })
    }

    /// The constant `c`, followed by the coefficients `θ`.
    pub(super) fn solve(&self) -> Result<Vec<f64>, Error> {
        Ok(self.data.solve(self.regressor_count + 1)?.col_as_slice(0).to_vec())
    }

    /// Entry `k` is the unbiased residual variance with only the first `k` regressors.
    pub(super) fn compute_variances(&self) -> Vec<f64> {
        let factor = self.data.compute_factor();
        let target = factor.col(self.regressor_count + 1);
        (0..=self.regressor_count)
            .map(|k| target.get(k + 1..).squared_norm_l2() / (self.row_count - k - 1) as f64)
            .collect()
    }

    /// Schwarz's criterion for each entry of [`compute_variances`](Self::compute_variances).
    pub(super) fn compute_criteria(&self) -> Vec<f64> {
        let rows = self.row_count as f64;
        let variances = self.compute_variances().into_iter().enumerate();
        variances
            .map(|(k, variance)| rows * (variance + 1e-16).ln() + k as f64 * rows.ln())
            .collect()
    }
}
