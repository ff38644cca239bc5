//! Matrix equations against closed forms, and against problems that are built from their answers.

use crate::support::{Random, TIMES, assert_close};
use faer::mat;
use trimtab_linear::{
    ContinuousSystem, Error, Lqr, Matrix, Time, compute_controllable_dimension,
    design_kalman_filter, diagonal, find_uncontrollable_modes, inverse, pseudo_inverse,
    solve_lyapunov,
};

fn solve_scalar(time: Time, [a, b, q, r]: [f64; 4]) -> Result<f64, Error> {
    Ok(Lqr::new(time, mat![[a]], mat![[b]], mat![[q]], mat![[r]]).solve()?.x[(0, 0)])
}

#[test]
fn discretise_maps_oscillator_to_rotation() {
    let plant = ContinuousSystem { a: mat![[0.0, 1.0], [-1.0, 0.0]], b: mat![[0.0], [1.0]] };
    let sampled = plant.discretise(7.0);
    let (s, c) = 7.0_f64.sin_cos();
    assert_close(&sampled.a, &mat![[c, s], [-s, c]], 1e-13);
    assert_close(&sampled.b, &mat![[1.0 - c], [s]], 1e-13);
}

#[test]
fn inverse_is_accurate_for_every_panel_size() {
    let mut random = Random::new(0);
    for n in (1..40).chain([65, 131]) {
        let matrix = random.matrix(n, n);
        assert_close(&(inverse(&matrix) * matrix), &Matrix::identity(n, n), 1e-11);
    }
    assert!(!inverse(&mat![[1.0, 2.0], [2.0, 4.0]]).is_all_finite());
    let pseudo = pseudo_inverse(&mat![[1.0, 1.0], [1.0, 1.0], [0.0, 0.0]]).unwrap();
    assert_close(&pseudo, &mat![[0.25, 0.25, 0.0], [0.25, 0.25, 0.0]], 1e-15);
}

#[test]
fn riccati_matches_scalar_closed_forms() {
    for (time, problem, expected) in [
        (Time::Discrete, [1.0; 4], (1.0 + 5.0_f64.sqrt()) / 2.0),
        (Time::Continuous, [1.0; 4], 1.0 + 2.0_f64.sqrt()),
        // Without a cost on the state, the cheapest stabilising gain mirrors the pole.
        (Time::Continuous, [3.0, 1.0, 0.0, 1.0], 6.0),
        (Time::Discrete, [2.0, 1.0, 0.0, 1.0], 3.0),
        (Time::Continuous, [-3.0, 1.0, 0.0, 1.0], 0.0),
        // A free input ends it in one step.
        (Time::Discrete, [2.0, 1.0, 5.0, 0.0], 5.0),
        (Time::Continuous, [-2.0, 1.0, -3.0, 1.0], -1.0),
        (Time::Continuous, [0.0, 1e-8, 1e-12, 1e8], 1e6),
    ] {
        let found = solve_scalar(time, problem).unwrap();
        assert!((found - expected).abs() <= 1e-14 * expected.abs(), "{problem:?}: {found}");
    }
}

#[test]
fn solve_lyapunov_recovers_constructed_solution() {
    let mut random = Random::new(1);
    for (n, time) in (1..20).chain([70]).flat_map(|n| TIMES.map(|time| (n, time))) {
        let cycle = Matrix::from_fn(n, n, |i, j| {
            0.7 * f64::from(i == (j + 1) % n) + 0.1 * f64::from(i == j)
        });
        for a in [random.stable(time, n), random.matrix(n, n) * 3.0, cycle] {
            let asymmetric = random.matrix(n, n);
            let q_for = |x: &Matrix| {
                if time == Time::Discrete {
                    x - &a * x * a.transpose()
                } else {
                    -(&a * x + x * a.transpose())
                }
            };
            assert_close(
                &solve_lyapunov(time, &a, &q_for(&asymmetric)).unwrap().x,
                &asymmetric,
                1e-9,
            );

            let q = q_for(&asymmetric) + q_for(&asymmetric).transpose();
            let solution = solve_lyapunov(time, &a, &q).unwrap();
            assert!(solution.x == solution.x.transpose() && solution.residual < 1e-12);
        }
    }
}

