//! Simulation in the user's units, against closed forms and invariants.

mod discontinuities;
mod planner;
mod scoring;
mod units;

use trimtab::outside::{Autoreset, Simulation};
use trimtab::{Controller, Environments, Options, Results, Scenario, Silent};

fn parse_scenario(text: &str) -> Scenario {
    Scenario::parse("test", text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

fn read_fixture(name: &str) -> String {
    let path = format!("{}/tests/data/scenarios/{name}.toml", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap()
}

/// The measurements of the nominal plant at each instant, under the input `compute_input(step, y)`.
fn simulate(
    text: &str,
    step_count: usize,
    compute_input: impl Fn(usize, &[f64]) -> f64,
) -> Vec<Vec<f64>> {
    let scenario = parse_scenario(text);
    let mut environment = Environments::new(&scenario, None, 1, Autoreset::NextStep).unwrap();
    let to_f64 = |y: Vec<f32>| y.into_iter().map(f64::from).collect::<Vec<_>>();
    let mut rows = vec![to_f64(environment.reset(0).unwrap())];
    for step in 0..step_count {
        let u = compute_input(step, &rows[step]) as f32;
        rows.push(to_f64(environment.step(&[u]).unwrap().observations));
    }
    rows
}

/// Studies `kind` under the outer loop `outer`. Returns the results, that controller, and the outer loop.
fn run_study(text: &str, outer: &str, kind: &str) -> (Results, Controller, Controller) {
    let scenario = parse_scenario(&format!("{text}\n[ac-rl]\ngenerations = 1\nouter = {outer}\n"));
    let directory = tempfile::tempdir().unwrap();
    let mut options = Options::new(directory.path());
    options.controllers = Some([kind].map(String::from).into());
    options.episodes = Some(16);
    let results = trimtab::run(&scenario, &options, &Silent).unwrap();
    let [inner, outer] = [kind.to_string(), "reference".to_owned()].map(|name| {
        Controller::load(directory.path().join(format!("controllers/{name}.safetensors"))).unwrap()
    });
    (results, inner, outer)
}

#[track_caller]
fn assert_close(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() <= tolerance, "{actual} is not {expected} ± {tolerance}");
}
