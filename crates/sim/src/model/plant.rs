//! A plant as equations.

use std::f64::consts::TAU;

use trimtab_graph::{Expr, Function, create_constants, create_symbols, dot};
use trimtab_linear::Time;

use crate::{Discontinuities, Interval, Signal};

/// A state variable.
#[derive(Clone, Debug)]
pub struct State {
    /// The state's name and unit, and whether it is an angle.
    pub signal: Signal,
    /// The state's value at the equilibrium, if that is prescribed.
    pub trim: Option<f64>,
    /// Whether this state and the next three form a unit quaternion.
    pub begins_quaternion: bool,
}

impl State {
    /// `value`, wrapped to within π of the prescribed trim (or of zero) if the state is an angle.
    pub fn canonicalise(&self, value: &Expr) -> Expr {
        let centre = self.trim.filter(|_| self.signal.angle).unwrap_or(0.0);
        value.compute_difference(centre, self.signal.angle) + centre
    }

    fn canonicalise_value(&self, value: f64) -> f64 {
        let turns = if self.signal.angle {
            ((value - self.trim.unwrap_or(0.0)) / TAU).round()
        } else {
            0.0
        };
        value - TAU * turns
    }
}

/// The index of the first component of each quaternion in `states`.
pub(crate) fn find_quaternion_offsets(states: &[State]) -> impl Iterator<Item = usize> {
    (0..states.len()).filter(|index| states[*index].begins_quaternion)
}

/// Negates `quaternion` if its `inner_product` with a reference is negative. `q` and `−q` are one attitude.
pub(crate) fn align_quaternion(quaternion: &mut [Expr], inner_product: &Expr) {
    let sign = inner_product.less(0.0).select(-1.0, 1.0);
    quaternion.iter_mut().for_each(|component| *component = &*component * &sign);
}

/// `values`, with the quaternion at each of `offsets` aligned with the one in `reference`.
fn align_quaternions(
    offsets: impl IntoIterator<Item = usize>,
    values: &[Expr],
    reference: &[Expr],
) -> Vec<Expr> {
    let mut values = values.to_vec();
    for components in offsets.into_iter().map(|offset| offset..offset + 4) {
        let inner_product = dot(&values[components.clone()], &reference[components.clone()]);
        align_quaternion(&mut values[components], &inner_product);
    }
    values
}

/// The numeric form of [`Plant::canonicalise_state`], applied to `x` in place.
pub(crate) fn canonicalise_values(states: &[State], x: &mut [f64]) {
    states.iter().zip(&mut *x).for_each(|(state, x)| *x = state.canonicalise_value(*x));
    for offset in find_quaternion_offsets(states) {
        let quaternion = &mut x[offset..offset + 4];
        let norm = quaternion.iter().copied().fold(0.0, f64::hypot);
        quaternion.iter_mut().for_each(|component| *component /= norm);
    }
}

/// The squared norm of [`Plant::subtract_states`], for the canonical numeric states `a` and `b`.
#[inline]
pub(crate) fn compute_squared_distance(states: &[State], a: &[f64], b: &[f64]) -> f64 {
    let mut sum = 0.0;
    let mut sign_correction = 0.0;
    for (i, state) in states.iter().enumerate() {
        let error = (a[i] - b[i]).abs();
        // Canonical angles are less than a turn apart.
        sum += if state.signal.angle { error.min(TAU - error) } else { error }.powi(2);
        if state.begins_quaternion {
            // ‖a + b‖² = ‖a − b‖² + 4a·b.
            sign_correction += 4.0 * (i..i + 4).map(|k| a[k] * b[k]).sum::<f64>().min(0.0);
        }
    }
    (sum + sign_correction).abs()
}

/// An actuator.
#[derive(Clone, Debug)]
pub struct Input {
    /// The input's name and unit.
    pub signal: Signal,
    /// The interval that commands are clamped to.
    pub limits: Interval,
    /// The input's value at the equilibrium, if that is prescribed.
    pub trim: Option<f64>,
    /// The time constant of the nominal first-order lag, in seconds.
    pub lag: f64,
    /// Whether the lag acts on the input's square root, as on the speed of a rotor that gives a thrust.
    pub is_squared: bool,
}

/// A constant of the equations, which may differ between episodes.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// The parameter's name in formulas.
    pub name: String,
    /// The value that designs assume.
    pub nominal: f64,
}

