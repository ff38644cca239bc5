//! Changes the order of a model.

use trimtab_support::Monitor;

use super::algebra::{compute_thin_svd, decompose_semidefinite};
use super::delayed::apply_taps;
use super::refinement::Refiner;
use super::{DelayedSystem, InitialState, Record, System};
use crate::{Error, Matrix, diagonal};

/// States whose Hankel singular value is below this fraction of the largest are removed.
const MIN_RELATIVE_SINGULAR_VALUE: f64 = 1e-7;

/// `R` with `RRᵀ = Σ AᵏBBᵀAᵀᵏ`, summed over at least `horizon` terms. Unlike the infinite sum, it
/// exists for integrators too.
fn factor_gramian(a: &Matrix, b: &Matrix, horizon: usize) -> Result<Matrix, Error> {
    let mut gramian = b * b.transpose();
    let mut power = a.clone();
    for _ in 0..=horizon.ilog2() {
        gramian += &power * &gramian * power.transpose();
        power = &power * &power;
    }
    let (vectors, roots) = decompose_semidefinite(&gramian)?;
    Ok(vectors * diagonal(&roots))
}

fn build_block_diagonal(blocks: &[&Matrix]) -> Matrix {
    let row_count = blocks.iter().map(|block| block.nrows()).sum();
    let column_count = blocks.iter().map(|block| block.ncols()).sum();
    let mut matrix = Matrix::zeros(row_count, column_count);
    let mut row = 0;
    let mut column = 0;
    for block in blocks {
        matrix.submatrix_mut(row, column, block.nrows(), block.ncols()).copy_from(*block);
        row += block.nrows();
        column += block.ncols();
    }
    matrix
}

impl System {
    /// Balanced truncation to at most `order` states, for responses of `horizon` rows.
    pub(super) fn truncate_balanced(&self, order: usize, horizon: usize) -> Result<Self, Error> {
        let reachable = factor_gramian(&self.a, &self.b, horizon)?;
        let observable = factor_gramian(
            &self.a.transpose().to_owned(),
            &self.c.transpose().to_owned(),
            horizon,
        )?;
        let svd = compute_thin_svd(&(observable.transpose() * &reachable))?;
        let values = svd.S().column_vector();
        let retained = values
            .iter()
            .take(order)
            .filter(|value| **value > MIN_RELATIVE_SINGULAR_VALUE * values[0]);
        let weights = diagonal(&retained.map(|value| value.sqrt().recip()).collect::<Vec<_>>());
        let left =
            (observable * svd.U().subcols(0, weights.nrows()) * &weights).transpose().to_owned();
        let right = reachable * svd.V().subcols(0, weights.nrows()) * &weights;
        Ok(Self {
            a: &left * &self.a * &right,
            b: &left * &self.b,
            c: &self.c * &right,
            d: self.d.clone(),
        })
    }

    /// The block-diagonal system in which `systems` share no states, inputs or outputs.
    pub(super) fn stack_diagonally(systems: &[Self]) -> Self {
        let stack = |select: fn(&Self) -> &Matrix| {
            build_block_diagonal(&systems.iter().map(select).collect::<Vec<_>>())
        };
        Self { a: stack(|s| &s.a), b: stack(|s| &s.b), c: stack(|s| &s.c), d: stack(|s| &s.d) }
    }

    /// Appends disconnected states until there are `order` states.
    pub(super) fn pad_to_order(self, order: usize) -> Self {
        let count = order.saturating_sub(self.a.nrows());
        let padding = Self {
            a: Matrix::zeros(count, count),
            b: Matrix::zeros(count, 0),
            c: Matrix::zeros(0, count),
            d: Matrix::zeros(0, 0),
        };
        Self::stack_diagonally(&[self, padding])
    }
}

impl DelayedSystem {
    /// The model with `order` states that best reproduces this model's response to the inputs of
    /// `record`. The last input is held for the record's length again, to preserve the steady gain.
    pub(super) fn reduce_order(
        &self,
        order: usize,
        record: &Record,
        monitor: &dyn Monitor,
    ) -> Result<Self, Error> {
        let row_count = record.row_count();
        let extended = Record {
            u: Matrix::from_fn(2 * row_count, record.input_count(), |t, j| {
                record.u[(t.min(row_count - 1), j)]
            }),
            y: Matrix::zeros(2 * row_count, 0),
        };
        let u = apply_taps(&self.taps, &extended, InitialState::Rest).u;
        let records = [Record { y: self.core.simulate(&vec![0.0; self.core.a.nrows()], &u), u }];
        let refiner = Refiner { records: &records, initial_state: InitialState::Rest, monitor };
        let truncated = self.core.truncate_balanced(order, row_count)?;
        let max_iterations = refiner.compute_iteration_limit(&truncated);
        Ok(Self { core: refiner.refine(truncated, max_iterations)?, taps: self.taps.clone() })
    }
}
