//! Identification of simulated plants whose gains and dead times are known.

mod state_space;
mod step_tests;

use step_tests::*;
use trimtab_linear::Matrix;
use trimtab_linear::identify::{
    DelayedSystem, IdentificationSettings, IdentifyError, InitialState, Record, System, Tap,
    identify,
};

#[test]
fn steady_gain_of_random_step_tests_is_within_five_percent() {
    let misses = check_random_step_tests(0..150);
    assert!(misses.iter().all(|(_, ratio)| *ratio > 0.0), "a gain has the wrong sign");
}

fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!(
        (actual - expected).abs() <= tolerance,
        "{actual} is not within {tolerance} of {expected}"
    );
}

fn add_signals(a: &[f64], b: impl IntoIterator<Item = f64>) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

/// Random signs, each held for `hold` rows.
fn draw_binary_input(random: &mut Random, hold: usize, rows: usize) -> Vec<f64> {
    build_steps(&(0..rows / hold).map(|_| (random.sign(), hold)).collect::<Vec<_>>())
}

#[test]
fn single_step_gives_gain_and_offset_for_any_lead_in_and_order() {
    let plant = Plant::new(0.7, &[140.0, 20.0], 0.0);
    let random = &mut Random::new(1);
    for (lead_in, order) in [(1, None), (2, Some(2)), (3, Some(1)), (30, Some(3)), (30, Some(6))] {
        let u = build_steps(&[(0.0, lead_in), (50.0, 700)]);
        let model = identify_siso(
            &u,
            &add_signals(&random.add_noise(&plant.simulate(&u), 0.1), [21.0; 800]),
            order,
        );
        assert_eq!(model.model.core.a.nrows(), order.unwrap_or(2));
        assert_near(compute_gains(&model)[(0, 0)], 0.7, 0.02);
        assert_near(model.output_offsets[0] - 0.7 * model.input_offsets[0], 21.0, 1.0);
    }
}

#[test]
fn step_before_first_row_gives_gain_and_output_offset_from_rest() {
    let u = vec![50.0; 500];
    let y = Random::new(2).add_noise(&Plant::new(0.7, &[80.0], 12.0).simulate(&u), 0.1);
    let record = build_record(&[&u], &[&add_signals(&y, [21.0; 500])]);
    let model = try_identify(
        record,
        IdentificationSettings { initial_state: InitialState::Rest, ..DEFAULTS },
    )
    .unwrap();
    assert_near(compute_gains(&model)[(0, 0)], 0.7, 0.01);
    assert_near(model.output_offsets[0], 21.0, 0.2);
}

#[test]
fn dead_time_is_found_in_logs_that_begin_in_a_transient() {
    let random = &mut Random::new(3);
    let steps = build_steps(&[(1.0, 400), (-0.5, 500), (0.7, 450), (0.0, 700)]);
    let binary = draw_binary_input(random, 2, 1200);
    for (u, time_constant, dead_time) in
        [(&steps, 50.0, 30), (&steps, 50.0, 300), (&binary, 4.0, 120)]
    {
        let y = random
            .add_noise(&Plant::new(2.0, &[time_constant], dead_time as f64).simulate(u), 0.02);
        let model = identify_siso(&u[330..], &y[330..], Some(1));
        assert!(model.dead_times[0][0].abs_diff(dead_time) <= 1, "{:?}", model.dead_times);
        assert_near(compute_gains(&model)[(0, 0)], 2.0, 0.04);
    }
}

#[test]
fn long_slow_log_gives_gain_and_dead_time() {
    let u = build_steps(&[(0.0, 500), (1.0, 12_000), (0.3, 12_000)]);
    let y = Random::new(4).add_noise(&Plant::new(-3.0, &[4000.0], 200.0).simulate(&u), 0.01);
    let model = identify_siso(&u, &y, None);
    assert_near(compute_gains(&model)[(0, 0)], -3.0, 0.01);
    assert_near(model.dead_times[0][0] as f64, 200.0, 5.0);
}

#[test]
fn channels_get_separate_gains_and_dead_times() {
    let u = [
        build_steps(&[(0.0, 20), (1.0, 400), (0.3, 380)]),
        build_steps(&[(0.0, 200), (-1.0, 400), (0.5, 200)]),
    ];
    let gains = [[2.0, 0.5], [-1.0, 1.5]];
    let dead_times = [[10, 40], [25, 0]];
    let random = &mut Random::new(5);
    let y = [0, 1].map(|i| {
        let [first, second] = [0, 1].map(|j| {
            Plant::new(gains[i][j], &[30.0 + 20.0 * (i + j) as f64], dead_times[i][j] as f64)
                .simulate(&u[j])
        });
        add_signals(&random.add_noise(&add_signals(&first, second), 0.005), [300.0; 800])
    });
    let model = try_identify(build_record(&[&u[0], &u[1]], &[&y[0], &y[1]]), DEFAULTS).unwrap();
    for (i, j) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        assert_near(compute_gains(&model)[(i, j)], gains[i][j], 0.01);
        assert!(model.dead_times[i][j].abs_diff(dead_times[i][j]) <= 1, "{:?}", model.dead_times);
    }
}

