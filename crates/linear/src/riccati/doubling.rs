//! The structure-preserving doubling algorithm: step k gives the cost over 2ᵏ periods.

use super::iterate::Iterate;
use crate::dense::{positive_or_one, symmetrise};
use crate::kernels::{add_product, add_symmetric_product, invert, multiply_into, scale_and_shift};
use crate::smith::estimate_product_eigenvalue;
use crate::{Lqr, Matrix, Time};

/// `Δ = AᵀΔ(I + GΔ)⁻¹A + H`, or in continuous time `AᵀΔ + ΔA − ΔGΔ + H = 0`.
///
/// `Δ` is the error of a symmetric approximate solution whose closed loop is `A` and whose residual is `H`.
pub(super) struct DefectEquation {
    a: Matrix,
    g: Matrix,
    h: Matrix,
}

pub(super) struct DoublingResult {
    /// `Δ`.
    pub(super) correction: Matrix,
    pub(super) doubling_count: usize,
    /// Whether the powers of the closed loop became negligible.
    pub(super) has_converged: bool,
}

impl DefectEquation {
    /// The equation for the approximation `X = 0`, whose `Δ` solves `lqr`.
    pub(super) fn at_zero(lqr: &Lqr, r_inverse: &Matrix) -> Self {
        let Some(s) = &lqr.s else {
            return Self::new(lqr.a.clone(), &lqr.b, r_inverse, lqr.q.clone());
        };
        let k = r_inverse * s.transpose();
        Self::new(lqr.closed_loop(&k), &lqr.b, r_inverse, symmetrise(&(&lqr.q - s * &k)))
    }

    pub(super) fn at_iterate(lqr: &Lqr, iterate: &Iterate) -> Self {
        let h = symmetrise(&iterate.residual.matrix);
        Self::new(iterate.closed_loop.clone(), &lqr.b, &iterate.m_inverse, h)
    }

    /// The equation with `G = BM⁻¹Bᵀ`.
    fn new(a: Matrix, b: &Matrix, m_inverse: &Matrix, h: Matrix) -> Self {
        let mut g = Matrix::zeros(a.nrows(), a.nrows());
        add_symmetric_product(&mut g, (b * m_inverse).as_ref(), b.transpose());
        Self { a, g, h }
    }

    /// Returns `None` if the iteration overflows or gives NaN.
    pub(super) fn solve(mut self, time: Time, max_doublings: usize) -> Option<DoublingResult> {
        let n = self.a.nrows();
        let mut scratch = [(); 3].map(|()| Matrix::zeros(n, n));
        if time == Time::Continuous {
            self.apply_cayley_transform(&mut scratch);
        }
        let Self { mut a, mut g, mut h } = self;
        let [mut w, mut z, mut product] = scratch;
        for doubling_count in 1..=max_doublings {
            multiply_into(&mut w, g.as_ref(), h.as_ref());
            scale_and_shift(&mut w, 1.0, 1.0);
            invert(&mut w);
            // Once H has converged, Z = (I + GH)⁻¹A is a high power of the closed loop.
            multiply_into(&mut z, w.as_ref(), a.as_ref());
            multiply_into(&mut product, h.as_ref(), z.as_ref());
            add_symmetric_product(&mut h, a.transpose(), product.as_ref());
            match z.squared_norm_l2().max(1e-4 * a.squared_norm_l2()) {
                ..1e-8 => {
                    return Some(DoublingResult {
                        correction: h,
                        doubling_count,
                        has_converged: true,
                    });
                }
                ..1e200 => {}
                _ => return None,
            }
            multiply_into(&mut product, a.as_ref(), w.as_ref());
            multiply_into(&mut w, product.as_ref(), g.as_ref());
            add_symmetric_product(&mut g, w.as_ref(), a.transpose());
            multiply_into(&mut product, a.as_ref(), z.as_ref());
            std::mem::swap(&mut a, &mut product);
        }
        h.is_all_finite().then_some(DoublingResult {
            correction: h,
            doubling_count: max_doublings,
            has_converged: false,
        })
    }

    /// Converts to the discrete equation with the same solution, by the map `(λ + γ)/(λ − γ)`.
    ///
    /// With `V = (A − γI)⁻¹` and `W = (A − γI + GVᵀH)⁻¹`, the new matrices are `I + 2γW`, `2γWGVᵀ` and `2γVᵀHW`.
    fn apply_cayley_transform(&mut self, [v, gv, hw]: &mut [Matrix; 3]) {
        let Self { a, g, h } = self;
        let open_loop_eigenvalue = estimate_product_eigenvalue(a, a.as_ref());
        let feedback_eigenvalue = estimate_product_eigenvalue(g, h.transpose());
        // γ lies between typical open-loop and closed-loop modes. The factor 1.07 avoids round
        // numbers, which are likely to be eigenvalues.
        let squared_mode = if open_loop_eigenvalue > 0.0 {
            (open_loop_eigenvalue * (open_loop_eigenvalue + feedback_eigenvalue)).sqrt()
        } else {
            feedback_eigenvalue
        };
        let gamma = 1.07 * positive_or_one(squared_mode.sqrt());
        scale_and_shift(a, 1.0, -gamma);
        v.copy_from(&*a);
        invert(v);
        multiply_into(gv, g.as_ref(), v.transpose());
        add_product(a, gv.as_ref(), h.as_ref());
        invert(a);
        scale_and_shift(a, 2.0 * gamma, 0.0);
        multiply_into(hw, h.as_ref(), a.as_ref());
        g.fill(0.0);
        h.fill(0.0);
        add_symmetric_product(g, a.as_ref(), gv.as_ref());
        add_symmetric_product(h, v.transpose(), hw.as_ref());
        scale_and_shift(a, 1.0, 1.0);
    }
}
