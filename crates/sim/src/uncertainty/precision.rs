//! Which states need compensated summation, and how much noise rounding adds to the measurements.
//!
//! In single precision, a step drops any increment under half a unit in the last place of the state:
//! 0.004 Pa at 1 bar. A compensated value has a low part that accumulates such increments.

use trimtab_graph::Expr;

use crate::model::plant::find_quaternion_offsets;
use crate::{Conditions, Interval, Problem, UNLIMITED};

/// The typical rounding error, relative to the rounded value.
const RELATIVE_ROUNDING_ERROR: f64 = f32::EPSILON as f64 / 4.0;
/// The largest sum of dropped increments that is accepted, as a fraction of a state's scale.
const MAX_RELATIVE_LOSS: f64 = 1e-3;
/// A state whose magnitude is this multiple of its scale has lost three bits to its offset.
const MAX_RELATIVE_OFFSET: f64 = 8.0;

fn get_magnitude(range: Interval) -> f64 {
    range.min.abs().max(range.max.abs())
}

impl Problem {
    /// Whether each state needs compensated summation when a period takes `substeps` steps.
    pub fn find_compensated_states(&self, substeps: u32) -> Vec<bool> {
        let step_count = f64::from(self.task.steps) * f64::from(substeps);
        let scales = self.compute_state_scales();
        let needs_low_part = |(i, start): (usize, Interval)| {
            let offset = (get_magnitude(start.including(self.trim.x[i])) / scales[i]).max(1.0);
            offset > MAX_RELATIVE_OFFSET
                || offset * step_count * RELATIVE_ROUNDING_ERROR > MAX_RELATIVE_LOSS
        };
        let mut is_compensated: Vec<_> =
            self.get_start_ranges().into_iter().enumerate().map(needs_low_part).collect();
        // Normalising a quaternion rounds it in any case.
        for offset in find_quaternion_offsets(&self.plant.states) {
            is_compensated[offset..offset + 4].fill(false);
        }
        is_compensated
    }

    /// Whether each actuator position needs compensated summation under any of `conditions`, when a period takes
    /// `substeps` steps. Empty if the actuators have no positions.
    pub fn find_compensated_positions(
        &self,
        conditions: &[Conditions],
        substeps: u32,
    ) -> Vec<bool> {
        if !conditions.iter().any(Conditions::has_actuator_state) {
            return Vec::new();
        }
        let h = self.plant.period / f64::from(substeps);
        let needs_low_part = |(i, limits): (usize, Interval)| {
            conditions.iter().any(|Conditions { ranges, .. }| {
                let slew_time = limits.width() / ranges.rate_limit[i].min.min(UNLIMITED);
                let step_count = ranges.lag[i].max.max(slew_time) / h;
                let offset = get_magnitude(limits) / limits.width();
                offset * step_count * RELATIVE_ROUNDING_ERROR > MAX_RELATIVE_LOSS / 100.0
            })
        };
        self.plant.input_limits().into_iter().enumerate().map(needs_low_part).collect()
    }

    /// The state `x`, with a low part of zero added wherever a controller's model needs one.
    pub fn compensate(&self, x: &[Expr]) -> Vec<Expr> {
        let add_low_part = |(x, needs_low_part): (&Expr, bool)| {
            if needs_low_part && !x.is_compensated() {
                Expr::compensated(x, 0.0)
            } else {
                x.clone()
            }
        };
        x.iter().zip(self.find_compensated_states(self.coarse_substeps)).map(add_low_part).collect()
    }

    /// The standard deviation that quantisers and single precision add to each measurement.
    pub fn estimate_quantisation_noise(&self) -> Vec<f64> {
        const SAMPLE_COUNT: usize = 256;
        // Without widening the initial ranges, a state with a fixed initial value would always sample the same quantisation error.
        let errors = self.with_widened_start().sample_formulas(SAMPLE_COUNT, |point| {
            let exact = point.evaluate(self.plant.get_exact_sensors());
            let smoothed = point.evaluate(&self.plant.sensors);
            exact.iter().zip(smoothed).map(|(exact, smoothed)| exact - smoothed).collect()
        });
        let rows = errors.row_iter().zip(self.compute_typical_measurements());
        rows.map(|(row, typical_value)| {
            let squares = row.iter().filter(|error| error.is_finite()).map(|error| error * error);
            let deviation = (squares.sum::<f64>() / SAMPLE_COUNT as f64).sqrt();
            deviation.hypot(RELATIVE_ROUNDING_ERROR * typical_value)
        })
        .collect()
    }
}