#[test]
fn integrator_gets_a_pole_at_one_and_its_equilibrium_input() {
    let u = build_steps(&[(0.0, 60), (1.0, 250), (-0.6, 300)]);
    let y = Plant::new(0.01, &[15.0], 20.0).with_factor(&[0.0, 1.0]).simulate(&u);
    let model =
        identify_siso(&add_signals(&u, [5.0; 610]), &Random::new(6).add_noise(&y, 0.01), None);
    let core = &model.model.core;
    let ramp = core.simulate(&vec![0.0; core.a.nrows()], &Matrix::ones(1000, 1));
    assert_near(core.spectral_radius(), 1.0, 1e-12);
    assert_near(ramp[(999, 0)] - ramp[(998, 0)], 0.01, 2e-4);
    assert_near(model.input_offsets[0], 5.0, 0.02);
}

#[test]
fn drift_does_not_bias_the_gain() {
    let u = build_steps(&[(0.0, 30), (1.0, 200), (0.2, 200), (0.8, 200), (-0.3, 200), (0.5, 200)]);
    let y = Random::new(7).add_noise(&Plant::new(2.0, &[40.0, 10.0], 5.0).simulate(&u), 0.02);
    let times = || (0..u.len()).map(|t| t as f64 / u.len() as f64);
    let linear = identify_siso(&u, &add_signals(&y, times().map(|t| 0.5 * t)), None);
    assert_near(linear.drifts[0], 0.5, 0.02);
    let cyclic =
        identify_siso(&u, &add_signals(&y, times().map(|t| 0.15 * (5.0 * t + 1.0).sin())), None);
    for model in [linear, cyclic] {
        assert_near(compute_gains(&model)[(0, 0)], 2.0, 0.04);
    }
}

/// A disturbed plant with a gain of 1 under a PI controller, logged with this `quantum`.
fn simulate_loop(
    set_point: impl Fn(usize) -> f64,
    dither: f64,
    delay: usize,
    quantum: f64,
) -> Record {
    let random = &mut Random::new(8);
    let mut u = Vec::new();
    let mut y = vec![0.0];
    let mut integral = 0.0;
    for t in 0..2000_usize {
        let error = set_point(t) - y[t.saturating_sub(delay)];
        integral += 0.1 * error;
        u.push(2.0 * error + integral + dither * random.normal());
        y.push(0.9 * y[t] + 0.1 * u[t] + 0.05 * random.normal());
    }
    let round = |values: &[f64]| {
        values[..2000].iter().map(|value| (value / quantum).round() * quantum).collect::<Vec<_>>()
    };
    build_record(&[&round(&u)], &[&round(&y)])
}

#[test]
fn feedback_without_excitation_is_rejected() {
    for (delay, quantum) in [(0, 1e-9), (0, 0.05), (1, 1e-9), (2, 0.05)] {
        let result = try_identify(simulate_loop(|_| 0.0, 0.0, delay, quantum), DEFAULTS);
        assert!(
            matches!(result, Err(IdentifyError::FeedbackOnly { input: 0 })),
            "{delay} {quantum}"
        );
    }
}

#[test]
fn feedback_with_excitation_gives_the_plant() {
    let logs = [
        simulate_loop(|t| (t / 150 % 2) as f64, 0.0, 0, 1e-9),
        simulate_loop(|t| t as f64 / 300.0, 0.0, 0, 1e-9),
        simulate_loop(|_| 0.0, 1.0, 0, 1e-9),
    ];
    for record in logs {
        // The standard error of the gain is about 6% under the dither.
        assert_near(compute_gains(&try_identify(record, DEFAULTS).unwrap())[(0, 0)], 1.0, 0.15);
    }
}

#[test]
fn input_measured_with_noise_is_not_feedback() {
    let u: Vec<_> = (0..1000).map(|t| (f64::from(t * t) / 5e3).sin()).collect();
    let random = &mut Random::new(9);
    let y = random.add_noise(&Plant::new(1.0, &[1.0], 0.0).simulate(&u), 0.005);
    let model = identify_siso(&random.add_noise(&u, 0.05), &y, Some(1));
    assert!(!model.has_feedback);
    assert_near(compute_gains(&model)[(0, 0)], 1.0, 0.05);
}

#[test]
fn augmented_and_resampled_models_equal_the_delayed_one() {
    let random = &mut Random::new(10);
    let mut draw = |rows, columns| Matrix::from_fn(rows, columns, |_, _| random.uniform(-0.5, 0.5));
    let core = System { a: draw(2, 2), b: draw(2, 3), c: draw(2, 2), d: draw(2, 3) };
    let taps = [(0, 0), (0, 7), (1, 3)].map(|(input, delay)| Tap { input, delay }).to_vec();
    let model = DelayedSystem { core, taps };
    let coarse = draw(20, 2);
    for factor in [1, 3, 4] {
        let u = Matrix::from_fn(20 * factor, 2, |t, j| coarse[(t / factor, j)]);
        let expected = model.simulate(&Record { y: u.clone(), u }, InitialState::Rest);
        let augmented = model.resample(factor).augment(&[2.0, 0.1]);
        let actual = augmented.simulate(&vec![0.0; augmented.a.nrows()], &coarse);
        assert!(
            (actual - Matrix::from_fn(20, 2, |t, i| expected[(t * factor, i)])).norm_max() < 1e-12
        );
    }
}

#[test]
fn identify_returns_error_when_interrupted() {
    struct Interrupting;
    impl trimtab_support::Monitor for Interrupting {
        fn interrupted(&self) -> bool {
            true
        }
    }
    let result = identify(&[simulate_loop(|_| 0.0, 1.0, 0, 1e-9)], DEFAULTS, &Interrupting);
    assert!(matches!(result, Err(IdentifyError::Other(trimtab_linear::Error::Interrupted))));
}
