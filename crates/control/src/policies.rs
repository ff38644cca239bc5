//! Controllers that act on the measurements directly, without a model of the uncertainty.

use trimtab_graph::{Expr, Function, create_constants};
use trimtab_linear::{DiscreteSystem, Error};
use trimtab_sim::{ControllerBuilder, Interval, Point, PolicyWrapper, Problem, ProgramController};

use crate::{clamp_vector, compute_bryson_weights, multiply, subtract};

/// The number of past periods that the meta-learner's adapter observes.
const HISTORY_LENGTH: usize = 4;

/// Replaces unusable measurements by the nominal plant's one-step prediction.
pub(crate) struct MeasurementPredictor {
    /// The controller state that holds the prediction for the current instant.
    pub(crate) predicted: Vec<Expr>,
    /// The measurements, with the prediction substituted for each unusable one.
    pub(crate) y: Vec<Expr>,
}

impl MeasurementPredictor {
    pub(crate) fn new(builder: &mut ControllerBuilder, problem: &Problem) -> Self {
        let predicted = builder.add_state(&problem.compute_typical_measurements());
        Self { y: builder.substitute_readings(&predicted), predicted }
    }

    /// The point with the measured state and the input `u`; `None` if the measurements do not give the state.
    pub(crate) fn build_point(
        &self,
        builder: &mut ControllerBuilder,
        problem: &Problem,
        u: &[Expr],
    ) -> Option<Point> {
        let plant = &problem.plant;
        let x = plant.state_from_measurements.as_ref()?.call(&[&self.y]);
        Some(builder.build_point(plant, &x, u, &self.y[plant.sensor_count()..]))
    }

    /// [`build_point`](Self::build_point) at the trim input, with the controller's clock as the time.
    pub(crate) fn build_timed_point(
        &self,
        builder: &mut ControllerBuilder,
        problem: &Problem,
    ) -> Option<Point> {
        let t = builder.add_clock();
        Some(Point { t, ..self.build_point(builder, problem, &create_constants(&problem.trim.u))? })
    }

    /// Stores the prediction for the next instant under `u`. Without the state, the last readings are held.
    pub(crate) fn predict(&self, builder: &mut ControllerBuilder, problem: &Problem, u: &[Expr]) {
        let plant = &problem.plant;
        let next = self.build_point(builder, problem, u).map_or(self.y.clone(), |point| {
            let x = plant.advance(&point, problem.coarse_substeps);
            point.with_state_after(&x, plant.period).evaluate(&plant.sensors)
        });
        let finite = next.iter().zip(&self.y).map(|(next, y)| next.is_finite().select(next, y));
        builder.set_next_state(&self.predicted, &finite.collect::<Vec<_>>());
    }
}

/// A network's observations of `y`: the task's observation vector if it has one, or else the deviations from the trim.
fn build_observations(problem: &Problem, y: &[Expr]) -> Vec<Expr> {
    let Problem { plant, task, trim, .. } = problem;
    if let Some(observation) = &task.observation
        && let Some(reconstruct) = &plant.state_from_measurements
    {
        let c = y[plant.sensor_count()..].to_vec();
        let nominal =
            plant.create_nominal_point(&reconstruct.call(&[y]), &create_constants(&trim.u), 0.0);
        return [Point { c: c.clone(), ..nominal }.evaluate(observation), c].concat();
    }
    problem.build_observations(&plant.measurements, y, |point| point.evaluate(&plant.sensors))
}

/// The wrapper of a network that maps the measurements to inputs within `limits`.
pub fn build_bare_policy(problem: &Problem, limits: &[Interval]) -> PolicyWrapper {
    let mut builder = ControllerBuilder::new(problem);
    let predictor = MeasurementPredictor::new(&mut builder, problem);
    let u = builder.add_policy_slot(build_observations(problem, &predictor.y), limits);
    predictor.predict(&mut builder, problem, &u);
    let mut wrapper = builder.into_policy_wrapper(&u);
    let unguarded =
        ControllerBuilder::build_unguarded(problem, |y| build_observations(problem, y), limits);
    wrapper.lossless_variant = Some(Box::new(unguarded));
    wrapper
}

