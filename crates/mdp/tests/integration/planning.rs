//! Validation, and planning at a discount under 1.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use trimtab_mdp::{CsrMatrix, Error, Mdp, Planner, Policy, Stop};

use crate::fixtures::*;

/// The optimal values of a process with 5 states and 3 actions, over all deterministic policies.
fn enumerate_optimal_values(mdp: &Mdp) -> Vec<f64> {
    let mut optimal_values = vec![f64::NEG_INFINITY; 5];
    for code in 0..243 {
        let actions = [1, 3, 9, 27, 81].map(|power| code / power % 3);
        if (0..5).all(|state| mdp.is_allowed(3 * state + actions[state])) {
            let values = mdp.evaluate(&Policy::deterministic(3, &actions), UNINTERRUPTED).unwrap();
            optimal_values.iter_mut().zip(values).for_each(|(best, value)| *best = best.max(value));
        }
    }
    optimal_values
}

proptest! {
    #![proptest_config(Config { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn planners_match_enumeration_within_their_error_bounds(
        discount in prop::sample::select(vec![0.0, 0.5, 0.9, 0.999]),
        successor_count in 1..=3_usize,
        seed: u64,
    ) {
        let mdp = build_random_mdp([5, 3, successor_count], discount, 0.2, seed);
        let expected = enumerate_optimal_values(&mdp);
        for planner in PLANNERS {
            for max_iterations in [2, usize::MAX] {
                let stop = Stop { max_iterations, ..Stop::default() };
                let plan = mdp.plan(planner, stop, UNINTERRUPTED).unwrap();
                let policy = Policy::deterministic(3, &plan.policy);
                let attained = mdp.evaluate(&policy, UNINTERRUPTED).unwrap();
                // The LU factorisation of the oracle has rounding error too.
                let bound = plan.error_bound + 1e-15 / (1.0 - discount).powi(2);
                prop_assert!(compute_distance(&plan.values, &expected) <= bound);
                prop_assert!(compute_distance(&plan.values, &attained) <= bound);
                prop_assert!(max_iterations == 2 || plan.error_bound <= 1e-10 / (1.0 - discount));
            }
        }
    }
}

fn assert_evaluating_planners_match(mdp: &Mdp, expected: &[f64]) {
    for planner in [Planner::PolicyIteration, Planner::ModifiedPolicyIteration] {
        let plan = mdp.plan(planner, Stop::default(), UNINTERRUPTED).unwrap();
        assert!(
            compute_distance(&plan.values, expected) < 1e-9 / (1.0 - mdp.discount()),
            "{planner:?}"
        );
    }
}

#[test]
fn planners_match_closed_form_on_slowly_mixing_ring() {
    // For a random walk on a ring, the reward cos φ is an eigenvector with eigenvalue cos(2π/n).
    let n = 6000;
    let discount = 0.9999;
    let rewards: Vec<_> =
        (0..n).map(|state| (std::f64::consts::TAU * state as f64 / n as f64).cos()).collect();
    let expected: Vec<_> =
        rewards.iter().map(|reward| reward / (1.0 - discount * rewards[1])).collect();
    let mut transitions = CsrMatrix::with_capacity(n, 0);
    for state in 0..n {
        transitions.push_row([((state + 1) % n, 0.5), ((state + n - 1) % n, 0.5)]);
    }
    assert_evaluating_planners_match(&Mdp::new(transitions, rewards, discount).unwrap(), &expected);
}

#[test]
fn planners_match_closed_form_on_long_chain() {
    let expected: Vec<_> = (0..300).map(|state| 0.99_f64.powi(299 - state) / 0.01).collect();
    assert_evaluating_planners_match(&build_chain(300, 0.0, 0.99), &expected);
}

#[test]
fn occupancy_is_dual_to_values_on_large_process() {
    // V(ρ) = Σ d(s) r(s)/(1 − γ), which relates the transposed equation to the original one.
    let state_count = 40_000;
    let mdp = build_random_mdp([state_count, 2, 3], 0.99, 0.0, 1);
    let plan = mdp.plan(Planner::ModifiedPolicyIteration, Stop::default(), UNINTERRUPTED).unwrap();
    let policy = Policy::deterministic(2, &plan.policy);
    let rewards = mdp.compute_advantages(&vec![0.0; state_count]);
    let occupancy =
        mdp.compute_occupancy(&policy, &build_first_state_start(&mdp), UNINTERRUPTED).unwrap();
    let mean_reward: f64 =
        (0..state_count).map(|s| occupancy[s] * rewards[2 * s + plan.policy[s]]).sum();
    assert!((mean_reward / 0.01 - plan.values[0]).abs() < 1e-7);
}

#[test]
fn mdp_new_names_state_and_action_of_invalid_input() {
    let get_error = |third_row: [f64; 2], reward, discount| {
        let transitions =
            CsrMatrix::dense(&[[1.0, 0.0], [0.5, 0.5], third_row, [0.0, 1.0]].concat(), 2);
        Mdp::new(transitions, vec![0.0, reward, 0.0, 0.0], discount).unwrap_err()
    };
    let expect_pair = |state, action, reason: &str| Error::InvalidPair {
        state,
        action,
        reason: reason.to_owned(),
    };
    assert_eq!(
        get_error([0.5, 0.25], 0.0, 0.5),
        expect_pair(1, 0, "the probabilities sum to 0.75, not 1")
    );
    assert_eq!(get_error([1.5, -0.5], 0.0, 0.5), expect_pair(1, 0, "a probability is -0.5"));
    assert_eq!(get_error([1.0, 0.0], f64::NAN, 0.5), expect_pair(0, 1, "the reward is NaN"));
    assert_eq!(get_error([1.0, 0.0], 0.0, 1.5), Error::InvalidDiscount(1.5));
}
