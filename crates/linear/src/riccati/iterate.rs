//! An approximate solution of a Riccati equation, with its gain and its residual.

use super::RiccatiSolution;
use crate::accuracy::Residual;
use crate::dense::{symmetrise, try_inverse};
use crate::double_double::Precision;
use crate::smith::SquaredSmithSolver;
use crate::{Lqr, Matrix, Time};

pub(super) struct Iterate {
    pub(super) x: Matrix,
    k: Matrix,
    pub(super) closed_loop: Matrix,
    /// `M⁻¹`, where `M` is `R`, or `R + BᵀXB` in discrete time.
    pub(super) m_inverse: Matrix,
    pub(super) residual: Residual,
}

impl Iterate {
    /// Evaluates the equation at `x`, in the precision `P`. Returns `None` if `M` is singular.
    ///
    /// The gain is `K = M⁻¹F`. The quadratic term `FᵀM⁻¹F` is computed as `FᵀK + Kᵀ(F − MK)`, whose
    /// error is of second order in the error of `K`. So `P` needs no division.
    pub(super) fn new<P: Precision>(lqr: &Lqr, x: Matrix) -> Option<Self> {
        let Lqr { time, a, b, q, r, s, .. } = lqr;
        let xa = P::product(&x, a);
        let xb = P::product(&x, b);
        // The left side is Q + first + sign·second − FᵀM⁻¹F.
        let (first, sign, second, f_t, m) = match time {
            Time::Continuous => (xa.to_transposed(), 1.0, xa, xb, P::from_matrix(r)),
            Time::Discrete => {
                let at_x = xa.to_transposed();
                let m = xb.to_transposed().multiply(b).add_matrix(r);
                (at_x.multiply(a), -1.0, P::from_matrix(&x), at_x.multiply(b), m)
            }
        };
        let f_t = s.iter().fold(f_t, P::add_matrix);
        let f = f_t.to_transposed();
        let m_inverse = try_inverse(m.as_rounded())?;
        let k = &m_inverse * f.as_rounded();
        let gain_residual = f.add_signed(-1.0, &m.multiply(&k)).into_rounded();
        let quadratic = f_t.multiply(&k).add_matrix(&(k.transpose() * &gain_residual));
        let linear = P::from_matrix(q).add_signed(1.0, &first).add_signed(sign, &second);
        let residual = Residual::new(
            linear.add_signed(-1.0, &quadratic).into_rounded(),
            &[first.as_rounded(), second.as_rounded(), quadratic.as_rounded(), q],
        );
        if !residual.relative.is_finite() {
            return None;
        }
        let k = k.add_signed(1.0, &(&m_inverse * gain_residual));
        Some(Self { closed_loop: lqr.closed_loop(&k), x, k, m_inverse, residual })
    }

    /// Newton's correction of `x`, or `None` if the closed loop is not stable.
    pub(super) fn compute_newton_step(&self, time: Time) -> Option<Matrix> {
        let solver = SquaredSmithSolver::new(time, &self.closed_loop)?;
        Some(solver.solve_transposed(&symmetrise(&self.residual.matrix)))
    }

    pub(super) fn into_solution(self, iterations: usize) -> RiccatiSolution {
        let Self { x, k, closed_loop, residual, .. } = self;
        RiccatiSolution {
            x,
            k,
            closed_loop,
            residual: residual.relative,
            iterations,
            is_stabilising: true,
        }
    }
}
