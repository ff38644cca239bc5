//! One study over any plant and any controller.

use tempfile::tempdir;
use trimtab::import::{ImportOptions, Layer, Network};
use trimtab::outside::{Autoreset, SimulationPlant};
use trimtab::planning::{Planner, Settings};
use trimtab::{
    Controller, Environments, EvaluationPlant, NamedController, Options, Results, Scenario, Silent,
    StudyOptions, study,
};

const SLIDER: &str = r#"
[plant]
parameters = { mass = 1.0 }
inputs.force = { min = -8, max = 8 }
states.x = { rate = "v", start = [0.5, 1] }
states.v = { rate = "force/mass" }
[task]
period = 0.05
duration = 5
cost = "x^2 + 0.1*v^2"
success = { when = "abs(x) < 0.05", hold = 1, at_end = true }
failure = "abs(x) > 3"
[[case]]
name = "nominal"
[[case]]
name = "dead"
effectiveness.force = 0
[[case]]
name = "late"
delay = 0.6
[[case]]
name = "biased"
bias.x = 0.2
[[case]]
name = "heavy"
parameters.mass = 2
"#;

fn parse_scenario(text: &str) -> Scenario {
    Scenario::parse("slider", text).unwrap()
}

/// `force = −4x − 4v`, which damps the nominal plant critically.
fn create_pd_controller(scenario: &Scenario) -> Controller {
    let layer = Layer::Dense { weights: vec![vec![-4.0; 2]], bias: vec![0.0] };
    let options = ImportOptions { scenario: Some(scenario), ..ImportOptions::default() };
    Controller::import(&Network::from_layers(&[layer]).unwrap(), &options).unwrap()
}

fn list_success_rates(results: &Results) -> Vec<f64> {
    results.cells.iter().map(|cell| cell.success).collect()
}

#[test]
fn study_of_a_stored_controller_equals_its_cells_in_a_run() {
    let scenario = parse_scenario(SLIDER);
    let [run_directory, study_directory] = [(); 2].map(|()| tempdir().unwrap());
    let mut options = Options::new(run_directory.path());
    options.controllers = Some(vec!["policy".to_owned()]);
    options.policy = Some(create_pd_controller(&scenario));
    options.episodes = Some(100);
    let expected = trimtab::run(&scenario, &options, &Silent).unwrap();

    let stored = Controller::load(expected.controller_path("policy")).unwrap();
    let study_into = |directory: &std::path::Path| {
        let options = StudyOptions { out: Some(directory.to_owned()), ..StudyOptions::default() };
        let controllers = [NamedController::new("policy", &stored)];
        study(EvaluationPlant::Scenario(&scenario), &controllers, &options, &Silent)
    };
    let results = study_into(study_directory.path()).unwrap();
    assert_eq!(results.cells, expected.cells);
    assert_eq!(results.sweep.cells, expected.sweep.cells);
    assert!(study_into(run_directory.path()).unwrap_err().to_string().contains("holds a run"));
}

#[test]
fn study_evaluates_on_equations_that_the_design_model_lacks() {
    let controllers = [NamedController::new("pd", &create_pd_controller(&parse_scenario(SLIDER)))];
    // A constant force of 1 leaves the steady error 1/4, outside the goal set.
    let sloped = parse_scenario(&SLIDER.replace("force/mass", "(force + 1)/mass"));
    let options = StudyOptions { case: Some("nominal".to_owned()), ..StudyOptions::default() };
    let results = study(EvaluationPlant::Scenario(&sloped), &controllers, &options, &Silent);
    assert_eq!(list_success_rates(&results.unwrap()), [0.0]);
}

#[test]
fn faults_around_an_external_simulator_act_as_they_do_in_the_equations() {
    let scenario = parse_scenario(SLIDER);
    let controllers = [NamedController::new("<pd>", &create_pd_controller(&scenario))];
    let directory = tempdir().unwrap();
    let mut simulation = Environments::new(&scenario, None, 7, Autoreset::NextStep).unwrap();
    let plant = SimulationPlant::new(&mut simulation, None).unwrap();
    let plant = EvaluationPlant::External {
        plants: vec![("rig".to_owned(), Box::new(plant))],
        faults: Some(&scenario),
    };
    let options = StudyOptions {
        episodes: Some(20),
        out: Some(directory.path().into()),
        ..StudyOptions::default()
    };
    let external = study(plant, &controllers, &options, &Silent).unwrap();
    assert_eq!(list_success_rates(&external), [1.0, 0.0, 0.0, 0.0]);
    assert!(external.warnings[0].starts_with("case \"heavy\" is omitted"));
    let report = std::fs::read_to_string(external.report_path()).unwrap();
    assert!(report.contains("rig: late") && !report.contains("<pd>"));

    let options = StudyOptions { out: None, ..options };
    let simulated =
        study(EvaluationPlant::Scenario(&scenario), &controllers, &options, &Silent).unwrap();
    for (external, simulated) in external.cells.iter().zip(&simulated.cells) {
        assert_eq!(
            [external.failures, external.timeouts],
            [simulated.failures, simulated.timeouts]
        );
    }
}

#[test]
fn planner_gets_every_case_and_a_report() {
    let scenario = parse_scenario(SLIDER);
    let settings = Settings {
        horizon: Some(20),
        candidates: Some(32),
        rounds: Some(1),
        ..Settings::default()
    };
    let planner = Planner::new(&scenario, None, &settings).unwrap();
    let directory = tempdir().unwrap();
    let results = planner.study(&scenario, None, Some(2), Some(directory.path()), &Silent).unwrap();
    assert_eq!(list_success_rates(&results)[..2], [1.0, 0.0]);
    assert_eq!(results.cells.len(), scenario.cases.len());
    assert!(results.report_path().is_file() && directory.path().join("results.json").is_file());
    let trial = planner.trial(&scenario, Some("heavy"), Some(2), &Silent).unwrap();
    assert_eq!(trial.success, results.cells[4].success);
}
