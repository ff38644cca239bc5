//! Monte Carlo policy evaluation, the first of the sampled methods (2.8)–(2.11) of Guha (2022).

use crate::error::check_interrupted;
use crate::{Error, InterruptCheck, Policy, Simulator};

/// State values estimated from rollouts.
#[derive(Clone, Debug, PartialEq)]
pub struct MonteCarloEstimate {
    /// The mean return from each state.
    pub values: Vec<f64>,
    /// The standard error of each value.
    pub standard_errors: Vec<f64>,
    /// The number of rollouts from each state.
    pub rollout_count: usize,
}

/// Evaluates `policy` by rollouts from every state, with about `sample_budget` transitions in
/// total.
///
/// # Errors
/// If the budget is too small for two rollouts from each state, if γ = 1 and `policy` collects
/// rewards for ever, or on interruption.
pub fn evaluate_by_monte_carlo(
    simulator: &mut Simulator,
    policy: &Policy,
    sample_budget: u64,
    interrupted: InterruptCheck,
) -> Result<MonteCarloEstimate, Error> {
    let mdp = simulator.mdp;
    if !mdp.is_undiscounted() {
        let samples_per_sweep = mdp.state_count() as f64 / (1.0 - mdp.discount.sqrt());
        return average_rollouts(simulator, policy, sample_budget, samples_per_sweep, interrupted);
    }
    // The model is used only to end a rollout, and to count how many fit in the budget.
    let chain = mdp.build_absorbing_chain(policy)?;
    let samples_per_sweep =
        chain.compute_lengths(interrupted)?.iter().map(|length| length.max(1.0)).sum();
    let original_flags = std::mem::replace(&mut simulator.is_terminal, chain.is_terminal);
    let estimate =
        average_rollouts(simulator, policy, sample_budget, samples_per_sweep, interrupted);
    simulator.is_terminal = original_flags;
    estimate
}

/// `samples_per_sweep` is the expected number of transitions in one rollout from each state.
fn average_rollouts(
    simulator: &mut Simulator,
    policy: &Policy,
    sample_budget: u64,
    samples_per_sweep: f64,
    interrupted: InterruptCheck,
) -> Result<MonteCarloEstimate, Error> {
    // The count is fixed in advance: stopping at the budget would bias towards long rollouts.
    let rollout_count = (sample_budget as f64 / samples_per_sweep) as usize;
    if rollout_count < 2 {
        return Err(Error::InvalidInput(format!(
            "`samples` is too small: two rollouts from each state take {:.0} samples",
            (2.0 * samples_per_sweep).ceil()
        )));
    }
    let mut values = Vec::new();
    let mut standard_errors = Vec::new();
    for state in 0..simulator.mdp.state_count() {
        // Welford's algorithm.
        let mut mean = 0.0;
        let mut sum_of_squares = 0.0;
        for count in 1..=rollout_count {
            check_interrupted(interrupted)?;
            let deviation = simulator.estimate_value(policy, state) - mean;
            mean += deviation / count as f64;
            sum_of_squares += deviation * deviation * (1.0 - 1.0 / count as f64);
        }
        values.push(mean);
        standard_errors
            .push((sum_of_squares / rollout_count as f64 / (rollout_count - 1) as f64).sqrt());
    }
    Ok(MonteCarloEstimate { values, standard_errors, rollout_count })
}