/// With any gain that is stabilising, `X` and `R` determine the `S` and the (indefinite) `Q` that make them optimal.
#[test]
fn riccati_recovers_constructed_solution_in_any_units() {
    let mut random = Random::new(2);
    for (n, time) in (1..16_usize).chain([70]).flat_map(|n| TIMES.map(|time| (n, time))) {
        let m = n.div_ceil(3);
        let closed = random.stable(time, n);
        let b = random.matrix(n, m);
        let k = random.matrix(m, n);
        let x = random.definite(n);
        let a = &closed + &b * &k;
        let r = if time == Time::Discrete && n % 2 == 0 {
            Matrix::zeros(m, m)
        } else {
            random.definite(m)
        };
        let (weight, lead, cross) = match time {
            Time::Continuous => (r.clone(), a.transpose() * &x + &x * &a, &x * &b),
            Time::Discrete => (
                &r + b.transpose() * &x * &b,
                a.transpose() * &x * &a - &x,
                a.transpose() * &x * &b,
            ),
        };
        let s = k.transpose() * &weight - cross;
        let q = k.transpose() * weight * &k - lead;
        for spread in [0.0, 20.0] {
            let scales: Vec<_> = random
                .matrix(n, 1)
                .col(0)
                .iter()
                .map(|draw| (spread * draw).round().exp2())
                .collect();
            let to = diagonal(&scales);
            let from = inverse(&diagonal(&scales));
            let scaled = Lqr::new(time, &from * &a * &to, &from * &b, &to * &q * &to, r.clone());
            let solution = Lqr { s: Some(&to * &s), ..scaled }.solve().unwrap();
            assert!(
                solution.x == solution.x.transpose()
                    && solution.residual < 1e-12
                    && solution.is_stabilising
            );
            assert!(
                solution.poles().unwrap().into_iter().all(|pole| time.compute_growth(pole) < 0.0)
            );
            assert_close(&(&from * solution.x * &from), &x, 1e-9);
            assert_close(&(solution.k * from), &k, 1e-9);
        }
    }
}

#[test]
fn solvers_name_the_mode_of_an_unsolvable_problem() {
    let message = |result: Result<f64, Error>| result.unwrap_err().to_string();
    assert!(
        message(solve_scalar(Time::Continuous, [0.0, 1.0, 0.0, 1.0])).contains("mode at 0 stays")
    );
    assert!(
        message(solve_scalar(Time::Discrete, [-1.0, 1.0, 0.0, 1.0])).contains("mode at -1 stays")
    );
    assert!(message(solve_scalar(Time::Continuous, [0.0, 1.0, -4.0, 1.0])).contains("0 ± 2i"));
    assert!(
        message(solve_scalar(Time::Continuous, [1.0, 1.0, 1.0, 0.0]))
            .starts_with("R must be invertible")
    );
    assert!(
        message(solve_scalar(Time::Discrete, [1.0, 1.0, f64::NAN, 1.0])).starts_with("Q holds")
    );
    for pole in [1.0, 1.3] {
        let a = diagonal(&[2.0, pole, 0.5]);
        let b = mat![[1.0], [0.0], [0.0]];
        let one = Matrix::identity(3, 3);
        let error = Lqr::new(Time::Discrete, a.clone(), b.clone(), one.clone(), mat![[1.0]])
            .solve()
            .unwrap_err();
        assert!(
            matches!(error, Error::NotStabilisable { mode, state: 1 } if (mode.0.re - pole).abs() < 1e-12)
        );
        let undetectable =
            design_kalman_filter(Time::Discrete, &a, &b.transpose().to_owned(), &one, &mat![[1.0]]);
        assert!(matches!(undetectable, Err(Error::NotDetectable { .. })));
    }
    let resonant = solve_lyapunov(Time::Discrete, &diagonal(&[2.0, 0.5]), &Matrix::identity(2, 2));
    assert!(matches!(resonant, Err(Error::SingularLyapunov(..))));
}

#[test]
fn uncontrollable_modes_are_found_in_any_coordinates() {
    let mut random = Random::new(3);
    for n in 2..10 {
        let mut a = random.matrix(n, n);
        let mut b = random.matrix(n, 2);
        a.row_mut(0).fill(0.0);
        b.row_mut(0).fill(0.0);
        a[(0, 0)] = 0.25;
        let rotation = random.matrix(n, n).qr().compute_Q();
        let a = &rotation * a * rotation.transpose();
        let b = rotation * b;
        assert_eq!(compute_controllable_dimension(&a, &b), Ok(n - 1));
        assert!(
            matches!(find_uncontrollable_modes(&a, &b).unwrap()[..], [mode] if (mode - 0.25).norm() < 1e-9)
        );
    }
}

#[test]
fn kalman_covariance_solves_error_lyapunov_equation() {
    let mut random = Random::new(4);
    for time in TIMES {
        let a = random.matrix(5, 5);
        let c = random.matrix(2, 5);
        let w = random.definite(5);
        let v = random.definite(2);
        let filter = design_kalman_filter(time, &a, &c, &w, &v).unwrap();
        let noise = w + &filter.l * v * filter.l.transpose();
        assert_close(
            &solve_lyapunov(time, &(a - &filter.l * c), &noise).unwrap().x,
            &filter.dual.x,
            1e-10,
        );
    }
}
