//! The normal equations of one window, and the elimination of its local variables.

use crate::{Matrix, diagonal, inverse};

/// `[J e]ᵀ[J e]`, from the columns of the Jacobian `J` followed by the residuals `e`.
pub(super) fn compute_gram(columns: &[Vec<f64>]) -> Matrix {
    let matrix = Matrix::from_fn(columns[0].len(), columns.len(), |i, j| columns[j][i]);
    matrix.transpose() * &matrix
}

/// A window's normal equations in the unknowns alone. All variables are divided by their scales.
pub(super) struct ReducedEquations {
    pub(super) normal: Matrix,
    /// The right-hand side, a column.
    pub(super) gradient: Matrix,
    /// The local variables' step is the last column, minus the others times the unknowns' step.
    back_substitution: Matrix,
}

impl ReducedEquations {
    /// Eliminates the first `local_count` variables from `gram`, with this `damping` on them.
    pub(super) fn new(gram: &Matrix, local_count: usize, damping: f64) -> Self {
        let n = local_count;
        let k = gram.nrows() - local_count - 1;
        let min_ridge = 1e-12 * gram.get(..n, ..n).norm_max() + 1e-300;
        let ridge: Vec<_> = (0..n).map(|i| damping * gram[(i, i)] + min_ridge).collect();
        let back_substitution =
            inverse(&(gram.get(..n, ..n) + diagonal(&ridge))) * gram.get(..n, n..);
        let complement = gram.get(n..n + k, n..) - gram.get(n..n + k, ..n) * &back_substitution;
        Self {
            normal: complement.get(.., ..k).to_owned(),
            gradient: complement.get(.., k..).to_owned(),
            back_substitution,
        }
    }

    /// The step of the local variables that goes with `unknown_step`.
    pub(super) fn solve_local_step(&self, unknown_step: &Matrix) -> Matrix {
        let k = unknown_step.nrows();
        self.back_substitution.get(.., k..) - self.back_substitution.get(.., ..k) * unknown_step
    }
}
