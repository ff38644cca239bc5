//! The sampled linearisation of a plant with its actuator lags and its delay.

use trimtab_graph::{Compiled, Expr, create_symbols, jacobian};
use trimtab_linear::{DiscreteSystem, Matrix};

use crate::{Conditions, Problem, Time, UNLIMITED, Variation};

/// The plant is driven by the mean actuator position of each substep: a relative error of `O(1/SUBSTEPS²)`.
const SUBSTEPS: u32 = 1024;

/// The design model of the actuators of [`Conditions::to_best_case`].
///
/// The actuator state is a position for each input, if any input has a lag; then the pending commands,
/// newest first.
pub struct ActuatorModel<'a> {
    problem: &'a Problem,
    variation: Variation<Expr>,
    /// The delay modulo the period, in seconds.
    fractional_delay: f64,
    /// The number of positions in the actuator state.
    pub position_count: usize,
    /// The number of entries of pending commands in the actuator state.
    pub pending_count: usize,
}

impl<'a> ActuatorModel<'a> {
    /// The actuators with the shortest lags and delay of `conditions`.
    pub fn new(problem: &'a Problem, conditions: &Conditions) -> Self {
        let best_case = conditions.to_best_case(problem);
        let period = problem.plant.period;
        let input_count = problem.plant.inputs.len();
        let has_lag = best_case.ranges.lag.iter().any(|lag| lag.min > 0.0);
        Self {
            problem,
            variation: best_case.ranges.map(|_, range| range.min.into()),
            fractional_delay: best_case.ranges.delay.min % period,
            position_count: input_count * usize::from(has_lag),
            pending_count: input_count * best_case.count_pending_commands(period),
        }
    }

    /// The actuator state under the constant input `u`.
    pub fn get_steady_state<T: Clone>(&self, u: &[T]) -> Vec<T> {
        u.iter().cycle().take(self.position_count + self.pending_count).cloned().collect()
    }

    /// The mean delivered input over a period that begins in `state` with the clamped command `u`, and the
    /// next actuator state.
    pub fn advance(&self, state: &[Expr], u: &[Expr]) -> (Vec<Expr>, Vec<Expr>) {
        let plant = &self.problem.plant;
        let (positions, pending) = state.split_at(self.position_count);
        let commands: Vec<_> = [u, pending].concat().chunks(u.len()).map(<[_]>::to_vec).collect();
        // The delayed command is constant before and after `switch_time`.
        let switches_within_period = plant.time == Time::Continuous
            && (1e-6..1.0 - 1e-6).contains(&(self.fractional_delay / plant.period));
        let switch_time = if switches_within_period { self.fractional_delay } else { 0.0 };
        let mut mean = vec![Expr::from(0.0); u.len()];
        let mut positions = positions.to_vec();
        for (offset, h) in [(0.0, switch_time), (switch_time, plant.period - switch_time)] {
            if h > 0.0 {
                let (segment_mean, next_positions) = self.variation.advance_actuators(
                    plant,
                    &commands,
                    &positions,
                    &offset.into(),
                    h,
                );
                for (sum, term) in mean.iter_mut().zip(segment_mean) {
                    *sum = &*sum + h / plant.period * term;
                }
                positions = next_positions;
            }
        }
        (mean, [&positions[..], &commands.concat()[..pending.len()]].concat())
    }

    /// The Jacobian of the plant's next state and the next positions, with respect to the positions,
    /// the current command and the pending commands.
    fn compute_forced_response(&self) -> Matrix {
        let Problem { plant, trim, .. } = self.problem;
        let position_count = self.position_count;
        let (n, m) = trim.sampled.b.shape();
        let substeps = if plant.time == Time::Discrete { 1 } else { SUBSTEPS };
        let h = plant.period / f64::from(substeps);
        let substep = if substeps == 1 { trim.sampled.clone() } else { trim.rates.discretise(h) };
        let actuator_jacobian = self.compile_jacobian(h);

        let column_count = position_count + m + self.pending_count;
        let mut arguments = [vec![0.0], trim.u.repeat(column_count / m)].concat();
        let mut states = Matrix::zeros(n, column_count);
        let mut positions = Matrix::identity(position_count, column_count);
        for index in 0..substeps {
            arguments[0] = f64::from(index) * h;
            let entries = actuator_jacobian.evaluate(&arguments);
            let mut chained = Matrix::from_fn(m + position_count, column_count, |i, j| {
                entries[i * column_count + j]
            });
            // The chain rule through the positions at the start of this substep.
            let through_positions = chained.subcols(0, position_count) * &positions;
            chained.subcols_mut(0, position_count).fill(0.0);
            chained += through_positions;
            states = &substep.a * states + &substep.b * chained.subrows(0, m);
            positions = chained.subrows(m, position_count).to_owned();
        }
        Matrix::from_fn(n + position_count, column_count, |i, j| {
            if i < n { states[(i, j)] } else { positions[(i - n, j)] }
        })
    }

    /// Compiles the row-major Jacobian of [`Variation::advance_actuators`] over `h` seconds, as a function
    /// of `(offset, positions, commands)`.
    fn compile_jacobian(&self, h: f64) -> Compiled {
        let plant = &self.problem.plant;
        let m = plant.inputs.len();
        // Small signals never reach a rate limit.
        let variation =
            Variation { rate_limit: vec![UNLIMITED.into(); m], ..self.variation.clone() };
        let offset = Expr::symbol();
        let positions = create_symbols(self.position_count);
        let commands: Vec<_> = (0..=self.pending_count / m).map(|_| create_symbols(m)).collect();
        let (means, next) = variation.advance_actuators(plant, &commands, &positions, &offset, h);
        let variables = [positions, commands.concat()].concat();
        let matrix = jacobian(&[means, next].concat(), &variables);
        Compiled::new(&[vec![offset], variables].concat(), matrix.entries())
    }
}

impl Problem {
    /// The sampled linearisation at the trim, with the shortest lags and delay of `conditions`.
    ///
    /// Its state is the plant's, then the [`ActuatorModel`]'s. Without lag or delay it equals `trim.sampled`.
    pub fn linearise(&self, conditions: &Conditions) -> DiscreteSystem {
        let actuators = ActuatorModel::new(self, conditions);
        let ActuatorModel { position_count, pending_count, .. } = actuators;
        let (n, m) = self.trim.sampled.b.shape();
        let order = n + position_count + pending_count;
        if order == n {
            return self.trim.sampled.clone();
        }
        // The columns of `next` are the positions, the current command, and the pending commands.
        let mut next = Matrix::zeros(order, position_count + m + pending_count);
        next.get_mut(..n + position_count, ..).copy_from(actuators.compute_forced_response());
        (0..pending_count).for_each(|i| next[(n + position_count + i, position_count + i)] = 1.0);

        let mut a = Matrix::zeros(order, order);
        a.get_mut(..n, ..n).copy_from(&self.trim.sampled.a);
        a.subcols_mut(n, position_count).copy_from(next.subcols(0, position_count));
        a.get_mut(.., n + position_count..).copy_from(next.get(.., position_count + m..));
        DiscreteSystem { a, b: next.subcols(position_count, m).to_owned() }
    }
}
