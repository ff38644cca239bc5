//! Dynamic programming (2.5)–(2.7) of Guha (2022).
//!
//! With the Bellman operator `T` and `Δ = TV − V`, the optimal values and those of the greedy
//! policy lie between `TV + γ·min Δ/(1 − γ)` and `TV + γ·max Δ/(1 − γ)`. Every planner stops on
//! these bounds, and returns their midpoint. The *span* of a vector is its maximum minus its
//! minimum.

use std::hint::select_unpredictable;

use rayon::prelude::*;

use crate::chain::ChainEquation;
use crate::error::check_interrupted;
use crate::partial_evaluation::{CHUNK_TRANSITIONS, PartialEvaluator};
use crate::vector::find_min_max;
use crate::{CsrMatrix, Error, InterruptCheck, Mdp};

/// A planning algorithm. They differ in how the greedy policy is evaluated after each Bellman step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Planner {
    /// No evaluation.
    ValueIteration,
    /// Exact evaluation.
    PolicyIteration,
    /// Partial evaluation, more accurate as the policy converges.
    ModifiedPolicyIteration,
}

/// The stopping rule of an iterative method.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stop {
    /// The allowed error, relative to the largest absolute value.
    pub tolerance: f64,
    /// The iteration limit.
    pub max_iterations: usize,
}

impl Default for Stop {
    fn default() -> Self {
        Self { tolerance: 1e-10, max_iterations: 10_000_000 }
    }
}

/// The optimal values and policy, with an error bound.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// The value of each state.
    pub values: Vec<f64>,
    /// The greedy action in each state.
    pub policy: Vec<usize>,
    /// A bound on the distance from `values` to the optimal values, and to those of `policy`. It is
    /// infinite if γ = 1 and the planner did not converge.
    pub error_bound: f64,
    /// The number of Bellman steps.
    pub iterations: usize,
    /// Whether the planner reached the tolerance, or the level of rounding error, within its limit.
    pub converged: bool,
}

impl Mdp {
    /// Finds the optimal values and a policy that attains them.
    ///
    /// # Errors
    /// As [`evaluate`](Self::evaluate), or if γ = 1 and an optimal value is unbounded.
    pub fn plan(
        &self,
        planner: Planner,
        stop: Stop,
        interrupted: InterruptCheck,
    ) -> Result<Plan, Error> {
        if self.is_undiscounted() {
            return self.plan_episodic(planner, stop, interrupted);
        }
        DiscountedSolver::new(self).solve(planner, stop, interrupted)
    }
}

/// The greedy action of a state.
#[derive(Clone, Copy, Default)]
struct GreedyAction {
    action: usize,
    /// A lower bound on the action gap: its Q-value minus that of the second-best action.
    gap: f64,
}

/// The bounds on the optimal values after a Bellman step.
struct SpanBounds {
    /// The span of `Δ`.
    span: f64,
    /// The offset from `TV` to the midpoint of the bounds.
    offset: f64,
    /// The largest absolute value at the midpoint.
    value_scale: f64,
    rounding_error: f64,
    error_bound: f64,
}

impl SpanBounds {
    /// `horizon` is `γ/(1 − γ)`, and `next_values` is `TV`.
    fn new(horizon: f64, values: &[f64], next_values: &[f64]) -> Self {
        let (min_change, max_change) = find_change_range(values, next_values);
        let (min_value, max_value) = find_min_max(next_values.iter().copied());
        let span = max_change - min_change;
        let offset = horizon * min_change.midpoint(max_change);
        let value_scale = (min_value + offset).abs().max((max_value + offset).abs());
        let rounding_error = 8.0 * f64::EPSILON * max_value.max(-min_value);
        let error_bound =
            horizon * (span + rounding_error) / 2.0 + 4.0 * f64::EPSILON * value_scale;
        Self { span, offset, value_scale, rounding_error, error_bound }
    }

    fn has_converged(&self, tolerance: f64) -> bool {
        self.error_bound <= tolerance * self.value_scale || self.span <= 8.0 * self.rounding_error
    }
}

/// The minimum and the maximum of `new − old`.
fn find_change_range(old: &[f64], new: &[f64]) -> (f64, f64) {
    find_min_max(new.iter().zip(old).map(|(new, old)| new - old))
}

/// The state of a planner for γ < 1.
struct DiscountedSolver<'a> {
    mdp: &'a Mdp,
    previous_values: Vec<f64>,
    values: Vec<f64>,
    next_values: Vec<f64>,
    policy: Vec<GreedyAction>,
    /// A buffer for the transitions of `policy`.
    policy_transitions: CsrMatrix,
}

impl<'a> DiscountedSolver<'a> {
    fn new(mdp: &'a Mdp) -> Self {
        let state_count = mdp.state_count();
        Self {
            mdp,
            previous_values: vec![0.0; state_count],
            values: vec![0.0; state_count],
            next_values: vec![0.0; state_count],
            policy: vec![GreedyAction::default(); state_count],
            policy_transitions: CsrMatrix::with_capacity(state_count, 0),
        }
    }

