//! Readings that keep a controller unsaturated. They are derived from its program alone, so any units work.

use std::cell::Cell;

use rand::{Rng, RngExt};
use trimtab_runtime::Status;

use super::instrumented::{StepRecord, mark_lost_reading, run_instrumented};
use crate::export::{ControllerSpec, InputMetadata};

const UNSATURATED_STEP_COUNT: usize = 20;
/// The step at which the first reading is lost.
const LOST_READING_STEP: usize = 5;
/// The last steps multiply the perturbations by these, to reach the clamps too.
const FINAL_GAINS: [f32; 4] = [4.0, 16.0, 64.0, 256.0];
/// An input counts as saturated within this fraction of its range from a limit.
const LIMIT_MARGIN: f64 = 0.02;
/// Each search may run about this many operations of the program.
const MAX_SEARCH_OPERATIONS: u64 = 1 << 28;

/// Random perturbations of the readings that the controller itself predicts.
pub(super) fn generate_readings(controller: &ControllerSpec, rng: &mut dyn Rng) -> Vec<Vec<f32>> {
    let mut generator = ReadingGenerator {
        controller,
        state: controller.program.initial_state.to_vec(),
        remaining_runs: Cell::new(0),
    };
    let mut centre = generator.predict_readings(&vec![0.0; controller.metadata.measurements.len()]);
    if generator.count_saturated(&centre) > 0 {
        centre = generator.reduce_excess(centre);
    }
    let amplitudes = generator.find_amplitudes(&centre);
    let mut readings: Vec<Vec<f32>> = Vec::new();
    for step in 0..UNSATURATED_STEP_COUNT + FINAL_GAINS.len() {
        let mut y = match step.checked_sub(UNSATURATED_STEP_COUNT) {
            None => generator.choose_readings(&centre, &amplitudes, rng),
            Some(index) => perturb_readings(&centre, &amplitudes, FINAL_GAINS[index], rng),
        };
        if let Some(first) = y.first_mut().filter(|_| step == LOST_READING_STEP) {
            *first = f32::NAN;
        }
        generator.state = generator.run_step(&y).next_state;
        readings.push(y);
    }
    readings
}

fn perturb_readings(centre: &[f32], amplitudes: &[f32], gain: f32, rng: &mut dyn Rng) -> Vec<f32> {
    let perturb = |(y, amplitude): (&f32, &f32)| y + gain * amplitude * rng.random_range(-1.0..1.0);
    centre.iter().zip(amplitudes).map(perturb).collect()
}

fn offset_reading(y: &[f32], index: usize, offset: f32) -> Vec<f32> {
    let mut y = y.to_vec();
    y[index] += offset;
    y
}

fn is_near_limit(input: &InputMetadata, u: f32) -> bool {
    // An unbounded input has the limits of single precision.
    let width = Some(input.max - input.min).filter(|width| *width < 1e30).unwrap_or(0.0);
    (f64::from(u) - input.min).min(input.max - f64::from(u)) <= LIMIT_MARGIN * width
}

/// Whether the controller rejected a reading, or fell back.
fn is_rejected(record: &StepRecord) -> bool {
    record.status.0 & (Status::LOST_READING.0 | Status::FALLBACK.0) != 0
}

struct ReadingGenerator<'a> {
    controller: &'a ControllerSpec<'a>,
    state: Vec<f32>,
    /// The number of program runs left in the budget of the current search.
    remaining_runs: Cell<u64>,
}

