//! Planning and evaluation at a discount of 1.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use trimtab_mdp::{CsrMatrix, Error, Mdp, Policy, Simulator, Stop, evaluate_by_monte_carlo};

use crate::fixtures::*;

/// The successors of an action with their probabilities, and its reward.
type Action = (Vec<(usize, f64)>, f64);

/// Builds a process from the actions of each state. Missing actions are forbidden.
fn build_undiscounted(states: &[Vec<Action>]) -> Mdp {
    let action_count = states.iter().map(Vec::len).max().unwrap();
    let mut transitions = CsrMatrix::with_capacity(states.len(), 0);
    let mut rewards = Vec::new();
    for action in states.iter().flat_map(|actions| (0..action_count).map(|i| actions.get(i))) {
        transitions.push_row(action.iter().flat_map(|(successors, _)| successors.clone()));
        rewards.push(action.map_or(f64::NEG_INFINITY, |(_, reward)| *reward));
    }
    Mdp::new(transitions, rewards, 1.0).unwrap()
}

/// An action in a process of 5 states. Frequent zero rewards produce ties and idle cycles.
fn sample_action(rng: &mut ChaCha8Rng) -> Action {
    let successors = vec![(rng.random_range(0..5), 0.5), (rng.random_range(0..5), 0.5)];
    let is_deterministic = rng.random_bool(0.5);
    let successors = if is_deterministic { vec![(successors[0].0, 1.0)] } else { successors };
    (successors, [0.0, 0.0, 0.0, -1.0, -2.3, 0.7][rng.random_range(0..6)])
}

/// The best total reward over 4,000 steps, among all deterministic policies.
fn enumerate_best_totals(states: &[Vec<Action>]) -> Vec<f64> {
    let mut best_totals = vec![f64::NEG_INFINITY; 5];
    for policy_bits in 0..16 {
        let mut totals = [0.0; 5];
        for _ in 0..4000 {
            totals = std::array::from_fn(|state| {
                let (successors, reward) = &states[state][policy_bits >> state & 1];
                reward + successors.iter().map(|(next, p)| p * totals[*next]).sum::<f64>()
            });
        }
        best_totals.iter_mut().zip(totals).for_each(|(best, total)| *best = best.max(total));
    }
    best_totals
}

#[test]
fn undiscounted_planners_match_enumeration_or_reject_unbounded_values() {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut solved_count = 0;
    for _ in 0..300 {
        let mut states: Vec<_> =
            (0..4).map(|_| vec![sample_action(&mut rng), sample_action(&mut rng)]).collect();
        // State 4 is terminal.
        states.push(vec![(vec![(4, 1.0)], 0.0); 2]);
        let mdp = build_undiscounted(&states);
        let expected = enumerate_best_totals(&states);
        for planner in PLANNERS {
            let result = mdp.plan(planner, Stop::default(), UNINTERRUPTED);
            if expected.iter().any(|total| total.abs() > 40.0) {
                assert!(matches!(result, Err(Error::Unbounded { .. })), "{states:?}");
                continue;
            }
            let plan = result.unwrap();
            let attained =
                mdp.evaluate(&Policy::deterministic(2, &plan.policy), UNINTERRUPTED).unwrap();
            assert!(compute_distance(&plan.values, &expected) < 1e-9, "{states:?}");
            assert!(compute_distance(&attained, &expected) < 1e-9, "{states:?}");
            assert!(plan.converged && plan.error_bound < 1e-9);
            solved_count += 1;
        }
    }
    // Both outcomes are frequent.
    assert!((300..850).contains(&solved_count), "{solved_count}");
}

#[test]
fn undiscounted_planners_avoid_episodes_of_exponential_length() {
    // A jump of two states succeeds with probability 0.1, and otherwise returns to the start.
    let goal = 5000;
    let list_actions = |state: usize| {
        let jump = vec![((state + 2).min(goal), 0.1), (0, 0.9)];
        vec![(jump, -2.0), (vec![(state + 1, 1.0)], -1.0)]
    };
    let mut states: Vec<_> = (0..goal).map(list_actions).collect();
    states.push(vec![(vec![(goal, 1.0)], 0.0)]);
    let expected: Vec<_> = (0..=goal).map(|state| state as f64 - goal as f64).collect();
    for planner in PLANNERS {
        let plan =
            build_undiscounted(&states).plan(planner, Stop::default(), UNINTERRUPTED).unwrap();
        assert!(
            compute_distance(&plan.values, &expected) <= plan.error_bound
                && plan.error_bound < 1e-6
        );
    }
}

#[test]
fn undiscounted_evaluation_gives_duration_of_random_walk() {
    let list_actions = |state: usize| match state {
        0 | 10 => vec![(vec![(state, 1.0)], 0.0)],
        _ => vec![(vec![(state - 1, 0.5), (state + 1, 0.5)], 1.0)],
    };
    let mdp = build_undiscounted(&(0..=10).map(list_actions).collect::<Vec<_>>());
    let expected: Vec<_> = (0..=10).map(|state| f64::from(state * (10 - state))).collect();
    let policy = Policy::uniform(&mdp);
    assert!(compute_distance(&mdp.evaluate(&policy, UNINTERRUPTED).unwrap(), &expected) < 1e-12);

    let mut simulator = Simulator::new(&mdp, &build_uniform_start(&mdp), 0);
    let estimate =
        evaluate_by_monte_carlo(&mut simulator, &policy, 200_000, UNINTERRUPTED).unwrap();
    for (state, expected) in expected.iter().enumerate() {
        let standard_error = estimate.standard_errors[state];
        assert!(
            (estimate.values[state] - expected).abs() <= 4.0 * standard_error
                && standard_error < 1.0
        );
    }
}
