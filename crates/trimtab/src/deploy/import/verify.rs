//! Verification of an imported controller against actions recorded from the original policy.

use std::path::Path;

use trimtab_linear::to_nested_rows;

use super::compute_working_range;
use crate::{Actuator, Controller, Error, Interval, Result, format_significant};
use trimtab_data::arrays::Arrays;
use trimtab_support::validate::{check_count, check_tolerance};

const DEFAULT_TOLERANCE: f64 = 1e-4;

/// Consecutive observations, each with the action that the original policy computed from it.
#[derive(Clone, Debug, PartialEq)]
pub struct RecordedPairs {
    /// The raw observations, before any normalisation.
    pub observations: Vec<Vec<f64>>,
    /// The actions, in the actuators' units.
    pub actions: Vec<Vec<f64>>,
}

impl RecordedPairs {
    /// Reads `observations` and `actions`, a row for each step, from a JSON or `.npz` file.
    ///
    /// # Errors
    /// If one of these arrays is missing or is not numeric.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let arrays = Arrays::load(path.as_ref())?;
        Ok(Self {
            observations: to_nested_rows(&arrays.require_matrix("observations")?),
            actions: to_nested_rows(&arrays.require_matrix("actions")?),
        })
    }
}

/// `tolerance`, validated, or the default.
pub(in crate::deploy) fn resolve_tolerance(tolerance: Option<f64>) -> Result<f64> {
    let tolerance = tolerance.unwrap_or(DEFAULT_TOLERANCE);
    check_tolerance(tolerance).map(|()| tolerance)
}

impl Actuator {
    /// The magnitude that a relative tolerance multiplies: half the input's range, or `|command|` if larger.
    pub(in crate::deploy) fn compute_error_scale(&self, command: f64) -> f64 {
        (compute_working_range(Interval { min: self.min, max: self.max }).width() / 2.0)
            .max(command.abs())
    }
}

impl Controller {
    /// Replays the observations through a reset copy, and returns the largest error of an action.
    ///
    /// The `tolerance`, 10⁻⁴ by default, is a fraction of half an input's range, or of the action if that is larger.
    ///
    /// # Errors
    /// [`Error::Failed`] at the first action whose error exceeds it; [`Error::Input`] if the sizes do not fit.
    pub fn verify(&self, pairs: &RecordedPairs, tolerance: Option<f64>) -> Result<f64> {
        let tolerance = resolve_tolerance(tolerance)?;
        check_count("recorded actions", pairs.actions.len(), pairs.observations.len())?;
        if pairs.actions.is_empty() {
            return Err(Error::input(
                "there are no pairs to verify against",
                "record at least one",
            ));
        }
        let mut controller = self.clone();
        let mut max_error = 0.0_f64;
        controller.reset();
        for (number, (y, recorded)) in (1..).zip(pairs.observations.iter().zip(&pairs.actions)) {
            let (u, _) =
                controller.step(&y.iter().map(|value| *value as f32).collect::<Vec<_>>())?;
            check_count("numbers in each recorded action", recorded.len(), u.len())?;
            for ((u, recorded), input) in u.iter().zip(recorded).zip(&self.description().inputs) {
                let error = (f64::from(*u) - recorded).abs();

                if !error.is_finite() || error > tolerance * input.compute_error_scale(*recorded) {
                    return Err(Error::Failed {
                        message: format!(
                            "the controller does not match pair {number}: it gives {} = {u}, which is {} from the recorded {}",
                            input.name,
                            format_significant(error),
                            *recorded as f32,
                        ),
                        help: "check the normaliser, the limits, whether the actions are `scaled` or `raw`, and that they were recorded without exploration".to_owned(),
                    });
                }
                max_error = max_error.max(error);
            }
        }
        Ok(max_error)
    }
}
