//! Markov parameters (the impulse response), and the Ho–Kalman realisation.

use faer::MatRef;

use super::algebra::{compute_singular_values, compute_thin_svd};
use super::incremental_qr::IncrementalQr;
use super::record::count_rows;
use super::{HankelRegression, InitialState, Record, System};
use crate::{Error, Matrix, diagonal, hstack, pseudo_inverse};

/// The sequence `D, CB, CAB, …`.
#[derive(Clone, Debug)]
pub struct MarkovParameters {
    /// A row for each lag and input, and a column for each output.
    pub stacked: Matrix,
    /// The number of inputs.
    pub input_count: usize,
}

/// The block Hankel matrix of an odd number of `stacked` Markov parameters.
pub(super) fn build_hankel(stacked: MatRef<f64>, input_count: usize) -> Matrix {
    let block_count = (stacked.nrows() / input_count).div_ceil(2);
    let p = stacked.ncols();
    let mut hankel = Matrix::zeros(block_count * p, block_count * input_count);
    for column in 0..hankel.ncols() {
        for (lag, block) in hankel.col_as_slice_mut(column).chunks_exact_mut(p).enumerate() {
            for (i, entry) in block.iter_mut().enumerate() {
                *entry = stacked[(lag * input_count + column, i)];
            }
        }
    }
    hankel
}

/// Sums each block antidiagonal, which is the adjoint of [`build_hankel`].
pub(super) fn sum_antidiagonals(hankel: MatRef<f64>, input_count: usize) -> Matrix {
    let block_count = hankel.ncols() / input_count;
    let p = hankel.nrows() / block_count;
    let mut sums = Matrix::zeros((2 * block_count - 1) * input_count, p);
    for column in 0..hankel.ncols() {
        for lag in 0..block_count {
            (0..p).for_each(|i| {
                sums[(lag * input_count + column, i)] += hankel[(lag * p + i, column)]
            });
        }
    }
    sums
}

impl MarkovParameters {
    /// The regression for `lag_count` parameters, with `D` excluded from the Hankel matrix. With an
    /// unknown initial state, it omits the outputs that depend on inputs before a record.
    pub fn build_regression(
        records: &[Record],
        lag_count: usize,
        initial_state: InitialState,
    ) -> HankelRegression {
        let m = records[0].input_count();
        let regressor_count = lag_count * m;
        let first_row = if initial_state == InitialState::Rest { 0 } else { lag_count - 1 };
        let mut data =
            IncrementalQr::new(count_rows(records), regressor_count + records[0].output_count());
        for Record { u, y } in records {
            for t in first_row..y.nrows() {
                let past_inputs = (0..regressor_count)
                    .map(|index| t.checked_sub(index / m).map_or(0.0, |row| u[(row, index % m)]));
                data.push_row(past_inputs.chain(y.row(t).iter().copied()));
            }
        }
        let factor = data.compute_factor();
        HankelRegression {
            u: factor.get(.., ..regressor_count).to_owned(),
            y: factor.get(.., regressor_count..).to_owned(),
            input_count: m,
            skipped_lag_count: 1,
        }
    }

    /// The first `lag_count` Markov parameters of `system`.
    pub fn from_system(system: &System, lag_count: usize) -> Self {
        let states = std::iter::successors(Some(system.b.clone()), |x| Some(&system.a * x));
        let responses = states.map(|x| &system.c * x);
        let blocks: Vec<_> =
            [system.d.clone()].into_iter().chain(responses).take(lag_count).collect();
        Self { stacked: hstack(&blocks).transpose().to_owned(), input_count: system.b.ncols() }
    }

    /// The parameter at `lag`, with a row for each output and a column for each input.
    pub fn get_parameter(&self, lag: usize) -> Matrix {
        self.stacked.subrows(lag * self.input_count, self.input_count).transpose().to_owned()
    }

    fn to_hankel(&self) -> Matrix {
        build_hankel(self.stacked.get(self.input_count.., ..), self.input_count)
    }

    /// The singular values of the Hankel matrix, in descending order.
    ///
    /// # Errors
    /// If a parameter is not finite.
    pub fn compute_singular_values(&self) -> Result<Vec<f64>, Error> {
        compute_singular_values(&self.to_hankel())
    }

    /// The model whose Hankel matrix is the best approximation of rank `order`.
    pub(super) fn realise(&self, order: usize) -> Result<System, Error> {
        let p = self.stacked.ncols();
        let block_count = self.stacked.nrows() / self.input_count / 2;
        if order > (block_count.saturating_sub(1) * p).min(block_count * self.input_count) {
            let message = format!("there are too few Markov parameters for order {order}");
            return Err(Error::Unsupported(message));
        }
        let svd = compute_thin_svd(&self.to_hankel())?;
        let roots = diagonal(&(0..order).map(|i| svd.S()[i].sqrt()).collect::<Vec<_>>());
        let observability = svd.U().subcols(0, order) * &roots;
        let controllability = &roots * svd.V().subcols(0, order).transpose();
        let upper_rows = observability.get(..observability.nrows() - p, ..).to_owned();
        Ok(System {
            a: pseudo_inverse(&upper_rows)? * observability.get(p.., ..),
            b: controllability.subcols(0, self.input_count).to_owned(),
            c: observability.subrows(0, p).to_owned(),
            d: self.get_parameter(0),
        })
    }
}
