//! The step program of a planner: the model's dynamics with the task's stage cost.

use trimtab_control::policies;
use trimtab_graph::{
    Compiled, Expr, create_compensated_symbols, create_constants, create_symbols, split_for_storage,
};
use trimtab_linear::{DiscreteSystem, Matrix};
use trimtab_sim::{Point, Problem, RewardTerms, estimate_typical_cost};

/// The extra cost of each step after a failure, in units of the typical stage cost.
const FAILURE_COST: f64 = 10.0;
/// The weight of the task's potential, in units of the typical stage cost.
const POTENTIAL_WEIGHT: f64 = 30.0;
/// The step of the central differences, as a fraction of each signal's scale.
const DIFFERENCE_STEP: f64 = 0.01;

/// `(point, actuator state) → (next x, next actuator state)`.
pub(super) type Dynamics<'a> = &'a dyn Fn(&Point, &[Expr]) -> (Vec<Expr>, Vec<Expr>);

/// Compiles `(state, u, adds_feedback) → (state, cost, applied input)` for a [`trimtab_learn::Planner`].
///
/// The state is `x`, the commands, the actuators' state, the two parts of the time, the terminal cost, and the low parts
/// of `x`. The terminal cost is 0 while the episode continues, and then the cost of each further step. Where
/// `adds_feedback` holds, `u` is an offset to the model's regulator.
pub(super) fn compile_step(
    problem: &Problem,
    dynamics: Dynamics,
    actuator_state_count: usize,
) -> Compiled {
    let plant = &problem.plant;
    let [terminal_cost, adds_feedback, time_high, time_low] = [(); 4].map(|()| Expr::symbol());
    let Point { u, c, .. } = plant.create_symbolic_point();
    let x = create_compensated_symbols(&problem.find_compensated_states(problem.coarse_substeps));
    let t = Expr::clock(&time_high, &time_low);
    let actuators = create_symbols(actuator_state_count);
    // The regulator takes the actuators to be ideal: they have already reached the input.
    let advance_ideal =
        |at: &Point| dynamics(at, &vec![at.u.clone(); actuator_state_count / u.len()].concat()).0;
    let inputs = build_regulator(problem, &advance_ideal, &x).into_iter().zip(&u);
    let applied: Vec<_> = (inputs.zip(plant.input_limits()))
        .map(|((feedback, u), limits)| {
            let feedback = adds_feedback.and(feedback.is_finite()).select(&feedback, 0.0);
            limits.to_single_precision().clamp(&(u + feedback))
        })
        .collect();
    let before = Point {
        c: plant.evaluate_commands(&t, &c),
        ..plant.create_nominal_point(&x, &applied, &t)
    };
    let (next_x, next_actuators) = dynamics(&before, &actuators);
    let mut after = before.with_state_after(&next_x, plant.period);
    after.c = plant.evaluate_commands(&after.t, &c);
    let (cost, next_terminal_cost) = compute_stage_cost(problem, &after, &terminal_cost);

    let (highs, lows) = split_for_storage(&x, &x, Expr::get_parts);
    let state = [highs, c.clone(), actuators, vec![time_high, time_low, terminal_cost], lows];
    let (highs, lows) = split_for_storage(&x, &after.x, Expr::normalise_parts);
    let (time_high, time_low) = after.t.normalise_parts();
    let next_state =
        [highs, c, next_actuators, vec![time_high, time_low, next_terminal_cost], lows];
    Compiled::new(
        &[state.concat(), u, vec![adds_feedback]].concat(),
        &[next_state.concat(), vec![cost], applied].concat(),
    )
}

/// The cost of the step that leads to `after`, and the terminal cost after it.
fn compute_stage_cost(problem: &Problem, after: &Point, terminal_cost: &Expr) -> (Expr, Expr) {
    let terms = RewardTerms::new(problem, after);
    let has_succeeded = terms.is_at_goal.and(f64::from(terms.succeeds_on_arrival));
    // The potential counts at every step, so that progress is made now, and not at the end of the horizon.
    let mut cost = terms.cost / estimate_typical_cost(problem) - POTENTIAL_WEIGHT * terms.potential;
    if problem.task.cost.is_none() {
        cost = cost - terms.is_at_goal;
    }
    let is_zero = |value: &Expr| value.abs().less(1e-9);
    let new_terminal_cost = has_succeeded
        .select(cost.min(0.0) - 1.0, terms.has_failed.select(cost.max(0.0) + FAILURE_COST, 0.0));
    let terminal_cost = is_zero(terminal_cost).select(new_terminal_cost, terminal_cost);
    (is_zero(&terminal_cost).select(cost, &terminal_cost), terminal_cost)
}

/// The LQR input at `x` for the Jacobian of `advance` at the trim, or the trim input if there is no such regulator.
fn build_regulator(
    problem: &Problem,
    advance: &dyn Fn(&Point) -> Vec<Expr>,
    x: &[Expr],
) -> Vec<Expr> {
    let Problem { plant, trim, .. } = problem;
    let n = x.len();
    let scales = [problem.compute_state_scales(), plant.input_scales()].concat();
    let centre = [&trim.x[..], &trim.u].concat();
    let z = create_symbols(centre.len());
    let next_x = advance(&plant.create_nominal_point(&z[..n], &z[n..], 0.0));
    let program = Compiled::new(&z, &plant.subtract_states(&next_x, &create_constants(&trim.x)));
    let evaluate_both_sides = |j: usize| {
        [DIFFERENCE_STEP, -DIFFERENCE_STEP].map(|fraction| {
            let mut perturbed = centre.clone();
            perturbed[j] += fraction * scales[j];
            program.evaluate(&perturbed)
        })
    };
    let columns: Vec<_> = (0..z.len()).map(evaluate_both_sides).collect();
    let jacobian = Matrix::from_fn(n, z.len(), |i, j| {
        (columns[j][0][i] - columns[j][1][i]) / (2.0 * DIFFERENCE_STEP * scales[j])
    });
    let system =
        DiscreteSystem { a: jacobian.get(.., ..n).to_owned(), b: jacobian.get(.., n..).to_owned() };
    policies::compute_lqr_inputs(problem, &system, x).unwrap_or_else(|_| create_constants(&trim.u))
}
