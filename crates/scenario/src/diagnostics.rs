//! Messages for a [`ProblemError`], with the names and the line of the user's file.

use std::ops::Range;

use trimtab_sim::ProblemError;
use trimtab_support::{Error, Location, format_significant};

use crate::schema;
use crate::source::Source;

/// The parts of an [`Error::Scenario`], which can be stored and cloned.
#[derive(Clone)]
pub(crate) struct LocatedError {
    location: Location,
    message: String,
    help: &'static str,
}

impl LocatedError {
    pub(crate) fn to_error(&self) -> Error {
        self.location.clone().into_error(&self.message, self.help)
    }
}

/// Describes `error` at `span` or, for `None`, at the state or input that it concerns.
pub(crate) fn describe_problem_error(
    source: &Source,
    plant: &schema::Plant,
    error: &ProblemError,
    span: Option<Range<usize>>,
) -> LocatedError {
    let key = match *error {
        ProblemError::NoTrim { state, .. }
        | ProblemError::NotSmooth { state }
        | ProblemError::NotStabilisable { state }
        | ProblemError::NotFinite { state }
        | ProblemError::WrongStateReconstruction { state } => {
            plant.states.get_ref().keys().nth(state)
        }
        ProblemError::TrimOutsideLimits { input, .. } => plant.inputs.get_ref().keys().nth(input),
        ProblemError::Aliased { .. }
        | ProblemError::PeriodTooLong { .. }
        | ProblemError::Riccati(_) => None,
    };
    let span = span.unwrap_or(key.map_or(plant.states.span(), |key| key.span()));
    let message = format_message(error, key.map_or("", |key| key.get_ref()));
    LocatedError { location: source.get_location(span), message, help: get_help(error) }
}

/// The message for `error`, whose state or input is called `name`.
fn format_message(error: &ProblemError, name: &str) -> String {
    match *error {
        ProblemError::NoTrim { rate, .. } => format!(
            "the search found no trim: at its best point, `{name}` keeps changing, at {} per second",
            format_significant(rate)
        ),
        ProblemError::TrimOutsideLimits { needed, .. } => format!(
            "the search found no trim within its limits: at the nearest equilibrium, `{name}` would have to be {}",
            format_significant(needed)
        ),
        ProblemError::NotSmooth { .. } => {
            format!("the equation of `{name}` has no finite slope at the trim")
        }
        ProblemError::NotStabilisable { .. } => {
            format!("the plant cannot be stabilised: at the trim, no input can bring `{name}` back")
        }
        ProblemError::Aliased { cycle } => format!(
            "at this `period`, the inputs cannot damp an oscillation with a cycle of {} s",
            format_significant(cycle)
        ),
        ProblemError::PeriodTooLong { time_constant } => format!(
            "`period` is far too long: the plant has an unstable mode with a time constant of {} s",
            format_significant(time_constant)
        ),
        ProblemError::Riccati(_) => error.to_string(),
        ProblemError::NotFinite { .. } => {
            format!("`{name}` is NaN or infinite one period after some starts")
        }
        ProblemError::WrongStateReconstruction { .. } => {
            format!("the `from` formula of `{name}` does not reconstruct that state")
        }
    }
}

fn get_help(error: &ProblemError) -> &'static str {
    match error {
        ProblemError::NoTrim { .. } => {
            "check this equation and the given `trim` values, or give the states a `start` near an equilibrium"
        }
        ProblemError::TrimOutsideLimits { .. } => {
            "widen the limits, check the parameters, or choose another `trim`"
        }
        ProblemError::NotSmooth { .. } => {
            "give the states `trim` values away from roots of zero and divisions by zero"
        }
        ProblemError::NotStabilisable { .. } => {
            "check that an input reaches this equation, directly or through other states, with a slope that is not zero at the trim (a dead zone has none; write stiction with `sign`); make a constant a parameter"
        }
        ProblemError::Aliased { .. } => "shorten `period` to well under half of that cycle",
        ProblemError::PeriodTooLong { .. } => "shorten `period` to a fraction of that time",
        ProblemError::Riccati(_) => {
            "shorten `period`, or remove states that the inputs can barely move"
        }
        ProblemError::NotFinite { .. } => {
            "keep `start` and the inputs away from divisions by zero and roots of negative numbers; if this state is thousands of times faster than the period, replace it by its steady value"
        }
        ProblemError::WrongStateReconstruction { .. } => {
            "it must invert the formulas of [plant.measurements]"
        }
    }
}