impl ReadingGenerator<'_> {
    fn run_step(&self, y: &[f32]) -> StepRecord {
        self.remaining_runs.set(self.remaining_runs.get().saturating_sub(1));
        run_instrumented(self.controller, &self.state, y)
    }

    fn reset_budget(&self) {
        let operations = self.controller.program.step.count_operations();
        self.remaining_runs.set((MAX_SEARCH_OPERATIONS / operations.max(1)).clamp(32, 50_000));
    }

    fn has_budget(&self) -> bool {
        self.remaining_runs.get() > 0
    }

    /// The predictions that the controller would substitute for lost readings; `defaults` where it has no prediction.
    fn predict_readings(&self, defaults: &[f32]) -> Vec<f32> {
        let lost: Vec<_> = (0..defaults.len()).map(mark_lost_reading).collect();
        let predictions = self.run_step(&lost).predictions.into_iter().zip(defaults);
        predictions.map(|(prediction, default)| prediction.unwrap_or(*default)).collect()
    }

    /// The number of inputs that are near a limit or do not respond to `y`; one more than the input count if `y` is rejected.
    fn count_saturated(&self, y: &[f32]) -> usize {
        let nearby: Vec<_> = y.iter().map(|y| y + 1e-4 * y.abs().max(1.0)).collect();
        let record = self.run_step(y);
        let nearby_u = self.run_step(&nearby).u;
        let inputs = &self.controller.metadata.inputs;
        let is_saturated =
            |i: &usize| is_near_limit(&inputs[*i], record.u[*i]) || record.u[*i] == nearby_u[*i];
        if is_rejected(&record) {
            inputs.len() + 1
        } else {
            (0..inputs.len()).filter(is_saturated).count()
        }
    }

    fn compute_excess(&self, y: &[f32]) -> f64 {
        let record = self.run_step(y);
        if is_rejected(&record) { f64::INFINITY } else { record.excess }
    }

    /// Coordinate descent on `StepRecord::excess`, which still varies where `u` is saturated. The offsets are ±2⁻²⁰ to ±2²⁴.
    fn reduce_excess(&self, mut y: Vec<f32>) -> Vec<f32> {
        self.reset_budget();
        let offsets = (-20..=24)
            .rev()
            .flat_map(|exponent| [1.0, -1.0].map(|sign| sign * 2.0_f32.powi(exponent)));
        let mut excess = self.compute_excess(&y);
        loop {
            let previous_excess = excess;
            for index in 0..y.len() {
                let candidates = offsets.clone().take_while(|_| self.has_budget());
                let candidates = candidates.map(|offset| offset_reading(&y, index, offset));
                let scored =
                    candidates.map(|candidate| (self.compute_excess(&candidate), candidate));
                let best = scored.min_by(|a, b| a.0.total_cmp(&b.0));
                if let Some(better) = best.filter(|best| best.0 < excess) {
                    (excess, y) = better;
                }
            }
            if excess >= previous_excess {
                return y;
            }
        }
    }

    /// For each reading, an offset from `centre` that adds at most 0.1 to `StepRecord::excess`.
    fn find_amplitudes(&self, centre: &[f32]) -> Vec<f32> {
        self.reset_budget();
        let max_excess = self.compute_excess(centre) + 0.1;
        let find_amplitude = |(index, y): (usize, &f32)| {
            let max_amplitude = (y.abs() / 64.0).max(1.0);
            let is_small = |amplitude: &f32| {
                [*amplitude, -amplitude].into_iter().all(|offset| {
                    self.compute_excess(&offset_reading(centre, index, offset)) <= max_excess
                })
            };
            let amplitudes = (0..16).map(|power| max_amplitude / 4.0_f32.powi(power));
            amplitudes
                .take_while(|_| self.has_budget())
                .find(is_small)
                .unwrap_or(max_amplitude / 256.0)
        };
        centre.iter().enumerate().map(find_amplitude).collect()
    }

    /// Perturbs the current prediction and `centre` with decreasing gains, and returns the readings that saturate the fewest inputs.
    fn choose_readings(&self, centre: &[f32], amplitudes: &[f32], rng: &mut dyn Rng) -> Vec<f32> {
        let bases = [self.predict_readings(centre), centre.to_vec()];
        let mut best = (usize::MAX, Vec::new());
        for gain in [1.0, 0.25, 0.06, 0.015] {
            for base in &bases {
                let y = perturb_readings(base, amplitudes, gain, rng);
                match self.count_saturated(&y) {
                    0 => return y,
                    count if count < best.0 => best = (count, y),
                    _ => {}
                }
            }
        }
        best.1
    }
}
