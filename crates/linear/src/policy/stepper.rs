//! Steps along noisy gradients, with momentum and an adaptive step length.

use crate::dense::inner_product;
use crate::{Error, Matrix};

/// The maximum number of step lengths that are tried for each gradient.
pub(super) const MAX_TRIALS: usize = 4;
/// The fraction of the previous step that is added to the next, if it decreased the cost significantly.
const MOMENTUM: f64 = 0.8;
/// A change of cost is significant at this many standard errors.
const SIGNIFICANCE_SIGMA: f64 = 2.0;

pub(super) struct Stepper {
    pub(super) length: f64,
    velocity: Option<Matrix>,
    previous_direction: Option<Matrix>,
}

/// The change of the cost over a step, measured on common seeds.
#[derive(Clone, Copy)]
pub(super) struct CostChange {
    pub(super) mean: f64,
    pub(super) standard_error: f64,
}

impl CostChange {
    pub(super) fn is_significant_decrease(self) -> bool {
        -self.mean > SIGNIFICANCE_SIGMA * self.standard_error
    }
}

impl Stepper {
    pub(super) fn new(length: f64) -> Self {
        Self { length, velocity: None, previous_direction: None }
    }

    /// Moves `k` along `−direction`, where the cost has this `slope` along `direction`.
    /// Returns `None`, and leaves `k` unchanged, if every trial increases the cost significantly.
    pub(super) fn take_step(
        &mut self,
        k: &mut Matrix,
        direction: Matrix,
        slope: f64,
        measure_change: &mut dyn FnMut(&Matrix) -> Result<CostChange, Error>,
    ) -> Result<Option<CostChange>, Error> {
        let previous = self.previous_direction.replace(direction.clone());
        let is_aligned =
            previous.is_some_and(|previous| inner_product(&previous, &direction) > 0.0);
        for _ in 0..MAX_TRIALS {
            let velocity = self.velocity.take();
            let mut step = &direction * -self.length;
            if let Some(velocity) = &velocity {
                step += velocity * MOMENTUM;
            }
            let change = measure_change(&(&*k + &step))?;
            if change.mean <= SIGNIFICANCE_SIGMA * change.standard_error {
                // If the change is not significant, aligned gradients indicate that the step is too short.
                self.length *= match change.is_significant_decrease() {
                    true if -change.mean > 0.5 * self.length * slope => 1.5,
                    true => 1.0,
                    false if is_aligned => 1.2,
                    false => 0.7,
                };
                *k += &step;
                self.velocity = change.is_significant_decrease().then_some(step);
                return Ok(Some(change));
            }
            self.length /= if velocity.is_some() { 1.5 } else { 2.5 };
        }
        Ok(None)
    }
}
