//! A grid search for the time constant and the dead time of a first-order channel.

use super::basis::OrthonormalBasis;
use super::channel::Channel;
use super::regression::Regression;
use super::structure::Structure;
use crate::identify::algebra::dot;

/// The geometric sequence `first`, `first·ratio`, …, continued while it is below `limit`.
pub(super) fn iter_geometric(first: f64, ratio: f64, limit: f64) -> impl Iterator<Item = f64> {
    std::iter::successors(Some(first), move |value| {
        Some(value * ratio).filter(|next| *next < limit)
    })
}

impl Regression<'_> {
    /// For each time constant of a grid, the first-order channel of `input` whose lag best explains
    /// the part of the output that the other regressors of `structure` leave.
    pub(super) fn scan_lags(&self, structure: &Structure, input: usize) -> Vec<Channel> {
        let columns = self.build_columns(&structure.with_channel(input, Channel::default()));
        let output_column = columns.ncols() - 1;
        let mut basis = OrthonormalBasis::default();
        (0..output_column).for_each(|j| basis.insert(columns.col_as_slice(j)));
        let mut target = columns.col_as_slice(output_column).to_vec();
        basis.project_out(&mut target);
        iter_geometric(0.7, 4.0, self.duration())
            .take_while(|_| !self.monitor.interrupted())
            .map(|time_constant| self.find_best_lag(input, time_constant, &basis, &target))
            .collect()
    }

    /// The channel with this `time_constant` that explains most of `target`, which is orthogonal to `basis`.
    fn find_best_lag(
        &self,
        input: usize,
        time_constant: f64,
        basis: &OrthonormalBasis,
        target: &[f64],
    ) -> Channel {
        let channel = Channel::first_order(time_constant, 0.0);
        let max_lag = self.max_lag as usize;
        let mut responses = Vec::new();
        for (record, rows) in self.iter_records() {
            let prior_input = self.get_prior_input(record, input);
            let mut padded = [&vec![prior_input; max_lag], record.u.col_as_slice(input)].concat();
            channel.filter(&mut padded[max_lag..], prior_input);
            responses.push((padded, rows));
        }
        let mut regressor = vec![0.0; target.len()];
        let mut compute_explained = |lag: usize| {
            for (padded, rows) in &responses {
                regressor[rows.clone()].copy_from_slice(&padded[max_lag - lag..][..rows.len()]);
            }
            let squared_remainder = dot(&regressor, &regressor) * (1.0 + 1e-9)
                - basis.compute_squared_projection(&regressor);
            dot(target, &regressor).powi(2) / (squared_remainder + 1e-300)
        };
        let lags = (1..=max_lag).step_by(1 + (time_constant / 4.0) as usize);
        let best = lags.map(|lag| (compute_explained(lag), lag)).max_by(|a, b| a.0.total_cmp(&b.0));
        channel.with_lag(best.map_or(1.0, |(_, lag)| lag as f64))
    }
}
