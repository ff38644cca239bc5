//! Planning at a discount of 1, where a value is the total reward of an episode.
//!
//! The planners start from a proper policy: one that terminates with probability 1. Strict
//! improvements keep it proper, unless they close a cycle with a positive mean reward, whose total
//! is unbounded.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::absorbing_chain::{AbsorbingChain, Evaluation};
use crate::error::check_interrupted;
use crate::vector::{compute_max_norm, find_max};
use crate::{CsrMatrix, Error, InterruptCheck, Mdp, Plan, Planner, Stop};

/// The number of sweeps in a partial evaluation.
const SWEEP_COUNT: usize = 30;

/// The pair that a policy takes in a state, or `None` to collect zero reward for ever.
type Decision = Option<usize>;

impl Mdp {
    /// [`plan`](Self::plan) at a discount of 1. No span bound exists, so each planner ends on an
    /// exact evaluation of a policy that cannot be improved.
    pub(crate) fn plan_episodic(
        &self,
        planner: Planner,
        stop: Stop,
        interrupted: InterruptCheck,
    ) -> Result<Plan, Error> {
        let predecessors = self.transitions.transpose();
        check_interrupted(interrupted)?;
        let idle_pairs = self.find_idle_pairs(&predecessors, &|_| true);
        let mut policy = self.find_proper_policy(&predecessors, &idle_pairs)?;
        let mut evaluation = self.build_chain(&policy)?.evaluate(interrupted)?;
        let mut values = evaluation.values.clone();
        let mut is_exact = true;
        let mut iterations = 0;
        let converged = loop {
            check_interrupted(interrupted)?;
            iterations += 1;
            let margin = 4.0 * evaluation.error_bound;
            let has_changed = self.improve_strictly(&mut policy, &mut values, margin);
            if is_exact && !has_changed {
                break true;
            }
            let chain = self.build_chain(&policy)?;
            let is_last = iterations >= stop.max_iterations;
            is_exact = planner == Planner::PolicyIteration || !has_changed || is_last;
            if is_exact {
                evaluation = chain.evaluate(interrupted)?;
                values.clone_from(&evaluation.values);
            } else if planner == Planner::ModifiedPolicyIteration {
                for state in (0..SWEEP_COUNT).flat_map(|_| 0..self.state_count()) {
                    values[state] = chain.compute_backup(state, &values);
                }
            }
            if is_last {
                break false;
            }
        };

        if converged {
            self.refine_policy(&mut policy, &mut evaluation, stop.tolerance, interrupted)?;
        }
        let error_bound =
            if converged { self.compute_error_bound(&evaluation) } else { f64::INFINITY };
        let get_action = |(decision, idle_pair): (&Decision, Decision)| {
            decision.or(idle_pair).expect("a state without a decision has an idle pair")
                % self.action_count
        };
        let policy = policy.iter().zip(idle_pairs).map(get_action).collect();
        Ok(Plan { values: evaluation.values, policy, error_bound, iterations, converged })
    }

    /// The evaluation error, plus the greatest advantage at each step of the longest episode.
    fn compute_error_bound(&self, evaluation: &Evaluation) -> f64 {
        let advantage = find_max(self.compute_advantages(&evaluation.values)).max(0.0);
        evaluation.error_bound + evaluation.max_length * advantage
    }

    /// Tries the improvements that are smaller than the worst-case evaluation error. One of them
    /// may be a tie that closes a cycle, so each candidate is evaluated before it is accepted.
    fn refine_policy(
        &self,
        policy: &mut Vec<Decision>,
        evaluation: &mut Evaluation,
        tolerance: f64,
        interrupted: InterruptCheck,
    ) -> Result<(), Error> {
        let target_error = tolerance * compute_max_norm(evaluation.values.iter().copied());
        // A tie may also lengthen the episodes, and appear better only through rounding error.
        let max_error = 8.0 * evaluation.error_bound;
        let sum_values = |evaluation: &Evaluation| evaluation.values.iter().sum::<f64>();
        while self.compute_error_bound(evaluation) > target_error {
            check_interrupted(interrupted)?;
            let mut candidate = policy.clone();
            let margin = 4.0 * evaluation.error_bound / evaluation.max_length;
            self.improve_strictly(&mut candidate, &mut evaluation.values.clone(), margin);
            match self.build_chain(&candidate).and_then(|chain| chain.evaluate(interrupted)) {
                Ok(next)
                    if next.error_bound <= max_error
                        && sum_values(&next) > sum_values(evaluation) =>
                {
                    *policy = candidate;
                    *evaluation = next;
                }
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                _ => break,
            }
        }
        Ok(())
    }

