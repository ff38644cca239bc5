//! The optimality conditions on the state, the costate and the input, as a pencil `M − λN`.
//!
//! Its eigenvalues are symmetric about the stability boundary. The stable ones are the closed-loop poles.

use crate::complex::divide_right;
use crate::dense::{assemble_blocks, symmetrise};
use crate::double_double::Precision;
use crate::error::Mode;
use crate::modes::{compute_pencil_eigenvalues, shift_and_invert};
use crate::schur::Schur;
use crate::{Complex, Error, Lqr, Matrix, Time};

/// Rounding can move a double eigenvalue on the stability boundary by this relative distance.
pub(super) const BOUNDARY_TOLERANCE: f64 = 1e-6;

pub(super) struct Pencil {
    time: Time,
    state_count: usize,
    m: Matrix,
    n: Matrix,
    /// The typical modulus of an eigenvalue.
    scale: f64,
}

impl Pencil {
    pub(super) fn new(lqr: &Lqr) -> Self {
        let (state_count, input_count) = lqr.b.shape();
        let sizes = [state_count, state_count, input_count];
        let identity = Matrix::identity(state_count, state_count);
        let minus_identity = -&identity;
        let [a_t, b_t] = [&lqr.a, &lqr.b].map(Precision::to_transposed);
        let [minus_a_t, minus_b_t] = [-&a_t, -&b_t];
        let s_t = lqr.s.as_ref().map(Precision::to_transposed);
        let [a, b, q, r] = [&lqr.a, &lqr.b, &lqr.q, &lqr.r].map(Some);
        let [s, s_t] = [&lqr.s, &s_t].map(Option::as_ref);
        let (m, n) = match lqr.time {
            Time::Continuous => (
                [[a, None, b], [q, Some(&a_t), s], [s_t, Some(&b_t), r]],
                [[Some(&identity), None, None], [None, Some(&minus_identity), None], [None; 3]],
            ),
            Time::Discrete => (
                [[a, None, b], [q, Some(&minus_identity), s], [s_t, None, r]],
                [
                    [Some(&identity), None, None],
                    [None, Some(&minus_a_t), None],
                    [None, Some(&minus_b_t), None],
                ],
            ),
        };
        Self {
            time: lqr.time,
            state_count,
            m: assemble_blocks(sizes, m),
            n: assemble_blocks(sizes, n),
            scale: if lqr.time == Time::Continuous { lqr.a.norm_l2().max(1e-3) } else { 1.0 },
        }
    }

    /// The shift σ: an unstable point that is unlikely to be an eigenvalue.
    fn get_shift(&self) -> f64 {
        1.618 * self.scale
    }

    /// `X = U₂U₁⁻¹`, where the states `U₁` and the costates `U₂` span the stable subspace.
    pub(super) fn compute_stabilising_solution(&self) -> Option<Matrix> {
        let n = self.state_count;
        let sigma = self.get_shift();
        let mut schur = Schur::new(&shift_and_invert(&self.m, &self.n, sigma)).ok()?;
        // For the eigenvalue λ = σ + 1/μ, the key is below 1 exactly if λ is finite and stable.
        schur.sort_by_key(|mu| match self.time {
            Time::Continuous => (2.0 * sigma * mu + 1.0).norm(),
            Time::Discrete => (sigma * mu + 1.0).norm() / mu.norm(),
        });
        let u = schur.vectors();
        Some(symmetrise(&divide_right(u.get(n..2 * n, ..n), u.get(..n, ..n))))
    }

    /// The reason why no stabilising solution exists, if the eigenvalues show one.
    pub(super) fn diagnose_failure(&self) -> Option<Error> {
        let Some(eigenvalues) = compute_pencil_eigenvalues(&self.m, &self.n, self.get_shift())
        else {
            let property = "invertible at the solution";
            return Some(Error::Property { name: "R + BᵀXB", property });
        };
        let distance = |lambda: &Complex| self.time.compute_growth(*lambda).abs();
        let nearest = eigenvalues.into_iter().min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
        (distance(&nearest) <= BOUNDARY_TOLERANCE * self.scale)
            .then_some(Error::OnBoundary { mode: Mode(nearest) })
    }
}
