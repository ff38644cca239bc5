//! The operating point of a plant that has no stabilisable equilibrium.

use trimtab_linear::{ContinuousSystem, DiscreteSystem, Matrix};

use super::equations::TrimEquations;
use super::sample_rates;
use crate::model::plant::canonicalise_values;
use crate::{Interval, Plant, Task, Trim};

/// A linearisation that gives a larger state scale is discarded: the scale's square must fit in `f32`.
const MAX_STATE_SCALE: f64 = 1e18;

/// The operating point at `equilibrium = [x, u]`, or at the mean start for `None`. Its Jacobians and its
/// state scales are finite: entries that would not be are replaced by zero.
pub(super) fn build(
    plant: &Plant,
    task: &Task,
    equations: &TrimEquations,
    equilibrium: Option<&[f64]>,
) -> Trim {
    let z = equilibrium.map_or_else(|| get_mean_start(plant, task), <[f64]>::to_vec);
    let jacobian = equations.evaluate_jacobian(&z);
    let (rows, columns) = jacobian.shape();
    let jacobian = Matrix::from_fn(rows, columns, |i, j| replace_non_finite(jacobian[(i, j)]));
    let mut trim = Trim::new(plant, &z, &jacobian);
    if equilibrium.is_none() {
        let rates = equations.evaluate_rates(&z);
        let rates = Matrix::from_fn(rows, 1, |i, _| replace_non_finite(rates[i]));
        trim.drift = estimate_drift(plant, task, &trim.rates.a, &rates);
    }
    let scales = trim.compute_state_scales(plant, &task.get_start_ranges(plant, &trim));
    let is_finite = trim.sampled.a.is_all_finite() && trim.sampled.b.is_all_finite();
    if is_finite && scales.iter().all(|scale| *scale <= MAX_STATE_SCALE) {
        trim
    } else {
        Trim::new(plant, &z, &Matrix::zeros(rows, columns))
    }
}

fn replace_non_finite(value: f64) -> f64 {
    if value.is_finite() { value } else { 0.0 }
}

/// `[x, u]`, with each entry at its prescribed trim, or else at the midpoint of its start range or its
/// limits, or else at zero.
fn get_mean_start(plant: &Plant, task: &Task) -> Vec<f64> {
    let get_midpoint = |range: Interval| range.interpolate(0.5);
    let states = plant.states.iter().zip(&task.start);
    let mut z: Vec<_> = states
        .map(|(state, start)| state.trim.or(start.map(get_midpoint)).unwrap_or(0.0))
        .collect();
    canonicalise_values(&plant.states, &mut z);
    z.extend(plant.inputs.iter().map(|input| input.trim.unwrap_or(get_midpoint(input.limits))));
    z
}

/// The largest `|xᵢ|` of `ẋ = Ax + f` from `x = 0` over an episode of duration `T`, for `f = rates`.
///
/// An unstable mode would make that meaningless, so it is capped at `|f|T + |Af|T²/2`.
fn estimate_drift(plant: &Plant, task: &Task, a: &Matrix, rates: &Matrix) -> Vec<f64> {
    let DiscreteSystem { a: mut transition, b: mut x } =
        sample_rates(plant, &ContinuousSystem { a: a.clone(), b: rates.clone() });
    let mut drift = vec![0.0_f64; a.nrows()];
    // Each iteration doubles the elapsed time: x(2t) = Φ(t)x(t) + x(t).
    for _ in 0..=task.steps.next_power_of_two().ilog2() {
        drift.iter_mut().zip(x.col(0).iter()).for_each(|(drift, x)| *drift = drift.max(x.abs()));
        x = &transition * &x + &x;
        transition = &transition * &transition;
    }
    let duration = task.compute_duration(plant);
    let accelerations = a * rates;
    let compute_cap =
        |i: usize| (rates[(i, 0)].abs() + accelerations[(i, 0)].abs() * duration / 2.0) * duration;
    drift.into_iter().enumerate().map(|(i, drift)| drift.min(compute_cap(i))).collect()
}
