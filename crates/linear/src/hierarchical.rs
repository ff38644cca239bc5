//! Hierarchical least squares: each task uses only the freedom that the earlier tasks leave.

use crate::{Matrix, diagonal};

/// Smaller singular values count as zero. The rows of a task have at most unit length.
const RANK_TOLERANCE: f64 = 1e-8;

/// The linear equations `jacobian·step + residual = 0`.
pub struct LeastSquaresTask {
    jacobian: Matrix,
    residual: Matrix,
}

impl LeastSquaresTask {
    /// The task with each equation scaled so that its row of `jacobian` has unit length.
    pub fn with_unit_rows(residual: &[f64], jacobian: &Matrix) -> Self {
        let lengths = jacobian.row_iter().map(|row| row.norm_l2());
        let factors: Vec<_> =
            lengths.map(|length| if length > 0.0 { length.recip() } else { 1.0 }).collect();
        Self {
            residual: Matrix::from_fn(residual.len(), 1, |i, _| factors[i] * residual[i]),
            jacobian: diagonal(&factors) * jacobian,
        }
    }

    /// The task that minimises `‖weight_root·(point + step)‖`, where `‖weight_root‖ ≤ 1`.
    pub fn for_minimum_norm(weight_root: &Matrix, point: &Matrix) -> Self {
        Self { residual: weight_root * point, jacobian: weight_root.clone() }
    }

    /// The largest absolute residual at a step of zero.
    pub fn max_residual(&self) -> f64 {
        self.residual.norm_max()
    }
}

/// `S` with `SᵀS = weight/‖weight‖₂`, for a positive semidefinite `weight`. It is zero if the SVD fails.
pub fn compute_normalised_root(weight: &Matrix) -> Matrix {
    let n = weight.nrows();
    let Ok(svd) = weight.thin_svd() else { return Matrix::zeros(n, n) };
    let singular_values = svd.S().column_vector();
    Matrix::from_fn(n, n, |i, j| {
        let ratio = singular_values[i] / singular_values[0];
        let root = if ratio > 1e-12 { ratio.sqrt() } else { 0.0 };
        root * svd.U()[(j, i)]
    })
}

/// The step that solves each of the `tasks` in least squares, within the null space of the earlier ones.
///
/// Returns `None` if there is no task, or a value is not finite.
pub fn solve_by_priority(tasks: &[LeastSquaresTask]) -> Option<Matrix> {
    let variable_count = tasks.first()?.jacobian.ncols();
    let mut step = Matrix::zeros(variable_count, 1);
    let mut null_space = Matrix::identity(variable_count, variable_count);
    for LeastSquaresTask { jacobian, residual } in tasks {
        if null_space.ncols() == 0 {
            break;
        }
        let svd = Some(jacobian * &null_space).filter(Matrix::is_all_finite)?.svd().ok()?;
        let nonzero = svd.S().column_vector().iter().filter(|value| **value > RANK_TOLERANCE);
        let reciprocals: Vec<_> = nonzero.map(|value| value.recip()).collect();
        let rank = reciprocals.len();
        let directions = &null_space * svd.V();
        let projected = svd.U().subcols(0, rank).transpose() * (jacobian * &step + residual);
        step -= directions.subcols(0, rank) * (diagonal(&reciprocals) * projected);
        null_space = directions.get(.., rank..).to_owned();
    }
    step.is_all_finite().then_some(step)
}
