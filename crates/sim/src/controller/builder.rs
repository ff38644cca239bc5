//! The builder in which a control law is written as expressions.

use std::f64::consts::TAU;
use std::ops::Range;

use trimtab_graph::{Expr, Status, create_symbols, split_for_storage};

use crate::model::plant::align_quaternion;
use crate::{Diagnostic, Interval, Plant, Point, Problem, ProgramController, Variation};

/// A reading is rejected above this multiple of its typical magnitude.
const MAX_READING_RATIO: f64 = 1e3;
/// An angle may have any number of turns, until single precision resolves it to only half a radian.
const MAX_ANGLE: f64 = 4_194_304.0;

/// A controller under construction: declare its state, compute its inputs, set its next state, and [`finish`](Self::finish).
pub struct ControllerBuilder {
    pub(super) input_limits: Vec<Interval>,
    pub(super) fallback_input: Vec<f64>,
    period: f64,
    /// The number of leading measurements that come from sensors. The others are commands.
    pub(super) sensor_count: usize,
    /// The index of the first measurement of each quaternion.
    quaternion_offsets: Vec<usize>,
    /// The symbols of the measurements.
    pub(super) raw_y: Vec<Expr>,
    /// The measurements, with each angle reduced to within one turn of its trim.
    pub(super) y: Vec<Expr>,
    pub(super) usable: Vec<Expr>,
    /// The symbols of the true plant; `None` unless the controller is privileged.
    pub(super) true_variation: Option<Variation<Expr>>,
    pub(super) state: Vec<Expr>,
    pub(super) initial_state: Vec<f32>,
    pub(super) next_state: Vec<Expr>,
    /// The condition of each bit of the status.
    pub(super) status_flags: [Expr; 4],
    /// The conjunction of the enclosing [`only_when`](Self::only_when) conditions; `None` outside any.
    active_condition: Option<Expr>,
    clock: Option<Expr>,
    /// The index ranges of the state that a fallback does not reset.
    pub(super) persistent_ranges: Vec<Range<usize>>,
    /// The persistent ranges that the guard does not check for finiteness.
    pub(super) unguarded_ranges: Vec<Range<usize>>,
    pub(super) diagnostics: Vec<(Diagnostic, Expr)>,
    pub(super) policy_slot: Option<PolicySlot>,
}

/// The inputs and outputs of a policy network that is yet to be trained.
#[derive(Default)]
pub(super) struct PolicySlot {
    pub(super) observations: Vec<Expr>,
    pub(super) actions: Vec<Expr>,
    pub(super) action_ranges: Vec<Interval>,
}

impl ControllerBuilder {
    /// A builder for a law that reads the measurements of `problem`, and falls back to its trim input.
    pub fn new(problem: &Problem) -> Self {
        let Problem { plant, trim, .. } = problem;
        let magnitudes = estimate_measurement_magnitudes(problem);
        let mut builder =
            Self::without_model(plant.measurements.len(), plant.input_limits(), trim.u.clone());
        for (i, trim_value) in problem.get_trim_point().evaluate(&plant.sensors).iter().enumerate()
        {
            let y = &builder.raw_y[i];
            let is_angle = plant.measurements[i].angle;
            let limit = (MAX_READING_RATIO * magnitudes[i]).min(1e30);
            builder.usable[i] = y.abs().at_most(if is_angle { MAX_ANGLE } else { limit });
            // A command is not wrapped, because the plant's equations read the unwrapped angle.
            if is_angle && i < plant.sensor_count() {
                builder.y[i] = wrap_angle(y, trim_value);
            }
        }
        Self {
            period: plant.period,
            sensor_count: plant.sensor_count(),
            quaternion_offsets: plant.find_measured_quaternions(),
            ..builder
        }
    }

