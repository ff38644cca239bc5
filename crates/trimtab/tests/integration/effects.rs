//! Commands, delays and stiffness in whole runs, where they interact with the guard and the filter.

use tempfile::tempdir;
use trimtab::{Controller, Options, Results, Scenario, Silent, Status};

const STEP_COMMAND: &str = "{ range = [-1, 1], every = 1 }";

/// The plant `v̇ = (u − v)/tau`, `ẋ = v`, whose `x` must track the command `r`. `extra_lines` follow `[task]`.
fn create_cart_scenario(command: &str, extra_lines: &str) -> Scenario {
    let text = format!(
        "[plant]\nparameters.tau = 1\ninputs.u = {{ min = -3, max = 3 }}\ncommands.r = {command}\n\
        states.x = {{ rate = \"v\", start = [-0.1, 0.1] }}\nstates.v = {{ rate = \"(u - v)/tau\" }}\n\
        [task]\nperiod = 0.05\nduration = 5\ncost = \"(x - r)^2\"\n{extra_lines}"
    );
    Scenario::parse("cart", &text).unwrap()
}

/// Trains a controller of `kind` for `steps` steps, and studies it.
fn train_and_study(scenario: &Scenario, kind: &str, steps: u64) -> (Controller, Results) {
    let directory = tempdir().unwrap();
    let mut options = Options::new(directory.path());
    options.controllers = Some([kind].map(String::from).into());
    options.steps = Some(steps);
    options.episodes = Some(64);
    let results = trimtab::run(scenario, &options, &Silent).unwrap();
    let path = directory.path().join(format!("controllers/{kind}.safetensors"));
    (Controller::load(path).unwrap(), results)
}

#[test]
fn filter_accepts_a_distant_state_after_a_fallback() {
    let scenario = create_cart_scenario(STEP_COMMAND, "[plant.measurements]\nx = \"x\"");
    let (mut controller, _) = train_and_study(&scenario, "adaptive", 1);
    let mut step_and_get_status = |x: f32| controller.step(&[x, 0.0]).unwrap().1.0;
    let statuses: Vec<_> = (0..12).map(|_| step_and_get_status(f32::NAN)).collect();
    assert_ne!(statuses[11] & Status::FALLBACK.0, 0);
    let error_flags = Status::LOST_READING.0 | Status::FALLBACK.0;
    assert!((0..20).all(|_| step_and_get_status(20.0) & error_flags == 0));
}

#[test]
fn large_scheduled_command_is_accepted_and_evaluated_at_the_current_time() {
    let scenario =
        create_cart_scenario("{ value = \"1e6*t\" }", "failure = \"abs(r - 1e6*t) > 100\"");
    let (controller, results) = train_and_study(&scenario, "policy", 1);
    assert_eq!(results.cells[0].success, 1.0);
    let episode = trimtab::fly(&scenario, &controller, None, 0, 0).unwrap();
    assert!(episode.statuses.iter().all(|status| status == "ok"));
}

#[test]
fn integration_is_stable_for_the_stiffest_declared_plant() {
    let extra_lines = "failure = \"abs(v) > 3.001\"\n[uncertainty]\nparameters.tau = [0.002, 1]\n\
        [[case]]\nname = \"stiff\"\nparameters.tau = 0.002";
    let (_, results) =
        train_and_study(&create_cart_scenario(STEP_COMMAND, extra_lines), "policy", 1);
    assert_eq!(results.cells[0].success, 1.0);
}

#[test]
fn gust_does_not_change_the_sampled_commands() {
    let extra_lines = "[[case]]\nname = \"tiny gust\"\ngust.v = { size = 1e-9, time = 1 }";
    let (_, results) =
        train_and_study(&create_cart_scenario(STEP_COMMAND, extra_lines), "policy", 100_000);
    assert!(results.cells[0].regret.unwrap() < 1e-6);
}

#[test]
fn filter_estimates_a_delay_and_a_bias() {
    let extra_lines = "[uncertainty]\ndelay = [0, 0.2]\nbias.v = [-0.2, 0.2]\n\
        [[case]]\nname = \"late\"\ndelay = 0.17\nbias.v = 0.1";
    let (_, results) =
        train_and_study(&create_cart_scenario(STEP_COMMAND, extra_lines), "adaptive", 500_000);
    let estimates = results.learned.parameters;
    assert_eq!(estimates.len(), 3);
    assert!(
        estimates.iter().all(|estimate| (estimate.value - estimate.truth).abs() < 0.02),
        "{estimates:?}"
    );
}
