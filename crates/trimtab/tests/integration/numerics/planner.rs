//! The planner's model is the declared plant, at the simulator's precision.

use trimtab::Silent;
use trimtab::planning::{Planner, Settings};

use super::{parse_scenario, read_fixture};

fn measure_success(text: &str) -> f64 {
    let scenario = parse_scenario(text);
    let settings = Settings { candidates: Some(64), ..Settings::default() };
    let planner = Planner::new(&scenario, None, &settings).unwrap();
    planner.trial(&scenario, None, Some(2), &Silent).unwrap().success
}

#[test]
fn planner_allows_for_lag_and_delay() {
    let text = "[plant]\ninputs.u = { min = -5, max = 5, lag = 0.3 }\n\
        states.x = { rate = \"v\", start = [0.5, 1] }\nstates.v = { rate = \"u\" }\n\
        [task]\nperiod = 0.05\nduration = 6\ncost = \"x^2 + 0.01*v^2\"\n\
        success = { when = \"abs(x) < 0.05\", hold = 1, at_end = true }\n\
        [uncertainty]\ndelay = 0.15\n[[case]]\nname = \"late\"\ndelay = 0.15";
    assert_eq!(measure_success(text), 1.0);
}

#[test]
fn planner_sees_increments_below_the_last_digit_of_a_state() {
    // Full opening moves the pressure by a tenth of its last digit in a period.
    let text = read_fixture("pressure")
        .replace("tau = 20.0, gain = 200.0", "tau = 2000.0, gain = 200.0")
        .replace("[101335, 101345]", "101326.5")
        .replace("duration = 60", "duration = 12")
        .replace(" + 10000*valve^2", "");
    assert_eq!(measure_success(&text), 1.0);
}
