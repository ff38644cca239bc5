//! The default controller: an estimator of the plant, and a policy that observes the estimates.
//!
//! An extended Kalman filter on the scenario's equations estimates the state and every quantity that is
//! declared uncertain. The state is predicted to the instant at which the next command arrives. The policy
//! requests what each actuator should deliver, and the request is divided by the estimated effectiveness.

mod filter;
mod matching;
mod model;
mod parameters;

use filter::KalmanFilter;
use matching::InputMatcher;
use model::AugmentedModel;
use parameters::EstimatedParameters;
use trimtab_graph::{Expr, create_constants};
use trimtab_linear::{Error, Matrix};
use trimtab_sim::{
    Conditions, ControllerBuilder, Point, PolicyWrapper, Problem, ProgramController, Variation,
};

use crate::{MIN_EFFECTIVENESS, multiply, subtract};

/// Where the controller gets the plant's uncertain quantities from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterSource {
    /// The filter estimates them from the measurements.
    Estimated,
    /// The simulator provides them, which bounds what estimation can achieve.
    GroundTruth,
}

/// The filter's prediction for the instant at which the next command arrives.
struct Prediction {
    /// The nominal plant at the predicted state.
    point: Point,
    /// The estimated plant.
    variation: Variation<Expr>,
    /// The predicted state and the estimates, as a network's observations.
    observations: Vec<Expr>,
}

/// The wrapper of the adaptive controller's network. With `feedback = K`, the network corrects `u = −Kx`.
pub fn build_policy_wrapper(
    problem: &Problem,
    uncertainty: &Conditions,
    source: ParameterSource,
    feedback: Option<&Matrix>,
) -> PolicyWrapper {
    let Problem { plant, trim, .. } = problem;
    let limits = plant.input_limits();
    let mut builder = ControllerBuilder::new(problem);
    let u = add_estimator(&mut builder, problem, uncertainty, source, &|builder, prediction| {
        let requested = builder.add_policy_slot(prediction.observations, &limits);
        let Some(k) = feedback else { return requested };
        let deviation = plant.subtract_states(&prediction.point.x, &create_constants(&trim.x));
        let kx = multiply(k, &deviation);
        let apply_feedback = |i: usize| {
            let half_range = limits[i].width() / 2.0;
            limits[i].clamp(&(&requested[i] - kx[i].clamp(-half_range, half_range)))
        };
        (0..limits.len()).map(apply_feedback).collect()
    });
    builder.into_policy_wrapper(&u)
}

/// The adaptive controller for a `policy` that was made for the nominal plant.
///
/// The policy receives the nominal measurements at the estimated state. Its input is replaced by the one
/// that makes the estimated plant's rates closest to the nominal plant's.
///
/// # Errors
/// If the Riccati equation that weights the states cannot be solved.
pub fn wrap_nominal_policy(
    problem: &Problem,
    uncertainty: &Conditions,
    policy: &ProgramController,
) -> Result<ProgramController, Error> {
    let matcher = InputMatcher::new(problem)?;
    let mut builder = ControllerBuilder::new(problem);
    let source = ParameterSource::Estimated;
    let u = add_estimator(&mut builder, problem, uncertainty, source, &|builder, prediction| {
        let u = builder.embed(policy, &prediction.point.evaluate(&problem.plant.sensors));
        matcher.compute_input(&Point { u, ..prediction.point }, &prediction.variation)
    });
    Ok(builder.finish(&u))
}

/// Adds the filter to `builder`, and returns the saturated commands. `compute_request` gives what each
/// actuator should deliver.
fn add_estimator(
    builder: &mut ControllerBuilder,
    problem: &Problem,
    uncertainty: &Conditions,
    source: ParameterSource,
    compute_request: &dyn Fn(&mut ControllerBuilder, Prediction) -> Vec<Expr>,
) -> Vec<Expr> {
    let Problem { plant, trim, .. } = problem;
    let uncertain = EstimatedParameters::new(problem, uncertainty);
    let estimated = match source {
        ParameterSource::Estimated => uncertain.clone(),
        ParameterSource::GroundTruth => {
            EstimatedParameters::from_known(builder.add_true_variation(plant))
        }
    };
    let c = builder.add_held_commands(problem);
    let pending_count = uncertainty.count_pending_commands(plant.period);
    let pending: Vec<_> = (0..pending_count).map(|_| builder.add_state(&trim.u)).collect();
    let base_point =
        builder.build_point(plant, &create_constants(&trim.x), &create_constants(&trim.u), &c);
    let model = AugmentedModel { problem, uncertainty, parameters: &estimated, base_point };
    let filter = KalmanFilter::new(builder, &model);
    let posterior = filter.correct(builder);

    let prediction = build_prediction(&model, &uncertain, &posterior.mean, &pending);
    let effectiveness = prediction.variation.effectiveness.clone();
    let requested = compute_request(builder, prediction);
    let compensated =
        requested.iter().zip(&effectiveness).map(|(u, lambda)| u / lambda.max(MIN_EFFECTIVENESS));
    let u = builder.saturate(&compensated.collect::<Vec<Expr>>());

    let commands = [std::slice::from_ref(&u), &pending].concat();
    filter.predict(builder, &posterior, &commands);
    for (older, newer) in pending.iter().zip(&commands) {
        builder.set_next_state(older, newer);
    }
    u
}

/// Propagates the estimate `z` through the `pending` commands. The network observes the quantities in
/// `uncertain`, whether they are estimated or known.
fn build_prediction(
    model: &AugmentedModel,
    uncertain: &EstimatedParameters,
    z: &[Expr],
    pending: &[Vec<Expr>],
) -> Prediction {
    let problem @ Problem { plant, task, trim, .. } = model.problem;
    let variation = model.to_variation(z);
    let (x, positions) = model.predict_over_delay(z, pending);
    let point = model.base_point.with_state_after(&x, 0.0);
    let state_observations = match &task.observation {
        Some(observation) => point.evaluate(observation),
        None => {
            let signals: Vec<_> = plant.states.iter().map(|state| state.signal.clone()).collect();
            problem.build_observations(&signals, &x, |point| point.x.clone())
        }
    };
    let actuator_trim = create_constants(&trim.u.repeat(pending.len() + 1));
    let observations = [
        state_observations,
        point.c.clone(),
        model.compute_time_varying_measurements(&x),
        subtract(&[positions, pending.concat()].concat(), &actuator_trim),
        uncertain.normalise(&variation),
    ];
    Prediction { point, variation, observations: observations.concat() }
}
