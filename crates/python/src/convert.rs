//! Conversion of errors and of serialisable data between Rust and Python.

use std::error::Error as _;

use miette::{Diagnostic, GraphicalReportHandler, GraphicalTheme};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::import_exception;
use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use trimtab::{Algorithm, Error, Interval};

import_exception!(trimtab._errors, InputError);
import_exception!(trimtab._errors, ScenarioError);
import_exception!(trimtab._errors, ComputationError);
import_exception!(trimtab._errors, WriteError);

/// Any Python object.
pub(crate) type Object<'py> = Bound<'py, PyAny>;

/// Separates an exception's message from its help text, here and in `trimtab._errors`.
pub(crate) const HELP_SEPARATOR: &str = "\n  help: ";

/// The exception for `error`, with the message that the command would print.
pub(crate) fn to_exception(error: Error) -> PyErr {
    let help = error.help().map(|help| format!("{HELP_SEPARATOR}{help}")).unwrap_or_default();
    match error {
        Error::Scenario(_) => {
            let mut text = String::new();
            let handler = GraphicalReportHandler::new_themed(GraphicalTheme::unicode_nocolor());
            handler.with_wrap_lines(false).render_report(&mut text, &error).ok();
            ScenarioError::new_err(text.trim_start_matches([' ', '×']).trim_end().to_owned())
        }
        Error::Input { message, .. } => InputError::new_err(message + &help),
        Error::Failed { message, .. } => ComputationError::new_err(message + &help),
        Error::Write { .. } => {
            let cause = error.source().expect("a write error has a source");
            WriteError::new_err(format!("{error}: {cause}"))
        }
        Error::Outside(cause) => match cause.downcast::<PyErr>() {
            Ok(exception) => *exception,
            Err(other) => ComputationError::new_err(other.to_string()),
        },
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
    }
}

/// The value of `result`, or else its exception as an object, which Python raises if the value is used.
pub(crate) fn to_value_or_exception<'py>(
    py: Python<'py>,
    result: trimtab::Result<impl IntoPyObject<'py>>,
) -> PyResult<Object<'py>> {
    match result {
        Ok(value) => pyo3::IntoPyObjectExt::into_bound_py_any(value, py),
        Err(error) => Ok(to_exception(error).into_value(py).into_bound(py).into_any()),
    }
}

/// Runs `callback` with the GIL, for the library. [`to_exception`] restores its exception unchanged.
pub(crate) fn call_python<T>(callback: impl FnOnce(Python) -> PyResult<T>) -> trimtab::Result<T> {
    Python::attach(callback).map_err(|exception| Error::Outside(Box::new(exception)))
}

/// Deserialises dictionaries, lists, strings and numbers. An error message calls `value` its `name`.
pub(crate) fn from_python<T: DeserializeOwned>(name: &str, value: &Object) -> PyResult<T> {
    pythonize::depythonize(value)
        .map_err(|error| InputError::new_err(format!("cannot use {name}: {error}")))
}

/// Serialises `value` as dictionaries, lists, strings and numbers.
pub(crate) fn to_python<'py>(py: Python<'py>, value: &impl Serialize) -> PyResult<Object<'py>> {
    Ok(pythonize::pythonize(py, value)?)
}

/// Deserialises a dictionary of keyword arguments as one of the library's settings types.
pub(crate) fn read_settings<T: DeserializeOwned>(settings: &Object) -> PyResult<T> {
    from_python("the settings", settings)
}

/// Deserialises the entry `key` of the dictionary `arguments`, unless it is missing or `None`.
pub(crate) fn read_argument<T: DeserializeOwned>(
    arguments: &Object,
    key: &str,
) -> PyResult<Option<T>> {
    from_python(&format!("`{key}`"), &arguments.call_method1("get", (key,))?)
}

/// Parses the entry `algorithm` of the dictionary `arguments`.
pub(crate) fn read_algorithm(arguments: &Object) -> PyResult<Option<Algorithm>> {
    let name: Option<String> = read_argument(arguments, "algorithm")?;
    let algorithm = name.as_deref().map(trimtab::parse_enum).transpose();
    algorithm.map_err(|error| InputError::new_err(format!("cannot use `algorithm`: {error}")))
}

/// Converts `(min, max)` pairs.
pub(crate) fn to_intervals(pairs: Vec<(f64, f64)>) -> Vec<Interval> {
    pairs.into_iter().map(|(min, max)| Interval { min, max }).collect()
}