/// The wrapper of the adapter of section 3.3, which observes the measurements, the input that `base`
/// would give, and the recent history.
pub fn build_meta_policy(problem: &Problem, base: &ProgramController) -> PolicyWrapper {
    let Problem { plant, trim, .. } = problem;
    let trim_input = create_constants(&trim.u);
    let mut builder = ControllerBuilder::new(problem);
    let predictor = MeasurementPredictor::new(&mut builder, problem);
    let y = &predictor.y;
    let base_input = subtract(&builder.embed(base, y), &trim_input);

    // Each period adds the change of the measurements, and the input that caused it. Changes, unlike
    // the measurements, keep their resolution when they are normalised.
    let m = trim.u.len();
    let has_started = builder.add_state(&[0.0]);
    let previous_y = builder.add_state(&vec![0.0; y.len()]);
    let past_inputs = builder.add_state(&vec![0.0; m * HISTORY_LENGTH]);
    let past_changes = builder.add_state(&vec![0.0; y.len() * (HISTORY_LENGTH - 1)]);
    let compute_change = |i: usize| {
        &has_started[0] * y[i].compute_difference(&previous_y[i], plant.measurements[i].angle)
    };
    let changes: Vec<_> = (0..y.len()).map(compute_change).chain(past_changes.clone()).collect();

    let observations =
        [build_observations(problem, y), base_input, changes.clone(), past_inputs.clone()];
    let u = builder.add_policy_slot(observations.concat(), &plant.input_limits());
    let inputs = [subtract(&u, &trim_input), past_inputs.clone()].concat();
    builder.set_next_state(&has_started, &[1.0.into()]);
    builder.set_next_state(&previous_y, y);
    builder.set_next_state(&past_changes, &changes[..past_changes.len()]);
    builder.set_next_state(&past_inputs, &inputs[..past_inputs.len()]);
    predictor.predict(&mut builder, problem, &u);
    builder.into_policy_wrapper(&u)
}

/// The controller whose inputs are `formulas` of a [`Point`], clamped to `limits`. `None` if the
/// measurements do not determine the state.
pub fn build_formula_controller(
    problem: &Problem,
    formulas: &Function,
    limits: &[Interval],
) -> Option<ProgramController> {
    let mut builder = ControllerBuilder::new(problem);
    let predictor = MeasurementPredictor::new(&mut builder, problem);
    let point = predictor.build_timed_point(&mut builder, problem)?;
    let u = clamp_vector(limits, &point.evaluate(formulas));
    predictor.predict(&mut builder, problem, &u);
    Some(builder.finish(&u))
}

/// The sampled LQR about the trim, with Bryson's weights, as a function of a [`Point`].
///
/// # Errors
/// If the Riccati equation cannot be solved.
pub fn build_lqr_formulas(problem: &Problem) -> Result<Function, Error> {
    let point = problem.plant.create_symbolic_point();
    Ok(point.define_function(compute_lqr_inputs(problem, &problem.trim.sampled, &point.x)?))
}

/// `u₀ − K(x − x₀)` about the trim `(x₀, u₀)`, where `K` is the LQR gain of `sampled` for Bryson's weights.
///
/// # Errors
/// If the Riccati equation cannot be solved.
pub fn compute_lqr_inputs(
    problem: &Problem,
    sampled: &DiscreteSystem,
    x: &[Expr],
) -> Result<Vec<Expr>, Error> {
    let Problem { plant, trim, .. } = problem;
    let q = compute_bryson_weights(&problem.compute_state_scales());
    let r = compute_bryson_weights(&plant.input_scales());
    let k = sampled.solve_lqr(&q, &r)?.k;
    let deviation = plant.subtract_states(x, &create_constants(&trim.x));
    Ok(subtract(&create_constants(&trim.u), &multiply(&k, &deviation)))
}
