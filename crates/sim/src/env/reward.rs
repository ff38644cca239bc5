//! A task as rewards. Trainers, Gymnasium environments and planners weigh the same [`RewardTerms`].

use trimtab_graph::Expr;

use crate::rollout::simulator::Period;
use crate::{Outcome, Point, Problem};

/// A training episode ends once the goal has been held for this many periods beyond the task's hold time.
const EXTRA_HOLD_STEPS: u32 = 20;
/// In training, a cost above `1/COST_COMPRESSION` of the typical cost counts by its logarithm.
const COST_COMPRESSION: f64 = 30.0;
/// An open-loop episode's ending is worth this many periods: the horizon of the usual discount, 0.99.
const ENDING_HORIZON: f64 = 100.0;

/// What a policy is trained to do with the goal set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// Meet the task's success condition.
    Reach,
    /// Enter the goal set and stay there, clear of the failure set.
    Stay,
}

/// The terms of a task that rewards are made of, at one point.
pub struct RewardTerms {
    /// The task's cost per second; 0 if it has none.
    pub cost: Expr,
    /// The task's shaping potential; 0 if it has none.
    pub potential: Expr,
    /// Whether the point is in the goal set.
    pub is_at_goal: Expr,
    /// Whether the point is in the failure set, or meets the condition for early termination.
    pub has_failed: Expr,
    /// Whether the first instant in the goal set ends an episode with a success.
    pub succeeds_on_arrival: bool,
}

impl RewardTerms {
    /// The terms of the task of `problem` at the point `at`.
    pub fn new(problem: &Problem, at: &Point) -> Self {
        let task = &problem.task;
        let success = task.success.as_ref();
        Self {
            cost: at.evaluate_scalar(task.cost.as_ref()),
            potential: at.evaluate_scalar(task.potential.as_ref()),
            is_at_goal: task.is_at_goal(at),
            has_failed: task.has_failed(at).or(at.evaluate_scalar(task.early_termination.as_ref())),
            succeeds_on_arrival: success.is_some_and(|rule| rule.hold_steps == 0 && !rule.at_end),
        }
    }
}

/// The mean absolute cost per second, over the start ranges and the input limits; 1 if that is zero.
pub fn estimate_typical_cost(problem: &Problem) -> f64 {
    let cost = problem.task.cost.as_ref();
    let mean = problem.sample_formulas(256, |at| vec![at.evaluate_scalar(cost)]).norm_l1() / 256.0;
    if mean.is_normal() { mean } else { 1.0 }
}

/// The part of a training reward that depends on the kind of goal.
struct GoalScores {
    reward: Expr,
    has_failed: Expr,
    is_terminated: Expr,
    is_truncated: Expr,
    is_success: Expr,
}

fn compute_goal_scores(
    problem: &Problem,
    period: &Period,
    after: &RewardTerms,
    goal: Goal,
    discount: f64,
) -> GoalScores {
    let Period { streak, is_out_of_time, .. } = period;
    let RewardTerms { is_at_goal, has_failed, .. } = after;
    let without_goal = GoalScores {
        reward: 0.0.into(),
        has_failed: has_failed.clone(),
        is_terminated: has_failed.clone(),
        is_truncated: is_out_of_time.clone(),
        is_success: problem.task.has_succeeded(streak, has_failed, is_out_of_time),
    };
    let Some(success) = &problem.task.success else { return without_goal };
    if after.succeeds_on_arrival && goal == Goal::Reach {
        let has_failed = has_failed.and(is_at_goal.not());
        let is_terminated = has_failed.or(is_at_goal);
        return GoalScores {
            reward: is_at_goal.clone(),
            has_failed,
            is_terminated,
            ..without_goal
        };
    }
    // A network cannot see how long it has held the goal, so each period there is rewarded.
    let has_held_for = |step_count: u32| Expr::from(f64::from(step_count)).less(streak);
    let has_stayed =
        has_held_for(success.hold_steps + EXTRA_HOLD_STEPS).and(f64::from(!success.at_end));
    GoalScores {
        reward: (1.0 - discount) * is_at_goal,
        is_truncated: is_out_of_time.or(has_stayed),
        is_success: has_held_for(success.hold_steps).and(has_failed.not()),
        ..without_goal
    }
}

/// The scores of a training period: the reward, and whether the episode is terminated, truncated and a success.
///
/// Reaching the goal is worth 1 and failing −1. The increase of the potential is added. The cost is scaled so that
/// staying at a typical start for ever would be worth −1.
pub(super) fn compute_training_scores(
    problem: &Problem,
    period: &Period,
    goal: Goal,
    discount: f64,
) -> Vec<Expr> {
    let [before, after] = [&period.before, &period.after].map(|at| RewardTerms::new(problem, at));
    let scores = compute_goal_scores(problem, period, &after, goal, discount);
    let mut cost = after.cost / estimate_typical_cost(problem);
    if problem.task.success.is_some() {
        // The logarithm makes small errors count, and limits the weight of large ones.
        cost = cost.sign() * (1.0 + COST_COMPRESSION * cost.abs()).ln() / COST_COMPRESSION.ln_1p();
    }
    // A failure pays its last cost for ever. Otherwise failing would be a way to avoid the cost.
    let penalty = scores.has_failed.select(1.0 + cost.max(0.0), (1.0 - discount) * cost);
    let reward = scores.reward - penalty + (after.potential - before.potential);
    let is_finite = period.is_finite.and(reward.is_finite());
    vec![
        is_finite.select(reward.clamp(-100.0, 100.0), -1.0),
        scores.is_terminated.or(is_finite.not()),
        scores.is_truncated,
        scores.is_success.and(is_finite),
    ]
}

/// The scores of an open-loop period: the outcome's code, the reward, and whether the episode is truncated.
///
/// The reward is minus the task's cost, in its own units, so that a Gymnasium environment can be reproduced exactly.
pub(super) fn compute_open_loop_scores(problem: &Problem, period: &Period) -> Vec<Expr> {
    let task = &problem.task;
    let [before, after] = [&period.before, &period.after].map(|at| RewardTerms::new(problem, at));
    let outcome = period.compute_outcome_and_cost(problem).remove(0);
    let has_outcome = |expected: Outcome| (&outcome - f64::from(expected as u8)).abs().less(0.5);
    let ends_early = task.success.as_ref().is_some_and(|success| !success.at_end);
    let has_succeeded = has_outcome(Outcome::Success).and(f64::from(ends_early));
    let has_failed = has_outcome(Outcome::Failure).or(has_outcome(Outcome::Diverged));

    let cost = if task.cost.is_some() { before.cost } else { -after.is_at_goal };
    let ending_value = ENDING_HORIZON * estimate_typical_cost(problem);
    let bonus = ending_value * (after.potential - before.potential + &has_succeeded);
    let reward = bonus - &has_failed * (ending_value + ENDING_HORIZON * cost.max(0.0)) - cost;
    let is_truncated = Expr::from(0.0).less(&outcome).and(has_succeeded.or(has_failed).not());
    let is_finite = period.is_finite.and(reward.is_finite());
    vec![outcome, is_finite.select(reward, -ending_value), is_truncated]
}
