//! Integration, trim, faults and scoring, against closed forms.

use trimtab_graph::{Batch, Compiled, Expr, Function, Status};
use trimtab_sim::{
    Command, Conditions, Controller, ControllerBuilder, Fault, FaultTarget, Gust, Input, Interval,
    Outcome, Parameter, Plant, Point, Problem, ProblemError, ProgramController, Seed, Signal,
    Simulator, State, Success, Task, Time,
};

const PERIOD: f64 = 0.125;

/// A plant with this many states and inputs in [−2, 2], one parameter of 1, and every state measured.
fn create_plant(states: usize, inputs: usize, rates: impl Fn(&Point) -> Vec<Expr>) -> Plant {
    let signal = Signal { name: "s".into(), unit: String::new(), angle: false };
    let at = Point::create_symbolic([states, inputs, 1, 0]);
    Plant {
        states: vec![
            State { signal: signal.clone(), trim: None, begins_quaternion: false };
            states
        ],
        inputs: vec![
            Input {
                lag: 0.0,
                is_squared: false,
                signal: signal.clone(),
                limits: Interval { min: -2.0, max: 2.0 },
                trim: None
            };
            inputs
        ],
        parameters: vec![Parameter { name: "p".into(), nominal: 1.0 }],
        commands: Vec::new(),
        measurements: vec![signal; states],
        time: Time::Continuous,
        period: PERIOD,
        dynamics: at.define_function(rates(&at)),
        sensors: at.define_function(at.x.clone()),
        state_from_measurements: None,
        discontinuities: Default::default(),
    }
}

fn create_problem(plant: Plant, steps: u32) -> Result<Problem, ProblemError> {
    let start = vec![None; plant.states.len()];
    Problem::new(
        plant,
        Task {
            observation: None,
            start,
            steps,
            cost: None,
            success: None,
            failure: None,
            potential: None,
            early_termination: None,
        },
    )
}

fn create_integrator(steps: u32) -> Problem {
    create_problem(create_plant(1, 1, |at| vec![&at.p[0] * &at.u[0]]), steps).unwrap()
}

fn define_formula(problem: &Problem, compute: impl Fn(&Point) -> Expr) -> Function {
    let at = problem.plant.create_symbolic_point();
    at.define_function(vec![compute(&at)])
}

fn build_controller(problem: &Problem, compute: impl Fn(&Expr) -> Expr) -> ProgramController {
    let builder = ControllerBuilder::new(problem);
    let u = compute(
        &builder.substitute_readings(&vec![0.0.into(); problem.plant.measurements.len()])[0],
    );
    builder.finish(&[u])
}

/// The nominal conditions, with a change.
fn modify_conditions(problem: &Problem, change: impl Fn(&mut Conditions)) -> [Conditions; 1] {
    let mut conditions = Conditions::nominal(&problem.plant);
    change(&mut conditions);
    [conditions]
}

fn create_nominal_simulator(problem: &Problem) -> Simulator {
    Simulator::new(problem, &[Conditions::nominal(&problem.plant)], 4)
}

#[test]
fn runge_kutta_has_order_four() {
    // ẋ = x² cos t has the solution x = 1/(1/x₀ − sin t).
    let plant =
        Plant { period: 1.0, ..create_plant(1, 1, |at| vec![at.x[0].pow(2.0) * at.t.cos()]) };
    let error = |substeps| {
        let at = plant.create_symbolic_point();
        let next = plant.advance(&plant.create_nominal_point(&at.x, &[0.0.into()], 0.0), substeps);
        (Compiled::new(&at.x, &next).evaluate(&[0.8])[0] - 1.0 / (1.25 - 1.0_f64.sin())).abs()
    };
    let order = (error(64) / error(128)).log2();
    assert!((order - 4.0).abs() < 0.1, "order {order}");
}

#[test]
fn trim_of_a_tilted_pendulum_matches_its_closed_form() {
    let mut plant =
        create_plant(2, 1, |at| vec![at.x[1].clone(), 3.0 * at.x[0].sin() + 2.0 * &at.u[0]]);
    plant.states[0].trim = Some(0.5);
    let trim = create_problem(plant, 1).unwrap().trim;
    assert_eq!(trim.x, [0.5, 0.0]);
    assert!((trim.u[0] + 1.5 * 0.5_f64.sin()).abs() < 1e-12);
    assert!((trim.rates.a[(1, 0)] - 3.0 * 0.5_f64.cos()).abs() < 1e-12);
    assert_eq!((trim.rates.a[(0, 1)], trim.rates.b[(1, 0)]), (1.0, 2.0));
}

