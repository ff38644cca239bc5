//! A scenario as a linear problem.

use trimtab_graph::{Compiled, Expr, jacobian};
use trimtab_linear::{DiscreteSystem, Matrix};
use trimtab_sim::{ActuatorModel, Point, Problem};

use super::weights::CostWeights;
use super::{Arrays, Entry, noise};
use crate::{Result, Scenario};
use trimtab_support::validate::check_count_range;

/// The maximum number of states that the lags and the delay may add.
const MAX_ACTUATOR_STATES: u64 = 4096;

/// `A` and `B` with the actuators' states; `C`, the weights and the noises for the plant's states alone.
pub(super) fn build_arrays(scenario: &Scenario) -> Result<Arrays> {
    scenario.require_trim()?;
    let Scenario { problem, uncertainty, .. } = scenario;
    let actuators = ActuatorModel::new(problem, uncertainty);
    let added_count = (actuators.position_count + actuators.pending_count) as u64;
    check_count_range("actuator states", added_count.max(1), MAX_ACTUATOR_STATES)?;

    let DiscreteSystem { a, b } = problem.linearise(uncertainty);
    let c = differentiate_at_trim(problem, |at| {
        at.evaluate(&problem.plant.sensors)[..problem.plant.sensor_count()].to_vec()
    });
    let c = c.subcols(0, problem.trim.x.len()).to_owned();
    let weights = CostWeights::new(problem);
    let [q, r] = weights.fill_defaults(problem, 0);
    let [w, v] = noise::build_scenario_noises(problem, &uncertainty.noise);
    let period = Matrix::full(1, 1, problem.plant.period);
    let mut arrays = Arrays::new(&scenario.name);
    arrays.set("time", Entry::Text("discrete".to_owned()));
    let matrices = ["A", "B", "C", "Q", "R", "W", "V", "Ts"].into_iter();
    for (name, matrix) in
        matrices.zip([a, b, c, q, r, w, v, period]).chain(weights.s.map(|s| ("S", s)))
    {
        arrays.set(name, Entry::Matrix(matrix));
    }
    Ok(arrays)
}

/// The Jacobian of `formulas` of the nominal plant with respect to `[x, u]`, at the trim.
pub(super) fn differentiate_at_trim(
    problem: &Problem,
    formulas: impl FnOnce(&Point) -> Vec<Expr>,
) -> Matrix {
    let Point { x, u, .. } = problem.plant.create_symbolic_point();
    let trim = &problem.trim;
    let variables = [&x[..], &u].concat();
    let entries = jacobian(&formulas(&problem.plant.create_nominal_point(&x, &u, 0.0)), &variables);
    let values =
        Compiled::new(&variables, entries.entries()).evaluate(&[&trim.x[..], &trim.u].concat());
    Matrix::from_fn(entries.shape().0, variables.len(), |i, j| values[i * variables.len() + j])
}

/// A note on the order of the states, if the actuators add any.
pub(super) fn describe_actuator_states(scenario: &Scenario) -> Option<String> {
    let ActuatorModel { position_count, pending_count, .. } =
        ActuatorModel::new(&scenario.problem, &scenario.uncertainty);
    (position_count + pending_count > 0).then(|| {
        format!(
            "the states are the plant's ({}), the positions of lagged actuators ({position_count}), and the delayed commands, newest first ({pending_count})",
            scenario.problem.plant.states.len()
        )
    })
}