    fn solve(
        mut self,
        planner: Planner,
        stop: Stop,
        interrupted: InterruptCheck,
    ) -> Result<Plan, Error> {
        let mdp = self.mdp;
        let horizon = mdp.discount / (1.0 - mdp.discount);
        let mut evaluator = PartialEvaluator::default();
        let mut is_mixing_slowly = false;
        let mut iterations = 0;
        loop {
            check_interrupted(interrupted)?;
            iterations += 1;
            let change_count = self.apply_bellman_operator();
            let bounds = SpanBounds::new(horizon, &self.values, &self.next_values);
            let converged = bounds.has_converged(stop.tolerance);
            if converged || iterations >= stop.max_iterations {
                return Ok(self.into_plan(&bounds, iterations, converged));
            }

            std::mem::swap(&mut self.values, &mut self.previous_values);
            std::mem::swap(&mut self.values, &mut self.next_values);
            if planner == Planner::PolicyIteration || (is_mixing_slowly && change_count == 0) {
                self.evaluate_exactly(interrupted)?;
            } else if planner == Planner::ModifiedPolicyIteration {
                if change_count > 0 || iterations == 1 {
                    evaluator.set_policy(mdp, list_pairs(mdp, &self.policy));
                }
                // The more the policy changes, the less accurate its evaluation needs to be.
                let reduction = (change_count as f64 / mdp.state_count() as f64).powi(2).min(0.1);
                let target_span = (reduction * bounds.span)
                    .max(stop.tolerance * bounds.value_scale / horizon)
                    .max(bounds.rounding_error);
                is_mixing_slowly =
                    !evaluator.evaluate(target_span, &self.previous_values, &mut self.values);
            }
            // A constant changes neither the policy nor the bounds, and small values round less.
            let (min, max) = find_min_max(self.values.iter().copied());
            self.values.iter_mut().for_each(|value| *value -= min.midpoint(max));
        }
    }

    fn evaluate_exactly(&mut self, interrupted: InterruptCheck) -> Result<(), Error> {
        let mdp = self.mdp;
        let rewards: Vec<_> = list_pairs(mdp, &self.policy).map(|pair| mdp.rewards[pair]).collect();
        self.policy_transitions.copy_rows_from(&mdp.transitions, list_pairs(mdp, &self.policy));
        let equation =
            ChainEquation { transitions: &self.policy_transitions, discount: mdp.discount };
        equation.solve(&rewards, &mut self.values, interrupted)
    }

    /// Sets `next_values` to `TV` and updates the greedy policy. Returns how many actions changed.
    ///
    /// No action gap can have shrunk by more than the span of the change in the values since the
    /// last call. An action whose gap is still positive is not compared with the others.
    fn apply_bellman_operator(&mut self) -> usize {
        let mdp = self.mdp;
        let values = &self.values[..];
        let (min_change, max_change) = find_change_range(&self.previous_values, values);
        let change_span = max_change - min_change;
        let chunk_size =
            (CHUNK_TRANSITIONS * mdp.state_count()).div_ceil(mdp.transitions.entry_count());
        let is_zero = values.iter().all(|value| *value == 0.0);
        let compute_q = |pair: usize| {
            if is_zero { mdp.rewards[pair] } else { mdp.compute_q_value(pair, values) }
        };

        let update_chunk =
            |(index, (next_values, policy)): (usize, (&mut [f64], &mut [GreedyAction]))| {
                let mut change_count = 0;
                for ((state, next_value), greedy) in
                    (index * chunk_size..).zip(next_values).zip(policy)
                {
                    greedy.gap -= change_span;
                    if greedy.gap > 0.0 {
                        *next_value = compute_q(state * mdp.action_count + greedy.action);
                        continue;
                    }
                    let mut best_q = f64::NEG_INFINITY;
                    let mut second_q = f64::NEG_INFINITY;
                    let mut best_action = 0;
                    for action in 0..mdp.action_count {
                        let q = compute_q(state * mdp.action_count + action);
                        second_q = second_q.max(q.min(best_q));
                        // A branch here would be mispredicted often.
                        (best_q, best_action) =
                            select_unpredictable(q > best_q, (q, action), (best_q, best_action));
                    }
                    change_count += usize::from(best_action != greedy.action);
                    *next_value = best_q;
                    *greedy = GreedyAction { action: best_action, gap: best_q - second_q };
                }
                change_count
            };
        if chunk_size >= mdp.state_count() {
            return update_chunk((0, (&mut self.next_values, &mut self.policy)));
        }
        let chunks =
            self.next_values.par_chunks_mut(chunk_size).zip(self.policy.par_chunks_mut(chunk_size));
        chunks.enumerate().map(update_chunk).sum()
    }

    fn into_plan(self, bounds: &SpanBounds, iterations: usize, converged: bool) -> Plan {
        let get_value = |(state, next_value): (usize, &f64)| {
            self.mdp.compute_absorbing_value(state).unwrap_or(next_value + bounds.offset)
        };
        Plan {
            values: self.next_values.iter().enumerate().map(get_value).collect(),
            policy: self.policy.iter().map(|greedy| greedy.action).collect(),
            error_bound: bounds.error_bound,
            iterations,
            converged,
        }
    }
}

/// The pair that `policy` takes in each state.
fn list_pairs(mdp: &Mdp, policy: &[GreedyAction]) -> impl Iterator<Item = usize> {
    policy.iter().enumerate().map(|(state, greedy)| state * mdp.action_count + greedy.action)
}