#[test]
fn trim_moves_a_state_that_no_input_can_hold_at_zero() {
    let trim = create_problem(
        create_plant(2, 1, |at| vec![4.0 - at.x[0].pow(3.0) / 2.0, at.u[0].clone()]),
        1,
    )
    .unwrap()
    .trim;
    assert!((trim.x[0] - 2.0).abs() < 1e-10 && trim.x[1] == 0.0);
}

#[test]
fn problem_records_why_it_has_no_trim() {
    let error = |rates: fn(&Point) -> Vec<Expr>| {
        create_problem(create_plant(2, 1, rates), 1).unwrap().trim_error.unwrap()
    };
    assert!(matches!(
        error(|at| vec![at.u[0].clone(), 1.0.into()]),
        ProblemError::NoTrim { state: 1, .. }
    ));
    assert!(matches!(
        error(|at| vec![&at.u[0] - 5.0, -&at.x[1]]),
        ProblemError::TrimOutsideLimits { input: 0, .. }
    ));
    assert_eq!(
        error(|at| vec![at.u[0].clone(), at.x[1].clone()]),
        ProblemError::NotStabilisable { state: 1 }
    );
}

#[test]
fn automatic_substeps_integrate_a_stiff_plant() {
    let mut problem =
        create_problem(create_plant(1, 1, |at| vec![8000.0 * (&at.u[0] - &at.x[0])]), 2).unwrap();
    problem.task.start = vec![Some(Interval::point(-1.0))];
    let simulator =
        Simulator::new(&problem, &[Conditions::nominal(&problem.plant)], problem.coarse_substeps);
    let trace = simulator.trace_episode(&build_controller(&problem, |_| 1.0.into()), Seed(0), 0);
    assert!((trace.samples[1].x[0] - 1.0).abs() < 1e-3);
}

#[test]
fn fault_scales_the_clamped_input_from_within_a_period() {
    let problem = create_integrator(8);
    let fault = Fault {
        target: FaultTarget::Input(0),
        effectiveness: Interval::point(0.25),
        time: Interval::point(0.3125),
    };
    let [conditions] = modify_conditions(&problem, |c| {
        (c.faults, c.ranges.parameters[0]) = (vec![fault], Interval::point(3.0))
    });
    let trace = Simulator::new(&problem, &[conditions], 4).trace_episode(
        &build_controller(&problem, |_| 9.0.into()),
        Seed(0),
        0,
    );
    assert!((trace.samples[8].x[0] - 3.0 * 2.0 * (0.3125 + 0.25 * 0.6875)).abs() < 1e-5);
}

#[test]
fn fault_on_any_two_inputs_samples_distinct_inputs_uniformly() {
    let fault = Fault {
        target: FaultTarget::Any(2),
        effectiveness: Interval::point(0.0),
        time: Interval::point(0.0),
    };
    let conditions = Conditions {
        faults: vec![fault],
        ..Conditions::nominal(&create_plant(1, 4, |at| vec![at.u[0].clone()]))
    };
    let samples: Vec<_> = (0..4000)
        .map(|episode| conditions.sample_plant(Seed(3), episode).variation.effectiveness)
        .collect();
    assert!(samples.iter().all(|sample| sample.iter().sum::<f64>() == 2.0));
    // Four standard deviations of a binomial count.
    assert!(
        (0..4)
            .all(|i| (samples.iter().map(|sample| sample[i]).sum::<f64>() - 2000.0).abs() < 127.0)
    );
}

#[test]
fn noise_reaches_the_controller_at_its_stated_size() {
    let problem = create_integrator(20_000);
    let conditions =
        Conditions { noise: vec![Interval::point(0.05)], ..Conditions::nominal(&problem.plant) };
    let trace = Simulator::new(&problem, &[conditions], 1).trace_episode(
        &build_controller(&problem, |y| -y),
        Seed(0),
        0,
    );
    let variance =
        trace.samples.iter().map(|s| f64::from(s.u[0] + s.x[0]).powi(2)).sum::<f64>() / 20_001.0;
    assert!((variance.sqrt() / 0.05 - 1.0).abs() < 0.02);
}

