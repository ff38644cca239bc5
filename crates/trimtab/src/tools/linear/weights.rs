//! A scenario's weights: the curvature of its cost, or else Bryson's rule, checked in trial episodes.

use trimtab_control::compute_bryson_weights;
use trimtab_control::model_reference::compute_initial_state_weights;
use trimtab_graph::{Compiled, jacobian};
use trimtab_linear::{Lqr, Matrix, diagonal, symmetric_eigenvalues};
use trimtab_sim::{Outcome, Point, Problem, SETTLING_PERIODS, Seed, Simulator};

use super::Model;
use super::linearised::differentiate_at_trim;
use super::matrices::pad_with_zeros;
use crate::{Error, Monitor, Result, Scenario};

/// Second differences check the curvature at this fraction of each variable's typical size.
const DIFFERENCE_STEP: f64 = 1e-4;
/// Each level of detuning doubles the horizon of Bryson's rule.
const MAX_DETUNING: u32 = 7;
const TRIAL_EPISODES: usize = 128;
const MAX_TRIAL_STEPS: u32 = 2000;

/// Half the Hessian of the task's cost at the trim, in blocks. A block is `None` where the cost has a
/// kink, or the block is not positive.
pub(super) struct CostWeights {
    pub(super) q: Option<Matrix>,
    r: Option<Matrix>,
    pub(super) s: Option<Matrix>,
}

impl CostWeights {
    pub(super) fn new(problem: &Problem) -> Self {
        let curvature = differentiate_at_trim(problem, |at| {
            let cost = at.evaluate_scalar(problem.task.cost.as_ref());
            jacobian(&[0.5 * cost], &[&at.x[..], &at.u].concat()).entries().to_vec()
        });
        let n = problem.trim.x.len();
        let has_kink = find_kinks(problem);
        let get_block = |range: std::ops::Range<usize>, min_eigenvalue: f64| {
            let block = curvature.get(range.clone(), range.clone()).to_owned();
            let relative_min_eigenvalue = symmetric_eigenvalues(&block).ok()?[0] / block.norm_max();
            (relative_min_eigenvalue >= min_eigenvalue && !has_kink[range].contains(&true))
                .then_some(block)
        };
        let q = get_block(0..n, -1e-12);
        let r = get_block(n..has_kink.len(), 1e-12);
        let s = (q.is_some() && r.is_some()).then(|| curvature.get(..n, n..).to_owned());
        Self { q, r, s }
    }

    /// `Q` and `R`, with Bryson's rule for those that are missing. More `detuning` gives a slower loop.
    pub(super) fn fill_defaults(&self, problem: &Problem, detuning: u32) -> [Matrix; 2] {
        let r_factor = if self.q.is_some() { 10.0_f64.powi(detuning as i32) } else { 1.0 };
        let default_r = || compute_bryson_weights(&problem.plant.input_scales()) * r_factor;
        [
            self.q.clone().unwrap_or_else(|| diagonal(&compute_state_weights(problem, detuning))),
            self.r.clone().unwrap_or_else(default_r),
        ]
    }
}

/// For each state and input, whether the cost's second difference at the trim grows as its step shrinks.
fn find_kinks(problem: &Problem) -> Vec<bool> {
    let Problem { plant, task, trim, .. } = problem;
    let Point { x, u, .. } = plant.create_symbolic_point();
    let cost = plant.create_nominal_point(&x, &u, 0.0).evaluate_scalar(task.cost.as_ref());
    let program = Compiled::new(&[x, u].concat(), &[cost]);
    let centre = [&trim.x[..], &trim.u].concat();
    let has_kink = |(index, scale): (usize, f64)| {
        let evaluate = |offset: f64| {
            let mut point = centre.clone();
            point[index] += offset;
            program.evaluate(&point)[0]
        };
        let [coarse, fine] = [1.0, 1.0 / 64.0].map(|fraction| {
            let step = fraction * DIFFERENCE_STEP * scale;
            (evaluate(step) + evaluate(-step) - 2.0 * evaluate(0.0)).abs()
        });
        // A kink gives a ratio of 1/64, and a parabola 1/4096.
        fine > coarse / 128.0 && fine > 1e-12 * evaluate(0.0).abs()
    };
    [problem.compute_state_scales(), plant.input_scales()]
        .concat()
        .into_iter()
        .enumerate()
        .map(has_kink)
        .collect()
}

