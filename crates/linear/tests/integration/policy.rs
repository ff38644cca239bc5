//! Direct search against the Riccati equation, finite differences, and the proved rates.

use crate::support::{Random, TIMES, assert_close};
use faer::mat;
use trimtab_linear::manifold::{EscapeSettings, Manifold, minimise};
use trimtab_linear::policy::{
    Direction, Estimator, LinearRollouts, LqrObjective, Rollouts, StepRule, StoppingRule,
    Structure, StructuredSettings, ZerothOrderSettings, descend, design_structured,
    find_stabilising_gain, integrate_flow, search_by_rollouts,
};
use trimtab_linear::{
    Error, InterruptCheck, Lqr, Matrix, Time, diagonal, inverse, solve_lyapunov,
    symmetric_eigenvalues,
};

const NEVER: InterruptCheck = &|| false;
const DIRECTIONS: [Direction; 3] =
    [Direction::Gradient, Direction::Natural, Direction::QuasiNewton];

/// Random problems, each with its objective and a stabilising gain.
fn generate_problems(seed: u64, count: usize) -> impl Iterator<Item = (Lqr, LqrObjective, Matrix)> {
    let mut random = Random::new(seed);
    (0..count).map(move |i| {
        let n = 2 + i / 2 % 4;
        let m = 2;
        let lqr = random.problem(TIMES[i % 2], n, m);
        let objective = LqrObjective::new(&lqr, Structure::default()).unwrap();
        let start = find_stabilising_gain(&objective, Matrix::zeros(m, n), NEVER).unwrap();
        (lqr, objective, start)
    })
}

fn limit_iterations(iterations: usize) -> StoppingRule {
    StoppingRule { tolerance: 0.0, max_iterations: iterations }
}

fn compute_eigenvalue_range(matrix: &Matrix) -> (f64, f64) {
    let values = symmetric_eigenvalues(matrix).unwrap();
    (values[0], values[values.len() - 1])
}

#[test]
fn derivatives_match_finite_differences_and_stay_under_their_bound() {
    let mut random = Random::new(0);
    for (time, outputs) in TIMES.into_iter().flat_map(|time| [(time, 0), (time, 3)]) {
        let lqr = Lqr { a: random.stable(time, 4), ..random.problem(time, 4, 2) };
        let structure =
            Structure { outputs: (outputs > 0).then(|| random.matrix(outputs, 4)), pattern: None };
        let objective = LqrObjective::new(&lqr, structure.clone()).unwrap();
        let (m, p) = structure.get_gain_shape(&lqr.b);
        let gain = random.matrix(m, p) * 0.02;
        let d = random.matrix(m, p);
        let h = 1e-6;
        let [behind, point, ahead] =
            [-h, 0.0, h].map(|by| objective.evaluate(&gain + &d * by).unwrap());
        let slope = (point.gradient.transpose() * &d).diagonal().column_vector().sum();
        assert!(((ahead.cost - behind.cost) / (2.0 * h) / slope - 1.0).abs() < 1e-6);
        assert!(
            (behind.compute_cost_change(&ahead) / (ahead.cost - behind.cost) - 1.0).abs() < 1e-7
        );
        let action = objective.apply_hessian(&point, &d);
        assert_close(&((ahead.gradient - behind.gradient) / (2.0 * h)), &action, 1e-6);
        assert!(
            action.norm_l2() <= objective.build_hessian_bound().unwrap()(point.cost) * d.norm_l2()
        );
    }
}

#[test]
fn each_descent_and_flow_reaches_the_riccati_gain_with_a_falling_cost() {
    for (lqr, objective, start) in generate_problems(1, 24) {
        let best = lqr.solve().unwrap();
        for direction in DIRECTIONS {
            let rules = [StepRule::LineSearch, StepRule::Polyak, StepRule::Bound].into_iter();
            let rules =
                rules.filter(|step| (direction, *step) != (Direction::Gradient, StepRule::Bound));
            let descents = rules.map(|step| {
                descend(&objective, &start, direction, step, StoppingRule::default(), NEVER)
            });
            for descent in descents
                .chain([integrate_flow(
                    &objective,
                    &start,
                    direction,
                    StoppingRule::default(),
                    NEVER,
                )])
                .map(Result::unwrap)
            {
                assert!(
                    descent.converged
                        && descent.history.is_sorted_by(|a, b| b.cost <= a.cost * (1.0 + 1e-12))
                );
                assert_close(&descent.k, &best.k, 1e-8);
                assert_close(&descent.x, &best.x, 1e-10);
            }
        }
    }
}

