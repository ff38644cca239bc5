//! `run`, `train`, `sweep`, `adapt` and `fly` on a scenario.

use std::path::PathBuf;

use pyo3::prelude::*;
use trimtab::{Grid, Monitor, Options};
use trimtab_cli::tables;

use crate::cluster;
use crate::controller::Controller;
use crate::convert::{Object, read_algorithm, read_argument, to_exception, to_python};
use crate::monitor::{run_detachable, run_inline, run_silently};
use crate::scenario::Scenario;

/// `source` is a `Controller`, or the path of a controller file.
fn load_controller(source: &Object) -> PyResult<trimtab::Controller> {
    if let Ok(controller) = source.cast::<Controller>() {
        return Ok(controller.borrow().inner.clone());
    }
    let path: PathBuf = source.extract()?;
    source.py().detach(|| trimtab::Controller::load(path)).map_err(to_exception)
}

/// Reads the library's options from the dictionary `arguments`.
pub(crate) fn read_options(arguments: &Object) -> PyResult<Options> {
    let read_controller = |key: &str| {
        let source = arguments.call_method1("get", (key,))?;
        (!source.is_none()).then(|| load_controller(&source)).transpose()
    };
    let mut options = Options::default();
    options.out = read_argument(arguments, "out")?;
    options.seed = read_argument(arguments, "seed")?.unwrap_or(options.seed);
    options.threads = read_argument(arguments, "threads")?;
    options.algorithm = read_algorithm(arguments)?;
    options.steps = read_argument(arguments, "steps")?;
    options.episodes = read_argument(arguments, "episodes")?;
    options.controllers = read_argument(arguments, "controllers")?;
    options.policy = read_controller("policy")?;
    options.reference = read_controller("reference")?;
    let address: Option<String> = read_argument(arguments, "cluster")?;
    options.cluster =
        address.map(|address| cluster::connect(arguments.py(), &address)).transpose()?;
    Ok(options)
}

/// Runs a job that has an output directory and checkpoints.
fn run_job<T: Send + 'static>(
    scenario: &Scenario,
    arguments: &Object,
    display: &Object,
    job: impl FnOnce(&trimtab::Scenario, &Options, &dyn Monitor) -> trimtab::Result<T> + Send + 'static,
) -> PyResult<T> {
    let scenario = scenario.0.clone();
    let options = read_options(arguments)?;
    // The scenario's name determines the default directory, so it identifies that directory's lock.
    let directory = options.out.clone().unwrap_or_else(|| scenario.name.clone().into());
    run_detachable(display, Some(directory), move |monitor| job(&scenario, &options, monitor))
}

/// Returns the content of `results.json`, the table, the verdict, the report's path, and the controllers' paths.
#[pyfunction]
pub(crate) fn run<'py>(
    scenario: &Scenario,
    arguments: &Object<'py>,
    display: &Object,
) -> PyResult<(Object<'py>, String, String, PathBuf, Vec<PathBuf>)> {
    let results = run_job(scenario, arguments, display, trimtab::run)?;
    let controller_paths =
        results.controllers.iter().map(|name| results.controller_path(name)).collect();
    let data = to_python(arguments.py(), &results)?;
    let table = tables::format_results(&results);
    Ok((data, table, results.verdict(), results.report_path(), controller_paths))
}

/// Returns the controller's path, the number of steps, and the learning curve, as a dictionary.
#[pyfunction]
pub(crate) fn train<'py>(
    scenario: &Scenario,
    arguments: &Object<'py>,
    display: &Object,
) -> PyResult<Object<'py>> {
    to_python(arguments.py(), &run_job(scenario, arguments, display, trimtab::train)?)
}

/// Returns the content of `sweep.json`, the table, and the output directory.
#[pyfunction]
pub(crate) fn sweep<'py>(
    scenario: &Scenario,
    arguments: &Object<'py>,
    display: &Object,
) -> PyResult<(Object<'py>, String, PathBuf)> {
    let grid = Grid {
        seeds: read_argument(arguments, "seeds")?,
        vary: read_argument(arguments, "vary")?.unwrap_or_default(),
    };
    let results = run_job(scenario, arguments, display, move |scenario, options, monitor| {
        trimtab::sweep(scenario, &grid, options, monitor)
    })?;
    let data = to_python(arguments.py(), &results)?;
    Ok((data, tables::format_sweep(&results), results.output_directory))
}

/// Returns the bytes of the adaptive controller's file.
#[pyfunction]
pub(crate) fn adapt(
    scenario: &Scenario,
    policy: &Object,
    output_path: Option<PathBuf>,
    display: &Object,
) -> PyResult<Vec<u8>> {
    let scenario = scenario.0.clone();
    let policy = load_controller(policy)?;
    let adaptive = run_detachable(display, None, move |_| trimtab::adapt(&scenario, &policy))?;
    if let Some(path) = output_path {
        run_inline(display, |monitor| adaptive.save_monitored(path, monitor))?;
    }
    Ok(adaptive.to_bytes())
}

/// Returns one simulated episode, as a dictionary.
#[pyfunction]
pub(crate) fn fly<'py>(
    scenario: &Scenario,
    controller: &Object,
    arguments: &Object<'py>,
) -> PyResult<Object<'py>> {
    let py = arguments.py();
    let case: Option<String> = read_argument(arguments, "case")?;
    let episode_index = read_argument(arguments, "episode")?.unwrap_or_default();
    let seed = read_options(arguments)?.seed;
    let as_readings = read_argument(arguments, "readings")?.unwrap_or_default();
    let scenario = scenario.0.clone();
    let controller = load_controller(controller)?;
    let episode = run_silently(py, move |_| {
        trimtab::fly(&scenario, &controller, case.as_deref(), episode_index, seed)
    })?;
    to_python(py, &if as_readings { episode.as_logged() } else { episode })
}
