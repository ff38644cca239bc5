//! `check` and the inner loops' design account for the declared lags and delay.

use tempfile::tempdir;
use trimtab::{Check, Silent, check, run};

use super::{make_options, parse_scenario};

/// Checks the plant `ẋ = rate` with `|u| ≤ 1`, in a scenario with the additional `sections`.
fn check_scalar_plant(rate: &str, period: f64, sections: &str) -> Check {
    check(&parse_scenario(&format!(
        "[plant]\ninputs.u = {{ min = -1, max = 1 }}\nstates.x = {{ rate = \"{rate}\", start = [-1, 1] }}\n\
        [task]\nperiod = {period}\nduration = 5\ncost = \"x^2\"\nfailure = \"abs(x) > 5\"\n{sections}"
    ))).unwrap()
}

#[test]
fn delay_margin_counts_the_longest_lag_and_delay() {
    let compute_margin = |uncertainty: &str| {
        let sections = format!("[ac-rl]\nfeedback = [[5]]\n[uncertainty]\n{uncertainty}");
        check_scalar_plant("u", 0.02, &sections).delay_margin.unwrap()
    };
    // 5/(s(τs + 1)) crosses 1 where ω²(1 + τ²ω²) = 25. The hold adds half a period of delay, to first order.
    let compute_expected = |lag: f64| {
        let frequency = (50.0 / (1.0 + (1.0 + 100.0 * lag * lag).sqrt())).sqrt();
        (std::f64::consts::FRAC_PI_2 - (lag * frequency).atan()) / frequency - 0.01
    };
    for (uncertainty, expected) in [
        ("", compute_expected(0.0)),
        ("lag.u = [0, 0.3]", compute_expected(0.3)),
        ("delay = [0, 0.13]", compute_expected(0.0) - 0.13),
        ("lag.u = 0.3\ndelay = 0.13", compute_expected(0.3) - 0.13),
        ("delay = 0.4", 0.0),
    ] {
        let margin = compute_margin(uncertainty);
        assert!((margin - expected).abs() < 1e-3, "{uncertainty}: {margin} for {expected}");
    }
}

#[test]
fn actuator_and_period_warnings_count_the_lag_and_the_delay() {
    let list_warnings = |uncertainty: &str| {
        check_scalar_plant("2*x + 3*u", 0.1, &format!("[uncertainty]\n{uncertainty}"))
            .warnings
            .join("\n")
    };
    assert_eq!(list_warnings(""), "");
    // The input holds x up to 3/2. A lag τ and a delay d shrink that by (1 + 2τ)·exp(2d).
    assert!(list_warnings("lag.u = 0.5").contains("lie 1.33 times as far"));
    assert!(list_warnings("delay = 0.25").contains("lie 1.10 times as far"));
    let warnings = list_warnings("lag.u = 0.5\ndelay = 0.25");
    assert!(
        warnings.contains("lie 2.20 times as far") && warnings.contains("grows 4.03 times"),
        "{warnings}"
    );
}

#[test]
fn inner_loop_starts_stable_under_a_long_lag() {
    let scenario = parse_scenario(
        "[plant]\ninputs.u = { min = -10, max = 10, lag = 0.3 }\n\
        states.x = { rate = \"v\", start = [-1, 1] }\nstates.v = { rate = \"u\" }\n\
        [task]\nperiod = 0.02\nduration = 10\ncost = \"x^2\"\n\
        success = { when = \"abs(x) < 0.05\", hold = 1, at_end = true }\n\
        [uncertainty]\ndelay = 0.04\n[ac-rl]\ngenerations = 1\nouter = { u = \"-x - 2*v\" }",
    );
    assert!(check(&scenario).unwrap().delay_margin.unwrap() > 0.0);
    let directory = tempdir().unwrap();
    let mut options = make_options(directory.path(), &["fixed-gain", "ac-rl"]);
    options.episodes = Some(16);
    let results = run(&scenario, &options, &Silent).unwrap();
    assert!(results.design.unwrap().delay_margin > 0.0);
    assert!(results.cells.iter().all(|cell| cell.success == 1.0), "{:?}", results.cells);
}

#[test]
fn large_plant_headroom_finds_the_worst_pair_of_faults() {
    // Each of 24 states needs 0.2 of its input, but the last needs `load`.
    let compute_headroom = |load: f64| {
        let format_subsystem = |i: usize| {
            let load = if i == 23 { load } else { 0.2 };
            format!(
                "inputs.u{i} = {{ min = 0, max = 1 }}\nstates.x{i} = {{ rate = \"u{i} - {load}\" }}\n"
            )
        };
        let plant: String = (0..24).map(format_subsystem).collect();
        let sections = "[task]\nperiod = 1\nduration = 1\ncost = \"x0^2\"\n[uncertainty]\neffectiveness.any_2 = 0.5";
        check(&parse_scenario(&format!("[plant]\n{plant}{sections}"))).unwrap().faults[0].headroom
    };
    assert!((compute_headroom(0.45).unwrap() - 0.05).abs() < 1e-6);
    assert_eq!(compute_headroom(0.55), None);
}
