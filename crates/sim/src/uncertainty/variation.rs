//! The quantities in which a plant can differ from its model, and the equations of such a plant.

use trimtab_graph::Expr;

use crate::model::integrate::{IntegrationResult, IntegrationSettings};
use crate::{Input, Plant, Point, Signal};

/// The value of a rate limit that means no limit.
pub const UNLIMITED: f64 = 1e30;

/// The quantities that can differ between plants, as numbers, ranges or expressions.
#[derive(Clone, Debug, PartialEq)]
pub struct Variation<T> {
    /// The value of each parameter.
    pub parameters: Vec<T>,
    /// The fraction of its command that each actuator delivers.
    pub effectiveness: Vec<T>,
    /// The time constant of each actuator's first-order lag, in seconds.
    pub lag: Vec<T>,
    /// The largest rate of each actuator, in its units per second.
    pub rate_limit: Vec<T>,
    /// The delay of all commands, in seconds.
    pub delay: T,
    /// The constant that is added to each state's rate.
    pub disturbance: Vec<T>,
    /// The constant that is added to each measurement.
    pub bias: Vec<T>,
}

impl<T> Variation<T> {
    /// Every entry, in the order of the fields.
    pub fn entries(&self) -> impl Iterator<Item = &T> {
        let Self { parameters, effectiveness, lag, rate_limit, delay, disturbance, bias } = self;
        let before_delay = [parameters, effectiveness, lag, rate_limit].into_iter().flatten();
        before_delay.chain([delay]).chain(disturbance).chain(bias)
    }

    /// Applies `transform` to each entry, with its index in [`entries`](Self::entries).
    pub fn map<U>(&self, mut transform: impl FnMut(usize, &T) -> U) -> Variation<U> {
        let mut indices = 0..;
        let mut map_field = |values: &[T]| -> Vec<U> {
            values.iter().zip(&mut indices).map(|(value, index)| transform(index, value)).collect()
        };
        Variation {
            parameters: map_field(&self.parameters),
            effectiveness: map_field(&self.effectiveness),
            lag: map_field(&self.lag),
            rate_limit: map_field(&self.rate_limit),
            delay: map_field(std::slice::from_ref(&self.delay)).remove(0),
            disturbance: map_field(&self.disturbance),
            bias: map_field(&self.bias),
        }
    }
}

impl Variation<f64> {
    /// The values of the model of `plant`.
    pub fn nominal(plant: &Plant) -> Self {
        let input_count = plant.inputs.len();
        Self {
            parameters: plant.nominal_parameters(),
            effectiveness: vec![1.0; input_count],
            lag: plant.inputs.iter().map(|input| input.lag).collect(),
            rate_limit: vec![UNLIMITED; input_count],
            delay: 0.0,
            disturbance: vec![0.0; plant.states.len()],
            bias: vec![0.0; plant.measurements.len()],
        }
    }
}

impl Variation<Signal> {
    /// A label for each entry. Its name is the entry's key in a scenario.
    pub fn create_labels(plant: &Plant) -> Self {
        let create_label = |key: &str, name: &str, unit: &str| Signal {
            name: format!("{key}.{name}"),
            unit: unit.to_owned(),
            angle: false,
        };
        let label_inputs = |key: &str, unit: &str| {
            plant.inputs.iter().map(|u| create_label(key, &u.signal.name, unit)).collect()
        };
        let Plant { parameters, states, measurements, .. } = plant;
        Self {
            parameters: parameters
                .iter()
                .map(|p| create_label("parameters", &p.name, ""))
                .collect(),
            effectiveness: label_inputs("effectiveness", ""),
            lag: label_inputs("lag", "s"),
            rate_limit: label_inputs("rate_limit", ""),
            delay: Signal { name: "delay".to_owned(), unit: "s".to_owned(), angle: false },
            disturbance: states
                .iter()
                .map(|x| create_label("disturbance", &x.signal.name, ""))
                .collect(),
            bias: measurements.iter().map(|y| create_label("bias", &y.name, &y.unit)).collect(),
        }
    }
}

impl Variation<Expr> {
    /// The measurements at `point`, with their bias but without noise.
    pub fn compute_measurements(&self, plant: &Plant, point: &Point) -> Vec<Expr> {
        let point = Point { p: self.parameters.clone(), ..point.clone() };
        point.evaluate(&plant.sensors).iter().zip(&self.bias).map(|(y, bias)| y + bias).collect()
    }

    /// The state and the actuator positions one period after `start`.
    ///
    /// `commands` holds the current clamped command, then as many earlier ones as the delay needs.
    /// `positions` is empty for actuators without lag or rate limit. Each actuator has full effectiveness
    /// until its `fault_time`.
    pub fn advance(
        &self,
        plant: &Plant,
        start: &Point,
        commands: &[Vec<Expr>],
        positions: &[Expr],
        fault_time: &[Expr],
        substeps: u32,
    ) -> (Vec<Expr>, Vec<Expr>) {
        let settings = IntegrationSettings::fixed(substeps);
        let end = self.integrate(plant, start, commands, positions, fault_time, settings);
        (end.x, end.actuators)
    }

