//! Simulates a model over windows of a log.

use std::ops::Range;

use trimtab_support::Monitor;

use super::{Model, Segment, Span};

/// A span of the log that is simulated from a separate initial state.
#[derive(Clone)]
pub(super) struct Window {
    pub(super) span: Span,
    /// The variables of this window alone: the state at its first row, followed by the input before
    /// the segment if that still affects the actuators.
    pub(super) locals: Vec<f64>,
}

/// A model and a log.
#[derive(Clone, Copy)]
pub(super) struct Simulator<'a> {
    pub(super) model: &'a Model,
    pub(super) segments: &'a [Segment],
    /// An interrupted simulation ends early, and its caller must discard the result.
    pub(super) monitor: &'a dyn Monitor,
}

impl Simulator<'_> {
    /// A window over `span`, with an initial guess of its local variables.
    pub(super) fn create_window(&self, span: Span) -> Window {
        let outputs = self.segments[span.segment].outputs.row(span.rows.start);
        let mut locals = (self.model.guess_state)(&outputs.iter().copied().collect::<Vec<_>>());
        if span.rows.start * self.model.steps_per_row < self.model.memory_steps {
            locals.extend(&self.model.trim_inputs);
        }
        Window { span, locals }
    }

    /// The actuator positions at the start of each window. They follow from the logged inputs alone,
    /// and are empty for a window that also depends on the input before its segment.
    pub(super) fn compute_positions(&self, windows: &[Window], unknowns: &[f64]) -> Vec<Vec<f64>> {
        let model = self.model;
        // The simulation continues from the previous window if their warm-up intervals overlap.
        let mut current_segment = None;
        let mut current_step = 0;
        let mut positions = Vec::new();
        let advance_to = |Window { span, .. }: &Window| {
            let segment = &self.segments[span.segment];
            let end_step = span.rows.start * model.steps_per_row;
            let warm_up_step = end_step.checked_sub(model.memory_steps);
            let Some(warm_up_step) = warm_up_step.filter(|_| model.has_actuator_state) else {
                return Vec::new();
            };
            let inputs: Vec<_> = self.iter_inputs(segment, warm_up_step).collect();
            if current_segment != Some(span.segment) || current_step < warm_up_step {
                current_segment = Some(span.segment);
                current_step = warm_up_step;
                positions.clone_from(&inputs);
            }
            positions =
                self.run_actuators(segment, current_step..end_step, &positions, unknowns, &inputs);
            current_step = end_step;
            positions.clone()
        };
        windows.iter().map(advance_to).collect()
    }

    /// The output errors over `span` in row-major order. `positions` come from
    /// [`compute_positions`](Self::compute_positions).
    pub(super) fn compute_errors(
        &self,
        span: &Span,
        locals: &[f64],
        unknowns: &[f64],
        positions: &[f64],
    ) -> Vec<f64> {
        let model = self.model;
        let segment = &self.segments[span.segment];
        let (x, prior_input) = locals.split_at(model.state_scales.len());
        let first_step = span.rows.start * model.steps_per_row;
        let mut arguments = x.to_vec();
        if model.has_actuator_state && !prior_input.is_empty() {
            arguments.extend(self.run_actuators(
                segment,
                0..first_step,
                prior_input,
                unknowns,
                prior_input,
            ));
        } else {
            arguments.extend(positions);
        }
        let state_count = arguments.len();
        let mut errors = Vec::new();
        let steps = first_step..=(span.rows.end - 1) * model.steps_per_row;
        for step in steps.take_while(|_| !self.monitor.interrupted()) {
            let row = step / model.steps_per_row;
            arguments.truncate(state_count);
            arguments.extend(unknowns);
            self.append_history(&mut arguments, segment, step, prior_input);
            arguments.push(segment.start_time + step as f64 * model.period);
            arguments.extend(segment.inputs.row(row).iter().skip(model.trim_inputs.len()));
            arguments.extend(segment.outputs.row(row).iter());
            let results = (model.step)(&arguments);
            arguments[..state_count].copy_from_slice(&results[..state_count]);
            if step.is_multiple_of(model.steps_per_row) {
                errors.extend(&results[state_count..]);
            }
        }
        errors.resize(span.rows.len() * segment.outputs.ncols(), f64::NAN);
        errors
    }

    /// The actuator positions after `steps`.
    fn run_actuators(
        &self,
        segment: &Segment,
        steps: Range<usize>,
        initial_positions: &[f64],
        unknowns: &[f64],
        prior_input: &[f64],
    ) -> Vec<f64> {
        let mut positions = initial_positions.to_vec();
        for step in steps.take_while(|_| !self.monitor.interrupted()) {
            let mut arguments = positions;
            arguments.extend(unknowns);
            self.append_history(&mut arguments, segment, step, prior_input);
            positions = (self.model.advance_actuators)(&arguments);
        }
        positions
    }

    /// The plant's inputs at `step`, without the commands.
    fn iter_inputs<'s>(
        &self,
        segment: &'s Segment,
        step: usize,
    ) -> impl Iterator<Item = f64> + use<'s> {
        segment
            .inputs
            .row(step / self.model.steps_per_row)
            .iter()
            .take(self.model.trim_inputs.len())
            .copied()
    }

    /// Appends the input at `step`, and the `delay_steps` inputs before it.
    fn append_history(
        &self,
        arguments: &mut Vec<f64>,
        segment: &Segment,
        step: usize,
        prior_input: &[f64],
    ) {
        for age in 0..=self.model.delay_steps {
            match step.checked_sub(age) {
                Some(step) => arguments.extend(self.iter_inputs(segment, step)),
                None => arguments.extend(prior_input),
            }
        }
    }
}
