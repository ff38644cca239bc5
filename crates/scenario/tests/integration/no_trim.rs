//! A plant without a stabilisable equilibrium loads, with an operating point and the reason.

use trimtab_scenario::Scenario;

use crate::{assert_close, format_scenario, parse_scenario};

const DRIFTING_STATE: &str = "states.x = { rate = \"u\" }\nstates.y = { rate = \"3\" }";

#[test]
fn require_trim_locates_each_cause_and_the_scales_are_finite() {
    // The sampled linearisation overflows, although the plant stays finite.
    let fast_mode = "states.x = { rate = \"1000*tanh(x) + u\", trim = 0 }";
    // Sampled once a cycle, an oscillator does not respond to a held input.
    let oscillator = "states.x = { rate = \"v\" }\nstates.v = { rate = \"u - (2*pi)^2*x\" }";
    for (states, period, expected) in [
        (DRIFTING_STATE, 0.1, "line 4: the search found no trim: at its best point, `y`"),
        (
            "states.x = { rate = \"u - 5\" }",
            0.1,
            "line 2: the search found no trim within its limits",
        ),
        (
            "states.x = { rate = \"u\" }\nstates.y = { rate = \"y\" }",
            0.1,
            "no input can bring `y` back",
        ),
        (
            "states.x = { rate = \"u\" }\nstates.y = { rate = \"-sqrt(y)\", trim = 0 }",
            0.1,
            "no finite slope",
        ),
        (fast_mode, 2.0, "`period` is far too long"),
        (oscillator, 1.0, "at this `period`"),
    ] {
        let scenario = parse_scenario(&format_scenario(states, period));
        assert!(!scenario.problem.has_trim(), "{states}");
        let error = scenario.require_trim().unwrap_err();
        assert!(error.is_bad_input() && error.to_string().contains(expected), "{error}");
        let scales = scenario.problem.compute_state_scales();
        assert!(scales.iter().all(|scale| *scale > 0.0 && *scale <= 1e18), "{states}: {scales:?}");
    }
}

#[test]
fn operating_point_is_the_mean_start_and_the_scales_cover_the_drift() {
    let states = "states.x = { rate = \"u\", start = [1, 2] }\nstates.y = { rate = \"3\" }\n\
        states.integral = { rate = \"y\" }\nstates.filtered = { rate = \"100*(5 - filtered)\" }";
    let problem = parse_scenario(&format_scenario(states, 0.625)).problem;
    assert_eq!(problem.trim.x, [1.5, 0.0, 0.0, 0.0]);
    assert_eq!(problem.trim.u, [0.0]);
    // After T = 10 s, y = 3T and its integral is 3T²/2. The stable state stops at its steady value.
    for (scale, expected) in problem.compute_state_scales()[1..].iter().zip([30.0, 150.0, 5.0]) {
        assert_close(*scale, expected, 1e-6);
    }
}

#[test]
fn operating_point_is_the_equilibrium_if_that_is_not_stabilisable() {
    let states =
        "states.x = { rate = \"u - 0.5\" }\nstates.y = { rate = \"y - 2\", start = [0, 1] }";
    let problem = parse_scenario(&format_scenario(states, 0.1)).problem;
    assert!(!problem.has_trim());
    assert_close(problem.trim.x[1], 2.0, 1e-9);
    assert_close(problem.trim.u[0], 0.5, 1e-9);
}

#[test]
fn parse_rejects_mistakes_and_keys_that_need_the_linearisation() {
    let drifting = format_scenario(DRIFTING_STATE, 0.1);
    let overflowing = "states.x = { rate = \"v\" }\nstates.v = { rate = \"1e4*x + u\" }";
    for (text, expected) in [
        (drifting.replace("\"u\" }", "\"u + sqrt(x)\", start = [-1, 1] }"), "NaN or infinite"),
        (drifting.replace("\"3\"", "\"3\", from = \"x + 1\""), "does not reconstruct"),
        (drifting.replace("max = 1", "max = 1, trim = 4"), "no trim within its limits"),
        (format!("{drifting}\n[ac-rl]\nouter = \"lqr\""), "found no trim"),
        (format!("{drifting}\n[ac-rl]\nfeedback = [[1, 0]]"), "found no trim"),
        (format_scenario(overflowing, 10.0), "time constant of 0.01"),
    ] {
        let error = Scenario::parse("test", &text).err().expect(expected).to_string();
        assert!(error.contains(expected), "{error}");
    }
}