    /// [`advance`](Self::advance), with an error estimate.
    pub(crate) fn integrate(
        &self,
        plant: &Plant,
        start: &Point,
        commands: &[Vec<Expr>],
        positions: &[Expr],
        fault_time: &[Expr],
        settings: IntegrationSettings,
    ) -> IntegrationResult {
        let start = Point { p: self.parameters.clone(), ..start.clone() };
        let step_actuators = |offset: &Expr, h: f64, positions: &[Expr]| {
            let (means, positions) = self.advance_actuators(plant, commands, positions, offset, h);
            let get_effectiveness = |i: usize| match fault_time[i].as_constant() {
                Some(0.0) => self.effectiveness[i].clone(),
                _ => is_fault_active(&fault_time[i], &(&start.t + offset))
                    .select(&self.effectiveness[i], 1.0),
            };
            let delivered = means.iter().enumerate().map(|(i, mean)| get_effectiveness(i) * mean);
            (delivered.collect(), positions)
        };
        plant.advance_with_actuators(
            &start,
            settings,
            &self.disturbance,
            positions,
            &step_actuators,
        )
    }

    /// The actuators' mean positions over the `h` seconds that begin `offset` seconds into the period, and
    /// their final positions. `commands` and `positions` are as in [`advance`](Self::advance).
    pub fn advance_actuators(
        &self,
        plant: &Plant,
        commands: &[Vec<Expr>],
        positions: &[Expr],
        offset: &Expr,
        h: f64,
    ) -> (Vec<Expr>, Vec<Expr>) {
        // Each command counts for the fraction of the step that remains when it arrives.
        let compute_delayed_command = |i: usize| {
            let oldest = commands[commands.len() - 1][i].clone();
            (0..commands.len() - 1).rev().fold(oldest, |sum, age| {
                let fraction =
                    ((offset + h + age as f64 * plant.period - &self.delay) / h).clamp(0.0, 1.0);
                sum + fraction * (&commands[age][i] - &commands[age + 1][i])
            })
        };
        if positions.is_empty() {
            return ((0..commands[0].len()).map(compute_delayed_command).collect(), Vec::new());
        }
        let advance_position = |(i, position): (usize, &Expr)| {
            let command = compute_delayed_command(i);
            let (mean_change, final_change) =
                solve_lag(&plant.inputs[i], &self.lag[i], &command, position, h);
            let rate_limit = &self.rate_limit[i];
            let apply_change = |change: Expr, time: f64| match rate_limit.as_constant() {
                Some(UNLIMITED) => position + change,
                _ => position + change.clamp(rate_limit * -time, rate_limit * time),
            };
            (apply_change(mean_change, h / 2.0), apply_change(final_change, h))
        };
        positions.iter().enumerate().map(advance_position).unzip()
    }
}

/// The mean and the final change of `position` over `h` seconds, as it follows a constant `command` with
/// the time constant `lag`. The solution is exact, so `lag` may be much shorter than `h`.
fn solve_lag(input: &Input, lag: &Expr, command: &Expr, position: &Expr, h: f64) -> (Expr, Expr) {
    let error = (command - position).round_to_single();
    let lag = lag.max(1e-6 * h);
    let response = compute_step_response(&(h / &lag));
    if !input.is_squared {
        return (&error * (1.0 - &response * lag / h), error * response);
    }
    // √position = root + root_error·exp(−t/lag). The lower bound keeps the root's derivative finite.
    let min_position = 1e-6 * input.limits.max;
    let root = command.max(min_position).sqrt();
    let root_error = position.max(min_position).sqrt() - &root;
    let decay = 1.0 - &response;
    let mean_transient =
        &root_error * (2.0 * &root + 0.5 * &root_error * (1.0 + &decay)) * response * lag / h;
    let final_transient = &root_error * &decay * (2.0 * root + &root_error * &decay);
    (&error + mean_transient, error + final_transient)
}

/// `1 − exp(−r)`. For a small `r` it uses a series, since the difference cancels in single precision.
fn compute_step_response(r: &Expr) -> Expr {
    if let Some(r) = r.as_constant() {
        return (-(-r).exp_m1()).into();
    }
    r.less(0.01).select(r * (1.0 - r / 2.0 * (1.0 - r / 3.0)), 1.0 - (-r).exp())
}

/// Whether `t ≥ fault_time`. The margin lets a fault at a control instant begin there despite rounding.
pub(crate) fn is_fault_active(fault_time: &Expr, t: &Expr) -> Expr {
    (fault_time * (1.0 - 1e-6)).at_most(t)
}
