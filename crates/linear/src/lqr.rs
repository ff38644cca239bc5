//! The linear quadratic regulator problem.

use std::borrow::Cow;

use crate::dense::{inner_product, is_symmetric, symmetrise, try_inverse};
use crate::double_double::Precision;
use crate::error::{check_matrix, check_square};
use crate::{Error, Matrix, RiccatiSolution, Time, riccati};

/// A weight may differ from its symmetric part by this fraction of its largest entry.
const SYMMETRY_TOLERANCE: f64 = 1e-10;

/// The problem of minimising the total of `xᵀQx + uᵀRu + 2xᵀSu`, for the dynamics `Ax + Bu`.
#[derive(Clone, Debug)]
pub struct Lqr {
    /// Whether the total is an integral or a sum.
    pub time: Time,
    /// The state matrix, n×n.
    pub a: Matrix,
    /// The input matrix, n×m.
    pub b: Matrix,
    /// The state weight: symmetric, n×n. It may be indefinite.
    pub q: Matrix,
    /// The input weight: symmetric, m×m. In discrete time it may be singular.
    pub r: Matrix,
    /// The cross term, n×m; zero by default.
    pub s: Option<Matrix>,
    /// The covariance Σ of the initial state, which makes the cost `tr XΣ`; the identity by default.
    pub initial_covariance: Option<Matrix>,
}

impl Lqr {
    /// The problem without a cross term.
    pub fn new(time: Time, a: Matrix, b: Matrix, q: Matrix, r: Matrix) -> Self {
        Self { time, a, b, q, r, s: None, initial_covariance: None }
    }

    /// Finds the stabilising solution of the Riccati equation, whether or not `(A, Q)` is detectable:
    ///
    /// - `AᵀX + XA − (XB + S)R⁻¹(XB + S)ᵀ + Q = 0`, or in discrete time
    /// - `AᵀXA − X − (AᵀXB + S)(R + BᵀXB)⁻¹(AᵀXB + S)ᵀ + Q = 0`.
    ///
    /// # Errors
    /// [`Error::NotStabilisable`] or [`Error::OnBoundary`] if there is none; [`Error::Inaccurate`] if it
    /// cannot be computed; otherwise an error that names the invalid matrix.
    pub fn solve(&self) -> Result<RiccatiSolution, Error> {
        riccati::solve(&*self.validate()?)
    }

    /// Solves the problem for the descriptor system `Eẋ = Ax + Bu`, or `Ex⁺ = Ax + Bu`.
    /// The cost from the initial state `x` is then `xᵀEᵀXEx`.
    ///
    /// # Errors
    /// As [`solve`](Self::solve), or if `e` is singular.
    pub fn solve_descriptor(&self, e: &Matrix) -> Result<RiccatiSolution, Error> {
        let validated = self.validate()?.into_owned();
        check_matrix("E", e, self.a.shape())?;
        let e_inverse =
            try_inverse(e).ok_or(Error::Property { name: "E", property: "invertible" })?;
        let standard =
            Self { a: &e_inverse * &self.a, b: &e_inverse * &self.b, ..validated }.solve()?;
        let x = symmetrise(&(e_inverse.transpose() * &standard.x * &e_inverse));
        Ok(RiccatiSolution { x, ..standard })
    }

    /// `A − BK`.
    pub fn closed_loop(&self, k: &Matrix) -> Matrix {
        self.a.clone().add_signed(-1.0, &(&self.b * k))
    }

    /// The relative residual of the Riccati equation at `x`; see [`RiccatiSolution::residual`].
    ///
    /// # Panics
    /// If the shapes do not match.
    pub fn compute_residual(&self, x: &Matrix) -> f64 {
        riccati::compute_residual(self, x)
    }

    /// The expected cost `tr XΣ`.
    pub fn compute_cost(&self, x: &Matrix) -> f64 {
        match &self.initial_covariance {
            Some(covariance) => inner_product(x, covariance),
            None => x.diagonal().column_vector().sum(),
        }
    }

    /// Σ, with its default filled in.
    pub(crate) fn get_initial_covariance(&self) -> Matrix {
        let n = self.a.nrows();
        self.initial_covariance.clone().unwrap_or_else(|| Matrix::identity(n, n))
    }

    /// Checks each matrix, and returns the problem with exactly symmetric weights.
    pub(crate) fn validate(&self) -> Result<Cow<'_, Self>, Error> {
        let n = self.a.nrows();
        let m = self.b.ncols();
        check_square("A", &self.a)?;
        check_matrix("B", &self.b, (n, m))?;
        self.s.iter().try_for_each(|s| check_matrix("S", s, (n, m)))?;
        let mut problem = Cow::Borrowed(self);
        if let Some(q) = repair_symmetry("Q", &self.q, n)? {
            problem.to_mut().q = q;
        }
        if let Some(r) = repair_symmetry("R", &self.r, m)? {
            problem.to_mut().r = r;
        }
        if let Some(covariance) = &self.initial_covariance
            && let Some(covariance) = repair_symmetry("Sigma", covariance, n)?
        {
            problem.to_mut().initial_covariance = Some(covariance);
        }
        Ok(problem)
    }
}

/// The symmetric part of a nearly symmetric `matrix`, or `None` if `matrix` is exactly symmetric.
fn repair_symmetry(
    name: &'static str,
    matrix: &Matrix,
    size: usize,
) -> Result<Option<Matrix>, Error> {
    check_matrix(name, matrix, (size, size))?;
    if is_symmetric(matrix) {
        return Ok(None);
    }
    let symmetric = symmetrise(matrix);
    let is_close = (&symmetric - matrix).norm_max() <= SYMMETRY_TOLERANCE * matrix.norm_max();
    is_close.then_some(Some(symmetric)).ok_or(Error::Property { name, property: "symmetric" })
}
