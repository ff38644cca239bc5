//! A solver for `x = b + γPx`, where `P` is the matrix of a Markov chain or its transpose.

use faer::linalg::solvers::Solve;
use faer::{Col, Mat};

use crate::error::check_interrupted;
use crate::vector::{add_scaled, dot};
use crate::{CsrMatrix, Error, InterruptCheck};

/// Up to this state count, a dense LU factorisation is faster than iteration.
const MAX_DIRECT_STATES: usize = 200;
/// Up to this state count, LU is the fallback after [`RESTARTS_BEFORE_FALLBACK`] restarts.
const MAX_FALLBACK_STATES: usize = 4096;
const RESTARTS_BEFORE_FALLBACK: usize = 4;
const ITERATIONS_PER_RESTART: usize = 50;
const MAX_RESTARTS: usize = 2000;

/// The linear system `(I − γP)x = b`.
pub(crate) struct ChainEquation<'a> {
    pub(crate) transitions: &'a CsrMatrix,
    pub(crate) discount: f64,
}

impl ChainEquation<'_> {
    /// Improves the initial guess `x` until the residual is at the level of rounding error.
    pub(crate) fn solve(
        &self,
        b: &[f64],
        x: &mut Vec<f64>,
        interrupted: InterruptCheck,
    ) -> Result<(), Error> {
        let mut residual_norm = f64::INFINITY;
        for restart in 0..MAX_RESTARTS {
            let should_fall_back =
                restart == RESTARTS_BEFORE_FALLBACK && b.len() <= MAX_FALLBACK_STATES;
            if b.len() <= MAX_DIRECT_STATES || should_fall_back {
                *x = self.solve_by_lu(b);
                return Ok(());
            }
            check_interrupted(interrupted)?;
            // BiCGSTAB removes the slow modes but may break down; Gauss–Seidel always contracts.
            let candidate = self.run_bicgstab(b, x.clone());
            let candidate_norm = norm(&self.compute_residual(b, &candidate));
            if candidate_norm < residual_norm.min(norm(&self.compute_residual(b, x))) {
                *x = candidate;
            } else {
                (0..ITERATIONS_PER_RESTART).for_each(|_| self.sweep_gauss_seidel(b, x));
            }
            residual_norm = norm(&self.compute_residual(b, x));
            if residual_norm <= estimate_rounding_error(x) {
                return Ok(());
            }
        }
        Err(Error::NotConverged {
            iterations: ITERATIONS_PER_RESTART * MAX_RESTARTS,
            error_bound: residual_norm / (1.0 - self.discount),
        })
    }

    fn solve_by_lu(&self, b: &[f64]) -> Vec<f64> {
        let mut matrix = Mat::<f64>::identity(b.len(), b.len());
        for i in 0..b.len() {
            self.transitions.row(i).for_each(|(j, p)| matrix[(i, j)] -= self.discount * p);
        }
        matrix.partial_piv_lu().solve(Col::from_fn(b.len(), |i| b[i])).iter().copied().collect()
    }

    /// `(I − γP)x`.
    fn apply_operator(&self, x: &[f64]) -> Vec<f64> {
        (0..x.len()).map(|i| x[i] - self.discount * self.transitions.dot_row(i, x)).collect()
    }

    fn compute_residual(&self, b: &[f64], x: &[f64]) -> Vec<f64> {
        b.iter().zip(self.apply_operator(x)).map(|(b, product)| b - product).collect()
    }

    /// One symmetric Gauss–Seidel sweep: forward, then backward.
    fn sweep_gauss_seidel(&self, b: &[f64], x: &mut [f64]) {
        for i in (0..x.len()).chain((0..x.len()).rev()) {
            let mut diagonal = 0.0;
            let mut off_diagonal = 0.0;
            for (j, p) in self.transitions.row(i) {
                if j == i {
                    diagonal += p;
                } else {
                    off_diagonal += p * x[j];
                }
            }
            x[i] = (b[i] + self.discount * off_diagonal) / (1.0 - self.discount * diagonal);
        }
    }

    /// `M⁻¹r`, for the symmetric Gauss–Seidel preconditioner `M`.
    fn apply_preconditioner(&self, r: &[f64]) -> Vec<f64> {
        let mut solution = vec![0.0; r.len()];
        self.sweep_gauss_seidel(r, &mut solution);
        solution
    }

    /// One restart cycle of preconditioned BiCGSTAB, from `x`.
    fn run_bicgstab(&self, b: &[f64], mut x: Vec<f64>) -> Vec<f64> {
        let mut r = self.compute_residual(b, &x);
        let shadow_residual = r.clone();
        let mut p = r.clone();
        let mut rho = dot(&r, &r);
        for _ in 0..ITERATIONS_PER_RESTART {
            let preconditioned_p = self.apply_preconditioner(&p);
            let v = self.apply_operator(&preconditioned_p);
            let alpha = rho / dot(&shadow_residual, &v);
            if !alpha.is_normal() || norm(&r) <= estimate_rounding_error(&x) / 8.0 {
                break;
            }
            add_scaled(&mut x, alpha, &preconditioned_p);
            add_scaled(&mut r, -alpha, &v);

            let preconditioned_r = self.apply_preconditioner(&r);
            let t = self.apply_operator(&preconditioned_r);
            let omega = dot(&t, &r) / dot(&t, &t);
            if !omega.is_normal() {
                break;
            }
            add_scaled(&mut x, omega, &preconditioned_r);
            add_scaled(&mut r, -omega, &t);

            let previous_rho = std::mem::replace(&mut rho, dot(&shadow_residual, &r));
            let beta = rho / previous_rho * alpha / omega;
            (0..p.len()).for_each(|i| p[i] = r[i] + beta * (p[i] - omega * v[i]));
        }
        x
    }
}

fn norm(x: &[f64]) -> f64 {
    dot(x, x).sqrt()
}

fn estimate_rounding_error(x: &[f64]) -> f64 {
    32.0 * f64::EPSILON * norm(x)
}