#[test]
fn outcome_follows_the_success_and_failure_conditions() {
    // With u = 1, x = t.
    let run_episode = |success: Option<(f64, u32, bool)>, failure: f64| {
        let mut problem = create_integrator(16);
        let beyond = |level: f64| define_formula(&problem, |at| Expr::from(level).less(&at.x[0]));
        let success = success.map(|(level, hold, at_end)| Success {
            condition: beyond(level),
            hold_steps: hold,
            at_end,
        });
        (problem.task.success, problem.task.failure) = (success, Some(beyond(failure)));
        let result = create_nominal_simulator(&problem).run_episodes(
            &build_controller(&problem, |_| 1.0.into()),
            Seed(0),
            0..1,
            None,
        )[0];
        (result.outcome, result.time, result.cost)
    };
    assert_eq!(run_episode(Some((0.95, 0, false)), 0.95), (Outcome::Success, 1.0, -1.0));
    assert_eq!(run_episode(Some((0.95, 4, false)), 9.0), (Outcome::Success, 1.5, -1.0));
    assert_eq!(run_episode(Some((0.95, 4, false)), 1.2), (Outcome::Failure, 1.25, 1.0));
    assert_eq!(run_episode(Some((0.95, 4, true)), 9.0), (Outcome::Success, 2.0, -1.0));
    assert_eq!(run_episode(Some((1.7, 4, true)), 9.0), (Outcome::Timeout, 2.0, 1.0));
    assert_eq!(run_episode(None, 9.0), (Outcome::Success, 2.0, -1.0));
}

#[test]
fn cost_and_regret_match_their_closed_form_sums() {
    let mut problem = create_integrator(8);
    problem.task.cost = Some(define_formula(&problem, |at| &at.x[0] + &at.u[0]));
    let [halved] = modify_conditions(&problem, |c| c.ranges.parameters[0] = Interval::point(0.5));
    let results = Simulator::new(&problem, &[halved], 1).run_episodes(
        &build_controller(&problem, |_| 1.0.into()),
        Seed(0),
        0..100,
        Some(&create_nominal_simulator(&problem)),
    );
    // x = k/16 against the baseline k/8. Σ k is 28 below 8, and Σ k² is 204 up to 8.
    for result in results {
        assert!((result.cost - PERIOD * (28.0 / 16.0 + 8.0)).abs() < 1e-6);
        assert!((result.regret - PERIOD * 204.0 / 256.0).abs() < 1e-6);
    }
}

#[test]
fn divergence_is_counted_and_does_not_affect_other_episodes() {
    let mut problem =
        create_problem(create_plant(1, 1, |at| vec![at.x[0].pow(3.0) + &at.u[0]]), 80).unwrap();
    problem.task.start = vec![Some(Interval { min: -2.0, max: 2.0 })];
    problem.task.cost = Some(define_formula(&problem, |at| at.x[0].pow(2.0)));
    let conditions =
        Conditions { noise: vec![Interval::point(0.01)], ..Conditions::nominal(&problem.plant) };
    let simulator = Simulator::new(&problem, &[conditions], 4);
    let controller = build_controller(&problem, |y| -y);
    let results = simulator.run_episodes(
        &controller,
        Seed(5),
        0..300,
        Some(&create_nominal_simulator(&problem)),
    );
    for (episode, result) in (0..).zip(&results) {
        // ẋ = x³ − x escapes from beyond ±1.
        let start = simulator.trace_episode(&controller, Seed(5), episode).samples[0].x[0].abs();
        if (start - 1.0).abs() > 0.05 {
            assert_eq!(
                result.outcome,
                if start > 1.0 { Outcome::Diverged } else { Outcome::Success }
            );
        }
        assert!(result.cost.is_finite() && result.regret.is_finite());
        assert_eq!(
            simulator.run_episodes(
                &controller,
                Seed(5),
                episode..episode + 1,
                Some(&create_nominal_simulator(&problem))
            ),
            [*result]
        );
    }
}

#[test]
fn redundant_inputs_are_trimmed_within_their_limits() {
    let mut plant = create_plant(1, 2, |at| vec![&at.u[0] - &at.u[1] - 50.0]);
    (plant.inputs[0].limits, plant.inputs[1].limits) =
        (Interval { min: 0.0, max: 52.0 }, Interval { min: 0.0, max: 500.0 });
    let u = create_problem(plant, 1).unwrap().trim.u;
    assert!((u[0] - u[1] - 50.0).abs() < 1e-9 && u[0] <= 52.0 && u[1] >= 0.0);
}

