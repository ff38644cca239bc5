//! Maximum-entropy exploration.

use std::path::PathBuf;

use numpy::PyArray1;
use pyo3::prelude::*;
use trimtab::explore::{Goal, Objective, Settings, explore_outside};
use trimtab::mdp::methods::entropy;
use trimtab::{Error, Result};

use crate::convert::{
    Object, call_python, read_algorithm, read_argument, read_settings, to_exception, to_python,
};
use crate::mdp::Process;
use crate::monitor::{run_inline, run_on_worker};
use crate::scenario::Scenario;
use crate::simulation::PythonSimulation;

/// A Python function of the occupancy that returns the objective's value and gradient.
struct PythonObjective(Py<PyAny>);

impl PythonObjective {
    fn evaluate(&self, density: &[f64]) -> Result<(f64, Vec<f64>)> {
        call_python(|py| self.0.call1(py, (PyArray1::from_slice(py, density),))?.extract(py))
    }
}

impl entropy::Objective<Error> for PythonObjective {
    fn value(&self, density: &[f64]) -> Result<f64> {
        Ok(self.evaluate(density)?.0)
    }

    fn gradient(&self, density: &[f64]) -> Result<Vec<f64>> {
        Ok(self.evaluate(density)?.1)
    }
}

/// `objective` is a formula or a function.
fn to_objective(objective: Object) -> Objective {
    match objective.extract() {
        Ok(formula) => Objective::Formula(formula),
        Err(_) => Objective::Own(Box::new(PythonObjective(objective.unbind()))),
    }
}

/// The target distribution, as Python passes it in.
#[derive(FromPyObject)]
pub(crate) enum TargetArgument {
    File(PathBuf),
    Weights(Vec<f64>),
}

/// Returns the content of `exploration.json`, the summary, the report's path, and the log's path.
///
/// `task` is a `Process`, a `Scenario` or the adapter of an external simulator.
#[pyfunction]
pub(crate) fn explore<'py>(
    task: &Object<'py>,
    objective: Option<Object>,
    target: Option<TargetArgument>,
    arguments: &Object,
    display: &Object,
) -> PyResult<(Object<'py>, String, PathBuf, PathBuf)> {
    let mut settings: Settings = read_settings(arguments)?;
    settings
        .set_trainer(read_algorithm(arguments)?, read_argument(arguments, "steps")?)
        .map_err(to_exception)?;
    let target = target.map(|target| match target {
        TargetArgument::File(path) => settings.load_target(&path).map_err(to_exception),
        TargetArgument::Weights(weights) => Ok(weights),
    });
    let objective = objective.map(to_objective).unwrap_or_default();
    let goal = Goal { objective, target: target.transpose()? };

    let exploration = if let Ok(process) = task.cast::<Process>().map(Bound::get) {
        run_on_worker(display, |monitor| process.0.explore(&goal, &settings, monitor))
    } else if let Ok(scenario) = task.cast::<Scenario>().map(Bound::get) {
        run_inline(display, |monitor| {
            trimtab::explore::explore(&scenario.0, &goal, &settings, monitor)
        })
    } else {
        let mut simulation = PythonSimulation::new(task)?;
        run_inline(display, |monitor| explore_outside(&mut simulation, &goal, &settings, monitor))
    }?;
    let data = to_python(task.py(), &exploration)?;
    Ok((data, exploration.summary(), exploration.report_path(), exploration.log_path()))
}
