//! Evaluation of one policy at a discount of 1.
//!
//! A state is terminal if no non-zero reward can be reached from it. A policy is *proper* if it
//! reaches a terminal state with probability 1. Only then is `V = r + PV` non-singular.

use crate::chain::ChainEquation;
use crate::vector::compute_max_norm;
use crate::{CsrMatrix, Error, InterruptCheck};

/// Beyond this expected episode length, rounding leaves too few digits of the values.
const MAX_EPISODE_LENGTH: f64 = 1e12;

/// The Markov chain of a proper policy. Terminal states have no transitions.
pub(crate) struct AbsorbingChain {
    transitions: CsrMatrix,
    rewards: Vec<f64>,
    pub(crate) is_terminal: Vec<bool>,
}

/// The values of a proper policy.
pub(crate) struct Evaluation {
    pub(crate) values: Vec<f64>,
    /// The greatest expected episode length, which is `‖(I − P)⁻¹‖∞`.
    pub(crate) max_length: f64,
    /// A bound on the error of `values`, in the max norm.
    pub(crate) error_bound: f64,
}

impl AbsorbingChain {
    /// Fails with a state that cannot reach a terminal one, if the policy is not proper.
    pub(crate) fn new(transitions: &CsrMatrix, rewards: Vec<f64>) -> Result<Self, usize> {
        let predecessors = transitions.transpose();
        let has_reward = rewards.iter().map(|reward| *reward != 0.0).collect();
        let reaches_reward = mark_ancestors(&predecessors, has_reward);
        let is_terminal: Vec<_> =
            reaches_reward.iter().map(|reaches_reward| !reaches_reward).collect();
        let can_terminate = mark_ancestors(&predecessors, is_terminal.clone());
        if let Some(state) = can_terminate.iter().position(|can_terminate| !can_terminate) {
            return Err(state);
        }
        let mut transient =
            CsrMatrix::with_capacity(transitions.column_count(), transitions.entry_count());
        for (state, is_terminal) in is_terminal.iter().enumerate() {
            transient.push_row(transitions.row(state).filter(|_| !is_terminal));
        }
        Ok(Self { transitions: transient, rewards, is_terminal })
    }

    /// The expected sum of `per_step` from each state until termination.
    fn compute_totals(
        &self,
        per_step: &[f64],
        interrupted: InterruptCheck,
    ) -> Result<Vec<f64>, Error> {
        let mut totals = per_step.to_vec();
        let equation = ChainEquation { transitions: &self.transitions, discount: 1.0 };
        equation.solve(per_step, &mut totals, interrupted)?;
        for (total, is_terminal) in totals.iter_mut().zip(&self.is_terminal) {
            if *is_terminal {
                *total = 0.0;
            }
        }
        Ok(totals)
    }

    /// The expected number of steps from each state to a terminal one.
    pub(crate) fn compute_lengths(&self, interrupted: InterruptCheck) -> Result<Vec<f64>, Error> {
        let step_counts: Vec<_> =
            self.is_terminal.iter().map(|is_terminal| f64::from(!is_terminal)).collect();
        let lengths = self.compute_totals(&step_counts, interrupted)?;
        if lengths.iter().all(|length| (0.0..MAX_EPISODE_LENGTH).contains(length)) {
            return Ok(lengths);
        }
        Err(Error::InvalidInput(format!(
            "an episode takes over {MAX_EPISODE_LENGTH:e} steps on average, so the discount must be under 1"
        )))
    }

    /// Computes the expected total reward from each state.
    pub(crate) fn evaluate(&self, interrupted: InterruptCheck) -> Result<Evaluation, Error> {
        let max_length = compute_max_norm(self.compute_lengths(interrupted)?).max(1.0);
        let values = self.compute_totals(&self.rewards, interrupted)?;
        let residuals =
            (0..values.len()).map(|state| self.compute_backup(state, &values) - values[state]);
        let rounding_error = 4.0 * f64::EPSILON * compute_max_norm(values.iter().copied());
        let error_bound = max_length * (compute_max_norm(residuals) + rounding_error);
        Ok(Evaluation { values, max_length, error_bound })
    }

    /// `(r + PV)(state)`.
    pub(crate) fn compute_backup(&self, state: usize, values: &[f64]) -> f64 {
        self.rewards[state] + self.transitions.dot_row(state, values)
    }
}

/// Extends `is_marked` to every state that has a path to a marked one.
fn mark_ancestors(predecessors: &CsrMatrix, mut is_marked: Vec<bool>) -> Vec<bool> {
    let mut stack: Vec<_> = (0..is_marked.len()).filter(|state| is_marked[*state]).collect();
    while let Some(state) = stack.pop() {
        for (predecessor, _) in predecessors.row(state).filter(|(_, p)| *p > 0.0) {
            if !std::mem::replace(&mut is_marked[predecessor], true) {
                stack.push(predecessor);
            }
        }
    }
    is_marked
}