    /// A builder for a plant without a model. Every finite reading is usable, and the clock counts steps.
    pub fn without_model(
        measurement_count: usize,
        input_limits: Vec<Interval>,
        fallback_input: Vec<f64>,
    ) -> Self {
        let y = create_symbols(measurement_count);
        Self {
            input_limits,
            fallback_input,
            period: 1.0,
            sensor_count: measurement_count,
            quaternion_offsets: Vec::new(),
            usable: y.iter().map(Expr::is_finite).collect(),
            raw_y: y.clone(),
            y,
            true_variation: None,
            state: Vec::new(),
            initial_state: Vec::new(),
            next_state: Vec::new(),
            status_flags: [0.0; 4].map(Expr::from),
            active_condition: None,
            clock: None,
            persistent_ranges: Vec::new(),
            unguarded_ranges: Vec::new(),
            diagnostics: Vec::new(),
            policy_slot: None,
        }
    }

    /// For each measurement, whether its reading has arrived and has a plausible magnitude.
    pub fn get_validity_flags(&self) -> &[Expr] {
        &self.usable
    }

    /// For each measurement, whether it was usable at any earlier step since the last reset.
    pub fn add_seen_flags(&mut self) -> Vec<Expr> {
        let seen = self.add_state(&vec![0.0; self.usable.len()]);
        let next: Vec<_> = seen.iter().zip(&self.usable).map(|(seen, now)| seen.or(now)).collect();
        self.set_next_state(&seen, &next);
        seen
    }

    /// The measurements. One that is not usable holds its last value, which starts at `initial`.
    pub fn add_held_measurements(&mut self, initial: &[f64]) -> Vec<Expr> {
        let last = self.add_state(initial);
        let y = self.substitute_readings(&last);
        self.set_next_state(&last, &y);
        y
    }

    /// The commands among the measurements. One that is not usable holds its last value.
    pub fn add_held_commands(&mut self, problem: &Problem) -> Vec<Expr> {
        let last = self.add_state_from(&problem.get_trim_point().c);
        let hold = |(last, i): (&Expr, usize)| self.usable[i].select(&self.y[i], last);
        let commands: Vec<_> = last.iter().zip(self.sensor_count..).map(hold).collect();
        self.set_next_state(&last, &commands);
        commands
    }

    /// The measurements, with `substitutes` replacing those that are not usable.
    /// A quaternion takes the sign that is nearer to its substitute.
    pub fn substitute_readings(&self, substitutes: &[Expr]) -> Vec<Expr> {
        let mut y = self.y.clone();
        for indices in self.quaternion_offsets.iter().map(|offset| *offset..offset + 4) {
            let product = |i: usize| self.usable[i].select(&y[i] * &substitutes[i], 0.0);
            let inner_product: Expr = indices.clone().map(product).sum();
            align_quaternion(&mut y[indices], &inner_product);
        }
        (0..y.len()).map(|i| self.usable[i].select(&y[i], &substitutes[i])).collect()
    }

    /// The nominal plant at the state `x`, the input `u`, the commands `c` and the present time.
    /// It adds a clock only if a formula of the plant depends on time.
    pub fn build_point(&mut self, plant: &Plant, x: &[Expr], u: &[Expr], c: &[Expr]) -> Point {
        let t = if plant.depends_on_time() { self.add_clock() } else { 0.0.into() };
        Point { c: c.to_vec(), ..plant.create_nominal_point(x, u, t) }
    }

    /// The time since the last reset, in seconds. The step count is exact up to 2⁴⁸. All calls share one clock.
    pub fn add_clock(&mut self) -> Expr {
        if let Some(clock) = &self.clock {
            return clock.clone();
        }
        let parts = self.add_persistent_state(&[0.0; 2]);
        let step_count = Expr::clock(&parts[0], &parts[1]);
        let (high, low) = step_count.add_increment(1.0.into()).normalise_parts();
        self.next_state.splice(self.state.len() - 2.., [high, low]);
        self.clock.insert(step_count * self.period).clone()
    }

    /// The true plant, as further measurements. This makes the controller privileged.
    pub fn add_true_variation(&mut self, plant: &Plant) -> Variation<Expr> {
        let create_variation = || Variation::nominal(plant).map(|_, _| Expr::symbol());
        self.true_variation.get_or_insert_with(create_variation).clone()
    }