/// One over the square of how far the inputs move each state in `SETTLING_PERIODS·2^detuning` periods.
fn compute_state_weights(problem: &Problem, detuning: u32) -> Vec<f64> {
    let periods = SETTLING_PERIODS.max(problem.trim.x.len());
    let ratios = problem
        .compute_reachable_distances(periods)
        .into_iter()
        .zip(problem.compute_reachable_distances(periods << detuning));
    let detune = |(weight, (near, far)): (f64, (f64, f64))| {
        if near > 1e-10 { weight * (near / far).powi(2) } else { weight }
    };
    compute_initial_state_weights(problem).into_iter().zip(ratios).map(detune).collect()
}

/// How a gain did in the trial episodes. The order of the fields is that of their priority.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct TrialScore {
    success_count: usize,
    survival_count: usize,
    negated_cost: f64,
}

impl Model {
    /// `lqr`, or a detuned form of its default weights if that succeeds in more nominal episodes.
    ///
    /// Bryson's rule ignores the size of the starts, from which a fast loop saturates and may be lost.
    pub(super) fn tune_default_weights(
        &self,
        lqr: Lqr,
        notes: &mut Vec<String>,
        monitor: &dyn Monitor,
    ) -> Result<Lqr> {
        let is_changed =
            ["A", "B", "Q", "R", "S", "N"].iter().any(|key| self.keys.is_argument(key));
        let Some(scenario) = self.scenario.as_ref().filter(|_| !is_changed) else { return Ok(lqr) };
        let weights = CostWeights::new(&scenario.problem);
        if weights.s.is_some() {
            return Ok(lqr);
        }
        let simulator = build_trial_simulator(scenario);
        let Some(first) = self.run_trials(&simulator, &lqr, monitor)? else { return Ok(lqr) };
        // With ideal actuators the plain rule stays, unless it loses most episodes.
        let has_ideal_actuators = self.plant_state_count == self.a.nrows();
        if first.success_count
            >= if has_ideal_actuators { TRIAL_EPISODES / 4 } else { TRIAL_EPISODES }
        {
            return Ok(lqr);
        }
        let mut best = lqr.clone();
        let mut best_score = first;
        for detuning in 1..=MAX_DETUNING {
            let [q, r] = weights.fill_defaults(&scenario.problem, detuning);
            let candidate = Lqr { q: pad_with_zeros(&q, lqr.q.shape()), r, ..lqr.clone() };
            match self.run_trials(&simulator, &candidate, monitor)? {
                Some(score) if score > best_score => (best, best_score) = (candidate, score),
                Some(score) if score.success_count >= best_score.success_count => {}
                _ => break,
            }
        }
        if best_score.success_count <= first.success_count {
            return Ok(lqr);
        }
        notes.push(format!(
            "the default weights are detuned: {} of {TRIAL_EPISODES} nominal episodes then succeed, in place of {}",
            best_score.success_count, first.success_count
        ));
        Ok(best)
    }

    /// `None` if the problem has no controller.
    fn run_trials(
        &self,
        simulator: &Simulator,
        lqr: &Lqr,
        monitor: &dyn Monitor,
    ) -> Result<Option<TrialScore>> {
        let controller =
            lqr.solve().ok().and_then(|solution| self.build_controller(&solution.k, false).ok());
        let Some(controller) = controller else { return Ok(None) };
        let episodes = 0..TRIAL_EPISODES as u64;
        let results = simulator
            .run_episodes_until(&controller.program, Seed(0), episodes, None, &|| {
                monitor.interrupted()
            })
            .ok_or(Error::Interrupted)?;
        let count = |outcome| results.iter().filter(|result| result.outcome == outcome).count();
        Ok(Some(TrialScore {
            success_count: count(Outcome::Success),
            survival_count: count(Outcome::Success) + count(Outcome::Timeout),
            negated_cost: -results.iter().map(|result| result.cost).sum::<f64>(),
        }))
    }
}

fn build_trial_simulator(scenario: &Scenario) -> Simulator {
    let mut problem = scenario.problem.clone();
    problem.task.steps = problem.task.steps.min(MAX_TRIAL_STEPS);
    crate::study::create_simulator(&problem, &scenario.uncertainty.to_best_case(&problem))
}
