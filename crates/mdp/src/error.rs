//! The error type.

use crate::InterruptCheck;

/// The remedy for [`Error::Unbounded`].
pub const UNBOUNDED_HELP: &str =
    "give a discount under 1, or make every episode end in a state with zero reward";

/// An invalid process, or a failed computation.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages describe the fields")]
pub enum Error {
    /// The probabilities or the reward of one pair are invalid.
    #[error("for state {state} and action {action}, {reason}")]
    InvalidPair { state: usize, action: usize, reason: String },
    /// The discount is outside [0, 1].
    #[error("the discount is {0}, and must be from 0 to 1")]
    InvalidDiscount(f64),
    /// An undiscounted value does not exist.
    #[error(
        "at a discount of 1 the total reward is unbounded or undefined: from state {state}, {reason}"
    )]
    Unbounded { state: usize, reason: &'static str },
    /// A list has the wrong length.
    #[error("{name} has {actual} entries, and must have {expected}")]
    LengthMismatch { name: &'static str, actual: usize, expected: usize },
    /// Any other invalid input.
    #[error("{0}")]
    InvalidInput(String),
    /// An iterative linear solver reached its iteration limit.
    #[error(
        "policy evaluation did not converge: after {iterations} iterations the error bound is {error_bound:.1e}"
    )]
    NotConverged { iterations: usize, error_bound: f64 },
    /// The [`InterruptCheck`] returned true.
    #[error("interrupted")]
    Interrupted,
}

pub(crate) fn check_length(
    name: &'static str,
    actual: usize,
    expected: usize,
) -> Result<(), Error> {
    if actual == expected { Ok(()) } else { Err(Error::LengthMismatch { name, actual, expected }) }
}

pub(crate) fn check_interrupted(interrupted: InterruptCheck) -> Result<(), Error> {
    if interrupted() { Err(Error::Interrupted) } else { Ok(()) }
}

impl From<Error> for trimtab_support::Error {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::Interrupted => Self::Interrupted,
            Error::NotConverged { .. } => {
                Self::Failed { message, help: "try a smaller discount".to_owned() }
            }
            Error::Unbounded { .. } => Self::input(message, UNBOUNDED_HELP),
            _ => Self::input(
                message,
                "see docs/guides/mdp.md for the input format and each method's options",
            ),
        }
    }
}
