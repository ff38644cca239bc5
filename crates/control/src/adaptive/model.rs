//! The filter's process and measurement model, on the augmented state `z = [x, actuator positions, parameters]`.

use trimtab_graph::{Expr, ExprMatrix, create_constants};
use trimtab_sim::{Conditions, Point, Problem, Time, Variation};

use super::parameters::EstimatedParameters;
use crate::{add, compute_jacobian_at, zeros};

/// The plant as a function of `z`. The dynamic entries of `z` are the state and the actuator positions.
pub(super) struct AugmentedModel<'a> {
    pub(super) problem: &'a Problem,
    pub(super) uncertainty: &'a Conditions,
    pub(super) parameters: &'a EstimatedParameters,
    /// The nominal plant at its trim, with the current time and commands.
    pub(super) base_point: Point,
}

impl AugmentedModel<'_> {
    pub(super) fn state_count(&self) -> usize {
        self.problem.trim.x.len()
    }

    /// The number of dynamic entries of `z`.
    pub(super) fn dynamic_count(&self) -> usize {
        let has_positions = self.uncertainty.has_actuator_state();
        self.state_count() + self.problem.trim.u.len() * usize::from(has_positions)
    }

    fn get_positions<'z>(&self, z: &'z [Expr]) -> &'z [Expr] {
        &z[self.state_count()..self.dynamic_count()]
    }

    /// The plant that the parameters in `z` describe.
    pub(super) fn to_variation(&self, z: &[Expr]) -> Variation<Expr> {
        self.parameters.to_variation(&z[self.dynamic_count()..])
    }

    fn to_point(&self, z: &[Expr]) -> Point {
        self.base_point.with_state_after(&z[..self.state_count()], 0.0)
    }

    /// `z` for the expected plant at its mean start.
    pub(super) fn get_initial_mean(&self) -> Vec<Expr> {
        let position_count = self.dynamic_count() - self.state_count();
        let positions = create_constants(&self.problem.trim.u[..position_count]);
        [self.problem.get_mean_start_point().x, positions, zeros(self.parameters.list.len())]
            .concat()
    }

    /// The sensor readings at `z`, and their Jacobian `H`.
    pub(super) fn linearise_sensors(&self, z: &[Expr]) -> (Vec<Expr>, ExprMatrix) {
        let plant = &self.problem.plant;
        let compute_readings = |z: &[Expr]| {
            let mut y = self.to_variation(z).compute_measurements(plant, &self.to_point(z));
            y.truncate(plant.sensor_count());
            y
        };
        (compute_readings(z), compute_jacobian_at(z, &compute_readings))
    }

    /// The measurements at the state `x` that depend explicitly on the time, and so give it to the policy.
    pub(super) fn compute_time_varying_measurements(&self, x: &[Expr]) -> Vec<Expr> {
        let plant = &self.problem.plant;
        let symbols = plant.create_symbolic_point();
        let values = self.to_point(x).evaluate(&plant.sensors);
        let formulas = symbols.evaluate(&plant.sensors).into_iter().zip(values);
        formulas
            .filter(|(formula, _)| formula.depends_on(std::slice::from_ref(&symbols.t)))
            .map(|(_, value)| value)
            .collect()
    }

    /// The dynamic entries of `z` one period later. `commands` are the current and the pending ones.
    pub(super) fn advance(&self, z: &[Expr], commands: &[Vec<Expr>]) -> Vec<Expr> {
        let Problem { plant, coarse_substeps, .. } = self.problem;
        let fault_times = zeros(plant.inputs.len());
        let (x, positions) = self.to_variation(z).advance(
            plant,
            &self.to_point(z),
            commands,
            self.get_positions(z),
            &fault_times,
            *coarse_substeps,
        );
        [x, positions].concat()
    }

    /// The state and the actuator positions after the whole periods of the shortest delay, which only the
    /// `pending` commands affect.
    pub(super) fn predict_over_delay(
        &self,
        z: &[Expr],
        pending: &[Vec<Expr>],
    ) -> (Vec<Expr>, Vec<Expr>) {
        let delay_periods = self.uncertainty.ranges.delay.min / self.problem.plant.period;
        let mut z = z.to_vec();
        for step in 0..(delay_periods * (1.0 + 1e-9)) as usize {
            // Future commands cannot have arrived, so the newest pending one is a placeholder for them.
            let commands: Vec<_> = (0..=pending.len())
                .map(|age| pending[age.saturating_sub(step + 1)].clone())
                .collect();
            let next = self.advance(&z, &commands);
            z.splice(..self.dynamic_count(), next);
        }
        (z[..self.state_count()].to_vec(), self.get_positions(&z).to_vec())
    }

    /// `F`, the Jacobian of [`advance`](Self::advance), whose result was `next`.
    ///
    /// The actuators' rows are exact. The plant's rows integrate the Jacobian of its rates at mid-period to
    /// second order, which is far cheaper than differentiating the Runge–Kutta steps.
    pub(super) fn compute_transition_jacobian(
        &self,
        z: &[Expr],
        next: &[Expr],
        commands: &[Vec<Expr>],
    ) -> ExprMatrix {
        let plant = &self.problem.plant;
        let n = self.state_count();
        let advance_actuators = |z: &[Expr]| {
            let positions = self.get_positions(z);
            let variation = self.to_variation(z);
            variation.advance_actuators(plant, commands, positions, &0.0.into(), plant.period)
        };
        let compute_rates = |z: &[Expr]| {
            let Variation { parameters, effectiveness, disturbance, .. } = self.to_variation(z);
            let (means, _) = advance_actuators(z);
            let u = means.iter().zip(&effectiveness).map(|(mean, lambda)| lambda * mean).collect();
            add(&plant.compute_rates(&Point { u, p: parameters, ..self.to_point(z) }), &disturbance)
        };
        let fraction = if plant.time == Time::Continuous { 0.5 } else { 0.0 };
        let increments = plant.subtract_states(&next[..n], &z[..n]);
        let half_increments: Vec<_> = increments.into_iter().map(|dx| fraction * dx).collect();
        let midpoint = [&add(&z[..n], &half_increments)[..], &z[n..]].concat();

        let plant_rows = self.discretise_jacobian(&compute_jacobian_at(&midpoint, &compute_rates));
        let actuator_rows = compute_jacobian_at(z, &|z| advance_actuators(z).1);
        let entries = [plant_rows.entries(), actuator_rows.entries()].concat();
        ExprMatrix::new(self.dynamic_count(), z.len(), entries)
    }

    /// `∂x⁺/∂z` over one period for `j = ∂ẋ/∂z`, by a second-order Taylor step with scaling and squaring.
    fn discretise_jacobian(&self, j: &ExprMatrix) -> ExprMatrix {
        let Problem { plant, coarse_substeps, .. } = self.problem;
        let (n, column_count) = j.shape();
        let is_continuous = plant.time == Time::Continuous;
        // A second-order step is less stable than a Runge–Kutta step, so a stiff plant gets a shorter one.
        let squaring_count =
            if is_continuous && *coarse_substeps > 1 { coarse_substeps.ilog2() + 2 } else { 0 };
        let h = plant.period / 2.0_f64.powi(squaring_count as i32);
        let second_order_factor = if is_continuous { h / 2.0 } else { 0.0 };
        let taylor_step = ExprMatrix::from_fn(n, column_count, |row, column| {
            let square: Expr = (0..n).map(|k| &j[(row, k)] * &j[(k, column)]).sum();
            f64::from(row == column) + h * (&j[(row, column)] + second_order_factor * square)
        });
        // [M, C] over twice the time is [M², MC + C].
        (0..squaring_count).fold(taylor_step, |step, _| {
            let forced = ExprMatrix::from_fn(n, column_count, |i, k| {
                if k < n { 0.0.into() } else { step[(i, k)].clone() }
            });
            ExprMatrix::from_fn(n, n, |i, k| &step[(i, k)]).multiply_add(&step, Some(&forced))
        })
    }
}