/// Gradient dominance gives `f − f* ≤ ‖Y*‖·‖∇f‖²/(4·σ(Σ)²·σ(R))`, where `Y ⪰ Σ`, as in discrete time.
#[test]
fn the_proved_steps_converge_at_least_at_their_linear_rates() {
    for (lqr, objective, start) in generate_problems(2, 16) {
        let best = objective.evaluate(lqr.solve().unwrap().k).unwrap();
        let dominance = compute_eigenvalue_range(&lqr.r).0 / compute_eigenvalue_range(&best.y).1;
        for direction in [Direction::Gradient, Direction::Natural] {
            let mut point = objective.evaluate(start.clone()).unwrap();
            for _ in 0..4 {
                let next = descend(
                    &objective,
                    &point.gain,
                    direction,
                    StepRule::Bound,
                    limit_iterations(1),
                    NEVER,
                )
                .unwrap();
                let next = objective.evaluate(next.gain).unwrap();
                let fraction = match direction {
                    Direction::Gradient => {
                        2.0 * compute_eigenvalue_range(&point.y).0.powi(2)
                            / objective.build_hessian_bound().unwrap()(point.cost)
                    }
                    _ => compute_eigenvalue_range(&next.y).0 / compute_eigenvalue_range(&point.m).1,
                };
                assert!(
                    -point.compute_cost_change(&next)
                        >= dominance * fraction * best.compute_cost_change(&point),
                    "{direction:?}"
                );
                point = next;
            }
        }
    }
}

#[test]
fn half_a_quasi_newton_step_is_hewer_s_or_kleinman_s_and_converges_quadratically() {
    for (lqr, objective, start) in generate_problems(3, 8) {
        let (Lqr { time, a, b, q, r, .. }, s, mut k) =
            (&lqr, lqr.s.as_ref().unwrap(), start.clone());
        for count in 1..4 {
            let weight = q + k.transpose() * r * &k - s * &k - (s * &k).transpose();
            let bt_x = b.transpose()
                * solve_lyapunov(*time, &(a - b * &k).transpose().to_owned(), &weight).unwrap().x;
            k = match time {
                Time::Continuous => inverse(r) * (bt_x + s.transpose()),
                Time::Discrete => inverse(&(r + &bt_x * b)) * (bt_x * a + s.transpose()),
            };
            assert_close(
                &descend(
                    &objective,
                    &start,
                    Direction::QuasiNewton,
                    StepRule::Bound,
                    limit_iterations(count),
                    NEVER,
                )
                .unwrap()
                .k,
                &k,
                1e-10,
            );
        }
        let history = descend(
            &objective,
            &start,
            Direction::QuasiNewton,
            StepRule::Bound,
            StoppingRule::default(),
            NEVER,
        )
        .unwrap()
        .history;
        assert!(
            history
                .windows(2)
                .filter(|pair| pair[0].error < 1e-2)
                .all(|pair| pair[1].error < 10.0 * pair[0].error.powi(2) + 1e-14)
        );
    }
}

/// Near the optimum `E ≈ M(K − K*)`, so the slowest modes are those of `2I`, `2M` and `2M ⊗ Y`.
#[test]
fn the_flows_decay_at_the_rates_of_their_linearisations() {
    for (lqr, objective, start) in generate_problems(4, 8) {
        let best = objective.evaluate(lqr.solve().unwrap().k).unwrap();
        let rates = [
            2.0 * compute_eigenvalue_range(&best.m).0 * compute_eigenvalue_range(&best.y).0,
            2.0 * compute_eigenvalue_range(&best.m).0,
            2.0,
        ];
        for (direction, rate) in DIRECTIONS.into_iter().zip(rates) {
            let history =
                integrate_flow(&objective, &start, direction, StoppingRule::default(), NEVER)
                    .unwrap()
                    .history;
            let [from, to] =
                [1e-7, 1e-9].map(|level| history.iter().find(|point| point.error < level).unwrap());
            let actual = (from.error / to.error).ln() / (to.at - from.at);
            assert!(
                (0.99..1.15).contains(&(actual / rate)),
                "{direction:?}: {actual} against {rate}"
            );
        }
    }
}

