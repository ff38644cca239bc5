//! The steady-state Kalman filter, as the dual of the regulator.

use crate::double_double::Precision;
use crate::error::{check_matrix, check_square};
use crate::{Error, Lqr, Matrix, RiccatiSolution, Time};

/// A steady-state Kalman filter.
#[derive(Clone, Debug)]
pub struct KalmanSolution {
    /// The gain in `Ax̂ + Bu + L(y − Cx̂)`, which is the derivative of `x̂` or its next value.
    pub l: Matrix,
    /// The solution of the dual regulator. Its `x` is the error covariance, and its poles are the filter's.
    pub dual: RiccatiSolution,
}

/// The filter for process noise of covariance `w` and measurement noise of covariance `v`.
///
/// # Errors
/// As [`Lqr::solve`], with [`Error::NotDetectable`] instead of [`Error::NotStabilisable`].
pub fn design_kalman_filter(
    time: Time,
    a: &Matrix,
    c: &Matrix,
    w: &Matrix,
    v: &Matrix,
) -> Result<KalmanSolution, Error> {
    check_square("A", a)?;
    check_matrix("C", c, (c.nrows(), a.nrows()))?;
    let problem = Lqr::new(time, a.to_transposed(), c.to_transposed(), w.clone(), v.clone());
    let dual = problem.solve().map_err(translate_dual_error)?;
    Ok(KalmanSolution { l: dual.k.to_transposed(), dual })
}

/// Restates an `error` of the dual regulator in the terms of the filter.
fn translate_dual_error(error: Error) -> Error {
    let rename = |name: &'static str| match name {
        "Q" => "W",
        "R" => "V",
        other => other,
    };
    match error {
        Error::NotStabilisable { mode, .. } => Error::NotDetectable { mode },
        Error::NotFinite(name) => Error::NotFinite(rename(name)),
        Error::Shape { name, found, expected } => {
            Error::Shape { name: rename(name), found, expected }
        }
        Error::Property { name, property } => Error::Property { name: rename(name), property },
        other => other,
    }
}
