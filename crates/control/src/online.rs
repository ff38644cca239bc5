//! Online control by the gradient perturbation controller (GPC): a stabilising gain, plus a response to past
//! disturbances that is learned online.
//!
//! `u = −Kx + Σᵢ Mᵢ w(t − i)`, for `i` from 1 to `H`. At each step, `M` takes a projected gradient step on the
//! counterfactual cost: the current cost if `M` had been used for the last `L` steps.
//!
//! `M` maps `w` in the norm of `X` to `u` in the norm of `R + BᵀXB`. It is therefore dimensionless, and under
//! white noise it adds about `‖M‖²/n` of the regulator's cost.

mod cost;
mod disturbance;
mod learner;

pub use cost::StageCost;
pub use disturbance::{Disturbance, DisturbanceGenerator};
use serde::{Deserialize, Serialize};
use trimtab_graph::{Expr, Function, create_constants};
use trimtab_linear::{
    DiscreteSystem, Error, Lqr, Matrix, Time, compute_whitening, hstack, inverse,
};
use trimtab_sim::{ActuatorModel, ControllerBuilder, Interval, Point, Problem, ProgramController};

use crate::policies::MeasurementPredictor;
use crate::{add, compute_jacobian_at, subtract, zeros};

/// The default horizon is the time in which the slowest closed-loop mode decays to this fraction.
const HORIZON_DECAY: f64 = 1e-2;
/// The default memory is the time in which the slowest closed-loop mode decays to this fraction.
const MEMORY_DECAY: f64 = 1e-3;
/// The largest operation count `m·n·H·L` that the defaults choose.
const DEFAULT_OPERATION_BUDGET: usize = 1 << 16;
/// The largest operation count that settings may request.
const MAX_OPERATION_COUNT: usize = 1 << 21;
const MAX_WEIGHT_COUNT: usize = 4096;
const MAX_MEMORY: usize = 1024;
const MAX_HORIZON: usize = 256;
const DEFAULT_STEP: f64 = 0.2;

/// The constants of the law. The defaults of all but `step` follow from the regulator's slowest pole.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct GpcSettings {
    /// `H`, the number of past disturbances that the input responds to.
    pub horizon: Option<usize>,
    /// `L`, the number of past steps that the gradient is propagated through.
    pub memory: Option<usize>,
    /// `D` in the learning rate `D/√(Σ‖∇‖²)`.
    pub step: Option<f64>,
    /// The largest Frobenius norm of `M`.
    pub radius: Option<f64>,
}

/// Why a [`GpcDesign`] cannot be made.
#[derive(Debug, thiserror::Error)]
pub enum GpcDesignError {
    /// The regulator could not be computed.
    #[error(transparent)]
    Linear(#[from] Error),
    /// A setting is out of range.
    #[error("{0}")]
    Settings(String),
}

/// A linear plant, its regulator, and the constants of the law.
#[derive(Clone, Debug, Serialize)]
pub struct GpcDesign {
    /// See [`GpcSettings::horizon`].
    pub horizon: usize,
    /// See [`GpcSettings::memory`].
    pub memory: usize,
    /// See [`GpcSettings::step`].
    pub step: f64,
    /// See [`GpcSettings::radius`].
    pub radius: f64,
    /// The sampled plant.
    #[serde(skip)]
    pub plant: DiscreteSystem,
    /// The regulator's gain `K`.
    #[serde(skip)]
    pub k: Matrix,
    /// The regulator's cost-to-go matrix `X`.
    #[serde(skip)]
    pub x: Matrix,
    /// Maps the outputs of `M` to inputs.
    #[serde(skip)]
    pub input_scale: Matrix,
    /// Maps disturbances to the arguments of `M`.
    #[serde(skip)]
    disturbance_scale: Matrix,
}

impl GpcDesign {
    /// The design about the regulator of the discrete problem `lqr`.
    ///
    /// # Errors
    /// If there is no regulator, or one of `settings` is out of range.
    pub fn new(lqr: &Lqr, settings: &GpcSettings) -> Result<Self, GpcDesignError> {
        let regulator = lqr.solve()?;
        let (n, m) = lqr.b.shape();
        let pole =
            Time::Discrete.find_dominant_mode(&regulator.closed_loop)?.norm().min(1.0 - 1e-6);
        // Even a loop with all its poles at zero may take n/m steps.
        let count_decay_steps =
            |fraction: f64| (fraction.log(pole).ceil() as usize).max(n.div_ceil(m));
        let memory_budget = (DEFAULT_OPERATION_BUDGET / (m * n)).min(MAX_MEMORY);
        let memory =
            settings.memory.unwrap_or(count_decay_steps(MEMORY_DECAY).min(memory_budget).max(1));
        let horizon_budget =
            (DEFAULT_OPERATION_BUDGET / memory.max(1)).min(MAX_WEIGHT_COUNT) / (m * n);
        let horizon = settings
            .horizon
            .unwrap_or(count_decay_steps(HORIZON_DECAY).min(horizon_budget).clamp(1, MAX_HORIZON));
        let step = settings.step.unwrap_or(DEFAULT_STEP);
        let radius = settings.radius.unwrap_or(2.0 * (m as f64).sqrt() / (1.0 - pole));
        check_dimensions(horizon, memory, m * n).map_err(GpcDesignError::Settings)?;
        if !(0.0..=1e8).contains(&step) || !(1e-8..=1e8).contains(&radius) {
            let message = "the step must be from 0 to 1e8, and the radius from 1e-8 to 1e8";
            return Err(GpcDesignError::Settings(message.to_owned()));
        }
        let input_weight = &lqr.r + lqr.b.transpose() * &regulator.x * &lqr.b;
        Ok(Self {
            horizon,
            memory,
            step,
            radius,
            plant: DiscreteSystem { a: lqr.a.clone(), b: lqr.b.clone() },
            input_scale: compute_whitening(&input_weight, 1e-9)?,
            disturbance_scale: inverse(&compute_whitening(&regulator.x, 1e-3)?),
            k: regulator.k,
            x: regulator.x,
        })
    }