    /// New state variables. They start at `initial`, and change only by [`set_next_state`](Self::set_next_state).
    pub fn add_state(&mut self, initial: &[f64]) -> Vec<Expr> {
        let state = create_symbols(initial.len());
        self.state.extend_from_slice(&state);
        self.next_state.extend_from_slice(&state);
        self.initial_state.extend(initial.iter().map(|value| *value as f32));
        state
    }

    /// New state variables that a fallback does not reset.
    pub(super) fn add_persistent_state(&mut self, initial: &[f64]) -> Vec<Expr> {
        self.persistent_ranges.push(self.state.len()..self.state.len() + initial.len());
        self.add_state(initial)
    }

    /// `len` state variables that start at zero, and that the guard neither checks nor resets. This saves two
    /// operations for each variable of a large state. The law must keep them finite, and clear them after a fallback.
    pub fn add_unguarded_state(&mut self, len: usize) -> Vec<Expr> {
        self.unguarded_ranges.push(self.state.len()..self.state.len() + len);
        self.add_persistent_state(&vec![0.0; len])
    }

    /// New state variables whose `initial` values are constant expressions.
    ///
    /// # Panics
    /// If an initial value is not constant.
    pub fn add_state_from(&mut self, initial: &[Expr]) -> Vec<Expr> {
        let get_value = |value: &Expr| value.as_constant().expect("an initial state is constant");
        self.add_state(&initial.iter().map(get_value).collect::<Vec<_>>())
    }

    /// New state variables, of which those marked in `is_compensated` also store a low part.
    ///
    /// # Panics
    /// If an initial value is not constant.
    pub fn add_compensated_state(
        &mut self,
        initial: &[Expr],
        is_compensated: &[bool],
    ) -> Vec<Expr> {
        let mut state = self.add_state_from(initial);
        for index in (0..is_compensated.len()).filter(|index| is_compensated[*index]) {
            let low = self.add_state_from(&[initial[index].get_parts().1]).remove(0);
            state[index] = Expr::compensated(&state[index], low);
        }
        state
    }

    /// Sets the values that the variables `state` take at the next step.
    ///
    /// # Panics
    /// If `state` is not a slice of consecutive variables of this builder, or `next` has another length.
    pub fn set_next_state(&mut self, state: &[Expr], next: &[Expr]) {
        assert_eq!(state.len(), next.len(), "`next` needs a value for each variable of `state`");
        let (symbols, _) = split_for_storage(state, state, Expr::get_parts);
        let (highs, lows) = split_for_storage(state, next, Expr::normalise_parts);
        if symbols.is_empty() {
            return;
        }
        let is_match =
            |window: &[Expr]| window.iter().zip(&symbols).all(|(a, b)| a.is_same_node(b));
        let offset = self.state.windows(symbols.len()).position(is_match);
        let offset = offset.expect("`state` must be consecutive variables from `add_state`");
        let condition = self.get_active_condition();
        for (stored, next) in self.next_state[offset..].iter_mut().zip([highs, lows].concat()) {
            *stored = condition.select(next, &*stored);
        }
    }

    /// Calls `build`, whose state updates and status flags take effect only while `condition` holds.
    /// In nested calls, all the conditions must hold.
    pub fn only_when<T>(&mut self, condition: &Expr, build: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.active_condition.take();
        let combined = outer.as_ref().map_or(condition.clone(), |outer| outer.and(condition));
        self.active_condition = Some(combined);
        let result = build(self);
        self.active_condition = outer;
        result
    }

    fn get_active_condition(&self) -> Expr {
        self.active_condition.clone().unwrap_or(1.0.into())
    }

    /// Sets the flags of `status` whenever `condition` holds. [`Status::FALLBACK`] also triggers the fallback.
    pub fn add_status_flag(&mut self, status: Status, condition: &Expr) {
        let is_set = self.get_active_condition().and(condition);
        for (bit, flag) in self.status_flags.iter_mut().enumerate() {
            if status.0 & (1 << bit) != 0 {
                *flag = flag.or(&is_set);
            }
        }
    }

