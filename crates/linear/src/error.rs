//! The errors of this crate, and the checks of arguments.

use std::fmt;

use crate::{Complex, InterruptCheck, Matrix};

/// An eigenvalue, with the formatting of error messages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mode(pub Complex);

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A part at the level of rounding errors is shown as zero.
        let round_part =
            |part: f64| if part.abs() < 1e-9 * self.0.norm().max(1e-3) { 0.0 } else { part as f32 };
        match (round_part(self.0.re), round_part(self.0.im.abs())) {
            (real, 0.0) => write!(formatter, "{real}"),
            (real, imaginary) => write!(formatter, "{real} ± {imaginary}i"),
        }
    }
}

/// The reason why a computation failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages name the fields")]
pub enum Error {
    #[error("{0} holds a NaN or an infinity")]
    NotFinite(&'static str),
    #[error("{name} is {}×{}, and must be {}×{}", found.0, found.1, expected.0, expected.1)]
    Shape { name: &'static str, found: (usize, usize), expected: (usize, usize) },
    /// A matrix lacks a property, such as "symmetric".
    #[error("{name} must be {property}")]
    Property { name: &'static str, property: &'static str },
    /// `state` is the zero-based index of the largest entry of the mode's left eigenvector.
    #[error("no input reaches the mode at {mode}, which does not decay")]
    NotStabilisable { mode: Mode, state: usize },
    #[error("no measurement shows the mode at {mode}, which does not decay")]
    NotDetectable { mode: Mode },
    #[error(
        "there is no stabilising solution: the mode at {mode} stays on the boundary of stability"
    )]
    OnBoundary { mode: Mode },
    #[error("the equation is singular, because A has the modes {0} and {1}")]
    SingularLyapunov(Mode, Mode),
    #[error("the first gain does not stabilise the plant: it leaves the mode at {mode}")]
    UnstableInitialGain { mode: Mode },
    #[error("no stabilising gain of this structure was found; the best leaves a mode at {mode}")]
    NoStabilisingGain { mode: Mode },
    #[error(
        "the problem is too ill-conditioned for double precision: the best residual was {residual:.1e}"
    )]
    Inaccurate { residual: f64 },
    #[error("{0}")]
    Unsupported(String),
    #[error("the eigenvalues did not converge")]
    Eigenvalues,
    #[error("interrupted")]
    Interrupted,
}

/// Holds the error of a caller's callback, so that the algorithm that calls it need not be generic.
pub(crate) struct CallbackError<E>(Option<E>);

impl<E: From<Error>> CallbackError<E> {
    pub(crate) fn new() -> Self {
        Self(None)
    }

    /// Stores the error of the callback's `result`, and aborts the algorithm with [`Error::Interrupted`].
    pub(crate) fn capture<T>(&mut self, result: Result<T, E>) -> Result<T, Error> {
        result.map_err(|error| {
            self.0 = Some(error);
            Error::Interrupted
        })
    }

    /// The algorithm's `result`, with the stored error if there is one.
    pub(crate) fn restore<T>(self, result: Result<T, Error>) -> Result<T, E> {
        result.map_err(|error| self.0.unwrap_or_else(|| error.into()))
    }
}

pub(crate) fn check_interrupted(interrupted: InterruptCheck) -> Result<(), Error> {
    if interrupted() { Err(Error::Interrupted) } else { Ok(()) }
}

/// Rejects a `matrix` that is empty, not square or not finite.
pub(crate) fn check_square(name: &'static str, matrix: &Matrix) -> Result<(), Error> {
    check_matrix(name, matrix, (matrix.nrows(), matrix.nrows()))
}

/// Rejects a `matrix` that is empty, does not have the `expected` shape, or is not finite.
pub(crate) fn check_matrix(
    name: &'static str,
    matrix: &Matrix,
    expected: (usize, usize),
) -> Result<(), Error> {
    let found = matrix.shape();
    let expected = (expected.0.max(1), expected.1.max(1));
    if found != expected {
        return Err(Error::Shape { name, found, expected });
    }
    if matrix.is_all_finite() { Ok(()) } else { Err(Error::NotFinite(name)) }
}

impl From<Error> for trimtab_support::Error {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        let help = get_help(&error).to_owned();
        match error {
            Error::Interrupted => Self::Interrupted,
            Error::NoStabilisingGain { .. } | Error::Inaccurate { .. } | Error::Eigenvalues => {
                Self::Failed { message, help }
            }
            _ => Self::Input { message, help },
        }
    }
}

fn get_help(error: &Error) -> &'static str {
    match error {
        Error::Shape { .. } => {
            "with n states, m inputs and p outputs, A and Q are n×n, B and the cross term S n×m, R m×m, C p×n, and a gain m×n or m×p"
        }
        Error::NotStabilisable { .. } => {
            "check A, B and the time domain; or add an input that makes the mode controllable"
        }
        Error::NotDetectable { .. } => {
            "check A, C and the time domain; or add a measurement that makes the mode observable"
        }
        Error::OnBoundary { .. } => {
            "give that mode a positive weight in Q, or for a filter some noise in W"
        }
        Error::SingularLyapunov(..) => {
            "no two modes may sum to 0, or in discrete time multiply to 1"
        }
        Error::UnstableInitialGain { .. } => {
            "feedback is u = −Kx; omit K0 to search for a stabilising gain"
        }
        Error::NoStabilisingGain { .. } => {
            "try more starts, give a stabilising K0, or free more entries; there may be no such gain"
        }
        Error::Inaccurate { .. } | Error::Eigenvalues => {
            "a mode may be nearly uncontrollable, or nearly on the stability boundary"
        }
        Error::Property { name: "the cost", .. } => {
            "give each state and input a positive weight in `Q` or `R`"
        }
        Error::Unsupported(_) => "see the manual for what each method takes",
        _ => "check that matrix",
    }
}
