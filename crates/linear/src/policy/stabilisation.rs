//! An initial stabilising gain, by discount annealing.

use super::{Direction, LqrObjective, StepRule, StoppingRule, descend, lbfgs};
use crate::balancing::balance;
use crate::error::Mode;
use crate::{Error, InterruptCheck, Lqr, Matrix, Time};

const MAX_STAGES: usize = 150;
/// The fraction of a stage's stability margin that the next stage starts with.
const RETAINED_MARGIN: f64 = 0.2;
const STAGE_STOPPING_RULE: StoppingRule = StoppingRule { tolerance: 1e-2, max_iterations: 50 };

/// A stabilising gain with the structure of `objective`, searched from `guess`. A stabilising `guess` is returned as it is.
///
/// Under a strong enough discount, or a shift of `A` in continuous time, any gain is stabilising. Each
/// stage optimises the gain, which creates a stability margin, and uses most of that to reduce the discount.
///
/// # Errors
/// [`Error::NoStabilisingGain`] if the margin vanishes, or upon interruption.
///
/// # Panics
/// If `guess` has the wrong shape.
pub fn find_stabilising_gain(
    objective: &LqrObjective,
    guess: Matrix,
    interrupted: InterruptCheck,
) -> Result<Matrix, Error> {
    let Lqr { time, a, b, .. } = &objective.lqr;
    let compute_growth =
        |gain: &Matrix| objective.find_dominant_mode(gain).map(|mode| time.compute_growth(mode));
    let mode_scale = match time {
        Time::Continuous => (balance(a).norm_l2() / a.nrows() as f64).max(1e-3),
        Time::Discrete => 1.0,
    };
    let mut gain = guess;
    let initial_growth = compute_growth(&gain)?;
    if initial_growth < -1e-9 * mode_scale && objective.evaluate(gain.clone()).is_some() {
        return Ok(gain);
    }
    // The input weight must be small enough for the optimal gain to move the fastest mode.
    let input_weight = (b.norm_l2() / mode_scale.max(initial_growth)).powi(2).clamp(1e-100, 1.0);
    let mut allowed_growth = 1.5 * initial_growth.max(0.0) + 0.1 * mode_scale;
    for _ in 0..MAX_STAGES {
        let discounted = build_discounted_objective(objective, allowed_growth, input_weight)?;
        let Some(point) = discounted.evaluate(gain.clone()) else { break };
        let stage = if objective.structure.is_full() {
            descend(
                &discounted,
                &gain,
                Direction::QuasiNewton,
                StepRule::Bound,
                STAGE_STOPPING_RULE,
                interrupted,
            )
        } else {
            lbfgs::minimise(&discounted, point, STAGE_STOPPING_RULE, interrupted)
        };
        gain = stage?.gain;
        let growth = compute_growth(&gain)?;
        let margin = allowed_growth - growth;
        allowed_growth = growth + RETAINED_MARGIN * margin;
        if allowed_growth <= 0.0 || margin < 1e-6 * growth.abs() {
            break;
        }
    }
    match objective.evaluate(gain.clone()) {
        Some(_) => Ok(gain),
        None => Err(Error::NoStabilisingGain { mode: Mode(objective.find_dominant_mode(&gain)?) }),
    }
}

/// The objective for which modes up to `allowed_growth` are stable, with `Q = I` and `R = input_weight·I`.
fn build_discounted_objective(
    objective: &LqrObjective,
    allowed_growth: f64,
    input_weight: f64,
) -> Result<LqrObjective, Error> {
    let Lqr { time, a, b, .. } = &objective.lqr;
    let (n, m) = b.shape();
    let (a, b) = match time {
        Time::Continuous => (a - Matrix::identity(n, n) * allowed_growth, b.clone()),
        Time::Discrete => (a / (1.0 + allowed_growth), b / (1.0 + allowed_growth)),
    };
    let lqr = Lqr::new(*time, a, b, Matrix::identity(n, n), Matrix::identity(m, m) * input_weight);
    LqrObjective::new(&lqr, objective.structure.clone())
}
