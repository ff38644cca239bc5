//! The algebraic estimator, with each tuner and each modification, against closed forms.

use trimtab_control::model_reference::{AlgebraicEstimator, Bounds, Estimate, Tuner, TunerOrder};
use trimtab_graph::{Compiled, ExprMatrix, create_symbols};
use trimtab_linear::Matrix;

const PERIOD: f64 = 1e-3;
const FIRST_ORDER: Tuner = Tuner {
    order: TunerOrder::FirstOrder,
    projection: true,
    dead_zone: 0.0,
    sigma: 0.0,
    e_modification: 0.0,
};
const HIGH_ORDER: Tuner = Tuner { order: TunerOrder::HighOrder, ..FIRST_ORDER };

/// The two estimates after each step. They start at 0 and are bounded by ±3; `sample(t)` gives `[y, φ₁, φ₂]`.
fn simulate_estimator(
    tuner: Tuner,
    [gamma, beta]: [f64; 2],
    seconds: f64,
    sample: impl Fn(f64) -> [f64; 3],
) -> Vec<[f64; 2]> {
    let bounds = Bounds {
        nominal: Matrix::zeros(1, 2),
        low: Matrix::full(1, 2, -3.0),
        high: Matrix::full(1, 2, 3.0),
    };
    let symbols = create_symbols(7);
    let estimate = Estimate {
        theta: ExprMatrix::new(1, 2, symbols[..2].to_vec()),
        xi: ExprMatrix::new(1, 2, symbols[2..4].to_vec()),
    };
    let next = AlgebraicEstimator { period: PERIOD, tuner, gamma, beta, bounds: &bounds }.step(
        &estimate,
        &symbols[4..5],
        &symbols[5..],
    );
    let program = Compiled::new(&symbols, &[next.theta.entries(), next.xi.entries()].concat());
    let mut state = vec![0.0; 4];
    let take_step = |k: usize| {
        state = program.evaluate(&[&state[..], &sample(k as f64 * PERIOD)].concat());
        [state[0], state[1]]
    };
    (0..(seconds / PERIOD).round() as usize).map(take_step).collect()
}

fn compute_final_estimate(
    tuner: Tuner,
    seconds: f64,
    sample: impl Fn(f64) -> [f64; 3],
) -> [f64; 2] {
    simulate_estimator(tuner, [2.0, 4.0], seconds, sample).pop().unwrap()
}

#[test]
fn each_tuner_solves_its_differential_equation() {
    // With y = φ₁ = 1, N is 2: θ̇ = 1 − θ to first order, and θ̈ + 4θ̇ = 4(1 − θ) to high order.
    let t = 1.5_f64;
    assert!(
        (compute_final_estimate(FIRST_ORDER, t, |_| [1.0, 1.0, 0.0])[0] - (1.0 - (-t).exp())).abs()
            < 1e-3
    );
    assert!(
        (compute_final_estimate(HIGH_ORDER, t, |_| [1.0, 1.0, 0.0])[0]
            - (1.0 - (1.0 + 2.0 * t) * (-2.0 * t).exp()))
        .abs()
            < 1e-3
    );
}

#[test]
fn high_order_tuner_converges_faster_and_attenuates_noise_more() {
    let compute_error =
        |tuner| (compute_final_estimate(tuner, 5.0, |_| [1.0, 1.0, 0.0])[0] - 1.0).abs();
    assert!(compute_error(HIGH_ORDER) < 0.1 * compute_error(FIRST_ORDER));
    let compute_ripple = |tuner| {
        let estimates =
            simulate_estimator(tuner, [2.0, 4.0], 20.0, |t| [(60.0 * t).sin(), 1.0, 0.0]);
        estimates[15_000..].iter().map(|theta| theta[0].abs()).fold(0.0, f64::max)
    };
    assert!(compute_ripple(HIGH_ORDER) < 0.1 * compute_ripple(FIRST_ORDER));
}

#[test]
fn estimates_converge_only_under_persistent_excitation() {
    for tuner in [FIRST_ORDER, HIGH_ORDER] {
        let [a, b] = compute_final_estimate(tuner, 60.0, |t| [2.0 - t.sin(), 1.0, t.sin()]);
        assert!((a - 2.0).abs() < 1e-3 && (b + 1.0).abs() < 1e-3);
        // Without excitation, they stop at the nearest point that explains the data.
        let [a, b] = compute_final_estimate(tuner, 60.0, |_| [1.0, 1.0, 1.0]);
        assert!((a - 0.5).abs() < 1e-3 && (b - 0.5).abs() < 1e-3);
    }
}

#[test]
fn each_modification_converges_to_its_closed_form_limit() {
    let compute_limit = |tuner: Tuner| compute_final_estimate(tuner, 30.0, |_| [5.0, 1.0, 0.0])[0];
    let unprojected = Tuner { projection: false, ..FIRST_ORDER };
    // Without projection, the law is θ̇ = 5 − θ. Leakage at the rate r adds −rθ.
    for (tuner, expected) in [
        (unprojected, 5.0),
        (FIRST_ORDER, 3.0),
        (Tuner { dead_zone: 0.5, ..unprojected }, 4.5),
        (Tuner { sigma: 0.25, ..unprojected }, 4.0),
        (Tuner { e_modification: 0.5, ..unprojected }, 2.0),
    ] {
        assert!(
            (compute_limit(tuner) - expected).abs() < 5e-3,
            "{tuner:?}: {}",
            compute_limit(tuner)
        );
    }
}
