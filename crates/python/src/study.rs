//! Studies of given controllers, on a scenario or in external simulators.

use std::path::PathBuf;

use pyo3::prelude::*;
use trimtab::outside::SimulationPlant;
use trimtab::sim::BatchPlant;
use trimtab::{EvaluationPlant, NamedController, Results, StudyOptions};
use trimtab_cli::tables;

use crate::controller::Controller;
use crate::convert::{Object, read_argument};
use crate::jobs::read_options;
use crate::monitor::{run_inline, run_on_worker};
use crate::planning::Planner;
use crate::scenario::Scenario;
use crate::simulation::PythonSimulation;

/// The text of `results.json`, the table, the verdict, and the report's path if it was written.
type StudyOutput = (String, String, String, Option<PathBuf>);

#[derive(FromPyObject)]
pub(crate) enum AnyController<'py> {
    Program(PyRef<'py, Controller>),
    Planner(PyRef<'py, Planner>),
}

impl AnyController<'_> {
    fn as_program(&self) -> Option<&trimtab::Controller> {
        match self {
            Self::Program(controller) => Some(&controller.inner),
            Self::Planner(_) => None,
        }
    }
}

/// Evaluates `controllers` on the equations of `scenario`.
#[pyfunction]
pub(crate) fn study_scenario(
    scenario: &Scenario,
    controllers: Vec<(String, AnyController)>,
    arguments: &Object,
    display: &Object,
) -> PyResult<StudyOutput> {
    let options = read_study_options(arguments)?;
    let named = name_controllers(&controllers);
    let results = run_on_worker(display, |monitor| {
        trimtab::study(EvaluationPlant::Scenario(&scenario.0), &named, &options, monitor)
    })?;
    Ok(format_output(&results, &options))
}

/// Evaluates `controllers` in the simulators behind `adapters`.
#[pyfunction]
pub(crate) fn study_external(
    adapters: Vec<(String, Object)>,
    controllers: Vec<(String, AnyController)>,
    judge: Option<&Scenario>,
    faults: Option<&Scenario>,
    arguments: &Object,
    display: &Object,
) -> PyResult<StudyOutput> {
    let options = read_study_options(arguments)?;
    let named = name_controllers(&controllers);
    let programs = || controllers.iter().filter_map(|(_, controller)| controller.as_program());
    // A scenario and a planner describe the plant's raw measurements.
    let needs_raw = judge.is_some() || faults.is_some() || programs().count() < controllers.len();
    let mut simulations = Vec::new();
    for (name, adapter) in adapters {
        simulations
            .push((name, PythonSimulation::for_controllers(&adapter, programs(), needs_raw)?));
    }
    let results = run_inline(display, |monitor| {
        let mut plants: Vec<(String, Box<dyn BatchPlant>)> = Vec::new();
        for (name, simulation) in &mut simulations {
            let plant = SimulationPlant::new(simulation, judge.map(|scenario| &scenario.0))?;
            plants.push((name.clone(), Box::new(plant)));
        }
        let faults = faults.map(|scenario| &scenario.0);
        trimtab::study(EvaluationPlant::External { plants, faults }, &named, &options, monitor)
    })?;
    Ok(format_output(&results, &options))
}

fn read_study_options(arguments: &Object) -> PyResult<StudyOptions> {
    let options = read_options(arguments)?;
    Ok(StudyOptions {
        episodes: options.episodes,
        seed: options.seed,
        threads: options.threads,
        case: read_argument(arguments, "case")?,
        out: options.out,
    })
}

fn name_controllers(controllers: &[(String, AnyController)]) -> Vec<NamedController> {
    let name_controller = |(name, controller): &(String, AnyController)| match controller {
        AnyController::Program(controller) => NamedController::new(name, &controller.inner),
        AnyController::Planner(planner) => planner.0.to_named_controller(name),
    };
    controllers.iter().map(name_controller).collect()
}

fn format_output(results: &Results, options: &StudyOptions) -> StudyOutput {
    let report = options.out.as_ref().map(|_| results.report_path());
    (results.to_json(), tables::format_results(results), results.verdict(), report)
}
