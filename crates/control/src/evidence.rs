//! Analyses of a problem's equations that need no training: controllability, margins and headroom.

mod actuated;
mod headroom;

pub use actuated::{ActuatedPlant, InitialFeedback};
pub use headroom::compute_trim_headroom;
use trimtab_graph::{Expr, create_constants};
use trimtab_linear::{
    DiscreteSystem, Error, InterruptCheck, Matrix, compute_controllable_dimension, diagonal,
    symmetric_eigenvalues,
};
use trimtab_sim::{Conditions, Interval, Point, Problem, Seed};

use crate::model_reference::{Gains, compute_input_projection};
use crate::{add, invert_scales, multiply, subtract};

/// The numbers of plants, and of points for each, that [`compute_unmatched_fraction`] samples.
const PLANT_SAMPLE_COUNT: u64 = 32;
const POINT_SAMPLE_COUNT: usize = 32;

fn check_interrupted(is_interrupted: InterruptCheck) -> Result<(), Error> {
    if is_interrupted() { Err(Error::Interrupted) } else { Ok(()) }
}

/// The dimension of the controllable subspace at the trim. A lag or a delay does not change it.
pub fn count_controllable_states(problem: &Problem) -> usize {
    let DiscreteSystem { a, b } = &problem.trim.sampled;
    let scales = problem.compute_state_scales();
    let inverse = invert_scales(&scales);
    compute_controllable_dimension(&(&inverse * a * diagonal(&scales)), &(inverse * b)).unwrap_or(0)
}

/// The fraction of `uncertainty` that no input can cancel: `‖ε‖/‖f′ − f‖` in (4.29), over sampled starts,
/// inputs and plants, with each state divided by its scale.
///
/// # Errors
/// If the linearisation is not finite, or [`Error::Interrupted`].
pub fn compute_unmatched_fraction(
    problem: &Problem,
    uncertainty: &Conditions,
    is_interrupted: InterruptCheck,
) -> Result<f64, Error> {
    let Problem { plant, trim, .. } = problem;
    let matched_projection =
        &trim.rates.b * diagonal(&plant.input_scales()) * compute_input_projection(problem)?;
    let scales = problem.compute_state_scales();
    let n = scales.len();
    let mut unmatched_norm = 0.0_f64;
    let mut total_norm = 0.0_f64;
    let fault_sets = uncertainty.list_fault_alternatives().into_iter().chain([Vec::new()]);
    for (index, faults) in (0..PLANT_SAMPLE_COUNT).zip(fault_sets.cycle()) {
        check_interrupted(is_interrupted)?;
        let conditions = Conditions { faults, ..uncertainty.clone() };
        let mut variation = conditions.sample_plant(Seed(0), index).variation;
        for (disturbance, gust) in variation.disturbance.iter_mut().zip(&uncertainty.gusts) {
            *disturbance += gust.standard_deviation;
        }
        // The rows are the unmatched part of the rate error, then the whole error.
        let errors = problem.sample_formulas(POINT_SAMPLE_COUNT, |point| {
            let u = point.u.iter().zip(&variation.effectiveness).map(|(u, lambda)| u * *lambda);
            let p = create_constants(&variation.parameters);
            let rates = plant.compute_rates(&Point { u: u.collect(), p, ..point.clone() });
            let rates = add(&rates, &create_constants(&variation.disturbance));
            let error = subtract(&rates, &plant.compute_rates(point));
            let unmatched = subtract(&error, &multiply(&matched_projection, &error));
            let rows = unmatched.into_iter().chain(error).zip(scales.iter().cycle());
            rows.map(|(rate, scale): (Expr, _)| rate / *scale).collect()
        });
        unmatched_norm = unmatched_norm.hypot(errors.subrows(0, n).norm_l2());
        total_norm = total_norm.hypot(errors.subrows(n, n).norm_l2());
    }
    Ok(if unmatched_norm > 1e-9 * total_norm {
        (unmatched_norm / total_norm).min(1.0)
    } else {
        0.0
    })
}

/// The distance of the worst start along the fastest unstable mode, divided by the largest distance from
/// which the inputs can recover. `None` if the linearisation has no dominant real unstable mode.
///
/// For `z⁺ = λz + v`, no `z` beyond `max(−v)/(λ − 1)` returns. The actuators start at the trim, and a
/// command that acts `k` periods late has the weight `λ⁻ᵏ` in `v`.
pub fn compute_recoverability_ratio(
    problem: &Problem,
    actuated: &mut ActuatedPlant,
) -> Option<f64> {
    let Problem { plant, trim, .. } = problem;
    let delayed_b = actuated.get_delayed_input_matrix(actuated.delay_periods.fract());
    let DiscreteSystem { a, b } = &actuated.undelayed;
    // Every row of a high power of `A` is parallel to the left eigenvector of the dominant eigenvalue.
    let power = (0..24).fold(a.clone(), |power, _| &power * &power * power.norm_max().powi(-2));
    let row = power.row_iter().max_by(|a, b| a.norm_l2().total_cmp(&b.norm_l2()))?;
    let w = row * row.norm_l2().recip();
    let lambda = &w * a * w.transpose();
    let is_eigenvector = (&w * a - &w * lambda).norm_l2() < 1e-9 * lambda;
    let b = (&delayed_b + (b - &delayed_b) / lambda) / lambda.powf(actuated.delay_periods.floor());
    let compute_ratio = |sign: f64| {
        let state_weights: Vec<_> = w.iter().map(|weight| sign * weight).collect();
        let input_weights: Vec<_> = (&w * &b).iter().map(|gain| -sign * gain).collect();
        maximise_over_box(&state_weights, &problem.get_start_ranges(), &trim.x) * (lambda - 1.0)
            / maximise_over_box(&input_weights, &plant.input_limits(), &trim.u)
    };
    (is_eigenvector && lambda > 1.0).then(|| compute_ratio(1.0).max(compute_ratio(-1.0)))
}

/// The maximum of `weights·(v − centre)` for `v` within `ranges`.
fn maximise_over_box(weights: &[f64], ranges: &[Interval], centre: &[f64]) -> f64 {
    let maximise_term = |((weight, range), centre): ((&f64, &Interval), &f64)| {
        (weight * (range.min - centre)).max(weight * (range.max - centre))
    };
    weights.iter().zip(ranges).zip(centre).map(maximise_term).sum()
}

/// The gain of [`ActuatedPlant::design_feedback`] for the nominal plant with its nominal lags.
///
/// # Errors
/// If the Riccati equation cannot be solved.
pub fn design_initial_feedback(problem: &Problem) -> Result<Matrix, Error> {
    let mut nominal = ActuatedPlant::new(problem, &Conditions::nominal(&problem.plant));
    Ok(nominal.design_feedback(&|| false)?.gain)
}

/// The bound of section 4.3.3 on `‖eᵤ‖`, for a reference that starts at the plant's state and estimates that
/// start within `diameter` of the true values. It follows from `λmin(P)‖eᵤ‖² ≤ V ≤ V(0) ≤ diameter²/γ`.
///
/// # Errors
/// If `gains` are not finite.
pub fn compute_tracking_bound(gains: &Gains, diameter: f64) -> Result<f64, Error> {
    Ok(diameter / (gains.gamma * symmetric_eigenvalues(&gains.p)?[0]).sqrt())
}
