//! The test vectors that an export replays on its target.

mod instrumented;
mod readings;

pub(super) use instrumented::get_layer_registers;
use instrumented::{add_to_checksum, run_instrumented};
use serde::Serialize;
use trimtab_support::Result;
use trimtab_support::validate::check_count;

use super::ControllerSpec;
use super::syntax::Language;

const MAX_STEP_COUNT: usize = 256;

/// The source of the measurements in an export's self-test.
pub enum SelfTestReadings<'a> {
    /// `y` at consecutive steps, of which the first 256 are used.
    Recorded(Vec<Vec<f32>>),
    /// Perturbations from this generator, sized so that they leave the controller unsaturated.
    Generated(&'a mut dyn rand::Rng),
}

/// Consecutive steps from a reset. Each field has an entry for each step.
#[derive(Default, Serialize)]
pub(super) struct SelfTest {
    y: Vec<Vec<f32>>,
    u: Vec<Vec<f32>>,
    status: Vec<u32>,
    /// Covers each layer's outputs and then the next state, to detect a fault that does not reach `u`.
    #[serde(skip)]
    checksums: Vec<u32>,
}

impl SelfTest {
    /// Runs the interpreter on `readings` and records its results.
    pub(super) fn record(controller: &ControllerSpec, readings: SelfTestReadings) -> Result<Self> {
        let readings = match readings {
            SelfTestReadings::Recorded(readings) => readings,
            SelfTestReadings::Generated(rng) => readings::generate_readings(controller, rng),
        };
        let mut test = Self::default();
        let mut state = controller.program.initial_state.to_vec();
        for y in readings.into_iter().take(MAX_STEP_COUNT) {
            check_count("readings in a step", y.len(), controller.metadata.measurements.len())?;
            let record = run_instrumented(controller, &state, &y);
            state = record.next_state;
            test.y.push(y);
            test.u.push(record.u);
            test.status.push(record.status.0);
            test.checksums.push(add_to_checksum(record.layer_checksum, &state));
        }
        Ok(test)
    }

    pub(super) fn step_count(&self) -> usize {
        self.y.len()
    }

    /// The table `RECORDED`: for each step, the bits of `y` and of `u`, the status and the checksum.
    pub(super) fn format_table(&self, language: Language) -> String {
        let encode_step = |step: usize| {
            let bits = self.y[step].iter().chain(&self.u[step]).map(|value| value.to_bits());
            bits.chain([self.status[step], self.checksums[step]])
        };
        let words: Vec<_> = (0..self.step_count()).flat_map(encode_step).collect();
        language.format_word_table("RECORDED", &words)
    }
}
