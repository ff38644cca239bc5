//! A controller that is a compiled program.

use std::sync::Arc;

use trimtab_graph::{Batch, BatchEvaluator, Compiled, Status, step_vectorised};

use super::{BatchController, Controller};

/// Up to this many lanes, one evaluation for each lane is faster than a mostly empty block of SIMD lanes.
const MAX_SCALAR_LANES: usize = 4;

/// A controller that is a program, and so can be saved, served and exported.
#[derive(Clone, Debug, PartialEq)]
pub struct ProgramController {
    /// The state after a reset.
    pub initial_state: Vec<f32>,
    /// `(state, y) → (state, u, status, diagnostics)`.
    pub step: Arc<Compiled>,
    /// The length of `u`.
    pub input_count: usize,
    /// See [`Controller::is_privileged`].
    pub is_privileged: bool,
    /// The meaning of each result after the status. A controller file does not store this.
    pub diagnostics: Vec<Diagnostic>,
}

/// An internal value that a controller exposes for reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Diagnostic {
    /// The estimate of the entry of a [`Variation`](crate::Variation) with this index.
    Estimate(usize),
    /// The variance of that estimate, divided by its initial variance.
    VarianceRatio(usize),
    /// The entry of `Θ̂` in this row and column.
    Gain(usize, usize),
    /// This entry of the regressor `Φ`.
    Regressor(usize),
}

impl ProgramController {
    /// Takes one step of a single episode. `memory` holds the program's registers, with the state first.
    pub fn step_one_lane(&self, memory: &mut [f32], y: &[f32], u: &mut [f32]) -> Status {
        step_vectorised(&self.to_runtime(), memory, y, u)
    }

    /// This controller in the form that the firmware's evaluator takes.
    pub fn to_runtime(&self) -> trimtab_runtime::Controller<'_> {
        trimtab_runtime::Controller { initial_state: &self.initial_state, step: self.step.as_f32() }
    }

    /// The registers of the status and of the diagnostics.
    pub fn get_diagnostic_registers(&self) -> &[u32] {
        &self.step.output_registers()[self.initial_state.len() + self.input_count..]
    }
}

impl Controller for ProgramController {
    fn is_privileged(&self) -> bool {
        self.is_privileged
    }

    fn start_batch(&self, lane_count: usize) -> Box<dyn BatchController + '_> {
        if lane_count <= MAX_SCALAR_LANES {
            let memory = vec![0.0; self.step.as_f32().register_count as usize];
            return Box::new(ScalarBatch {
                controller: self,
                memories: vec![memory; lane_count],
                statuses: vec![Status(0); lane_count],
                y: Vec::new(),
                u: vec![0.0; self.input_count],
            });
        }
        let state = Batch::zeros(self.initial_state.len(), lane_count);
        Box::new(VectorBatch {
            controller: self,
            evaluator: BatchEvaluator::new(&self.step),
            diagnostics: Batch::zeros(self.get_diagnostic_registers().len(), lane_count),
            next_state: state.clone(),
            state,
        })
    }
}

/// Evaluates all lanes together, with SIMD across the lanes.
struct VectorBatch<'a> {
    controller: &'a ProgramController,
    evaluator: BatchEvaluator,
    state: Batch,
    next_state: Batch,
    /// The status, followed by the diagnostics.
    diagnostics: Batch,
}

impl BatchController for VectorBatch<'_> {
    fn reset(&mut self, lane: usize) {
        self.state.set_lane(lane, self.controller.initial_state.iter().copied());
    }

    fn step(&mut self, y: &Batch, u: &mut Batch) {
        let outputs = &mut [&mut self.next_state, u, &mut self.diagnostics];
        self.evaluator.run(&[&self.state, y], outputs);
        std::mem::swap(&mut self.state, &mut self.next_state);
    }

    fn get_diagnostics(&self, lane: usize) -> Vec<f32> {
        self.diagnostics.lane(lane).collect()
    }
}

/// Evaluates one lane at a time. The results equal those of [`VectorBatch`] bit for bit.
struct ScalarBatch<'a> {
    controller: &'a ProgramController,
    /// The registers of each lane.
    memories: Vec<Vec<f32>>,
    statuses: Vec<Status>,
    y: Vec<f32>,
    u: Vec<f32>,
}

impl BatchController for ScalarBatch<'_> {
    fn reset(&mut self, lane: usize) {
        self.controller.to_runtime().reset(&mut self.memories[lane]);
    }

    fn step(&mut self, y: &Batch, u: &mut Batch) {
        for (lane, memory) in self.memories.iter_mut().enumerate() {
            self.y.clear();
            self.y.extend(y.lane(lane));
            self.statuses[lane] = self.controller.step_one_lane(memory, &self.y, &mut self.u);
            u.set_lane(lane, self.u.iter().copied());
        }
    }

    fn get_diagnostics(&self, lane: usize) -> Vec<f32> {
        let registers = self.controller.get_diagnostic_registers()[1..].iter();
        let values = registers.map(|register| self.memories[lane][*register as usize]);
        [self.statuses[lane].0 as f32].into_iter().chain(values).collect()
    }
}