    /// Clamps `requested` to the input limits, and sets [`Status::SATURATED`] if that changes it.
    ///
    /// # Panics
    /// If `requested` does not have one entry for each input.
    pub fn saturate(&mut self, requested: &[Expr]) -> Vec<Expr> {
        let limits = self.input_limits.clone();
        assert_eq!(requested.len(), limits.len(), "`requested` needs one entry for each input");
        let u: Vec<_> = limits.iter().zip(requested).map(|(limits, u)| limits.clamp(u)).collect();
        let is_clamped = (0..u.len())
            .map(|i| Expr::from(1e-4 * limits[i].width()).less((&u[i] - &requested[i]).abs()));
        self.add_status_flag(Status::SATURATED, &Expr::any(is_clamped));
        self.add_status_flag(Status::FALLBACK, &Expr::all_finite(requested).not());
        u
    }

    /// Exposes `value` to studies and reports.
    pub fn add_diagnostic(&mut self, diagnostic: Diagnostic, value: Expr) {
        self.diagnostics.push((diagnostic, value));
    }

    /// Runs the controller `inner` inside this one, on the measurements `y`, and returns its inputs.
    pub fn embed(&mut self, inner: &ProgramController, y: &[Expr]) -> Vec<Expr> {
        let initial: Vec<f64> = inner.initial_state.iter().copied().map(f64::from).collect();
        // The inner controller has its own guard, and may have a clock.
        let state = self.add_persistent_state(&initial);
        let results = inner.step.call(&[&state, y]);
        let (next_state, outputs) = results.split_at(state.len());
        self.set_next_state(&state, next_state);
        outputs[..inner.input_count].to_vec()
    }

    /// Declares the policy network, which maps `observations` to one action for each input, and returns those inputs:
    /// `u = clamp(trim + action · width/2)`, with the width and the clamp of each of the `input_ranges`.
    ///
    /// # Panics
    /// On a second call: a controller has one policy network.
    pub fn add_policy_slot(
        &mut self,
        observations: Vec<Expr>,
        input_ranges: &[Interval],
    ) -> Vec<Expr> {
        assert!(self.policy_slot.is_none(), "a controller can have only one policy slot");
        // A non-finite state must not reach a trainer, even in the step before the fallback.
        let observations =
            observations.iter().map(|value| value.is_finite().select(value, 0.0)).collect();
        let actions = create_symbols(input_ranges.len());
        let to_action_range = |(range, trim): (&Interval, &f64)| {
            Interval { min: range.min - trim, max: range.max - trim }
                .scaled_about(0.0, 2.0 / range.width())
        };
        let action_ranges =
            input_ranges.iter().zip(&self.fallback_input).map(to_action_range).collect();
        let to_input = |(i, range): (usize, &Interval)| {
            range.clamp(&(self.fallback_input[i] + range.width() / 2.0 * &actions[i]))
        };
        let u = input_ranges.iter().enumerate().map(to_input).collect();
        self.policy_slot = Some(PolicySlot { observations, actions, action_ranges });
        u
    }
}

/// The typical magnitude of each measurement during an episode.
fn estimate_measurement_magnitudes(problem: &Problem) -> Vec<f64> {
    let plant = &problem.plant;
    let samples = problem.sample_formulas(32, |at| at.evaluate(&plant.sensors));
    // With steep friction at the trim, the linearisation underestimates the state increments.
    let scales = problem.compute_state_scales().into_iter().zip(problem.estimate_max_increments());
    let scales: Vec<_> = scales.map(|(scale, increment)| scale.max(increment)).collect();
    let changes = problem.compute_measurement_changes(&scales);
    // Any measurement may have to follow a command.
    let max_command = samples.get(plant.sensor_count().., ..).norm_max();
    (0..plant.measurements.len())
        .map(|i| changes[i] + samples.row(i).norm_max() + max_command)
        .collect()
}

/// Reduces `angle` to within one turn of `centre`. An angle in that range is returned unchanged.
fn wrap_angle(angle: &Expr, centre: &Expr) -> Expr {
    let turns = (angle - centre) / TAU;
    turns.abs().less(1.0).select(angle, angle - TAU * (turns + 0.5).floor())
}
