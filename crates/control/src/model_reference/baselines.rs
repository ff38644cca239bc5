//! The inner loops that the direct laws are compared with. Each function returns the command.

use trimtab_graph::{Expr, ExprMatrix};
use trimtab_sim::{ControllerBuilder, Point};

use super::inner_loop::{LoopContext, to_plant_units};
use super::{AlgebraicEstimator, Estimate};
use crate::{add, clamp_vector, multiply, select_vector, subtract, zeros};

/// The anti-windup bound on a correction, in half input ranges: the whole range of the input.
const MAX_CORRECTION: f64 = 2.0;
/// The Tikhonov damping that gives a finite command for any `Λ̂`.
const INVERSE_DAMPING: f64 = 1e-6;

/// `1 − exp(−ω·period)`, the coefficient of a first-order filter with the loop's frequency `ω`.
fn compute_filter_coefficient(context: &LoopContext) -> f64 {
    1.0 - (-context.gains.frequency * context.problem.plant.period).exp()
}

/// Adds `u = uᵣ − Ke − ω∫Ke`, with back-calculation anti-windup.
pub(super) fn add_integrator(builder: &mut ControllerBuilder, context: &LoopContext) -> Vec<Expr> {
    let alpha = compute_filter_coefficient(context);
    let limits = &context.model.limits;
    let state = builder.add_state(&vec![0.0; limits.len()]);
    let integral: Vec<_> =
        state.iter().zip(context.compute_feedback()).map(|(sum, ke)| sum - alpha * ke).collect();
    let command = add(&context.compute_nominal_command(), &integral);
    let saturation_errors = subtract(&clamp_vector(limits, &command), &command);
    let next = integral
        .iter()
        .zip(saturation_errors)
        .map(|(sum, error)| (sum + alpha * error).clamp(-MAX_CORRECTION, MAX_CORRECTION));
    builder.set_next_state(&state, &next.collect::<Vec<_>>());
    command
}

/// The nominal plant's one-step prediction of the state.
struct StatePredictor {
    predicted: Vec<Expr>,
}

impl StatePredictor {
    fn new(builder: &mut ControllerBuilder, context: &LoopContext) -> Self {
        let problem = context.problem;
        let is_compensated = problem.find_compensated_states(problem.coarse_substeps);
        Self {
            predicted: builder.add_compensated_state(&problem.get_trim_point().x, &is_compensated),
        }
    }

    /// The input disturbance that explains the prediction error; zero after a reset.
    fn compute_matched_error(&self, context: &LoopContext) -> Vec<Expr> {
        let plant = &context.problem.plant;
        let state_error =
            plant.subtract_states(&context.reference.measured_point.x, &self.predicted);
        let error = multiply(&(&context.model.projection / plant.period), &state_error);
        select_vector(&context.is_reset, &zeros(error.len()), &error)
    }

    /// Stores the prediction from the measured state under the saturated command `u`.
    fn predict(&self, builder: &mut ControllerBuilder, context: &LoopContext, u: &[Expr]) {
        let problem = context.problem;
        let measured = &context.reference.measured_point;
        let x = problem.compensate(&measured.x);
        let start = Point { x, u: to_plant_units(problem, u), ..measured.clone() };
        builder.set_next_state(
            &self.predicted,
            &problem.plant.advance(&start, problem.coarse_substeps),
        );
    }
}

/// Adds `u = u_nominal − C(s)σ̂`, with a first-order filter `C`. The piecewise-constant estimate `σ̂` cancels
/// the prediction error in one period, and a predictor pole at zero makes it unbiased.
pub(super) fn add_l1(builder: &mut ControllerBuilder, context: &LoopContext) -> Vec<Expr> {
    let alpha = compute_filter_coefficient(context);
    let limits = &context.model.limits;
    let predictor = StatePredictor::new(builder, context);
    let state = builder.add_state(&vec![0.0; limits.len()]);
    let update_filter = |(previous, sigma): (&Expr, Expr)| {
        (previous + alpha * (sigma - previous)).clamp(-MAX_CORRECTION, MAX_CORRECTION)
    };
    let filtered: Vec<_> =
        state.iter().zip(predictor.compute_matched_error(context)).map(update_filter).collect();
    let command = subtract(&context.compute_nominal_command(), &filtered);
    builder.set_next_state(&state, &filtered);
    predictor.predict(builder, context, &clamp_vector(limits, &command));
    command
}

/// Adds `u = Λ̂⁻¹(Φᵣ − Θ̂ₙΦₙ)`, with `[Λ, Θₙ′]` estimated from the response to the previous input.
pub(super) fn add_indirect(builder: &mut ControllerBuilder, context: &LoopContext) -> Vec<Expr> {
    let LoopContext { problem, model, gains, settings, is_reset, .. } = context;
    let bounds = &model.direct_bounds;
    let (m, column_count) = bounds.nominal.shape();
    let predictor = StatePredictor::new(builder, context);
    let estimate = Estimate::add_state(builder, bounds);
    let previous_phi = builder.add_state(&vec![0.0; column_count]);
    let phi = select_vector(is_reset, &zeros(column_count), &previous_phi);
    let y = add(&multiply(&bounds.nominal, &phi), &predictor.compute_matched_error(context));
    let estimator = AlgebraicEstimator {
        period: problem.plant.period,
        tuner: settings.tuner,
        gamma: gains.frequency,
        beta: gains.beta,
        bounds,
    };
    let next = estimator.step(&estimate, &y, &phi);
    estimate.set_next_state(builder, &next);

    let lambda = ExprMatrix::from_fn(m, m, |i, j| &next.theta[(i, j)]);
    let nonlinearity = next.theta.multiply_vector(&[zeros(m), context.compute_phi_n()].concat());
    let requested = subtract(&context.compute_phi_r(), &nonlinearity);
    let damping = ExprMatrix::from_fn(m, m, |i, j| INVERSE_DAMPING * f64::from(i == j));
    let normal_matrix = lambda.transpose().multiply_add(&lambda, Some(&damping));
    let right_side = ExprMatrix::new(m, 1, lambda.transpose().multiply_vector(&requested));
    let command = normal_matrix.solve_cholesky(&right_side).entries().to_vec();
    let u = clamp_vector(&model.limits, &command);
    builder.set_next_state(&previous_phi, &[u.clone(), context.compute_phi_n()].concat());
    predictor.predict(builder, context, &u);
    command
}
