//! The guard around every controller: input limits, and a fallback on numerical faults or lost sensors.

use std::ops::Range;

use trimtab_graph::{Expr, Function, Status, create_constants};

use crate::{ControllerBuilder, Interval, PolicyWrapper, Problem, ProgramController};

/// The controller falls back after more than this many consecutive periods without any usable sensor reading.
const MAX_PERIODS_WITHOUT_READINGS: f64 = 10.0;

impl ControllerBuilder {
    /// Adds the guard to a law with the inputs `u`, and compiles it.
    ///
    /// The guard clamps the inputs. If an input or a state is not finite, or no reading has arrived for ten
    /// periods, the controller falls back: it outputs the trim input, and resets all its state but the clock.
    ///
    /// # Panics
    /// If `u` does not have one entry for each input, or the law has a policy slot.
    pub fn finish(self, u: &[Expr]) -> ProgramController {
        assert!(self.policy_slot.is_none(), "a law with a policy slot needs `into_policy_wrapper`");
        self.into_policy_wrapper(u).build_controller(|_| Vec::new())
    }

    /// Adds the guard of [`finish`](Self::finish) to a law that has a policy slot.
    ///
    /// # Panics
    /// If `u` does not have one entry for each input.
    pub fn into_policy_wrapper(mut self, u: &[Expr]) -> PolicyWrapper {
        assert_eq!(u.len(), self.input_limits.len(), "`u` needs one entry for each input");
        self.add_guard_flags(u);
        let u = self.apply_fallback(u);
        let bits = self.status_flags.iter().zip([1.0, 2.0, 4.0, 8.0]);
        let status = bits.map(|(flag, bit)| bit * flag).sum();
        self.assemble([u, vec![status]].concat())
    }

    /// A wrapper for training alone: it has no state and no guard, and the policy sees `observe(y)`.
    pub fn build_unguarded(
        problem: &Problem,
        observe: impl FnOnce(&[Expr]) -> Vec<Expr>,
        input_ranges: &[Interval],
    ) -> PolicyWrapper {
        let mut builder = Self::new(problem);
        let u = builder.add_policy_slot(observe(&builder.y), input_ranges);
        let clamp = |(limits, u): (&Interval, &Expr)| limits.to_single_precision().clamp(u);
        let u = builder.input_limits.iter().zip(&u).map(clamp).collect();
        builder.assemble(u)
    }

    fn add_guard_flags(&mut self, u: &[Expr]) {
        self.add_status_flag(Status::LOST_READING, &Expr::all(self.usable.clone()).not());
        let guarded = (0..self.next_state.len()).filter(|i| !is_in_any(&self.unguarded_ranges, *i));
        let is_finite = Expr::all_finite(guarded.map(|i| &self.next_state[i]).chain(u));
        self.add_status_flag(Status::FALLBACK, &is_finite.not());

        let missed_periods = self.add_persistent_state(&[0.0]);
        let has_reading = Expr::any(self.usable[..self.sensor_count].to_vec());
        let next = has_reading.select(0.0, &missed_periods[0] + 1.0);
        let has_timed_out = Expr::from(MAX_PERIODS_WITHOUT_READINGS).less(&next);
        self.add_status_flag(Status::FALLBACK, &has_timed_out);
        self.set_next_state(&missed_periods, &[next]);
    }

    /// Resets the state under a fallback, and returns the inputs that the controller outputs.
    fn apply_fallback(&mut self, u: &[Expr]) -> Vec<Expr> {
        let is_fallback = &self.status_flags[Status::FALLBACK.0.trailing_zeros() as usize];
        for (i, next) in self.next_state.iter_mut().enumerate() {
            if !is_in_any(&self.persistent_ranges, i) {
                *next = is_fallback.select(f64::from(self.initial_state[i]), &*next);
            }
        }
        let select_input = |((limits, u), fallback): ((&Interval, &Expr), Expr)| {
            limits.to_single_precision().clamp(&is_fallback.select(fallback, u))
        };
        let inputs = self.input_limits.iter().zip(u);
        inputs.zip(create_constants(&self.fallback_input)).map(select_input).collect()
    }

    /// The wrapper whose results are the next state, then `outputs`, then the diagnostics.
    fn assemble(self, outputs: Vec<Expr>) -> PolicyWrapper {
        let slot = self.policy_slot.unwrap_or_default();
        let (diagnostics, values): (Vec<_>, Vec<_>) = self.diagnostics.into_iter().unzip();
        let true_values = self.true_variation.iter().flat_map(|variation| variation.entries());
        let arguments = [self.state, self.raw_y, true_values.cloned().collect()].concat();
        PolicyWrapper {
            act: Function::new(slot.actions, [self.next_state, outputs, values].concat()),
            observe: Function::new(arguments, slot.observations),
            action_ranges: slot.action_ranges,
            initial_state: self.initial_state,
            input_count: self.input_limits.len(),
            is_privileged: self.true_variation.is_some(),
            diagnostics,
            lossless_variant: None,
        }
    }
}

fn is_in_any(ranges: &[Range<usize>], index: usize) -> bool {
    ranges.iter().any(|range| range.contains(&index))
}
