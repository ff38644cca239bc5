//! The conjugate gradient method for `Fx = b`, with `F` symmetric and positive semidefinite.
//!
//! `F` is never formed. Natural policy gradients use it with the Fisher matrix.

use std::ops::{AddAssign, Div, Mul};

use crate::vector::add_scaled;

/// The system `Fx = b`. It tracks the residual `b − Fx` of the current iterate, from `x = 0`.
pub trait SymmetricSystem {
    /// The floating-point type.
    type Scalar: Copy
        + Default
        + AddAssign
        + Mul<Output = Self::Scalar>
        + Div<Output = Self::Scalar>;

    /// The current residual `r = b − Fx`.
    fn compute_residual(&self) -> Vec<Self::Scalar>;

    /// `rᵀr`.
    fn compute_squared_norm(residual: &[Self::Scalar]) -> Self::Scalar;

    /// `dᵀFd` for the search direction `d`.
    fn compute_curvature(&mut self, direction: &[Self::Scalar]) -> Self::Scalar;

    /// Whether to stop before a step of length `step`, from a residual with this `squared_norm`.
    fn should_stop(&mut self, step: Self::Scalar, squared_norm: Self::Scalar) -> bool;

    /// Updates the residual for `x ← x + step·d`, where `d` is the last search direction.
    fn update_residual(&mut self, step: Self::Scalar);
}

/// Returns `x` after at most `max_iterations` steps.
pub fn solve_conjugate_gradient<S: SymmetricSystem>(
    system: &mut S,
    max_iterations: usize,
) -> Vec<S::Scalar> {
    let mut direction = system.compute_residual();
    let mut solution = vec![S::Scalar::default(); direction.len()];
    let mut squared_norm = S::compute_squared_norm(&direction);
    for _ in 0..max_iterations {
        let step = squared_norm / system.compute_curvature(&direction);
        if system.should_stop(step, squared_norm) {
            break;
        }
        add_scaled(&mut solution, step, &direction);
        system.update_residual(step);

        let mut next_direction = system.compute_residual();
        let next_squared_norm = S::compute_squared_norm(&next_direction);
        add_scaled(&mut next_direction, next_squared_norm / squared_norm, &direction);
        direction = next_direction;
        squared_norm = next_squared_norm;
    }
    solution
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vector::dot;

    const MATRIX: [[f64; 3]; 3] = [[4.0, 1.0, 0.0], [1.0, 3.0, -1.0], [0.0, -1.0, 2.0]];

    struct DenseSystem {
        residual: Vec<f64>,
        product: [f64; 3],
    }

    impl SymmetricSystem for DenseSystem {
        type Scalar = f64;

        fn compute_residual(&self) -> Vec<f64> {
            self.residual.clone()
        }
        fn compute_squared_norm(residual: &[f64]) -> f64 {
            dot(residual, residual)
        }
        fn compute_curvature(&mut self, direction: &[f64]) -> f64 {
            self.product = MATRIX.map(|row| dot(&row, direction));
            dot(direction, &self.product)
        }
        fn should_stop(&mut self, step: f64, _: f64) -> bool {
            !step.is_normal()
        }
        fn update_residual(&mut self, step: f64) {
            add_scaled(&mut self.residual, -step, &self.product);
        }
    }

    #[test]
    fn conjugate_gradient_is_exact_after_one_step_per_dimension() {
        for expected in [[1.0, -2.0, 3.0], [0.0; 3]] {
            let residual = MATRIX.map(|row| dot(&row, &expected)).to_vec();
            let solution =
                solve_conjugate_gradient(&mut DenseSystem { residual, product: [0.0; 3] }, 3);
            assert!(
                solution.iter().zip(expected).all(|(x, expected)| (x - expected).abs() < 1e-13)
            );
        }
    }
}
