//! Lyapunov equations: by the squared Smith iteration, or else by the Schur form.

use crate::accuracy::{MAX_RESIDUAL, Residual};
use crate::balancing::{compute_balancing_scales, invert_scales};
use crate::dense::{is_symmetric, scale_both_sides, symmetrise};
use crate::double_double::{DoubleDouble, Precision};
use crate::error::{check_matrix, check_square};
use crate::schur::Schur;
use crate::smith::{MAX_WELL_DAMPED_DOUBLINGS, SquaredSmithSolver};
use crate::{Error, Matrix, Time};

const MAX_REFINEMENTS: usize = 10;

/// The solution of a Lyapunov equation, and its residual.
#[derive(Clone, Debug)]
pub struct LyapunovSolution {
    /// The solution. It is exactly symmetric if `Q` is.
    pub x: Matrix,
    /// The Frobenius norm of the equation's left side, divided by the sum of the norms of its terms.
    pub residual: f64,
}

/// Solves `AX + XAᵀ + Q = 0`, or in discrete time `AXAᵀ − X + Q = 0`.
///
/// `A` need not be stable, nor `Q` symmetric.
///
/// # Errors
/// [`Error::SingularLyapunov`] if two modes of `A` sum to 0, or in discrete time multiply to 1;
/// [`Error::Inaccurate`] if they nearly do; or if a matrix is not square and finite.
pub fn solve_lyapunov(time: Time, a: &Matrix, q: &Matrix) -> Result<LyapunovSolution, Error> {
    check_square("A", a)?;
    check_matrix("Q", q, a.shape())?;
    let equation = LyapunovEquation { time, a, q };
    equation.solve_by_doubling().map_or_else(|| equation.solve_by_schur(), Ok)
}

struct LyapunovEquation<'a> {
    time: Time,
    a: &'a Matrix,
    q: &'a Matrix,
}

impl LyapunovEquation<'_> {
    /// Returns `None` unless `A` is stable and the solution is accurate to rounding.
    fn solve_by_doubling(&self) -> Option<LyapunovSolution> {
        let solver = SquaredSmithSolver::new(self.time, self.a)?;
        let x = solver.solve(self.q);
        let residual = self.compute_residual::<Matrix>(&x);
        if residual.is_negligible && solver.doubling_count() <= MAX_WELL_DAMPED_DOUBLINGS {
            return Some(LyapunovSolution { x, residual: residual.relative });
        }
        Some(self.refine(x, &|q| solver.solve(q))).filter(|solution| solution.residual <= 1e-14)
    }

    fn solve_by_schur(&self) -> Result<LyapunovSolution, Error> {
        let scales = compute_balancing_scales(self.a);
        let inverses = invert_scales(&scales);
        let schur = Schur::new(&scale_both_sides(&inverses, self.a, &scales))?;
        schur.check_lyapunov_solvable(self.time)?;
        let solve = |q: &Matrix| {
            let x = schur.solve_lyapunov(self.time, &scale_both_sides(&inverses, q, &inverses));
            scale_both_sides(&scales, &x, &scales)
        };
        let solution = self.refine(solve(self.q), &solve);
        if solution.residual <= MAX_RESIDUAL {
            Ok(solution)
        } else {
            Err(Error::Inaccurate { residual: solution.residual })
        }
    }

    /// Iterative refinement: adds `solve(residual)` to `x`, until the corrections stop shrinking.
    fn refine(&self, mut x: Matrix, solve: &dyn Fn(&Matrix) -> Matrix) -> LyapunovSolution {
        let is_q_symmetric = is_symmetric(self.q);
        let mut previous_norm = f64::INFINITY;
        for _ in 0..MAX_REFINEMENTS {
            let correction = solve(&self.compute_residual::<DoubleDouble>(&x).matrix);
            let norm = correction.norm_l2();
            if norm < previous_norm {
                x += correction;
            }
            if is_q_symmetric {
                x = symmetrise(&x);
            }
            if norm <= 1e-13 * x.norm_l2() || norm > previous_norm / 2.0 {
                break;
            }
            previous_norm = norm;
        }
        LyapunovSolution { residual: self.compute_residual::<DoubleDouble>(&x).relative, x }
    }

    fn compute_residual<P: Precision>(&self, x: &Matrix) -> Residual {
        let Self { time, a, q } = *self;
        let ax = P::product(a, x);
        // The left side is Q + first + sign·second.
        let (first, sign, second) = match time {
            Time::Continuous if is_symmetric(x) => (ax.to_transposed(), 1.0, ax),
            Time::Continuous => (P::product(x, &a.to_transposed()), 1.0, ax),
            Time::Discrete => (ax.multiply_transposed(a, is_symmetric(x)), -1.0, P::from_matrix(x)),
        };
        let sum = P::from_matrix(q).add_signed(1.0, &first).add_signed(sign, &second);
        Residual::new(sum.into_rounded(), &[first.as_rounded(), second.as_rounded(), q])
    }
}
