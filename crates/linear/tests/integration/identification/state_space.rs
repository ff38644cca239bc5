//! State-space and Markov-parameter estimates of random plants.

use trimtab_linear::Matrix;
use trimtab_linear::identify::statistics::estimate_white_noise;
use trimtab_linear::identify::{
    HankelRegression, IdentificationSettings, Identified, InitialState, MarkovParameters, Method,
    Record, System, identify,
};
use trimtab_support::Silent;

use super::step_tests::{DEFAULTS, Random, try_identify};

fn draw_matrix(random: &mut Random, rows: usize, columns: usize) -> Matrix {
    Matrix::from_fn(rows, columns, |_, _| random.normal())
}

/// A plant with well separated poles of magnitude up to 0.9, and random `B`, `C` and `D`.
fn draw_system(random: &mut Random, [n, m, p]: [usize; 3]) -> System {
    let poles = [0.9, -0.7, 0.4, -0.2];
    let mut draw_gains = |rows, columns| {
        Matrix::from_fn(rows, columns, |_, _| random.sign() * random.uniform(0.5, 1.5))
    };
    System {
        a: trimtab_linear::diagonal(&poles[..n]),
        b: draw_gains(n, m),
        c: draw_gains(p, n),
        d: draw_gains(p, m),
    }
}

/// The response from rest to white inputs, with white output noise of the deviation `noise`.
fn draw_record(random: &mut Random, system: &System, row_count: usize, noise: f64) -> Record {
    let [n, m, p] = system.shape();
    let u = draw_matrix(random, row_count, m);
    Record { y: system.simulate(&vec![0.0; n], &u) + draw_matrix(random, row_count, p) * noise, u }
}

fn compute_impulse_response(system: &System, lag_count: usize) -> Matrix {
    MarkovParameters::from_system(system, lag_count).stacked
}

fn compute_relative_error(actual: &Matrix, expected: &Matrix) -> f64 {
    (actual - expected).norm_l2() / expected.norm_l2()
}

#[track_caller]
fn assert_same_response(identified: &Identified, expected: &System, tolerance: f64) {
    let actual = identified.model.augment(&vec![1.0; expected.b.ncols()]);
    let error = compute_relative_error(
        &compute_impulse_response(&actual, 30),
        &compute_impulse_response(expected, 30),
    );
    assert!(error < tolerance, "the relative error is {error:e} for {:?}", identified.chosen);
    assert_eq!(identified.chosen.order, expected.a.nrows());
}

#[test]
fn noise_free_log_gives_order_response_and_equilibrium() {
    let random = &mut Random::new(1);
    for shape @ [n, m, p] in [[1, 1, 1], [4, 1, 1], [3, 2, 1], [4, 2, 3]] {
        let system = draw_system(random, shape);
        let u = draw_matrix(random, 400, m);
        let y = system.simulate(&vec![5.0; n], &u) + Matrix::full(400, p, 7.0);
        let identified =
            try_identify(Record { u: u + Matrix::full(400, m, 2.0), y }, DEFAULTS).unwrap();
        assert_same_response(&identified, &system, 1e-6);
        let steady = system.compute_steady_gain()
            * Matrix::from_fn(m, 1, |j, _| identified.input_offsets[j] - 2.0);
        assert!((0..p).all(|i| (identified.output_offsets[i] - 7.0 - steady[(i, 0)]).abs() < 1e-5));
    }
}

#[test]
fn each_method_recovers_noisy_plant_and_noise_level() {
    let random = &mut Random::new(2);
    let system = draw_system(random, [3, 2, 2]);
    let record = draw_record(random, &system, 3000, 0.3);
    for method in [Some(Method::Nuclear), Some(Method::LeastSquares), Some(Method::Subspace), None]
    {
        let settings = IdentificationSettings { method, refine: method.is_none(), ..DEFAULTS };
        let identified = try_identify(record.clone(), settings).unwrap();
        assert_same_response(&identified, &system, 0.03);
        assert!(method.is_none_or(|method| method == identified.chosen.method));
        let noise =
            estimate_white_noise(&[&identified.compute_residual(&record, InitialState::Unknown)]);
        assert!(noise.iter().all(|deviation| (deviation - 0.3).abs() < 0.03), "{noise:?}");
    }
}

#[test]
fn short_records_from_rest_give_model_and_markov_parameters() {
    let random = &mut Random::new(3);
    let system = draw_system(random, [3, 2, 1]);
    let records: Vec<_> = (0..40).map(|_| draw_record(random, &system, 12, 0.01)).collect();
    let settings = IdentificationSettings { initial_state: InitialState::Rest, ..DEFAULTS };
    assert_same_response(&identify(&records, settings, &Silent).unwrap(), &system, 0.01);
    let regression = MarkovParameters::build_regression(&records, 12, InitialState::Rest);
    let markov = regression.solve_to_convergence(1e-3, None, &|| false).unwrap().markov;
    assert!(compute_relative_error(&markov.stacked, &compute_impulse_response(&system, 12)) < 0.01);
}

#[test]
fn long_log_with_brief_excitation_gives_the_plant() {
    let random = &mut Random::new(4);
    let system = draw_system(random, [2, 1, 1]);
    let u =
        Matrix::from_fn(
            60_000,
            1,
            |t, _| if (3000..4500).contains(&t) { random.normal() } else { 0.0 },
        );
    let y = system.simulate(&[0.0; 2], &u) + draw_matrix(random, 60_000, 1) * 0.01;
    assert_same_response(&try_identify(Record { u, y }, DEFAULTS).unwrap(), &system, 0.01);
}

#[test]
fn nuclear_norm_needs_fewer_rollouts_than_least_squares() {
    // Each of 20 rollouts is measured once, at its end, and 31 parameters are unknown.
    let random = &mut Random::new(5);
    let expected =
        compute_impulse_response(&draw_system(random, [2, 1, 1]), 32).subrows(1, 31).to_owned();
    let mut recovered_count = 0;
    for _ in 0..5 {
        let u = draw_matrix(random, 20, 31);
        let regression =
            HankelRegression { y: &u * &expected, u, input_count: 1, skipped_lag_count: 0 };
        let nuclear = regression.solve_to_convergence(1e-3, None, &|| false).unwrap().markov;
        recovered_count += usize::from(compute_relative_error(&nuclear.stacked, &expected) < 0.01);
        assert!(
            compute_relative_error(&regression.solve_least_squares().unwrap().stacked, &expected)
                > 0.3
        );
    }
    assert!(recovered_count >= 3, "{recovered_count} of 5");
}

#[test]
fn one_markov_parameter_is_fitted_from_two_samples() {
    let u = Matrix::from_fn(2, 1, |t, _| t as f64 + 1.0);
    let regression =
        MarkovParameters::build_regression(&[Record { y: &u * 2.0, u }], 1, InitialState::Unknown);
    assert!(
        (regression.solve_least_squares().unwrap().get_parameter(0)[(0, 0)] - 2.0).abs() < 1e-12
    );
}