#[test]
fn actuator_effects_have_their_step_responses() {
    // The integral after 1 s of a unit step.
    let response = |substeps: u32, change: &dyn Fn(&mut Conditions)| {
        let problem = create_integrator(8);
        let simulator = Simulator::new(&problem, &modify_conditions(&problem, change), substeps);
        f64::from(
            simulator
                .trace_episode(&build_controller(&problem, |_| 1.0.into()), Seed(0), 0)
                .samples[8]
                .x[0],
        )
    };
    let point = Interval::point;
    for substeps in [1, 3, 16] {
        for delay in [0.125, 0.2, 0.25] {
            assert!(
                (response(substeps, &|c| c.ranges.delay = point(delay)) - (1.0 - delay)).abs()
                    < 1e-5
            );
        }
        for lag in [0.01_f64, 0.3] {
            let exact = 1.0 - lag * (1.0 - (-1.0 / lag).exp());
            assert!((response(substeps, &|c| c.ranges.lag[0] = point(lag)) - exact).abs() < 1e-5);
        }
        assert!((response(substeps, &|c| c.ranges.rate_limit[0] = point(2.0)) - 0.75).abs() < 1e-5);
        assert!(
            (response(substeps, &|c| c.ranges.disturbance[0] = point(-0.25)) - 0.75).abs() < 1e-5
        );
    }
}

#[test]
fn gusts_have_their_size_and_their_correlation_time() {
    let problem =
        create_problem(create_plant(1, 1, |at| vec![&at.u[0] - &at.x[0]]), 40_000).unwrap();
    let simulator = Simulator::new(
        &problem,
        &modify_conditions(&problem, |c| {
            c.gusts[0] = Gust { standard_deviation: 0.5, correlation_time: 0.25 }
        }),
        1,
    );
    let samples =
        simulator.trace_episode(&build_controller(&problem, |_| 0.0.into()), Seed(0), 0).samples;
    // The disturbance comes after a parameter, an effectiveness, a lag, a rate limit and the delay.
    let gusts: Vec<_> = samples.iter().map(|sample| f64::from(sample.truth[5])).collect();
    let covariance =
        |lag: usize| gusts.iter().zip(&gusts[lag..]).map(|(a, b)| a * b).sum::<f64>() / 40_000.0;
    assert!((covariance(0) / 0.25 - 1.0).abs() < 0.05);
    assert!((covariance(2) / covariance(0) - (-1.0_f64).exp()).abs() < 0.03);
}

#[test]
fn readings_are_biased_and_lost_at_their_stated_rates() {
    let problem = create_integrator(10_000);
    let conditions = modify_conditions(&problem, |c| {
        (c.ranges.bias[0], c.dropout) = (Interval::point(0.5), Interval::point(0.1))
    });
    let samples = Simulator::new(&problem, &conditions, 1)
        .trace_episode(&build_controller(&problem, |y| -y), Seed(0), 0)
        .samples;
    let lost = samples
        .iter()
        .filter(|sample| sample.diagnostics[0] == Status::LOST_READING.0 as f32)
        .count();
    assert!((880..1120).contains(&lost) && (samples[10_000].x[0] + 0.5).abs() < 1e-5);
}

#[test]
fn commands_hold_for_their_time_and_reach_the_controller() {
    let mut plant = create_plant(1, 1, |at| vec![at.u[0].clone()]);
    let at = Point::create_symbolic([1, 1, 1, 2]);
    plant.commands = vec![
        Command::Steps { range: Interval { min: 0.0, max: 1.0 }, hold_steps: 3 },
        Command::Schedule(Function::trace(1, |t| vec![-&t[0]])),
    ];
    plant.measurements = vec![plant.measurements[0].clone(); 3];
    (plant.dynamics, plant.sensors) = (
        at.define_function(at.u.clone()),
        at.define_function([at.x.clone(), at.c.clone()].concat()),
    );
    let problem = create_problem(plant, 8).unwrap();
    let mut builder = ControllerBuilder::new(&problem);
    let sum = builder.add_held_commands(&problem).into_iter().sum();
    let samples = create_nominal_simulator(&problem)
        .trace_episode(&builder.finish(&[sum]), Seed(0), 0)
        .samples;
    for (k, sample) in samples.iter().enumerate().skip(1) {
        assert_eq!(sample.c[0] != samples[k - 1].c[0], k % 3 == 0);
        assert_eq!((sample.c[1], sample.u[0]), (-(k as f32) / 8.0, sample.c[0] + sample.c[1]));
    }
}

