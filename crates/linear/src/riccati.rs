//! Riccati equations: doubling, followed by refinement only if the residual requires it.

mod doubling;
mod iterate;
mod iterative_refinement;
mod pencil;

use doubling::DefectEquation;
use iterate::Iterate;

use crate::dense::try_inverse;
use crate::double_double::DoubleDouble;
use crate::smith::MAX_WELL_DAMPED_DOUBLINGS;
use crate::{Complex, Error, Lqr, Matrix, Time, poles};

/// The solution of a Riccati equation, with its gain and its residual.
#[derive(Clone, Debug)]
pub struct RiccatiSolution {
    /// The solution, exactly symmetric. The minimum cost from the initial state `x` is `xᵀXx`.
    pub x: Matrix,
    /// The gain in `u = −Kx`.
    pub k: Matrix,
    /// `A − BK`.
    pub closed_loop: Matrix,
    /// The Frobenius norm of the equation's left side, divided by the sum of the norms of its four terms.
    pub residual: f64,
    /// The number of doublings and corrections.
    pub iterations: usize,
    /// False in one case: with a singular discrete `R`, the cost `X` may be an infimum over the
    /// stabilising gains, while `K` itself leaves a pole on the unit circle.
    pub is_stabilising: bool,
}

impl RiccatiSolution {
    /// The eigenvalues of the closed loop.
    ///
    /// # Errors
    /// If the eigenvalue iteration does not converge.
    pub fn poles(&self) -> Result<Vec<Complex>, Error> {
        poles(&self.closed_loop)
    }
}

pub(crate) fn compute_residual(lqr: &Lqr, x: &Matrix) -> f64 {
    Iterate::new::<DoubleDouble>(lqr, x.clone())
        .map_or(f64::INFINITY, |iterate| iterate.residual.relative)
}

/// Solves a validated problem.
pub(crate) fn solve(lqr: &Lqr) -> Result<RiccatiSolution, Error> {
    let Some(r_inverse) = try_inverse(&lqr.r) else {
        return match lqr.time {
            Time::Continuous => {
                Err(Error::Property { name: "R", property: "invertible in continuous time" })
            }
            Time::Discrete => iterative_refinement::solve(lqr, None, 0),
        };
    };
    let equation = DefectEquation::at_zero(lqr, &r_inverse);
    let doubling = equation.solve(lqr.time, 2 * MAX_WELL_DAMPED_DOUBLINGS);
    let Some(doubling) = doubling.filter(|doubling| doubling.has_converged) else {
        return iterative_refinement::solve(lqr, None, 0);
    };
    let mut iteration_count = doubling.doubling_count;
    let Some(mut iterate) = Iterate::new::<Matrix>(lqr, doubling.correction)
        .filter(|_| iteration_count <= MAX_WELL_DAMPED_DOUBLINGS)
    else {
        return iterative_refinement::solve(lqr, None, iteration_count);
    };
    // One Newton step in working precision recovers the digits that an ill-conditioned doubling loses.
    if !iterate.residual.is_negligible
        && iterate.residual.relative < 1e-7
        && let Some(step) = iterate.compute_newton_step(lqr.time)
        && let Some(next) = Iterate::new::<Matrix>(lqr, &iterate.x + step)
    {
        iterate = next;
        iteration_count += 1;
    }
    if iterate.residual.is_negligible {
        Ok(iterate.into_solution(iteration_count))
    } else {
        iterative_refinement::solve(lqr, Some(iterate.x), iteration_count)
    }
}
