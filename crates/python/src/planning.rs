//! Forward models, and the compiled part of `trimtab.Planner`.

use std::path::PathBuf;

use pyo3::prelude::*;
use trimtab::planning::{self, Model, Settings, TransitionSource};

use crate::controller::Controller;
use crate::convert::{Object, read_argument, read_settings, to_exception, to_python};
use crate::monitor::{run_inline, run_on_worker};
use crate::scenario::Scenario;
use crate::simulation::PythonSimulation;

/// Returns the bytes of the model's file, its fit, and the paths that the file must not replace.
#[pyfunction]
pub(crate) fn learn_model<'py>(
    scenario: &Scenario,
    adapter: Option<Object>,
    arguments: &Object<'py>,
    display: &Object,
) -> PyResult<(Vec<u8>, Object<'py>, Vec<PathBuf>)> {
    let settings: Settings = read_settings(arguments)?;
    let log_path: Option<PathBuf> = read_argument(arguments, "log")?;
    let output_path: Option<PathBuf> = read_argument(arguments, "save")?;
    let case: Option<String> = read_argument(arguments, "case")?;
    let samples = read_argument(arguments, "samples")?;
    let mut simulation = adapter.as_ref().map(PythonSimulation::new).transpose()?;
    let learned = run_inline(display, |monitor| {
        let source = match (&log_path, &mut simulation) {
            (Some(path), _) => TransitionSource::Log(path),
            (None, Some(simulation)) => TransitionSource::Simulation { simulation, samples },
            (None, None) => TransitionSource::Rollouts { case: case.as_deref(), samples },
        };
        planning::learn_model(&scenario.0, source, &settings, output_path.as_deref(), monitor)
    })?;
    let fit = to_python(arguments.py(), &learned.fit)?;
    Ok((learned.model.file().to_bytes(), fit, learned.input_paths))
}

/// A sampling-based model-predictive controller.
#[pyclass(module = "trimtab._core")]
pub(crate) struct Planner(pub(crate) planning::Planner);

#[pymethods]
impl Planner {
    /// `model` holds a forward model's file. Without it, the planner uses the scenario's equations.
    #[new]
    fn new(scenario: &Scenario, model: Option<&Controller>, settings: &Object) -> PyResult<Self> {
        let model = model.map(|file| Model::new(file.inner.clone()));
        let model = model.transpose().map_err(to_exception)?;
        planning::Planner::new(&scenario.0, model.as_ref(), &read_settings(settings)?)
            .map(Self)
            .map_err(to_exception)
    }

    fn reset(&mut self) {
        self.0.reset();
    }

    fn step(&mut self, py: Python, y: Vec<f32>) -> PyResult<Vec<f32>> {
        py.detach(|| self.0.step(&y)).map_err(to_exception)
    }

    /// Simulates episodes of one case. Returns the result, as a dictionary and as text.
    fn run_trial<'py>(
        &self,
        scenario: &Scenario,
        arguments: &Object<'py>,
        display: &Object,
    ) -> PyResult<(Object<'py>, String)> {
        let case: Option<String> = read_argument(arguments, "case")?;
        let episodes = read_argument(arguments, "episodes")?;
        let trial = run_on_worker(display, |monitor| {
            self.0.trial(&scenario.0, case.as_deref(), episodes, monitor)
        })?;
        Ok((to_python(arguments.py(), &trial)?, trial.summary()))
    }
}