#[test]
fn projected_gradient_keeps_its_pattern_and_its_sublinear_rate() {
    let mut random = Random::new(5);
    for time in TIMES {
        let lqr = Lqr { a: random.stable(time, 6), ..random.problem(time, 6, 3) };
        let pattern = Structure::build_network_pattern(3, &[[0, 2]], (3, 6)).unwrap();
        let objective =
            LqrObjective::new(&lqr, Structure { outputs: None, pattern: Some(pattern.clone()) })
                .unwrap();
        let finished =
            design_structured(&objective, &StructuredSettings::default(), NEVER).unwrap().best;
        let mut gain = Matrix::zeros(3, 6);
        let mut minimum = f64::INFINITY;
        let first = objective.evaluate(gain.clone()).unwrap().cost;
        let budget = 2.0 * objective.build_hessian_bound().unwrap()(first);
        for count in 1..50 {
            minimum =
                minimum.min(objective.evaluate(gain.clone()).unwrap().gradient.squared_norm_l2());
            let descent = descend(
                &objective,
                &gain,
                Direction::Gradient,
                StepRule::Bound,
                limit_iterations(1),
                NEVER,
            )
            .unwrap();
            assert!(minimum <= budget * (first - descent.last_record().cost) / f64::from(count));
            gain = descent.gain;
        }
        let projected = descend(
            &objective,
            &gain,
            Direction::Gradient,
            StepRule::LineSearch,
            StoppingRule::default(),
            NEVER,
        )
        .unwrap();
        assert_close(&projected.k, &finished.k, 1e-6);
        assert!(
            (0..3).all(|i| (0..6).all(|j| (finished.k[(i, j)] == 0.0) == (pattern[(i, j)] == 0.0)))
        );
        assert!(
            finished.converged
                && finished.last_record().cost > lqr.compute_cost(&lqr.solve().unwrap().x)
        );
    }
}

/// Only `k₁k₂` in about (−3, −1) is stabilising, so there are two components. The second input has the larger weight.
#[test]
fn structured_design_finds_better_component_with_several_starts() {
    let lqr = Lqr::new(
        Time::Discrete,
        mat![[0.1, 2.0], [-1.0, 0.0]],
        Matrix::identity(2, 2),
        Matrix::identity(2, 2),
        diagonal(&[1.0, 3.0]),
    );
    let objective =
        LqrObjective::new(&lqr, Structure { outputs: None, pattern: Some(Matrix::identity(2, 2)) })
            .unwrap();
    let from = |sign: f64, starts| {
        let search = StructuredSettings {
            initial_gain: Some(diagonal(&[1.4 * sign, -1.4 * sign])),
            start_count: starts,
            ..StructuredSettings::default()
        };
        design_structured(&objective, &search, NEVER).unwrap().best.last_record().cost
    };
    assert!(from(1.0, 1).max(from(-1.0, 1)) > 1.01 * from(1.0, 1).min(from(-1.0, 1)));
    assert!(
        [1.0, -1.0]
            .iter()
            .all(|sign| (from(*sign, 8) - from(1.0, 1).min(from(-1.0, 1))).abs() < 1e-8)
    );
}

/// Negating one state makes the cost even in a diagonal gain, so zero is stationary. It is a saddle.
#[test]
fn the_structured_design_escapes_a_stationary_point_only_when_asked() {
    let a = mat![[0.0, 1.0], [-0.9, 0.0]];
    let lqr = Lqr::new(
        Time::Discrete,
        a,
        Matrix::identity(2, 2),
        Matrix::identity(2, 2),
        diagonal(&[0.01, 0.01]),
    );
    let objective =
        LqrObjective::new(&lqr, Structure { outputs: None, pattern: Some(Matrix::identity(2, 2)) })
            .unwrap();
    let cost = |escape| {
        design_structured(
            &objective,
            &StructuredSettings { start_count: 1, escape, ..StructuredSettings::default() },
            NEVER,
        )
        .unwrap()
        .best
        .last_record()
        .cost
    };
    assert!(
        cost(false) == objective.evaluate(Matrix::zeros(2, 2)).unwrap().cost
            && cost(true) < 0.9 * cost(false)
    );
}

