//! Processes and helpers that several test modules use.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use trimtab_mdp::{CsrMatrix, InterruptCheck, Mdp, Planner, Stop};

pub const UNINTERRUPTED: InterruptCheck = &|| false;
pub const PLANNERS: [Planner; 3] =
    [Planner::ValueIteration, Planner::PolicyIteration, Planner::ModifiedPolicyIteration];

/// A random process with rewards in [0, 1] and `successor_count` successors per pair. Each action
/// but the first is forbidden with `forbidden_probability`.
pub fn build_random_mdp(
    [state_count, action_count, successor_count]: [usize; 3],
    discount: f64,
    forbidden_probability: f64,
    seed: u64,
) -> Mdp {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut transitions = CsrMatrix::with_capacity(state_count, 0);
    for _ in 0..state_count * action_count {
        let weights: Vec<f64> = (0..successor_count).map(|_| rng.random()).collect();
        let total: f64 = weights.iter().sum();
        transitions.push_row(
            weights.iter().map(|weight| (rng.random_range(0..state_count), weight / total)),
        );
    }
    let sample_reward = |pair| {
        let is_forbidden = pair % action_count > 0 && rng.random_bool(forbidden_probability);
        if is_forbidden { f64::NEG_INFINITY } else { rng.random() }
    };
    Mdp::new(transitions, (0..state_count * action_count).map(sample_reward).collect(), discount)
        .unwrap()
}

/// A chain. Action 1 moves forward, towards a reward of 1 per step in the last state. Action 0
/// moves backward, for `backward_reward`.
pub fn build_chain(length: usize, backward_reward: f64, discount: f64) -> Mdp {
    let mut transitions = CsrMatrix::with_capacity(length, 0);
    for state in 0..length {
        transitions.push_row([(state.saturating_sub(1), 1.0)]);
        transitions.push_row([((state + 1).min(length - 1), 1.0)]);
    }
    let mut rewards = [backward_reward, 0.0].repeat(length);
    rewards[2 * length - 1] = 1.0;
    Mdp::new(transitions, rewards, discount).unwrap()
}

pub fn compute_optimal_values(mdp: &Mdp) -> Vec<f64> {
    mdp.plan(Planner::PolicyIteration, Stop::default(), UNINTERRUPTED).unwrap().values
}

/// `max |left − right|`.
pub fn compute_distance(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

pub fn build_uniform_start(mdp: &Mdp) -> Vec<f64> {
    vec![(mdp.state_count() as f64).recip(); mdp.state_count()]
}

pub fn build_first_state_start(mdp: &Mdp) -> Vec<f64> {
    (0..mdp.state_count()).map(|state| f64::from(state == 0)).collect()
}