/// A set point or other exogenous signal that the controller receives.
#[derive(Clone)]
pub enum Command {
    /// A piecewise-constant random signal.
    Steps {
        /// The interval that each value is sampled from.
        range: Interval,
        /// The number of periods between samples.
        hold_steps: u32,
    },
    /// A function of the time only.
    Schedule(Function),
}

impl Command {
    /// The value that the trim is computed for: the midpoint of the range, or the schedule at `t = 0`.
    pub fn get_nominal_value(&self) -> Expr {
        match self {
            Self::Steps { range, .. } => range.interpolate(0.5).into(),
            Self::Schedule(schedule) => schedule.call(&[&[0.0.into()]]).remove(0),
        }
    }
}

/// The arguments of every formula of a plant or a task.
#[derive(Clone)]
pub struct Point {
    /// The state.
    pub x: Vec<Expr>,
    /// The input.
    pub u: Vec<Expr>,
    /// The parameters.
    pub p: Vec<Expr>,
    /// The commands.
    pub c: Vec<Expr>,
    /// The time since the start of the episode, in seconds.
    pub t: Expr,
}

impl Point {
    /// A point of new symbols. `counts` are the numbers of states, inputs, parameters and commands.
    pub fn create_symbolic(counts: [usize; 4]) -> Self {
        let [x, u, p, c] = counts.map(create_symbols);
        Self { x, u, p, c, t: Expr::symbol() }
    }

    /// The concatenation of `x`, `u`, `p`, `c` and `t`.
    pub fn flatten(&self) -> Vec<Expr> {
        [&self.x[..], &self.u, &self.p, &self.c, std::slice::from_ref(&self.t)].concat()
    }

    /// Turns `formulas` in the symbols of this point into a function of any point.
    pub fn define_function(&self, formulas: Vec<Expr>) -> Function {
        Function::new(self.flatten(), formulas)
    }

    /// The outputs of `function` at this point.
    pub fn evaluate(&self, function: &Function) -> Vec<Expr> {
        function.call(&[&self.flatten()])
    }

    /// The single output of `function` at this point, or 0 for `None`.
    pub fn evaluate_scalar(&self, function: Option<&Function>) -> Expr {
        function.map_or(0.0.into(), |function| self.evaluate(function).remove(0))
    }

    /// A copy of this point with the state `x`, and `elapsed` seconds added to the time.
    #[must_use]
    pub fn with_state_after(&self, x: &[Expr], elapsed: f64) -> Self {
        Self { x: x.to_vec(), t: &self.t + elapsed, ..self.clone() }
    }
}

/// A dynamical system under sampled control.
#[derive(Clone)]
pub struct Plant {
    /// The states, in the order of `x`.
    pub states: Vec<State>,
    /// The inputs, in the order of `u`.
    pub inputs: Vec<Input>,
    /// The parameters, in the order of `p`.
    pub parameters: Vec<Parameter>,
    /// The commands, in the order of `c`.
    pub commands: Vec<Command>,
    /// The measurements, in the order of `y`: the sensors, then the commands.
    pub measurements: Vec<Signal>,
    /// Whether `dynamics` gives the state's derivative or its next value.
    pub time: Time,
    /// The control period, in seconds.
    pub period: f64,
    /// The state equation, as a function of a [`Point`].
    pub dynamics: Function,
    /// `y` without noise, as a function of a [`Point`] that ignores the input.
    pub sensors: Function,
    /// `x` as a function of `y`, if the measurements determine the state.
    pub state_from_measurements: Option<Function>,
    /// The exact equations with quantisers and dry friction, which only simulation uses.
    pub discontinuities: Discontinuities,
}

impl Plant {
    /// A point of new symbols with this plant's dimensions.
    pub fn create_symbolic_point(&self) -> Point {
        Point::create_symbolic([
            self.states.len(),
            self.inputs.len(),
            self.parameters.len(),
            self.commands.len(),
        ])
    }

    /// The parameter values that designs assume.
    pub fn nominal_parameters(&self) -> Vec<f64> {
        self.parameters.iter().map(|parameter| parameter.nominal).collect()
    }

    /// The point with the state `x`, the input `u`, the time `t`, and nominal parameters and commands.
    pub fn create_nominal_point(&self, x: &[Expr], u: &[Expr], t: impl Into<Expr>) -> Point {
        let p = create_constants(&self.nominal_parameters());
        let c = self.commands.iter().map(Command::get_nominal_value).collect();
        Point { x: x.to_vec(), u: u.to_vec(), p, c, t: t.into() }
    }

