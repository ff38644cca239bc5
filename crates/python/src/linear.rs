//! The compiled part of the designs in `trimtab.linear`.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use serde::Serialize;
use trimtab::Interval;
use trimtab::linear::{self, Settings};

use crate::arrays::{LogArgument, NamedEntries, to_arrays};
use crate::convert::{Object, read_settings, to_exception, to_python, to_value_or_exception};
use crate::monitor::{run_detachable, run_silently};
use crate::scenario::Scenario;

/// A plant, as Python passes it in.
#[derive(FromPyObject)]
enum PlantArgument<'py> {
    Scenario(Bound<'py, Scenario>),
    File(PathBuf),
    Entries(NamedEntries<'py>),
}

/// A linear plant, with its weights and its gain structure.
#[pyclass(frozen, module = "trimtab._core")]
pub(crate) struct Model(Arc<linear::Model>);

#[pymethods]
impl Model {
    /// `overrides` replace entries of `plant`.
    #[new]
    fn new(py: Python, plant: PlantArgument, overrides: NamedEntries) -> PyResult<Self> {
        let overrides = linear::Overrides::from_arrays(&to_arrays("the arguments", overrides))
            .map_err(to_exception)?;
        let model = match plant {
            PlantArgument::Scenario(scenario) => {
                let scenario = scenario.get().0.clone();
                run_silently(py, move |_| linear::Model::from_scenario(&scenario, &overrides))
            }
            PlantArgument::File(path) => {
                run_silently(py, move |_| linear::Model::open(path, &overrides))
            }
            PlantArgument::Entries(entries) => {
                let entries = to_arrays("the plant", entries);
                run_silently(py, move |_| linear::Model::with_overrides(entries, &overrides))
            }
        }?;
        Ok(Self(Arc::new(model)))
    }

    /// Returns the bytes of a gradient perturbation controller's file, and the notes on its design.
    fn design_gpc(&self, settings: &Object) -> PyResult<(Vec<u8>, Vec<String>)> {
        let py = settings.py();
        let settings = read_settings(settings)?;
        let model = Arc::clone(&self.0);
        run_silently(py, move |monitor| {
            let (controller, notes) = model.design_gpc(&settings, monitor)?;
            Ok((controller.to_bytes(), notes))
        })
    }

    /// Returns the result of `trimtab regret`, as a dictionary and as text.
    fn compute_regret<'py>(
        &self,
        settings: &Object,
        log: Option<LogArgument>,
        controller_path: Option<PathBuf>,
        report_path: Option<PathBuf>,
        display: &Object<'py>,
    ) -> PyResult<(Object<'py>, String)> {
        let settings = read_settings(settings)?;
        let log = log.map(LogArgument::into_source);
        let model = Arc::clone(&self.0);
        let regret = run_detachable(display, None, move |monitor| {
            let output_paths = [controller_path.as_deref(), report_path.as_deref()];
            model.run_regret(&settings, log.as_ref(), output_paths, monitor)
        })?;
        Ok((to_python(display.py(), &regret)?, regret.summary()))
    }

    /// Returns the regulator, as a dictionary and as text, and the bytes of its controller's file or an exception.
    fn design_lqr<'py>(
        &self,
        settings: &Object,
        controller_path: Option<PathBuf>,
        report_path: Option<PathBuf>,
        display: &Object<'py>,
    ) -> PyResult<(Object<'py>, String, Object<'py>)> {
        let py = display.py();
        let settings: Settings = read_settings(settings)?;
        let model = Arc::clone(&self.0);
        let (regulator, file) = run_detachable(display, None, move |monitor| {
            let output_paths = [controller_path.as_deref(), report_path.as_deref()];
            let regulator = model.run_lqr(&settings, output_paths, monitor)?;
            let file = model.controller(&regulator).map(|controller| controller.to_bytes());
            Ok((regulator, file))
        })?;
        Ok((to_python(py, &regulator)?, regulator.summary(), to_value_or_exception(py, file)?))
    }

    /// Returns the stabilising gains, as a dictionary and as text.
    fn find_stable_gains<'py>(
        &self,
        py: Python<'py>,
        window: Option<[[f64; 2]; 2]>,
        report_path: Option<PathBuf>,
    ) -> PyResult<(Object<'py>, String)> {
        let window = window.map(|ranges| ranges.map(|[min, max]| Interval { min, max }));
        let model = Arc::clone(&self.0);
        let gains = run_silently(py, move |monitor| {
            model.run_gains(window, report_path.as_deref(), monitor)
        })?;
        Ok((to_python(py, &gains)?, gains.summary()))
    }

    fn design_kalman<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.run_solver(py, linear::Model::kalman)
    }

    fn solve_lyapunov<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.run_solver(py, linear::Model::lyapunov)
    }

    fn analyse<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.run_solver(py, linear::Model::analyse)
    }
}

impl Model {
    /// Returns the result of `solve`, as a dictionary.
    fn run_solver<'py, T: Serialize + Send + 'static>(
        &self,
        py: Python<'py>,
        solve: fn(&linear::Model) -> trimtab::Result<T>,
    ) -> PyResult<Object<'py>> {
        let model = Arc::clone(&self.0);
        to_python(py, &run_silently(py, move |_| solve(&model))?)
    }
}
