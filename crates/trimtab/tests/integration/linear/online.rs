//! Online control (`gpc` and `regret`) against closed forms and independent simulations.

use serde_json::json;
use trimtab::linear::Model;
use trimtab::linear::algebra::{Matrix, flatten_rows};
use trimtab::regret::{Disturbance, Rival, Settings, Study};
use trimtab::{Interval, Silent};

use super::{assert_error, open_json};

fn open_scalar_plant(a: f64) -> Model {
    open_json(&json!({"time": "discrete", "A": a, "B": 1}), &[]).unwrap()
}

fn build_settings(disturbance: Disturbance, steps: u64) -> Settings {
    Settings { disturbances: vec![disturbance], steps: Some(steps), ..Settings::default() }
}

fn run_study(a: f64, settings: &Settings) -> Study {
    open_scalar_plant(a).regret(settings, None, &Silent).unwrap().studies.remove(0)
}

/// `Σ x² + u²` for `x⁺ = 0.9x + u + sin(0.02t)`, over 500 steps.
fn simulate_sinusoid(mut compute_input: impl FnMut(f64) -> f64) -> f64 {
    let mut x = 0.0;
    let mut cost = 0.0;
    for t in 0..500 {
        let u = compute_input(x);
        cost += x * x + u * u;
        x = 0.9 * x + u + (0.02 * f64::from(t)).sin();
    }
    cost
}

fn get_scalar(k: &Matrix) -> f64 {
    flatten_rows(k)[0]
}

#[test]
fn regret_costs_match_simulation_of_saved_controller_and_gains() {
    let study = run_study(0.9, &build_settings(Disturbance::Sinusoid, 500));
    let mut controller = open_scalar_plant(0.9).gpc(&Settings::default()).unwrap();
    let cost = simulate_sinusoid(|x| controller.step(&[x as f32]).unwrap().0[0].into());
    assert!((cost / study.cost - 1.0).abs() < 1e-4, "{cost}, {}", study.cost);
    for rival in [Rival::Lqr, Rival::HInfinity, Rival::BestGain] {
        let score = &study.rivals[&rival];
        let cost = simulate_sinusoid(|x| -get_scalar(&score.k) * x);
        assert!((cost / score.cost - 1.0).abs() < 1e-6, "{rival}");
        assert_eq!(score.regret, study.cost - score.cost);
    }
    // The stabilising gains are those in (−0.1, 1.9).
    let grid = (0..190).map(|i| simulate_sinusoid(|x| -0.01 * f64::from(i) * x));
    assert!(study.rivals[&Rival::BestGain].cost <= 1.0001 * grid.fold(f64::INFINITY, f64::min));
}

#[test]
fn gpc_and_best_response_reach_steady_optimum_under_constant_disturbance() {
    // At rest u = 0.5x − 1, so x² + u² has its minimum 0.8 at x = 0.4.
    let study = run_study(0.5, &build_settings(Disturbance::Constant, 2500));
    assert!((study.rivals[&Rival::BestResponse].cost / 2500.0 - 0.8).abs() < 2e-3);
    let final_cost = (study.curve[249] - study.curve[239]) / 100.0;
    assert!((final_cost - 0.8).abs() < 0.01, "{final_cost}");
}

#[test]
fn regret_grows_sublinearly_under_constant_disturbance() {
    let [short, long] = [500, 10_000].map(|steps| {
        let settings = Settings {
            rivals: Some(vec![Rival::BestResponse]),
            ..build_settings(Disturbance::Constant, steps)
        };
        run_study(0.9, &settings).rivals[&Rival::BestResponse].regret
    });
    assert!(long < 20.0_f64.powf(0.8) * short, "{short}, {long}");
}

#[test]
fn best_response_is_finite_where_saturated_lqr_diverges() {
    let limits = Some(vec![Interval { min: -1.5, max: 1.5 }]);
    let study = run_study(
        1.2,
        &Settings { limits, size: vec![1.2], ..build_settings(Disturbance::Sinusoid, 10_000) },
    );
    assert!(study.rivals[&Rival::BestResponse].cost < study.cost);
    assert!(study.cost < study.rivals[&Rival::BestGain].cost);
    assert_eq!(study.rivals[&Rival::Lqr].cost, f64::INFINITY);
}

#[test]
fn regret_rejects_invalid_settings() {
    let limits = Some(vec![Interval { min: 1.0, max: 2.0 }]);
    for (settings, expected) in [
        (Settings { cost: Some("x3^2".to_owned()), ..Settings::default() }, "`x3`"),
        (Settings { limits, ..Settings::default() }, "do not enclose 0"),
        (Settings { size: vec![1.0; 3], ..Settings::default() }, "3 sizes"),
        (build_settings(Disturbance::Log, 10), "require each other"),
    ] {
        assert_error(open_scalar_plant(0.9).regret(&settings, None, &Silent), expected);
    }
}
