//! Training, studies, planning and environments on a plant that has no equilibrium.

use trimtab::outside::{Autoreset, Simulation};
use trimtab::planning::{Planner, Settings};
use trimtab::{Environments, Options, Scenario, Silent};

/// A vehicle with a constant forward speed, which must steer through a gate. Without steering it misses the gate.
const GATE_SCENARIO: &str = r#"
[plant]
parameters.speed = 2
inputs.turn_rate = { min = -2, max = 2 }
states.x = { rate = "speed" }
states.y = { rate = "speed*sin(heading)", start = [0.5, 1] }
states.heading = { rate = "turn_rate" }
[task]
period = 0.1
duration = 3
cost = "y^2 + 0.1*heading^2"
success = "x > 4 and abs(y) < 0.3"
failure = "x > 4"
[uncertainty]
effectiveness.turn_rate = [0.7, 1]
[training]
hidden = [16]
environments = 64
rollout = 32
minibatch = 256
"#;

fn load_gate_scenario() -> Scenario {
    let scenario = Scenario::parse("gate", GATE_SCENARIO).unwrap();
    assert!(scenario.require_trim().unwrap_err().to_string().contains("found no trim"));
    scenario
}

#[test]
fn policy_and_randomized_learn_to_reach_the_gate() {
    let directory = tempfile::tempdir().unwrap();
    let mut options = Options::new(directory.path());
    options.controllers = Some(["policy", "randomized"].map(String::from).into());
    options.steps = Some(200_000);
    options.episodes = Some(32);
    let cells = trimtab::run(&load_gate_scenario(), &options, &Silent).unwrap().cells;
    assert!(cells.len() == 4 && cells.iter().all(|cell| cell.success > 0.9), "{cells:?}");
}

#[test]
fn planner_reaches_the_gate() {
    let scenario = load_gate_scenario();
    let settings = Settings { candidates: Some(64), ..Settings::default() };
    let planner = Planner::new(&scenario, None, &settings).unwrap();
    assert_eq!(planner.trial(&scenario, None, Some(2), &Silent).unwrap().success, 1.0);
}

#[test]
fn environment_starts_at_the_operating_point_and_follows_the_equations() {
    let mut environment =
        Environments::new(&load_gate_scenario(), None, 1, Autoreset::NextStep).unwrap();
    let start = environment.reset(0).unwrap();
    assert!(start[0] == 0.0 && (0.5..=1.0).contains(&start[1]) && start[2] == 0.0, "{start:?}");
    let next = environment.step(&[1.0]).unwrap().observations;
    let expected = [0.2, start[1] + 2.0 * (1.0 - 0.1_f32.cos()), 0.1];
    assert!(next.iter().zip(expected).all(|(y, expected)| (y - expected).abs() < 1e-5), "{next:?}");
}