    /// Checks that `Q = TQ` has one solution for Q-learning to find. On a cycle of zero rewards
    /// among states of positive value, every overestimate is another solution, whose greedy policy
    /// never leaves the cycle.
    pub(crate) fn check_unique_fixed_point(
        &self,
        interrupted: InterruptCheck,
    ) -> Result<(), Error> {
        let plan = self.plan_episodic(Planner::PolicyIteration, Stop::default(), interrupted)?;
        let has_positive_value = |state: usize| plan.values[state] > plan.error_bound;
        let idle_pairs = self.find_idle_pairs(&self.transitions.transpose(), &has_positive_value);
        if idle_pairs.iter().all(Option::is_none) {
            return Ok(());
        }
        Err(Error::InvalidInput(
            "Q-learning needs a discount under 1 here, since a policy can put off a reward for ever at no cost".into(),
        ))
    }

    /// For each state, an *idle* pair if it has one: a pair from which a policy can collect exactly
    /// zero reward for ever, within the states that satisfy `is_included`.
    fn find_idle_pairs(
        &self,
        predecessors: &CsrMatrix,
        is_included: &dyn Fn(usize) -> bool,
    ) -> Vec<Decision> {
        let is_candidate =
            |pair: usize| self.rewards[pair] == 0.0 && is_included(pair / self.action_count);
        let mut is_idle: Vec<_> = (0..self.pair_count()).map(is_candidate).collect();
        let count_idle = |flags: &[bool]| flags.iter().filter(|is_idle| **is_idle).count();
        let mut idle_counts: Vec<_> = is_idle.chunks(self.action_count).map(count_idle).collect();
        let mut stack: Vec<_> =
            (0..self.state_count()).filter(|state| idle_counts[*state] == 0).collect();
        while let Some(state) = stack.pop() {
            for (pair, _) in predecessors.row(state).filter(|(_, p)| *p > 0.0) {
                if std::mem::take(&mut is_idle[pair]) {
                    let source = pair / self.action_count;
                    idle_counts[source] -= 1;
                    stack.extend((idle_counts[source] == 0).then_some(source));
                }
            }
        }
        (0..self.state_count())
            .map(|state| self.get_pairs(state).find(|pair| is_idle[*pair]))
            .collect()
    }

    /// Grows the set of states that can terminate, always by the pair that is most likely to enter
    /// it. A breadth-first search could choose rare transitions, and so episodes of exponential
    /// length.
    fn find_proper_policy(
        &self,
        predecessors: &CsrMatrix,
        idle_pairs: &[Decision],
    ) -> Result<Vec<Decision>, Error> {
        let mut policy = vec![None; self.state_count()];
        let mut is_reached: Vec<_> = idle_pairs.iter().map(Option::is_some).collect();
        let mut stack: Vec<_> =
            (0..self.state_count()).filter(|state| is_reached[*state]).collect();
        let mut entry_probabilities = vec![0.0_f64; self.pair_count()];
        let mut queue = BinaryHeap::new();
        for rank in 0_usize.. {
            for (pair, p) in stack.drain(..).flat_map(|state| predecessors.row(state)) {
                if p > 0.0 && !is_reached[pair / self.action_count] {
                    entry_probabilities[pair] += p;
                    // Positive floats have the same order as their bit patterns.
                    queue.push((entry_probabilities[pair].to_bits(), Reverse(rank), pair));
                }
            }
            let Some((.., pair)) = queue.pop() else { break };
            let state = pair / self.action_count;
            if !std::mem::replace(&mut is_reached[state], true) {
                policy[state] = Some(pair);
                stack.push(state);
            }
        }
        match is_reached.iter().position(|is_reached| !is_reached) {
            Some(state) => {
                Err(Error::Unbounded { state, reason: "no policy ever ends the episode" })
            }
            None => Ok(policy),
        }
    }

    fn build_chain(&self, policy: &[Decision]) -> Result<AbsorbingChain, Error> {
        let mut transitions = CsrMatrix::with_capacity(self.state_count(), 0);
        for decision in policy {
            transitions.push_row(decision.iter().flat_map(|pair| self.transitions.row(*pair)));
        }
        let rewards = policy.iter().map(|decision| decision.map_or(0.0, |pair| self.rewards[pair]));
        let reason = "a policy can collect a positive mean reward for ever";
        AbsorbingChain::new(&transitions, rewards.collect())
            .map_err(|state| Error::Unbounded { state, reason })
    }

    /// `V ← TV`, in place. An action is replaced only by one that gains more than `margin`, since a
    /// tie could close a cycle. Returns whether `policy` changed.
    fn improve_strictly(&self, policy: &mut [Decision], values: &mut [f64], margin: f64) -> bool {
        let mut has_changed = false;
        for (state, decision) in policy.iter_mut().enumerate() {
            let mut best_q = decision.map_or(0.0, |pair| self.compute_q_value(pair, values));
            for pair in self.get_pairs(state) {
                let q = self.compute_q_value(pair, values);
                if q > best_q + margin + 8.0 * f64::EPSILON * best_q.abs() {
                    best_q = q;
                    *decision = Some(pair);
                    has_changed = true;
                }
            }
            values[state] = best_q;
        }
        has_changed
    }
}
