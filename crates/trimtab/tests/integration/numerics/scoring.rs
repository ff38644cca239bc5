//! A failure never ranks above a success.

use super::run_study;

#[test]
fn early_failure_costs_more_than_a_success() {
    // A stuck actuator lets the mass drift past its limit at once, before it has accumulated any cost.
    let text = "[plant]\ninputs.u = { min = -5, max = 5 }\n\
        states.x = { rate = \"v\", start = 0.05 }\nstates.v = { rate = \"u\", start = 0.5 }\n\
        [task]\nperiod = 0.02\nduration = 5\ncost = \"x^2 + 0.01*u^2\"\nfailure = \"abs(x) > 0.15\"\n\
        [[case]]\nname = \"healthy\"\n[[case]]\nname = \"stuck\"\neffectiveness.u = 0";
    let (results, ..) = run_study(text, "{ u = \"-10*x - 6*v\" }", "fixed-gain");
    let [healthy, stuck] = &results.cells[..] else { panic!("two cases") };
    assert_eq!((healthy.successes, stuck.failures), (16, 16));
    // Its cost is at least as high as if it had stayed at the limit, under the largest input.
    assert!(stuck.cost.unwrap() > 5.0 * 0.2 && healthy.cost.unwrap() < 0.1);
    // By then the healthy mass has slowed by more than 0.3, and that error stays for over 4 s.
    assert!(stuck.regret.unwrap() > 4.0 * 0.3_f64.powi(2));
}

#[test]
fn failure_costs_more_than_a_success_with_a_large_error() {
    let text = "[plant]\nparameters.trip = 0\ninputs.u = { min = -1, max = 1 }\n\
        states.x = { rate = \"u\", start = 0.01 }\n\
        [task]\nperiod = 0.02\nduration = 5\ncost = \"x^2\"\nfailure = \"trip > 0.5\"\n\
        [[case]]\nname = \"loaded\"\ndisturbance.x = 3\n[[case]]\nname = \"tripped\"\nparameters.trip = 1";
    let (results, ..) = run_study(text, "{ u = \"-x\" }", "fixed-gain");
    let [loaded, tripped] = &results.cells[..] else { panic!("two cases") };
    assert_eq!((loaded.successes, tripped.failures), (16, 16));
    assert!(tripped.cost > loaded.cost && loaded.cost > Some(100.0));
}
