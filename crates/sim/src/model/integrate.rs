//! Integration of a plant over one control period.

use trimtab_graph::{Expr, repeat};

use crate::{Plant, Point, Time};

/// How a period is integrated.
#[derive(Clone, Copy)]
pub(crate) struct IntegrationSettings<'a> {
    /// The number of classical Runge–Kutta steps, for a continuous plant.
    pub(crate) substeps: u32,
    /// The index of each state whose error is estimated, with its typical increment over a period.
    pub(crate) monitored: &'a [(usize, f64)],
}

impl IntegrationSettings<'_> {
    /// Settings for `substeps` steps without an error estimate.
    pub(crate) fn fixed(substeps: u32) -> Self {
        Self { substeps, monitored: &[] }
    }
}

/// The values at the end of a period.
pub(crate) struct IntegrationResult {
    pub(crate) x: Vec<Expr>,
    pub(crate) actuators: Vec<Expr>,
    /// The largest relative error estimate of any substep; about `(hλ)²/4` for a mode `λ`.
    pub(crate) error: Expr,
}

/// `(offset, h, actuator state) → (mean input, next actuator state)`, for a substep of `h` seconds that
/// begins `offset` seconds into the period.
type ActuatorStep<'a> = &'a dyn Fn(&Expr, f64, &[Expr]) -> (Vec<Expr>, Vec<Expr>);

impl Plant {
    /// The state one period after `start`, with ideal actuators and `substeps` Runge–Kutta steps.
    pub fn advance(&self, start: &Point, substeps: u32) -> Vec<Expr> {
        let disturbance = vec![0.0.into(); start.x.len()];
        let hold_input = |_: &Expr, _: f64, _: &[Expr]| (start.u.clone(), Vec::new());
        let settings = IntegrationSettings::fixed(substeps);
        self.advance_with_actuators(start, settings, &disturbance, &[], &hold_input).x
    }

    /// The state and the actuator state one period after `start`, with `disturbance` added to the rates.
    pub(crate) fn advance_with_actuators(
        &self,
        start: &Point,
        settings: IntegrationSettings,
        disturbance: &[Expr],
        actuators: &[Expr],
        step_actuators: ActuatorStep,
    ) -> IntegrationResult {
        let substeps = if self.time == Time::Discrete { 1 } else { settings.substeps };
        let h = self.period / f64::from(substeps);
        let n = start.x.len();
        let error_index = n + 1 + actuators.len();
        // The loop variables are the state, a substep counter that keeps the time free of accumulated
        // rounding, the actuator state, and the error estimate if there is one.
        let errors = vec![0.0.into(); settings.monitored.len().min(1)];
        let initial = [&start.x[..], &[0.0.into()], actuators, &errors].concat();
        let end = repeat(substeps, &initial, |variables| {
            let offset = &variables[n] * h;
            let (u, actuators) = step_actuators(&offset, h, &variables[n + 1..error_index]);
            let point =
                Point { x: variables[..n].to_vec(), u, t: &start.t + offset, ..start.clone() };
            let (x, error) = match self.time {
                Time::Continuous => self.step_runge_kutta(&point, disturbance, h, settings),
                Time::Discrete => (self.step_discrete(&point, disturbance), 0.0.into()),
            };
            let errors = variables[error_index..].iter().map(|largest| largest.max(&error));
            [x, vec![&variables[n] + 1.0], actuators, errors.collect()].concat()
        });
        IntegrationResult {
            x: self.canonicalise_state(&end[..n]),
            actuators: end[n + 1..error_index].to_vec(),
            error: end.get(error_index).cloned().unwrap_or(0.0.into()),
        }
    }

    fn step_discrete(&self, point: &Point, disturbance: &[Expr]) -> Vec<Expr> {
        let next = self.evaluate_exact_dynamics(point, &[]);
        next.iter().zip(disturbance).map(|(x, d)| x + self.period * d).collect()
    }

    /// The state `h` seconds after `point`, and the error estimate of that step.
    fn step_runge_kutta(
        &self,
        point: &Point,
        disturbance: &[Expr],
        h: f64,
        settings: IntegrationSettings,
    ) -> (Vec<Expr>, Expr) {
        let modes = self.compute_friction_modes(point, disturbance, h);
        let compute_rates = |point: &Point| -> Vec<Expr> {
            let rates = self.evaluate_exact_dynamics(point, &modes);
            rates.iter().zip(disturbance).map(|(rate, d)| rate.round_to_single() + d).collect()
        };
        let compute_stage = |rates: &[Expr], step: f64| {
            let x: Vec<_> =
                point.x.iter().zip(rates).map(|(x, k)| x.add_increment(step * k)).collect();
            compute_rates(&point.with_state_after(&x, step))
        };
        let k1 = compute_rates(point);
        let k2 = compute_stage(&k1, h / 2.0);
        let k3 = compute_stage(&k2, h / 2.0);
        let k4 = compute_stage(&k3, h);
        let advance_state = |(i, x): (usize, &Expr)| {
            x.add_increment(h / 6.0 * (&k1[i] + 2.0 * &k2[i] + 2.0 * &k3[i] + &k4[i]))
        };
        // The second difference of the rates over the step needs no further evaluation.
        let estimate_error = |&(i, typical_increment): &(usize, f64)| {
            ((&k1[i] + &k4[i]) - (&k2[i] + &k3[i])).abs() / (k1[i].abs() + typical_increment / h)
        };
        let x = point.x.iter().enumerate().map(advance_state).collect();
        (x, settings.monitored.iter().map(estimate_error).sum())
    }
}
