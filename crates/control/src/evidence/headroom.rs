//! The actuator range that remains at the trim under a fault.

use trimtab_linear::{Error, InterruptCheck, Matrix, diagonal, pseudo_inverse};
use trimtab_sim::{Fault, FaultTarget, Interval, Problem, Trim};

use super::check_interrupted;

/// The largest number of input sets that are tried for a [`FaultTarget::Any`]. More are subsampled evenly.
const MAX_SET_COUNT: usize = 1024;
/// The trim searches for one fault have about this many Jacobian entries in all.
const JACOBIAN_ENTRY_BUDGET: usize = 1 << 16;

/// The smallest distance from the trim input to a limit with `faults` at their worst, as a fraction of the
/// actuator's fault-free range. `None` if the trim cannot be held.
///
/// A large plant's sets of faulty inputs are ranked by its linearisation, and only the worst are trimmed.
///
/// # Errors
/// [`Error::Interrupted`].
pub fn compute_trim_headroom(
    problem: &Problem,
    faults: &[Fault],
    is_interrupted: InterruptCheck,
) -> Result<Option<f64>, Error> {
    let (n, m) = problem.trim.rates.b.shape();
    let scale_limits = |effectiveness: &Vec<f64>| {
        let limits = problem.plant.input_limits().into_iter().zip(effectiveness);
        limits.map(|(limits, factor)| limits.scaled_about(0.0, *factor)).collect::<Vec<_>>()
    };
    let mut limit_sets: Vec<_> =
        list_effectiveness_sets(m, faults).iter().map(scale_limits).collect();
    let search_count = (JACOBIAN_ENTRY_BUDGET / (n * (n + m))).max(4);
    if limit_sets.len() > search_count {
        limit_sets = rank_by_linearisation(problem, limit_sets, is_interrupted)?;
    }
    let mut min_headroom = 1.0_f64;
    for limits in limit_sets.iter().take(search_count) {
        check_interrupted(is_interrupted)?;
        let Some(u) = find_trim_input(problem, limits) else { return Ok(None) };
        min_headroom = min_headroom.min(compute_headroom(problem, limits, &u));
    }
    Ok(Some(min_headroom))
}

/// The effectiveness of every input, for each way in which `faults` can occur.
fn list_effectiveness_sets(input_count: usize, faults: &[Fault]) -> Vec<Vec<f64>> {
    let mut sets = vec![vec![1.0; input_count]];
    for fault in faults {
        let apply_fault = |set: &Vec<f64>, input: usize| {
            let mut set = set.clone();
            set[input] = fault.effectiveness.min;
            set
        };
        match fault.target {
            FaultTarget::Input(input) => {
                sets = sets.iter().map(|set| apply_fault(set, input)).collect()
            }
            FaultTarget::Any(count) => (0..count).for_each(|_| {
                let apply_to_each_input = |set| {
                    (0..input_count)
                        .filter(move |i| Vec::as_slice(set)[*i] == 1.0)
                        .map(move |i| apply_fault(set, i))
                };
                let mut next: Vec<_> = sets.iter().flat_map(apply_to_each_input).collect();
                next.sort_by(|a, b| a.partial_cmp(b).expect("effectiveness is a number"));
                next.dedup();
                if !next.is_empty() {
                    let spacing = next.len().div_ceil(MAX_SET_COUNT);
                    sets = next.into_iter().step_by(spacing).collect();
                }
            }),
        }
    }
    sets
}

/// The input within `limits` that holds the trim state, if there is one.
fn find_trim_input(problem: &Problem, limits: &[Interval]) -> Option<Vec<f64>> {
    let mut plant = problem.plant.clone();
    plant.states.iter_mut().zip(&problem.trim.x).for_each(|(state, x)| state.trim = Some(*x));
    for (input, limits) in plant.inputs.iter_mut().zip(limits) {
        input.limits = *limits;
        input.trim = None;
    }
    Trim::find(&plant).ok().map(|trim| trim.u)
}

/// The smallest relative distance from `u` to its `limits`; negative if an input is outside them.
fn compute_headroom(problem: &Problem, limits: &[Interval], u: &[f64]) -> f64 {
    let inputs = limits.iter().zip(u).zip(problem.plant.input_limits());
    inputs
        .map(|((limits, u), nominal)| (u - limits.min).min(limits.max - u) / nominal.width())
        .fold(1.0, f64::min)
}

/// Sorts `limit_sets` by their estimated headroom, in ascending order.
fn rank_by_linearisation(
    problem: &Problem,
    limit_sets: Vec<Vec<Interval>>,
    is_interrupted: InterruptCheck,
) -> Result<Vec<Vec<Interval>>, Error> {
    // `B(u − u₀) = 0` if and only if `B⁺B(u − u₀) = 0`, which has one row for each input.
    let b = &problem.trim.rates.b;
    let constraint = crate::model_reference::compute_input_projection(problem)? * b;
    let mut ranked = Vec::new();
    for limits in limit_sets {
        check_interrupted(is_interrupted)?;
        ranked.push((estimate_headroom(problem, &constraint, &limits)?, limits));
    }
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(ranked.into_iter().map(|(_, limits)| limits).collect())
}

/// The headroom of the solution of `constraint·(u − u₀) = 0` that is nearest to the midpoint of `limits`. Inputs
/// that exceed a limit are held there. If the others cannot compensate, the result is minus the residual.
fn estimate_headroom(
    problem: &Problem,
    constraint: &Matrix,
    limits: &[Interval],
) -> Result<f64, Error> {
    let mut u: Vec<_> = limits.iter().map(|limits| limits.interpolate(0.5)).collect();
    let mut weights: Vec<_> = limits.iter().map(|limits| limits.width()).collect();
    let compute_residual =
        |u: &[f64]| constraint * Matrix::from_fn(u.len(), 1, |i, _| u[i] - problem.trim.u[i]);
    loop {
        let step = pseudo_inverse(&(constraint * diagonal(&weights)))? * compute_residual(&u);
        let mut is_within_limits = true;
        for (i, limits) in limits.iter().enumerate() {
            let unclamped = u[i] - weights[i] * step[(i, 0)];
            u[i] = unclamped.clamp(limits.min, limits.max);
            if weights[i] > 0.0 && !(limits.min..=limits.max).contains(&unclamped) {
                weights[i] = 0.0;
                is_within_limits = false;
            }
        }
        if is_within_limits {
            return Ok(compute_headroom(problem, limits, &u) - compute_residual(&u).norm_l2());
        }
    }
}
