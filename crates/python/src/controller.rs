//! The compiled part of `trimtab.Controller`. Its doc comments are the public docstrings.

use std::path::PathBuf;

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict};
use trimtab::Status;
use trimtab::export::Settings;
use trimtab::import::RecordedPairs;

use crate::arrays::LogArgument;
use crate::convert::{InputError, Object, from_python, to_exception, to_python};
use crate::monitor::run_with_notes;

/// The base class of `trimtab.Controller`.
#[pyclass(subclass, module = "trimtab._core")]
pub(crate) struct Controller {
    pub(crate) inner: trimtab::Controller,
    last_status: Status,
}

#[pymethods]
impl Controller {
    /// `data` is the content of a controller file.
    #[new]
    fn new(data: &[u8]) -> PyResult<Self> {
        let inner = trimtab::Controller::from_bytes(data).map_err(to_exception)?;
        Ok(Self { inner, last_status: Status::OK })
    }

    /// Return the inputs, in actuator units, for the raw measurements `y`.
    ///
    /// Call it once per period. A lost reading is NaN or None. The inputs are always
    /// finite and within their limits. The step also sets `status`.
    fn step<'py>(&mut self, y: &Object<'py>) -> PyResult<Bound<'py, PyArray1<f32>>> {
        let readings = convert_readings(&self.inner, y)?;
        let (u, status) = self.inner.step(&readings).map_err(to_exception)?;
        self.last_status = status;
        Ok(PyArray1::from_slice(y.py(), u))
    }

    /// Restore the initial state. Call it at the start of each episode.
    fn reset(&mut self) {
        self.inner.reset();
        self.last_status = Status::OK;
    }

    /// The status of the last step: "ok", or flags such as "lost-reading,saturated".
    #[getter]
    fn status(&self) -> String {
        self.last_status.to_string()
    }

    /// Write a controller file, atomically.
    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        run_with_notes(py, |monitor| self.inner.save_monitored(path, monitor))
    }

    /// The controller's `name`, `period`, `measurements` and `inputs`.
    #[getter]
    fn description<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        to_python(py, self.inner.description())
    }

    /// The estimates after the last step, by name.
    #[getter]
    fn estimates<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.inner.estimates().into_py_dict(py)
    }

    /// A copy of the state vector, which is the `state` of the exported ONNX model.
    #[getter]
    fn state<'py>(&mut self, py: Python<'py>) -> Bound<'py, PyArray1<f32>> {
        PyArray1::from_slice(py, self.inner.state())
    }

    /// Records the file that the controller was loaded from, so that no output replaces it.
    fn _set_source_path(&mut self, path: PathBuf) {
        self.inner = self.inner.clone().with_source_path(&path);
    }

    /// Returns the export report, as a dictionary and as text.
    fn _export<'py>(
        &self,
        target: &Object<'py>,
        output_directory: PathBuf,
        prefix: Option<String>,
        log: Option<LogArgument>,
    ) -> PyResult<(Object<'py>, String)> {
        let py = target.py();
        let target = from_python("the target", target)?;
        let settings = Settings { prefix, log: log.map(LogArgument::into_source) };
        let report = py.detach(|| self.inner.export(target, &output_directory, &settings));
        let report = report.map_err(to_exception)?;
        Ok((to_python(py, &report)?, report.summary()))
    }

    /// Returns the result and its time series, each as a dictionary, and the summary.
    fn _replay<'py>(
        &self,
        log: LogArgument,
        columns: &Object<'py>,
        tolerance: Option<f64>,
        report_path: Option<PathBuf>,
    ) -> PyResult<(Object<'py>, Object<'py>, String)> {
        let py = columns.py();
        let log = log.into_source();
        let columns = from_python("the columns", columns)?;
        let replay = py
            .detach(|| self.inner.run_replay(&log, &columns, tolerance, report_path.as_deref()))
            .map_err(to_exception)?;
        Ok((to_python(py, &replay)?, to_python(py, &replay.series)?, replay.summary()))
    }

    /// Returns the largest difference from the recorded `actions`.
    fn _verify(
        &self,
        py: Python,
        observations: Vec<Vec<f64>>,
        actions: Vec<Vec<f64>>,
        tolerance: Option<f64>,
    ) -> PyResult<f64> {
        let pairs = RecordedPairs { observations, actions };
        py.detach(|| self.inner.verify(&pairs, tolerance)).map_err(to_exception)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyBytes>,) {
        (PyBytes::new(py, &self.inner.to_bytes()),)
    }

    fn __getstate__(&mut self) -> (Vec<f32>, u32) {
        (self.inner.state().to_vec(), self.last_status.0)
    }

    fn __setstate__(&mut self, state: (Vec<f32>, u32)) {
        let (values, status_flags) = state;
        for (entry, value) in self.inner.state().iter_mut().zip(values) {
            *entry = value;
        }
        self.last_status = Status(status_flags);
    }
}

/// Converts any flat sequence of numbers. Contiguous float arrays are copied without a Python call.
fn convert_readings(controller: &trimtab::Controller, y: &Object) -> PyResult<Vec<f32>> {
    if let Some(readings) = y.cast::<PyArray1<f32>>().ok().and_then(|array| array.to_vec().ok()) {
        return Ok(readings);
    }
    if let Some(readings) = y.cast::<PyArray1<f64>>().ok().and_then(|array| array.to_vec().ok()) {
        return Ok(controller.round_measurements(readings));
    }
    let readings: Vec<Option<f64>> =
        y.extract().or_else(|_| y.call_method0("tolist")?.extract()).map_err(|_| {
            let actual = y
                .getattr("shape")
                .map_or(y.get_type().to_string(), |shape| format!("the shape {shape}"));
            InputError::new_err(format!(
                "the measurements must be one flat sequence of numbers, not {actual}"
            ))
        })?;
    let readings = readings.into_iter().map(|reading| reading.unwrap_or(f64::NAN));
    Ok(controller.round_measurements(readings))
}

/// Validates a controller file, and returns its bytes.
#[pyfunction]
pub(crate) fn read_controller(py: Python, path: PathBuf) -> PyResult<Vec<u8>> {
    py.detach(|| trimtab::Controller::load(path).map(|controller| controller.to_bytes()))
        .map_err(to_exception)
}

/// Raises `InputError` if `output_path` is one of `input_paths`.
#[pyfunction]
pub(crate) fn reject_input_overwrite(
    output_path: PathBuf,
    input_paths: Vec<PathBuf>,
) -> PyResult<()> {
    trimtab::reject_input_overwrite([output_path], input_paths).map_err(to_exception)
}
