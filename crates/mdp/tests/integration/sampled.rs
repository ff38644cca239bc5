//! Monte Carlo evaluation and Q-learning.

use trimtab_mdp::{Policy, Simulator, evaluate_by_monte_carlo, run_q_learning};

use crate::fixtures::*;

#[test]
fn monte_carlo_is_within_four_standard_errors_of_exact_values() {
    let mdp = build_random_mdp([8, 3, 3], 0.9, 0.2, 4);
    let policy = Policy::uniform(&mdp);
    let mut simulator = Simulator::new(&mdp, &build_uniform_start(&mdp), 0);
    let estimate =
        evaluate_by_monte_carlo(&mut simulator, &policy, 2_000_000, UNINTERRUPTED).unwrap();
    for (state, expected) in mdp.evaluate(&policy, UNINTERRUPTED).unwrap().iter().enumerate() {
        let standard_error = estimate.standard_errors[state];
        assert!(
            (estimate.values[state] - expected).abs() < 4.0 * standard_error
                && standard_error < 0.04
        );
    }
}

#[test]
fn q_learning_converges_to_optimal_values() {
    let mdp = build_random_mdp([8, 3, 3], 0.9, 0.2, 4);
    let mut simulator = Simulator::new(&mdp, &build_uniform_start(&mdp), 0);
    let q = run_q_learning(&mut simulator, 2_000_000, UNINTERRUPTED).unwrap();
    let values: Vec<_> =
        q.chunks(3).map(|row| row.iter().copied().fold(f64::MIN, f64::max)).collect();
    assert!(compute_distance(&values, &compute_optimal_values(&mdp)) < 0.02);
}
