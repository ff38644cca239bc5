//! The record of one episode, instant by instant.

use trimtab_graph::Batch;

use super::episodes::Episodes;
use crate::{Controller, Diagnostic, Outcome, PlantSample, ProgramController, Seed, Simulator};

/// One control instant of a [`Trace`].
#[derive(Clone, Debug)]
pub struct Sample {
    /// The true state.
    pub x: Vec<f32>,
    /// The input that the controller requested.
    pub u: Vec<f32>,
    /// The measurements that the controller received.
    pub y: Vec<f32>,
    /// The commands.
    pub c: Vec<f32>,
    /// See [`BatchController::get_diagnostics`](crate::BatchController::get_diagnostics).
    pub diagnostics: Vec<f32>,
    /// The true value of each entry of a [`Variation`](crate::Variation).
    pub truth: Vec<f32>,
}

/// One episode in full.
#[derive(Clone, Debug)]
pub struct Trace {
    /// The plant that was drawn for the episode.
    pub draw: PlantSample,
    /// A sample for each instant, including the last unless the episode diverged.
    pub samples: Vec<Sample>,
    /// How the episode ended.
    pub outcome: Outcome,
}

impl Simulator {
    /// Runs one episode exactly as [`run_episodes`](Self::run_episodes) does, and records it.
    pub fn trace_episode(&self, controller: &dyn Controller, seed: Seed, episode: u64) -> Trace {
        let mut episodes = Episodes::for_controller(self, controller, 1);
        let mut controller = controller.start_batch(1);
        controller.reset(0);
        let draw = episodes.begin_in_rotation(0, seed, episode);
        let mut u = Batch::zeros(self.input_scales.len(), 1);
        let mut samples = Vec::new();
        let mut record_step = |episodes: &mut Episodes, u: &mut Batch| {
            episodes.measure();
            controller.step(&episodes.y, u);
            let exact = episodes.measure_exactly(0);
            let (y, truth) = exact.split_at(self.measurement_count);
            samples.push(Sample {
                x: episodes.state.variables.lane(0).take(self.states.len()).collect(),
                u: u.lane(0).collect(),
                y: episodes.y.lane(0).collect(),
                c: y[y.len() - self.commands.len()..].to_vec(),
                diagnostics: controller.get_diagnostics(0),
                truth: truth.to_vec(),
            });
        };
        let outcome = loop {
            record_step(&mut episodes, &mut u);
            episodes.advance(&u);
            if let Some(outcome) = episodes.get_outcome(0) {
                break outcome;
            }
        };
        if outcome != Outcome::Diverged {
            record_step(&mut episodes, &mut u);
        }
        Trace { draw, samples, outcome }
    }
}

impl ProgramController {
    /// The value of `diagnostic` in each of the `samples`, if this controller exposes it.
    pub fn get_diagnostic_series(
        &self,
        diagnostic: Diagnostic,
        samples: &[Sample],
    ) -> Option<Vec<f64>> {
        let index = 1 + self.diagnostics.iter().position(|exposed| *exposed == diagnostic)?;
        Some(samples.iter().map(|sample| sample.diagnostics[index].into()).collect())
    }
}