/// The least of `tr XᵀAX` over orthonormal columns is the sum of the least eigenvalues. Other eigenvectors are saddles.
#[test]
fn perturbed_descent_leaves_saddles_on_each_manifold() {
    let a = diagonal(&[5.0, 4.0, 3.0, 2.0, 1.0]);
    let trace = |x: &Matrix| {
        Ok::<_, Error>(Some((
            (x.transpose() * &a * x).diagonal().column_vector().sum(),
            &a * x * 2.0,
        )))
    };
    for (manifold, columns, saddle, minimum) in
        [(Manifold::Sphere, 1, 4.0, 1.0), (Manifold::Stiefel, 2, 7.0, 3.0)]
    {
        let start = Matrix::from_fn(5, columns, |i, j| f64::from(i == j + 1));
        assert_eq!(
            minimise(
                manifold,
                trace,
                &start,
                &EscapeSettings { radius: 0.0, ..EscapeSettings::default() }
            )
            .unwrap()
            .value,
            saddle
        );
        let actual = minimise(manifold, trace, &start, &EscapeSettings::default()).unwrap();
        assert!(actual.converged && actual.escapes > 0 && (actual.value - minimum).abs() < 1e-10);
        assert_close(
            &(actual.point.transpose() * &actual.point),
            &Matrix::identity(columns, columns),
            1e-14,
        );
    }
    // x² − y² + y⁴/2 has a saddle at zero, and its least value at y = ±1.
    let quartic = |p: &Matrix| {
        let x = p[(0, 0)];
        let y = p[(1, 0)];
        Ok::<_, Error>(Some((
            x * x - y * y + y.powi(4) / 2.0,
            mat![[2.0 * x], [2.0 * y.powi(3) - 2.0 * y]],
        )))
    };
    assert!(
        (minimise(Manifold::Euclidean, quartic, &mat![[1.0], [0.0]], &EscapeSettings::default())
            .unwrap()
            .value
            + 0.5)
            .abs()
            < 1e-10
    );
}

#[test]
fn rollouts_average_to_the_exact_cost_and_lead_to_within_a_percent_of_the_best() {
    for (lqr, objective, start) in generate_problems(6, 2) {
        let mut plant = LinearRollouts::new(&lqr).unwrap();
        let point = objective.evaluate(start.clone()).unwrap();
        let by_rows: Vec<_> = start.row_iter().flat_map(|row| row.iter().copied()).collect();
        let batch =
            Rollouts::<Error>::run(&mut plant, &by_rows.repeat(20_000), &Vec::from_iter(0..20_000))
                .unwrap();
        assert!((batch.costs.iter().sum::<f64>() / 20_000.0 / point.cost - 1.0).abs() < 0.02);
        assert_close(&(batch.state_covariance.unwrap() / 20_000.0), &point.y, 0.03);

        let best = lqr.compute_cost(&lqr.solve().unwrap().x);
        assert!(point.cost > 1.02 * best);
        let optimum = objective.evaluate(lqr.solve().unwrap().k).unwrap();
        let condition: f64 = [&optimum.m, &optimum.y]
            .map(compute_eigenvalue_range)
            .iter()
            .map(|(minimum, maximum)| maximum / minimum)
            .product();
        for (estimator, natural) in [Estimator::OnePoint, Estimator::TwoPoint]
            .into_iter()
            .flat_map(|estimator| [(estimator, false), (estimator, true)])
        {
            let sampling =
                ZerothOrderSettings { estimator, natural, rollouts: Some(2_000_000), seed: 0 };
            let actual = search_by_rollouts::<Error>(&mut plant, &start, &sampling, NEVER).unwrap();
            let cost = objective.evaluate(actual.k).unwrap().cost;
            // The plain one-point gradient is dominated by noise along the flattest directions.
            let allowed = if estimator == Estimator::OnePoint && !natural && condition > 100.0 {
                1.03
            } else {
                1.01
            };
            assert!(
                cost < allowed * best && actual.rollouts <= 2_000_000,
                "{sampling:?}: {cost} against {best}"
            );
        }
    }
}

#[test]
fn descend_names_unstable_mode_of_initial_gain() {
    let lqr = Lqr::new(Time::Continuous, mat![[1.5]], mat![[1.0]], mat![[1.0]], mat![[1.0]]);
    let objective = LqrObjective::new(&lqr, Structure::default()).unwrap();
    let refused = descend(
        &objective,
        &mat![[0.25]],
        Direction::Natural,
        StepRule::Bound,
        StoppingRule::default(),
        NEVER,
    );
    assert!(refused.unwrap_err().to_string().ends_with("mode at 1.25"));
}
