//! Exact and fitted policy gradients.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use trimtab_mdp::gradient::{
    AscentSettings, FittedSettings, GradientKind, LearnedPolicy, LogLinearClass, SoftmaxPoint,
    run_conservative_policy_iteration, run_fitted_natural_gradient, run_gradient_ascent,
};
use trimtab_mdp::{CsrMatrix, Mdp, Policy, Simulator, Stop};

use crate::fixtures::*;

#[test]
fn softmax_gradient_matches_finite_differences() {
    let mdp = build_random_mdp([6, 3, 3], 0.9, 0.2, 3);
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let theta: Vec<f64> = (0..18).map(|_| rng.random_range(-2.0..2.0)).collect();
    let mu = [0.5, 0.0, 0.1, 0.1, 0.3, 0.0];
    let point = SoftmaxPoint::new(&mdp, theta.clone(), UNINTERRUPTED).unwrap();
    for lambda in [0.0, 0.7] {
        let gradient = point.compute_gradient(&mu, lambda, UNINTERRUPTED).unwrap();
        for (pair, derivative) in gradient.iter().enumerate() {
            let [upper, lower] = [1e-5, -1e-5].map(|change| {
                let mut theta = theta.clone();
                theta[pair] += change;
                SoftmaxPoint::new(&mdp, theta, UNINTERRUPTED)
                    .unwrap()
                    .compute_objective(&mu, lambda)
            });
            assert!(((upper - lower) / 2e-5 - derivative).abs() < 1e-8);
        }
    }
}

fn run_ascent(
    mdp: &Mdp,
    kind: GradientKind,
    step: Option<f64>,
    max_iterations: usize,
) -> LearnedPolicy {
    let settings = AscentSettings {
        kind,
        step,
        mu: &build_uniform_start(mdp),
        rho: &build_first_state_start(mdp),
        stop: Stop { tolerance: 1e-9, max_iterations },
    };
    run_gradient_ascent(mdp, &settings, UNINTERRUPTED).unwrap()
}

#[test]
fn natural_gradient_meets_its_rate_bound_at_any_size() {
    for mdp in [
        build_random_mdp([2, 2, 2], 0.9, 0.0, 0),
        build_random_mdp([50, 40, 2], 0.8, 0.0, 1),
        build_random_mdp([3000, 3, 4], 0.5, 0.0, 2),
        build_chain(30, 0.0, 0.9),
    ] {
        let optimal_value = compute_optimal_values(&mdp)[0];
        for step in [0.01, 1.0] {
            let history = run_ascent(&mdp, GradientKind::Natural, Some(step), 150).history;
            let constant =
                (mdp.action_count() as f64).ln() / step + (1.0 - mdp.discount()).powi(-2);
            for record in &history[1..] {
                assert!(optimal_value - record.value <= constant / record.iteration as f64);
            }
            assert!(history.is_sorted_by(|a, b| a.value <= b.value + 1e-12));
        }
        let adaptive = run_ascent(&mdp, GradientKind::Natural, None, 200);
        assert!(adaptive.converged && (adaptive.values[0] - optimal_value).abs() < 1e-8);
    }
}

#[test]
fn only_plain_gradient_stalls_on_long_chain() {
    // From the first state, always moving backward attains 88% of the optimal value.
    let mdp = build_chain(40, 0.4, 0.98);
    let optimal_value = compute_optimal_values(&mdp)[0];
    for step in [1.0, 3.0, 10.0] {
        let kinds = [GradientKind::Plain, GradientKind::Regularised(None), GradientKind::Natural];
        let ratios =
            kinds.map(|kind| run_ascent(&mdp, kind, Some(step), 1000).values[0] / optimal_value);
        assert!(ratios[0] < 0.88 && ratios[1] > 0.98 && ratios[2] > 0.999_999, "{ratios:?}");
    }
}

#[test]
fn mismatch_coefficient_matches_closed_form_on_chain() {
    // The optimal policy has the occupancy γ³⁹ in the last state, where a uniform μ has 1/40.
    let mdp = build_chain(40, 0.4, 0.98);
    let optimal_policy = Policy::deterministic(2, &[1; 40]);
    let rho = build_first_state_start(&mdp);
    let compute_mismatch =
        |mu: &[f64]| mdp.compute_mismatch(&optimal_policy, &rho, mu, UNINTERRUPTED).unwrap();
    assert!((compute_mismatch(&[0.025; 40]) - 40.0 * 0.98_f64.powi(39)).abs() < 1e-12);
    assert_eq!(compute_mismatch(&rho), f64::INFINITY);
}

#[test]
fn fitted_methods_reach_optimum_and_report_poor_features() {
    let mdp = build_random_mdp([20, 3, 2], 0.9, 0.1, 5);
    let start = build_uniform_start(&mdp);
    let settings =
        FittedSettings { sample_budget: 4_000_000, iterations: 40, step: None, rho: &start };
    let create_simulator = || Simulator::new(&mdp, &start, 0);
    let run_natural = |features: Option<&CsrMatrix>| {
        let mut class = LogLinearClass::new(&mdp, features).unwrap();
        run_fitted_natural_gradient(&mut create_simulator(), &mut class, &settings, UNINTERRUPTED)
            .unwrap()
    };
    let tabular = run_natural(None);
    let constant_features = run_natural(Some(&CsrMatrix::dense(&[1.0; 20], 1)));
    let class = LogLinearClass::new(&mdp, None).unwrap();
    let conservative = run_conservative_policy_iteration(
        &mut create_simulator(),
        &class,
        &settings,
        UNINTERRUPTED,
    )
    .unwrap();

    let optimal_sum: f64 = compute_optimal_values(&mdp).iter().sum();
    let ratios = [&tabular, &conservative, &constant_features]
        .map(|learned| learned.values.iter().sum::<f64>() / optimal_sum);
    assert!(ratios[0] > 0.99 && ratios[1] > 0.99 && ratios[2] < 0.9, "{ratios:?}");
    let errors = [&tabular, &constant_features]
        .map(|learned| learned.history[0].fit.unwrap().approximation_error);
    assert!(errors[1] > 3.0 * errors[0], "{errors:?}");
}