#[test]
fn guard_falls_back_on_the_trim_and_recovers() {
    let problem = create_problem(create_plant(1, 1, |at| vec![&at.u[0] - 0.5]), 1).unwrap();
    let mut builder = ControllerBuilder::new(&problem);
    let sum = builder.add_state(&[0.0]);
    let y = builder.substitute_readings(&[0.0.into()]);
    let next = &sum[0] + y[0].sqrt();
    builder.set_next_state(&sum, std::slice::from_ref(&next));
    let controller = builder.finish(&[next]);
    let controller = controller.to_runtime();
    let mut u = [0.0];
    let mut memory = vec![0.0; controller.step.register_count as usize];
    let mut step = |y: f32| (controller.step(&mut memory, &[y], &mut u).to_string(), u[0]);
    assert_eq!([step(1.0), step(9.0)], [("ok".into(), 1.0), ("ok".into(), 2.0)]);
    assert_eq!([step(-1.0), step(1.0)], [("fallback".into(), 0.5), ("ok".into(), 1.0)]);
    assert!(
        (0..10)
            .all(|k| step(if k % 2 == 0 { f32::NAN } else { 1e9 }) == ("lost-reading".into(), 1.0))
    );
    assert_eq!(
        [step(f32::NAN), step(0.0)],
        [("lost-reading,fallback".into(), 0.5), ("ok".into(), 0.0)]
    );
}

#[test]
fn clock_of_a_controller_counts_on_beyond_single_precision() {
    let problem = create_integrator(1);
    let mut builder = ControllerBuilder::new(&problem);
    let u = builder.add_clock().sin();
    let mut controller = builder.finish(&[u]);
    // The clock is this law's first state.
    let first_step = (1 << 24) - 5;
    controller.initial_state[0] = first_step as f32;
    let controller = controller.to_runtime();
    let mut memory = vec![0.0; controller.step.register_count as usize];
    let mut u = [0.0];
    controller.reset(&mut memory);
    for step in first_step..first_step + 100 {
        controller.step(&mut memory, &[0.0], &mut u);
        assert!((f64::from(u[0]) - (f64::from(step) * PERIOD).sin()).abs() < 1e-5);
    }
}

#[test]
fn nested_only_when_requires_both_conditions() {
    let mut builder =
        ControllerBuilder::without_model(2, vec![Interval { min: 0.0, max: 9.0 }], vec![0.0]);
    let y = builder.add_held_measurements(&[0.0; 2]);
    let count = builder.add_state(&[0.0]);
    builder.only_when(&y[0], |builder| {
        builder.only_when(&y[1], |builder| {
            builder.set_next_state(&count, &[&count[0] + 1.0]);
            builder.add_status_flag(Status::SATURATED, &1.0.into());
        });
    });
    let controller = builder.finish(&count);
    let mut memory = vec![0.0; controller.step.as_f32().register_count as usize];
    let mut u = [0.0];
    let steps = [[0.0, 1.0], [1.0, 0.0], [1.0, 1.0], [0.0, 0.0]]
        .map(|y| (controller.step_one_lane(&mut memory, &y, &mut u), u[0]));
    assert_eq!(
        steps,
        [(Status::OK, 0.0), (Status::OK, 0.0), (Status::SATURATED, 0.0), (Status::OK, 1.0)]
    );
}

#[test]
#[should_panic(expected = "only one policy slot")]
fn second_policy_slot_panics() {
    let problem = create_integrator(1);
    let mut builder = ControllerBuilder::new(&problem);
    for _ in 0..2 {
        builder.add_policy_slot(Vec::new(), &problem.plant.input_limits());
    }
}

#[test]
fn small_and_large_batches_give_the_same_bits() {
    let problem = create_integrator(1);
    let mut builder = ControllerBuilder::new(&problem);
    let y = builder.add_held_measurements(&[0.0]);
    let sum = builder.add_state(&[0.5]);
    builder.set_next_state(&sum, &[&sum[0] + y[0].sin()]);
    builder.add_diagnostic(trimtab_sim::Diagnostic::Regressor(0), sum[0].clone());
    let controller = builder.finish(&[sum[0].tanh()]);
    let [small, large] = [1, 20].map(|lane_count| {
        let mut batch = controller.start_batch(lane_count);
        batch.reset(0);
        let [mut y, mut u] = [(); 2].map(|()| Batch::zeros(1, lane_count));
        [0.3, f32::NAN, -1.7].map(|reading| {
            y[(0, 0)] = reading;
            batch.step(&y, &mut u);
            (u[(0, 0)], batch.get_diagnostics(0))
        })
    });
    assert_eq!(small, large);
}
