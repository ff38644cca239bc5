//! Results are invariant under offsets, scale factors and whole turns.

use std::f64::consts::TAU;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use trimtab::Outcome;

use super::{assert_close, parse_scenario, read_fixture, run_study, simulate};

/// The spacing of single-precision numbers near `value`.
fn get_f32_spacing(value: f64) -> f64 {
    f64::from((value.abs() as f32).next_up() - value.abs() as f32)
}

#[test]
fn absolute_pressure_decays_as_its_exponential() {
    let rows =
        simulate(&read_fixture("pressure").replace("[101335, 101345]", "101340"), 5000, |_, _| 0.0);
    for (step, row) in rows.iter().enumerate() {
        assert_close(row[0], 101_325.0 + 15.0 * (step as f64 * -0.01 / 20.0).exp(), 0.004);
    }
}

#[test]
fn slow_discrete_pole_decays_in_each_formulation() {
    for next in [
        "T + (293 - T + u)*dt/tau",
        "293 + 0.9999*(T - 293) + 1e-4*u",
        "0.9999*T + 1e-4*(293 + u)",
        "(1 - dt/tau)*T + dt/tau*(293 + u)",
        "clamp(T + (293 - T + u)*dt/tau, 0, 400)",
    ] {
        let text = format!(
            "[plant]\nparameters = {{ dt = 0.1, tau = 1000 }}\ninputs.u = {{ min = -1, max = 1 }}\n\
             states.T = {{ next = \"{next}\", start = 293.125, trim = 293 }}\n\
             [task]\nperiod = 0.1\nduration = 1000\ncost = \"(T - 293)^2\""
        );
        let expected = 293.0 + 0.125 * 0.9999_f64.powi(5000);
        assert_close(simulate(&text, 5000, |_, _| 0.0)[5000][0], expected, 1e-4);
    }
}

#[test]
fn slow_actuator_in_kelvins_reaches_its_command() {
    let text = "[plant]\ninputs.u = { min = 290, max = 310, lag = 20 }\n\
        states.x = { rate = \"10*(u - 300 - x)\", trim = 0 }\n\
        [task]\nperiod = 0.01\nduration = 100\ncost = \"x^2\"";
    let expected = 0.03125 * (1.0 - (-50.0_f64 / 20.0).exp() / (1.0 - 0.1 / 20.0));
    assert_close(simulate(text, 5000, |_, _| 300.03125)[5000][0], expected, 1e-4);
}

#[test]
fn controller_models_accumulate_small_increments_in_absolute_units() {
    // The room's hour-long time constant, for a tenth of its duration.
    let room = read_fixture("room")
        .replace("duration = 3600", "duration = 400")
        .replace("[292, 292.5]", "[292.9, 292.92]");
    for (text, outer) in [
        (read_fixture("pressure"), "{ valve = \"0.01*(101325 - p)\" }"),
        (read_fixture("altitude"), "{ a = \"0.2*(10000 - h) - 0.7*v\" }"),
        (room, "{ heat = \"0.5 + 0.5*(293 - T)\" }"),
    ] {
        let (results, _, policy) = run_study(&text, outer, "fixed-gain");
        assert_eq!(results.cells[0].success, 1.0, "{outer}");
        let scenario = parse_scenario(&text);
        let adaptive = trimtab::adapt(&scenario, &policy).unwrap();
        let episode = trimtab::fly(&scenario, &adaptive, None, 0, 0).unwrap();
        assert_eq!(episode.outcome, Outcome::Success, "{outer}");
    }
}

#[test]
fn whole_turns_of_an_angle_change_no_input() {
    let text = read_fixture("rod");
    let (_, fixed_gain, policy) =
        run_study(&text, "{ torque = \"-20*theta - 5*omega\" }", "fixed-gain");
    let adaptive = trimtab::adapt(&parse_scenario(&text), &policy).unwrap();
    for mut controller in [policy, fixed_gain, adaptive] {
        for turns in [0.0, 300.0, -3000.0] {
            controller.reset();
            let angle = 0.1 + turns * TAU;
            let (u, status) = controller.step(&[angle as f32, 0.0]).unwrap();
            assert_eq!(status.to_string(), "ok");
            assert_close(u[0].into(), -2.0, 0.02 + 40.0 * get_f32_spacing(angle));
        }
        // A year at 3,000 rpm.
        controller.reset();
        let y = controller.round_measurements([0.1 + 1.5e9 * TAU, 0.0]);
        assert_close(controller.step(&y).unwrap().0[0].into(), -2.0, 0.02);
    }
}

/// A hardening spring with drag, whose position is `offset + scale·x` and whose speed is `speed_scale·v`.
/// No trim is given.
fn format_spring_scenario(offset: f64, scale: f64, speed_scale: f64) -> String {
    let [low, high] = [0.5, 1.0].map(|x| offset + scale * x);
    format!(
        "[plant]\ninputs.u = {{ min = -4, max = 4, lag = 0.05 }}\n\
         values.x = \"(position - {offset:e})/{scale:e}\"\nvalues.v = \"speed/{speed_scale:e}\"\n\
         states.position = {{ rate = \"{scale:e}*v\", start = [{low:e}, {high:e}] }}\n\
         states.speed = {{ rate = \"{speed_scale:e}*(u - x - x^3 - 0.3*v*abs(v))\" }}\n\
         [plant.measurements]\nx = \"x\"\nv = \"v\"\n\
         [task]\nperiod = 0.01\nduration = 10\ncost = \"x^2 + 0.1*v^2\""
    )
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn shifting_and_rescaling_units_changes_no_episode(
        relative_offset in -1e6..1e6_f64,
        scale_exponent in -6.0..6.0_f64,
        speed_exponent in -6.0..6.0_f64,
        gain in 0.0..3.0_f64,
    ) {
        let [scale, speed_scale] = [scale_exponent, speed_exponent].map(|e| 10.0_f64.powf(e));
        let text = format_spring_scenario(relative_offset * scale, scale, speed_scale);
        let trim = trimtab::check(&parse_scenario(&text)).unwrap().trim_state;
        prop_assert!((trim[0] / scale - relative_offset).abs() < 1e-5);

        let compute_input = |step: usize, y: &[f64]| (step as f64 / 50.0).sin() - gain * (y[0] + y[1]);
        let expected = simulate(&format_spring_scenario(0.0, 1.0, 1.0), 900, compute_input);
        let actual = simulate(&text, 900, compute_input);
        // A few hundred roundings of numbers near 1, whatever the offset.
        for (actual, expected) in actual.concat().iter().zip(expected.concat()) {
            prop_assert!((actual - expected).abs() < 5e-5, "{actual} is not {expected}");
        }
    }
}
