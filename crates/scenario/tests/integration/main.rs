//! Tests of the scenario reader. They share one binary, so that it is linked once.

mod errors;
mod loading;
mod no_trim;
mod trim;

use trimtab_scenario::Scenario;

fn parse_scenario(text: &str) -> Scenario {
    Scenario::parse("test", text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

/// A scenario with the input `u` in [−1, 1], the given `states`, and the cost `x²` for 10 s.
fn format_scenario(states: &str, period: f64) -> String {
    format!(
        "[plant]\ninputs.u = {{ min = -1, max = 1 }}\n{states}\n\
         [task]\nperiod = {period}\nduration = 10\ncost = \"x^2\""
    )
}

#[track_caller]
fn assert_close(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() <= tolerance, "{actual} is not {expected} ± {tolerance}");
}