    /// The controller of the linear plant, with the state measured. `cost` takes the time `step·period`.
    pub fn build_controller(
        &self,
        cost: &StageCost,
        limits: &[Interval],
        period: f64,
    ) -> ProgramController {
        let DiscreteSystem { a, b } = &self.plant;
        let (n, m) = b.shape();
        let mut builder = ControllerBuilder::without_model(n, limits.to_vec(), vec![0.0; m]);
        let predicted = builder.add_state(&vec![0.0; n]);
        let x = builder.substitute_readings(&predicted);
        let t = builder.add_clock() * period;
        let w = subtract(&x, &predicted);
        let u =
            self.add_learner(&mut builder, &x, &w, &zeros(m), &|z| cost.compute_gradient(z, &t));
        let next =
            learner::multiply_compact(&hstack(&[a.clone(), b.clone()]), &[&x[..], &u].concat());
        builder.set_next_state(&predicted, &next);
        builder.finish(&u)
    }

    /// The controller of the plant of `problem` with these `actuators`; `None` if the measurements do not
    /// determine the state.
    ///
    /// `target` maps the commands to the steady `[x, u]`, relative to the trim. The disturbance is the error of
    /// the nominal equations' prediction. The law minimises `cost` of the deviation from the target or, for
    /// `None`, the task's cost.
    pub fn build_tracking_controller(
        &self,
        problem: &Problem,
        actuators: &ActuatorModel,
        target: &Function,
        cost: Option<&StageCost>,
    ) -> Option<ProgramController> {
        let Problem { plant, task, trim, .. } = problem;
        let reconstruct = plant.state_from_measurements.as_ref()?;
        let mut builder = ControllerBuilder::new(problem);
        let predictor = MeasurementPredictor::new(&mut builder, problem);
        let point = predictor.build_timed_point(&mut builder, problem)?;
        let actuator_state = builder.add_state(&actuators.get_steady_state(&trim.u));
        let trim_values = create_constants(&[&trim.x[..], &trim.u].concat());
        let target_values = add(&trim_values, &target.call(&[&point.c]));
        let (x_target, u_target) = target_values.split_at(trim.x.len());

        let actuator_error = subtract(&actuator_state, &actuators.get_steady_state(u_target));
        let error = [plant.subtract_states(&point.x, x_target), actuator_error].concat();
        let w = plant.subtract_states(&point.x, &reconstruct.call(&[&predictor.predicted]));
        let w = [w, zeros(actuator_state.len())].concat();
        let evaluate_task_cost = |z: &[Expr]| {
            let x = add(z, x_target);
            let u = add(&z[error.len()..], u_target);
            vec![Point { x, u, ..point.clone() }.evaluate_scalar(task.cost.as_ref())]
        };
        let compute_gradient = |z: &[Expr]| match cost {
            Some(cost) => cost.compute_gradient(z, &point.t),
            None => compute_jacobian_at(z, &evaluate_task_cost).entries().to_vec(),
        };
        let u = self.add_learner(&mut builder, &error, &w, u_target, &compute_gradient);
        let (delivered, next_actuator_state) = actuators.advance(&actuator_state, &u);
        builder.set_next_state(&actuator_state, &next_actuator_state);
        predictor.predict(&mut builder, problem, &delivered);
        Some(builder.finish(&u))
    }
}

/// Checks the size of the law, where each `Mᵢ` has `block_size` entries. An error is the message.
fn check_dimensions(horizon: usize, memory: usize, block_size: usize) -> Result<(), String> {
    let weight_count = horizon.saturating_mul(block_size);
    if !(1..=MAX_MEMORY).contains(&memory) || !(1..=MAX_HORIZON).contains(&horizon) {
        Err(format!(
            "the horizon must be from 1 to {MAX_HORIZON} steps, and the memory from 1 to {MAX_MEMORY}"
        ))
    } else if weight_count > MAX_WEIGHT_COUNT {
        Err(format!(
            "inputs × states × horizon must be at most {MAX_WEIGHT_COUNT}, and is {weight_count}"
        ))
    } else if weight_count * memory > MAX_OPERATION_COUNT {
        Err(format!("inputs × states × horizon × memory must be at most {MAX_OPERATION_COUNT}"))
    } else {
        Ok(())
    }
}
