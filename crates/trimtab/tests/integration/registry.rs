//! Controller kinds from outside the crate, and the requirements of kinds.

#[expect(dead_code, reason = "the test calls the example's function, not its `main`")]
#[path = "../../../../examples/custom-controller/src/main.rs"]
mod example;

use tempfile::tempdir;
use trimtab::synthesis::{
    ControllerFactory, DesignContext, ProgramController, Registry, Requirements,
};
use trimtab::{Controller, Options, Result, Scenario, Silent};

/// A cart at constant forward speed has no equilibrium. It must pass through a gate at `x = 4`.
const GATE: &str = r#"
[plant]
inputs.steer = { min = -1, max = 1 }
states.x = { rate = "1", start = [0, 0.1] }
states.y = { rate = "steer", start = [-2, 2] }
[task]
period = 0.1
duration = 4
cost = "y^2"
success = { when = "abs(y) < 0.2", at_end = true }
[training]
steps = 100_000
"#;

#[test]
fn example_kind_is_studied_and_exported_and_a_later_run_archives_it() {
    let directory = tempdir().unwrap();
    let results = example::study_and_export(directory.path()).unwrap();
    assert_eq!(results.controllers, ["pi"]);
    assert!(results.cells.iter().all(|cell| cell.success == 1.0), "{}", results.verdict());
    assert!(directory.path().join("firmware/controller.c").is_file());

    // The trim input is 50, kp is 8, and ki·period is 0.4.
    let mut controller = Controller::load(results.controller_path("pi")).unwrap();
    let inputs = [59.0, 59.0, 20.0, 59.0].map(|y| controller.step(&[y]).unwrap().0[0]);
    let expected = [58.0, 58.4, 100.0, 58.8];
    assert!(
        inputs.iter().zip(expected).all(|(u, expected)| (u - expected).abs() < 1e-3),
        "{inputs:?}"
    );

    let mut options = Options::new(directory.path());
    options.controllers = Some(vec!["policy".to_owned()]);
    options.steps = Some(1);
    options.episodes = Some(1);
    trimtab::run(&Scenario::load("pendulum").unwrap(), &options, &Silent).unwrap();
    assert!(!results.controller_path("pi").exists());
    assert!(directory.path().join("superseded/1/controllers/pi.safetensors").is_file());
}

struct NamedKind(&'static str);

impl ControllerFactory for NamedKind {
    fn name(&self) -> &str {
        self.0
    }

    fn description(&self) -> &str {
        ""
    }

    fn requirements(&self) -> Requirements {
        Requirements::default()
    }

    fn build(&self, context: &DesignContext) -> Result<ProgramController> {
        context.get_bare_policy().cloned()
    }
}

#[test]
fn register_rejects_taken_reserved_and_unsafe_names() {
    let mut registry = Registry::default();
    registry.register(NamedKind("mine-2")).unwrap();
    for name in ["mine-2", "adaptive", "reference", "all", "", "../mine", "Mine"] {
        assert!(registry.register(NamedKind(name)).is_err(), "{name}");
    }
    let kinds = registry.find_kinds(&["mine-2".to_owned(), " Policy".to_owned()]).unwrap();
    assert_eq!(kinds.iter().map(|kind| kind.name()).collect::<Vec<_>>(), ["policy", "mine-2"]);
}

#[test]
fn schema_suggests_only_registered_kinds() {
    let schema: serde_json::Value = serde_json::from_str(Scenario::SCHEMA).unwrap();
    let names: Vec<String> =
        serde_json::from_value(schema["definitions"]["ControllerName"]["examples"].clone())
            .unwrap();
    assert_eq!(Registry::default().find_kinds(&names).unwrap().len(), names.len());
}

#[test]
fn check_points_at_an_unknown_controller() {
    let scenario =
        Scenario::parse("gate", &format!("{GATE}[study]\ncontrollers = [\"pd\"]")).unwrap();
    let message = trimtab::check(&scenario).unwrap_err().to_string();
    assert!(message.contains("line 14: there is no controller `pd`"), "{message}");
}

#[test]
fn only_kinds_that_use_a_trim_require_one() {
    let scenario = Scenario::parse("gate", GATE).unwrap();
    let directory = tempdir().unwrap();
    let mut options = Options::new(directory.path());
    let error = trimtab::run(&scenario, &options, &Silent).unwrap_err();
    assert!(error.is_bad_input() && error.to_string().contains("found no trim"), "{error}");

    options.controllers = Some(vec!["policy".to_owned()]);
    let results = trimtab::run(&scenario, &options, &Silent).unwrap();
    assert!(results.cells[0].success > 0.95, "{}", results.verdict());
}
