//! The squared Smith iteration for the Lyapunov equations of a stable matrix: step k sums 2ᵏ terms.

use faer::MatRef;

use crate::dense::is_symmetric;
use crate::kernels::{add_product, add_symmetric_product, invert, multiply_into, scale_and_shift};
use crate::{Matrix, Time};

/// A mode that has not decayed after 2⁴⁰ periods counts as unstable.
const MAX_DOUBLINGS: usize = 40;
/// Beyond this many doublings, a small residual no longer implies a small error.
pub(crate) const MAX_WELL_DAMPED_DOUBLINGS: usize = 18;
/// The series ends at a power with this squared norm, whose square bounds the relative remainder.
const CONVERGED_SQUARED_NORM: f64 = 1e-8;
/// A power with this squared norm indicates instability, and not transient growth.
const DIVERGED_SQUARED_NORM: f64 = 1e100;

/// The powers `A`, `A²`, `A⁴`, … until they are negligible, which proves that `A` is stable.
///
/// In continuous time they are the powers of the Cayley transform `(γI − A)⁻¹(γI + A)`.
pub(crate) struct SquaredSmithSolver {
    /// `√(2γ)·(γI − A)⁻¹`, in continuous time.
    resolvent: Option<Matrix>,
    powers: Vec<Matrix>,
}

/// The mean row sum of `|aᵢⱼbⱼᵢ|`. It estimates a typical eigenvalue of `AB`, in any units of the states.
pub(crate) fn estimate_product_eigenvalue(a: &Matrix, b: MatRef<f64>) -> f64 {
    let sum_row = |j: usize| {
        a.col_as_slice(j).iter().zip(b.row(j).iter()).map(|(a, b)| (a * b).abs()).sum::<f64>()
    };
    let average_rows = |stride: usize| {
        (0..a.ncols()).step_by(stride).map(sum_row).sum::<f64>() / a.ncols().div_ceil(stride) as f64
    };
    // A sample of 64 rows is enough, unless all of them are zero.
    let estimate = average_rows(a.ncols().div_ceil(64));
    if estimate > 0.0 { estimate } else { average_rows(1) }
}

/// γ for the Cayley transform of a stable `a`. It is biased low, as slow modes need more doublings.
pub(crate) fn compute_cayley_shift(a: &Matrix) -> f64 {
    0.5 * estimate_product_eigenvalue(a, a.as_ref()).sqrt()
}

impl SquaredSmithSolver {
    /// Returns `None` unless `a` is stable.
    pub(crate) fn new(time: Time, a: &Matrix) -> Option<Self> {
        let mut transition = a.clone();
        let resolvent = (time == Time::Continuous).then(|| {
            let gamma = compute_cayley_shift(a);
            scale_and_shift(&mut transition, -1.0, gamma);
            invert(&mut transition);
            let mut resolvent = transition.clone();
            scale_and_shift(&mut resolvent, (2.0 * gamma).sqrt(), 0.0);
            scale_and_shift(&mut transition, 2.0 * gamma, -1.0);
            resolvent
        });
        let mut powers = Vec::with_capacity(16);
        powers.push(transition);
        for _ in 0..MAX_DOUBLINGS {
            let last = &powers[powers.len() - 1];
            match last.squared_norm_l2() {
                ..CONVERGED_SQUARED_NORM => return Some(Self { resolvent, powers }),
                ..DIVERGED_SQUARED_NORM => powers.push(last * last),
                _ => break,
            }
        }
        None
    }

    pub(crate) fn doubling_count(&self) -> usize {
        self.powers.len()
    }

    /// Solves `X = AXAᵀ + Q`, or `AX + XAᵀ + Q = 0`: the equation of a state covariance.
    pub(crate) fn solve(&self, q: &Matrix) -> Matrix {
        self.sum_series(q, |power| power.as_ref())
    }

    /// Solves `X = AᵀXA + Q`, or `AᵀX + XA + Q = 0`: the equation of a cost-to-go.
    pub(crate) fn solve_transposed(&self, q: &Matrix) -> Matrix {
        self.sum_series(q, |power| power.transpose())
    }

    fn sum_series(&self, q: &Matrix, view: fn(&Matrix) -> MatRef<f64>) -> Matrix {
        let add = if is_symmetric(q) { add_symmetric_product } else { add_product };
        let mut x = q.clone();
        let mut left_product = Matrix::zeros(q.nrows(), q.nrows());
        if let Some(resolvent) = self.resolvent.as_ref().map(view) {
            multiply_into(&mut left_product, resolvent, q.as_ref());
            x.fill(0.0);
            add(&mut x, left_product.as_ref(), resolvent.transpose());
        }
        for power in self.powers.iter().map(view) {
            multiply_into(&mut left_product, power, x.as_ref());
            add(&mut x, left_product.as_ref(), power.transpose());
        }
        x
    }
}
