//! Subspace identification: projects future outputs on past inputs and outputs.

use faer::MatRef;

use super::algebra::{compute_thin_svd, compute_triangular_factor};
use super::incremental_qr::IncrementalQr;
use super::record::count_rows;
use super::{Record, System};
use crate::{Error, Matrix, pseudo_inverse};

/// The decomposition of the data at one horizon. Columns are ordered by descending singular value.
pub(super) struct Subspace {
    horizon: usize,
    /// Bases of the extended observability matrix: with MOESP weighting, and with CVA weighting.
    observability_bases: [Matrix; 2],
    /// N4SID's map from past inputs and outputs to the state.
    state_map: Matrix,
}

/// Concatenates `row_count` rows of each `(matrix, first_row)`, in row-major order.
fn chain_windows<'a, const N: usize>(
    windows: [(&'a Matrix, usize); N],
    row_count: usize,
) -> impl Iterator<Item = f64> + 'a {
    windows
        .into_iter()
        .flat_map(move |(matrix, first_row)| matrix.subrows(first_row, row_count).row_iter())
        .flat_map(|row| row.iter().copied())
}

fn compute_left_singular_vectors(matrix: &Matrix) -> Result<Matrix, Error> {
    Ok(compute_thin_svd(matrix)?.U().to_owned())
}

impl Subspace {
    /// Uses `horizon` past and `horizon` future samples.
    pub(super) fn new(records: &[Record], horizon: usize) -> Result<Self, Error> {
        let future_input_count = horizon * records[0].input_count();
        let past_count = future_input_count + horizon * records[0].output_count();
        // The columns are the future inputs, the past inputs and outputs, and the future outputs.
        let past = future_input_count..future_input_count + past_count;
        let future_outputs = past.end..2 * past_count;
        let mut data = IncrementalQr::new(count_rows(records), 2 * past_count);
        for Record { u, y } in records {
            for t in horizon..(y.nrows() + 1).saturating_sub(horizon) {
                data.push_row(chain_windows(
                    [(u, t), (u, t - horizon), (y, t - horizon), (y, t)],
                    horizon,
                ));
            }
        }
        let factor = data.compute_factor();
        let projection = factor.get(past.clone(), future_outputs.clone()).transpose().to_owned();
        // A square root of the future outputs' covariance, given the future inputs.
        let covariance_root = compute_triangular_factor(factor.get(past.start.., future_outputs))
            .transpose()
            .to_owned();
        let predictor = pseudo_inverse(&factor.get(past.clone(), past.clone()).to_owned())?
            * projection.transpose();
        let prediction = (factor.get(..past.end, past) * &predictor).transpose().to_owned();
        let weighted_projection = pseudo_inverse(&covariance_root)? * &projection;
        Ok(Self {
            horizon,
            observability_bases: [
                compute_left_singular_vectors(&projection)?,
                &covariance_root * compute_left_singular_vectors(&weighted_projection)?,
            ],
            state_map: predictor * compute_left_singular_vectors(&prediction)?,
        })
    }

    /// `A` and `C` from the shift invariance of each observability basis. `B` and `D` are zero.
    pub(super) fn solve_shift_invariance(
        &self,
        order: usize,
        input_count: usize,
    ) -> [Option<System>; 2] {
        self.observability_bases.each_ref().map(|basis| {
            let p = basis.nrows() / self.horizon;
            let shifted_row_count = basis.nrows() - p;
            let basis = (order <= shifted_row_count).then(|| basis.subcols(0, order))?;
            Some(System {
                a: pseudo_inverse(&basis.get(..shifted_row_count, ..).to_owned()).ok()?
                    * basis.get(p.., ..),
                b: Matrix::zeros(order, input_count),
                c: basis.get(..p, ..).to_owned(),
                d: Matrix::zeros(p, input_count),
            })
        })
    }

    /// N4SID's model: the regression of `[x⁺; y]` on `[x; u]`, with the estimated states `x`.
    pub(super) fn regress_on_states(&self, order: usize, records: &[Record]) -> Option<System> {
        let m = records[0].input_count();
        let p = records[0].output_count();
        let horizon = self.horizon;
        let state_map =
            (order <= self.state_map.ncols()).then(|| self.state_map.subcols(0, order))?;
        let mut data = IncrementalQr::new(count_rows(records), 2 * order + m + p);
        for Record { u, y } in records.iter().filter(|record| record.row_count() > horizon) {
            let window_count = y.nrows() - horizon + 1;
            let past: Vec<_> =
                (0..window_count).flat_map(|t| chain_windows([(u, t), (y, t)], horizon)).collect();
            let x =
                MatRef::from_row_major_slice(&past, window_count, state_map.nrows()) * state_map;
            for t in horizon..y.nrows() {
                data.push_row(chain_windows(
                    [(&x, t - horizon), (u, t), (&x, t - horizon + 1), (y, t)],
                    1,
                ));
            }
        }
        let solution = data.solve(order + m).ok()?;
        let entries: Vec<_> =
            solution.col_iter().flat_map(|column| column.iter().copied()).collect();
        Some(System::from_entries([order, m, p], &entries))
    }
}
