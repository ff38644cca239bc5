//! Tabular Q-learning, equations (2.8)–(2.11) of Guha (2022).

use rand::RngExt;

use crate::error::check_interrupted;
use crate::vector::argmax;
use crate::{Error, InterruptCheck, Policy, Simulator};

/// The probability ε of a random action.
const EXPLORATION_PROBABILITY: f64 = 0.3;
/// The horizon `H` at a discount of 1.
const UNDISCOUNTED_HORIZON: f64 = 100.0;
/// Limits the time between two checks for interruption.
const MAX_EPISODE_STEPS: u64 = 1 << 20;

/// `Q(s, a) ← Q(s, a) + η(r + γ max Q(s′, ·) − Q(s, a))` along ε-greedy episodes, until the
/// simulator has sampled `sample_budget` transitions. Returns `Q` for each state-action pair.
///
/// At the nth visit of a pair `η = (H + 1)/(H + n)`, with the horizon `H = 1/(1 − γ)`, or 100 if
/// γ = 1. That meets the Robbins–Monro conditions (2.11), and unlike `1/n` it removes the initial error in polynomial time.
///
/// # Errors
/// If γ = 1 and the optimal `Q` is unbounded or not the only fixed point, or on interruption.
pub fn run_q_learning(
    simulator: &mut Simulator,
    sample_budget: u64,
    interrupted: InterruptCheck,
) -> Result<Vec<f64>, Error> {
    let mdp = simulator.mdp;
    let mut horizon = (1.0 - mdp.discount).recip();
    let mut continuation_probability = mdp.discount;
    if mdp.is_undiscounted() {
        mdp.check_unique_fixed_point(interrupted)?;
        horizon = UNDISCOUNTED_HORIZON;
        continuation_probability = 1.0 - (horizon + mdp.state_count() as f64).recip();
    }
    let uniform_policy = Policy::uniform(mdp);
    let get_initial_q = |pair| if mdp.is_allowed(pair) { 0.0 } else { f64::NEG_INFINITY };
    let mut q: Vec<_> = (0..mdp.pair_count()).map(get_initial_q).collect();
    let mut visit_counts = vec![0.0; q.len()];
    while simulator.sample_count < sample_budget {
        check_interrupted(interrupted)?;
        let mut state = simulator.sample_start();
        let max_steps = (sample_budget - simulator.sample_count).min(MAX_EPISODE_STEPS);
        for _ in 0..simulator.sample_length(continuation_probability).min(max_steps) {
            let action = match simulator.rng.random_bool(EXPLORATION_PROBABILITY) {
                true => simulator.sample_action(&uniform_policy, state),
                false => argmax(&q[mdp.get_pairs(state)]),
            };
            let (reward, next_state) = simulator.step(state, action);
            let next_q = &q[mdp.get_pairs(next_state)];
            let target = reward + mdp.discount * next_q[argmax(next_q)];
            let pair = state * mdp.action_count + action;
            visit_counts[pair] += 1.0;
            q[pair] += (horizon + 1.0) / (horizon + visit_counts[pair]) * (target - q[pair]);
            state = next_state;
            if mdp.is_undiscounted() && simulator.is_terminal[state] {
                break;
            }
        }
    }
    Ok(q)
}
