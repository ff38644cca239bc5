//! Descent with exact gradients (section 4.1), and its projection onto a structure (section 4.4).

use serde::Deserialize;

use super::{DescentResult, GainEvaluation, IterationRecord, LqrObjective, StoppingRule};
use crate::dense::{inner_product, spectral_norm};
use crate::error::check_interrupted;
use crate::{Error, InterruptCheck, Matrix, inverse};

/// A step must achieve this fraction of the decrease that its slope predicts.
const ARMIJO_FRACTION: f64 = 1e-4;
const MAX_HALVINGS: usize = 60;
/// Near the tolerance, this many iterations without a lower error or cost mean that rounding dominates.
const MAX_STALLED_ITERATIONS: usize = 200;

/// The direction `D` in `K ← K − step·D`. [`GainEvaluation`] defines `E`, `M` and `Y`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// `2EY`, projected onto the structure.
    Gradient,
    /// `2E`.
    Natural,
    /// `2M⁻¹E`. With the step ½ this is Hewer's iteration, or Kleinman's in continuous time.
    QuasiNewton,
}

/// The rule for the step size. Under each rule the cost decreases, so the gain stays stabilising.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepRule {
    /// Backtracking from the Barzilai–Borwein step; from ½ for the quasi-Newton direction.
    #[default]
    LineSearch,
    /// The step with a convergence proof: the reciprocal of the Hessian's bound for the gradient, `1/(2‖M‖)` for the
    /// natural gradient, and ½ for the quasi-Newton direction.
    Bound,
    /// Backtracking from Polyak's step `(f − f*)/⟨∇f, D⟩`, with `f*` from the Riccati equation.
    Polyak,
}

impl Direction {
    pub(super) fn evaluate(self, point: &GainEvaluation) -> Matrix {
        match self {
            Self::Gradient => point.gradient.clone(),
            Self::Natural => &point.e * 2.0,
            Self::QuasiNewton => inverse(&point.m) * &point.e * 2.0,
        }
    }

    pub(super) fn check_structure(self, objective: &LqrObjective) -> Result<(), Error> {
        if self == Self::Gradient || objective.structure.is_full() {
            return Ok(());
        }
        Err(Error::Unsupported(
            "this direction leaves the structure; only the gradient can be projected onto it"
                .into(),
        ))
    }
}

/// The gain, the direction and the step size of the previous iteration.
struct PreviousStep {
    gain: Matrix,
    direction: Matrix,
    size: f64,
}

/// Descends from the stabilising gain `start`.
///
/// # Errors
/// If `start` is not stabilising, `rule` or `direction` does not apply to the problem, or upon interruption.
pub fn descend(
    objective: &LqrObjective,
    start: &Matrix,
    direction: Direction,
    rule: StepRule,
    stop: StoppingRule,
    interrupted: InterruptCheck,
) -> Result<DescentResult, Error> {
    direction.check_structure(objective)?;
    if rule == StepRule::Polyak && !objective.structure.is_full() {
        return Err(Error::Unsupported(
            "Polyak's step needs the minimum cost, which is not known for a structure".into(),
        ));
    }
    let hessian_bound = (rule == StepRule::Bound && direction == Direction::Gradient)
        .then(|| objective.build_hessian_bound())
        .transpose()?;
    let optimum = (rule == StepRule::Polyak)
        .then(|| objective.evaluate_start(&objective.lqr.solve()?.k))
        .transpose()?;
    let mut previous: Option<PreviousStep> = None;
    iterate(objective, objective.evaluate_start(start)?, stop, interrupted, &mut |point| {
        let d = direction.evaluate(point);
        let slope = inner_product(&point.gradient, &d);
        let initial_size = if let Some(optimum) = &optimum {
            optimum.compute_cost_change(point) / slope
        } else if let Some(bound) = &hessian_bound {
            bound(point.cost).recip()
        } else if direction == Direction::QuasiNewton {
            0.5
        } else if rule == StepRule::Bound {
            0.5 / spectral_norm(&point.m).ok()?
        } else if let Some(previous) = &previous {
            compute_barzilai_borwein_step(previous, &point.gain, &d)
        } else {
            // The minimiser of the cost's quadratic part along `d`.
            let state_gain_direction = objective.structure.to_state_gain(&d);
            slope
                / (2.0
                    * inner_product(
                        &(&point.m * &state_gain_direction),
                        &(&state_gain_direction * &point.y),
                    ))
        };
        let (next, size) = backtrack(objective, point, &d, initial_size)?;
        previous = Some(PreviousStep { gain: point.gain.clone(), direction: d, size });
        Some(next)
    })
}

/// The adaptive Barzilai–Borwein step: the long step (BB1) if BB2 > BB1/2, and otherwise the short step (BB2).
fn compute_barzilai_borwein_step(
    previous: &PreviousStep,
    gain: &Matrix,
    direction: &Matrix,
) -> f64 {
    let gain_change = gain - &previous.gain;
    let direction_change = direction - &previous.direction;
    let curvature = inner_product(&gain_change, &direction_change);
    let long = gain_change.squared_norm_l2() / curvature;
    let short = curvature / direction_change.squared_norm_l2();
    match curvature > 0.0 {
        true if short > 0.5 * long => long,
        true => short,
        false => 2.0 * previous.size,
    }
}

/// Halves the step along `−direction` until it meets the Armijo condition. Returns the new point and the step size.
pub(super) fn backtrack(
    objective: &LqrObjective,
    point: &GainEvaluation,
    direction: &Matrix,
    initial_size: f64,
) -> Option<(GainEvaluation, f64)> {
    let slope = inner_product(&point.gradient, direction);
    let sizes = std::iter::successors(Some(initial_size), |size| Some(size / 2.0));
    sizes.take(MAX_HALVINGS).take_while(|size| size * slope > 0.0).find_map(|size| {
        let next = objective.evaluate(&point.gain - direction * size)?;
        (point.compute_cost_change(&next) <= -ARMIJO_FRACTION * size * slope)
            .then_some((next, size))
    })
}

/// Applies `take_step` until `stop` is met, progress stalls, or it returns `None`.
pub(super) fn iterate(
    objective: &LqrObjective,
    mut point: GainEvaluation,
    stop: StoppingRule,
    interrupted: InterruptCheck,
    take_step: &mut dyn FnMut(&GainEvaluation) -> Option<GainEvaluation>,
) -> Result<DescentResult, Error> {
    let mut history = Vec::<IterationRecord>::new();
    let mut best_index = 0;
    loop {
        let error = objective.estimate_error(&point);
        history.push(IterationRecord { at: history.len() as f64, cost: point.cost, error });
        let best = history[best_index];
        if error < best.error || point.cost < best.cost - 1e-13 * point.cost.abs() {
            best_index = history.len() - 1;
        }
        check_interrupted(interrupted)?;
        let max_stalled_iterations =
            MAX_STALLED_ITERATIONS * if error < 100.0 * stop.tolerance { 1 } else { 50 };
        let has_iterations_left = history.len() <= stop.max_iterations;
        let should_continue = error > stop.tolerance
            && has_iterations_left
            && history.len() - best_index < max_stalled_iterations;
        match should_continue.then(|| take_step(&point)).flatten() {
            Some(next) => point = next,
            None => {
                let converged =
                    error <= stop.tolerance * if has_iterations_left { 100.0 } else { 1.0 };
                let GainEvaluation { gain, k, x, .. } = point;
                return Ok(DescentResult { gain, k, x, history, converged });
            }
        }
    }
}
