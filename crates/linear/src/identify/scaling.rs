//! Conversion between a log's units and normalised signals, with mean 0 and standard deviation 1.

use super::record::count_rows;
use super::statistics::Moments;
use super::{DelayedSystem, InitialState, Record, System};
use crate::diagonal;

/// The moments by which the inputs and the outputs are normalised.
pub(super) struct Scaling {
    pub(super) inputs: Moments,
    pub(super) outputs: Moments,
}

impl Scaling {
    pub(super) fn measure(records: &[Record], initial_state: InitialState) -> Self {
        let (inputs, outputs): (Vec<_>, Vec<_>) = records.iter().map(|r| (&r.u, &r.y)).unzip();
        Self {
            inputs: Moments::measure(&inputs, initial_state),
            outputs: Moments::measure(&outputs, initial_state),
        }
    }

    pub(super) fn normalise(&self, record: &Record) -> Record {
        Record { u: self.inputs.normalise(&record.u), y: self.outputs.normalise(&record.y) }
    }

    /// Converts a `model` of normalised signals to the log's units, and scales each state to an RMS
    /// value of 1 on the normalised `records`.
    pub(super) fn denormalise_model(
        &self,
        model: DelayedSystem,
        records: &[Record],
        initial_state: InitialState,
    ) -> DelayedSystem {
        let DelayedSystem { core, taps } = model;
        let apply_taps = |record| super::delayed::apply_taps(&taps, record, initial_state);
        let records: Vec<_> = records.iter().map(apply_taps).collect();
        let state_scales = compute_state_scales(&core, &records, initial_state);
        let tap_scales: Vec<_> = taps.iter().map(|tap| self.inputs.deviations[tap.input]).collect();
        let invert =
            |scales: &[f64]| diagonal(&scales.iter().map(|s| s.recip()).collect::<Vec<_>>());
        let core = System {
            a: invert(&state_scales) * &core.a * diagonal(&state_scales),
            b: invert(&state_scales) * &core.b * invert(&tap_scales),
            c: diagonal(&self.outputs.deviations) * &core.c * diagonal(&state_scales),
            d: diagonal(&self.outputs.deviations) * &core.d * invert(&tap_scales),
        };
        DelayedSystem { core, taps }
    }
}

/// The RMS value of each state on `records`, or 1 if that is zero or not finite.
fn compute_state_scales(
    system: &System,
    records: &[Record],
    initial_state: InitialState,
) -> Vec<f64> {
    let mut squares = vec![0.0; system.a.nrows()];
    for record in records {
        let x0 = system.estimate_initial_state(record, initial_state);
        system.visit_steps(&x0, &record.u, |_, x, _| {
            squares.iter_mut().zip(x).for_each(|(sum, x)| *sum += x * x)
        });
    }
    let row_count = count_rows(records) as f64;
    let rms_values = squares.iter().map(|sum| (sum / row_count).sqrt());
    rms_values.map(|rms| if rms.is_normal() { rms } else { 1.0 }).collect()
}
