//! End stops, dry friction and quantisers.

use std::f64::consts::PI;

use trimtab::Outcome;

use super::{assert_close, parse_scenario, read_fixture, run_study, simulate};

/// A unit mass under `F` and `force`, which starts at `x = 0` with the speed `speed`.
fn format_mass_scenario(force: &str, speed: f64) -> String {
    format!(
        "[plant]\ninputs.F = {{ min = -3, max = 3 }}\nstates.x = {{ rate = \"v\", trim = 0 }}\n\
         states.v = {{ rate = \"F + {force}\", start = {speed} }}\n\
         [task]\nperiod = 0.02\nduration = 100\ncost = \"x^2\""
    )
}

#[test]
fn stop_beyond_the_starts_has_its_coefficient_of_restitution() {
    // A damping ratio of 0.1 gives exp(−ζπ/√(1 − ζ²)), and a stop without damping gives 1.
    let damped = (-0.1 * PI / 0.99_f64.sqrt()).exp();
    for (force, restitution) in [
        ("select(x > 3, -1e6*(x - 3) - 200*v, 0)", damped),
        ("(x > 3)*(-1e6*(x - 3) - 200*v)", damped),
        ("min(0, 1e7*(3 - x))", 1.0),
        ("-1e8*max(x - 3, 1e-30)^1.5", 1.0),
        ("-exp(1000*(x - 3))", 1.0),
    ] {
        let rows = simulate(&format_mass_scenario(force, 0.5), 400, |_, _| 0.0);
        assert_close(rows[400][1], -0.5 * restitution, 0.005);
    }
}

#[test]
fn study_and_filter_handle_an_impact_on_an_end_stop() {
    let text = read_fixture("wall");
    // The gains of the scenario's LQR, which overshoots into the stop.
    let (results, _, policy) = run_study(&text, "{ F = \"-9.56*x - 4.37*v\" }", "fixed-gain");
    assert_eq!(results.cells[0].success, 1.0);
    let scenario = parse_scenario(&text);
    let adaptive = trimtab::adapt(&scenario, &policy).unwrap();
    let episode = trimtab::fly(&scenario, &adaptive, None, 0, 0).unwrap();
    assert_eq!(episode.outcome, Outcome::Success);
    assert!(episode.rows.windows(2).any(|rows| rows[1][2] - rows[0][2] < -0.2), "no bounce");
    assert!(episode.statuses.iter().all(|status| !status.contains("fallback")));
}

#[test]
fn dry_friction_slides_sticks_and_reverses_on_few_substeps() {
    for force in [
        "-0.5*sign(v)",
        "select(v > 0, -0.5, 0.5)",
        "select(v > 0, -0.5, select(v < 0, 0.5, 0))",
        "0.5*sign(-2*v)",
    ] {
        let text = format_mass_scenario(force, 0.777);
        assert_eq!(trimtab::check(&parse_scenario(&text)).unwrap().substeps, [1, 4], "{force}");

        // Under a force of 0.2 it stops after v²/(2·0.3), and stays there.
        let rows = simulate(&text, 2000, |_, _| 0.2);
        assert_close(rows[200][0], 0.777_f64.powi(2) / 0.6, 2e-5);
        assert_eq!(rows[200][0], rows[2000][0]);

        // Under −2 it decelerates at 2.5, and then accelerates at 1.5.
        let rows = simulate(&text, 50, |_, _| -2.0);
        assert_close(rows[50][1], -1.5 * (1.0 - 0.777 / 2.5), 1e-5);
    }
    assert_eq!(
        trimtab::check(&parse_scenario(&read_fixture("friction"))).unwrap().substeps,
        [1, 4]
    );
}

#[test]
fn stacked_blocks_slip_at_the_contact_that_statics_predicts() {
    // The force pulls the upper of two unit masses, with a friction of 1 between them and 0.5 at the ground.
    let text = "[plant]\ninputs.F = { min = -3, max = 3 }\n\
        states.upper = { rate = \"F - sign(upper - lower) - 1e-9*upper\" }\n\
        states.lower = { rate = \"-sign(lower - upper) - 0.5*sign(lower) - 1e-6*lower\" }\n\
        [task]\nperiod = 0.02\nduration = 100\ncost = \"upper^2\"";
    for (force, expected) in [(0.4, [0.0, 0.0]), (1.0, [0.25, 0.25]), (2.0, [1.0, 0.5])] {
        let speeds = &simulate(text, 50, |_, _| force)[50];
        assert_close(speeds[0], expected[0], 1e-4);
        assert_close(speeds[1], expected[1], 1e-4);
    }
}

#[test]
fn quantised_encoder_gives_the_trajectory_of_an_exact_sensor() {
    let text = read_fixture("quantized_encoder");
    let rows = simulate(&text, 20, |_, _| 1.0);
    let count = 2.0 * PI / (2048.0 * 20.0);
    assert!(rows.iter().all(|y| (y[0] / count - (y[0] / count).round()).abs() < 0.01));

    // The outer loop reads the speed, and the filter must estimate the load from the encoder.
    let with_speed = text
        .replace("start = [-1, 1], unit", "start = [-1, 1], from = \"encoder\", unit")
        .replace("[task]", "omega = \"omega\"\n[task]");
    let outer = "{ current = \"clamp(30*(target - theta), -9, 9) - omega\" }";
    let (_, _, policy) = run_study(&with_speed, outer, "fixed-gain");
    let exact = with_speed.replace("count*floor(theta/count + 0.5)", "theta");
    let [quantised, exact] = [with_speed, exact].map(|text| {
        let scenario = parse_scenario(&text);
        let adaptive = trimtab::adapt(&scenario, &policy).unwrap();
        trimtab::fly(&scenario, &adaptive, Some("3"), 0, 0).unwrap()
    });
    assert_eq!(quantised.rows.len(), exact.rows.len());
    for (quantised, exact) in quantised.rows.iter().zip(&exact.rows) {
        assert_close(quantised[1].into(), exact[1].into(), 10.0 * count);
    }
}

#[test]
fn linearisation_smooths_a_quantised_input_and_keeps_a_remainder() {
    let text = "[plant]\ninputs.u = { min = -1, max = 1 }\n\
        states.x = { rate = \"floor(4*u + 0.5)/4 - 2*wrap(x)\", start = 0 }\n\
        [task]\nperiod = 0.1\nduration = 100\ncost = \"x^2\"";
    let check = trimtab::check(&parse_scenario(text)).unwrap();
    assert_eq!((check.a[0][0], check.b[0][0]), (-2.0, 1.0));
    assert_close(simulate(text, 200, |_, _| 0.3)[200][0], 0.125, 1e-6);
}

#[test]
fn guard_accepts_an_ordinary_speed_under_steep_smooth_friction() {
    let text =
        format_mass_scenario("-tanh(v/1e-4)", 0.0).replace("duration = 100", "duration = 0.04");
    let (_, _, mut policy) = run_study(&text, "{ F = \"-x\" }", "fixed-gain");
    assert_eq!(policy.step(&[0.0, 10.0]).unwrap().1.to_string(), "ok");
}