    /// The commands at the time `t`. Each [`Command::Steps`] takes its entry of `sampled`.
    pub fn evaluate_commands(&self, t: &Expr, sampled: &[Expr]) -> Vec<Expr> {
        let evaluate_command = |(command, sampled): (&Command, &Expr)| match command {
            Command::Steps { .. } => sampled.clone(),
            Command::Schedule(schedule) => schedule.call(&[std::slice::from_ref(t)]).remove(0),
        };
        self.commands.iter().zip(sampled).map(evaluate_command).collect()
    }

    /// The number of measurements that come from sensors. The others are commands.
    pub fn sensor_count(&self) -> usize {
        self.measurements.len() - self.commands.len()
    }

    /// The limits of each input.
    pub fn input_limits(&self) -> Vec<Interval> {
        self.inputs.iter().map(|input| input.limits).collect()
    }

    /// Whether the dynamics or the sensors depend on the time.
    pub fn depends_on_time(&self) -> bool {
        let point = self.create_symbolic_point();
        let formulas = [point.evaluate(&self.dynamics), point.evaluate(&self.sensors)].concat();
        formulas.iter().any(|formula| formula.depends_on(std::slice::from_ref(&point.t)))
    }

    /// Half the range of each input.
    pub fn input_scales(&self) -> Vec<f64> {
        self.inputs.iter().map(|input| input.limits.width() / 2.0).collect()
    }

    /// `ẋ` at `point`; for a discrete plant, `(x⁺ − x)/period`.
    pub fn compute_rates(&self, point: &Point) -> Vec<Expr> {
        let values = point.evaluate(&self.dynamics);
        match self.time {
            Time::Continuous => values,
            Time::Discrete => {
                self.subtract_states(&values, &point.x).iter().map(|dx| dx / self.period).collect()
            }
        }
    }

    /// The state `x`, with each angle wrapped about its trim and each quaternion normalised.
    pub fn canonicalise_state(&self, x: &[Expr]) -> Vec<Expr> {
        let mut x: Vec<_> =
            self.states.iter().zip(x).map(|(state, x)| state.canonicalise(x)).collect();
        for offset in find_quaternion_offsets(&self.states) {
            let quaternion = &mut x[offset..offset + 4];
            let inverse_norm = 1.0 / dot(quaternion, quaternion).sqrt();
            quaternion.iter_mut().for_each(|component| *component = &*component * &inverse_norm);
        }
        x
    }

    /// The index in `y` of the first component of each quaternion that is measured directly.
    pub fn find_measured_quaternions(&self) -> Vec<usize> {
        let point = self.create_symbolic_point();
        let y = point.evaluate(&self.sensors);
        let find_measurement = |offset: usize| {
            let quaternion = &point.x[offset..];
            y.windows(4).position(|y| y.iter().zip(quaternion).all(|(y, x)| y.is_same_node(x)))
        };
        find_quaternion_offsets(&self.states).filter_map(find_measurement).collect()
    }

    /// The measurements `y`, with the sign of each quaternion aligned with the one in `reference`.
    pub fn align_measurements(&self, y: &[Expr], reference: &[Expr]) -> Vec<Expr> {
        align_quaternions(self.find_measured_quaternions(), y, reference)
    }

    /// `a − b` for two states, with angle differences wrapped to ±π and quaternion signs aligned.
    pub fn subtract_states(&self, a: &[Expr], b: &[Expr]) -> Vec<Expr> {
        let a = align_quaternions(find_quaternion_offsets(&self.states), a, b);
        let operands = self.states.iter().zip(&a).zip(b);
        operands.map(|((state, a), b)| a.compute_difference(b, state.signal.angle)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn squared_distance_ignores_the_sign_of_a_quaternion() {
        let signal = Signal { name: String::new(), unit: String::new(), angle: false };
        let create_state =
            |index| State { signal: signal.clone(), trim: None, begins_quaternion: index == 0 };
        let states: Vec<_> = (0..5).map(create_state).collect();
        let a = [0.0, 0.0, 0.0, 1.0, 2.0];
        for b in [[0.6, 0.0, 0.0, 0.8, 5.0], [-0.6, 0.0, 0.0, -0.8, 5.0]] {
            assert!((compute_squared_distance(&states, &a, &b) - 9.4).abs() < 1e-12);
        }
    }
}
