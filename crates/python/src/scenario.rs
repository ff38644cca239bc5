//! The compiled part of `trimtab.Scenario`.

use std::path::PathBuf;

use pyo3::prelude::*;
use trimtab_cli::tables;

use crate::convert::{Object, from_python, to_python};
use crate::monitor::{run_detachable, run_silently};

/// A validated scenario.
#[pyclass(frozen, module = "trimtab._core")]
pub(crate) struct Scenario(pub(crate) trimtab::Scenario);

/// Calls `constructor` so that Ctrl-C can interrupt it, since the search for a trim may take seconds.
fn build_scenario(
    py: Python,
    constructor: impl FnOnce() -> trimtab::Result<trimtab::Scenario> + Send + 'static,
) -> PyResult<Scenario> {
    run_silently(py, |_| constructor()).map(Scenario)
}

#[pymethods]
impl Scenario {
    /// Parses the text of a TOML file.
    #[new]
    fn new(py: Python, name: Option<String>, text: String) -> PyResult<Self> {
        build_scenario(py, move || trimtab::Scenario::parse_named(name.as_deref(), &text))
    }

    fn __getnewargs__(&self) -> (&str, &str) {
        (&self.0.name, &self.0.text)
    }

    /// Reads a file, or a built-in scenario.
    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        build_scenario(py, || trimtab::Scenario::load(path))
    }

    /// Reads a dictionary with the sections of a file.
    #[staticmethod]
    fn from_table(name: Option<String>, sections: &Object) -> PyResult<Self> {
        let table = from_python("the scenario", sections)?;
        build_scenario(sections.py(), move || {
            trimtab::Scenario::from_table(name.as_deref(), &table)
        })
    }

    /// Returns a copy with the values of `overrides`, a dictionary with dotted keys.
    fn replace(&self, overrides: &Object) -> PyResult<Self> {
        let scenario = self.0.clone();
        let values = from_python("the changes", overrides)?;
        build_scenario(overrides.py(), move || scenario.with_overrides(&values))
    }

    /// Returns a copy with another name.
    fn rename(&self, py: Python, name: String) -> PyResult<Self> {
        let mut scenario = self.0.clone();
        build_scenario(py, move || {
            // Parsing validates the name. The copy keeps its source paths.
            scenario.name = trimtab::Scenario::parse_named(Some(&name), &scenario.text)?.name;
            Ok(scenario)
        })
    }

    /// Returns the findings of `trimtab check`, as a dictionary and as text.
    fn check<'py>(&self, display: &Object<'py>) -> PyResult<(Object<'py>, String)> {
        let scenario = self.0.clone();
        let check = run_detachable(display, None, move |monitor| {
            trimtab::check_monitored(&scenario, monitor)
        })?;
        Ok((to_python(display.py(), &check)?, tables::format_check(&self.0, &check)))
    }

    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    #[getter]
    fn title(&self) -> &str {
        &self.0.title
    }

    #[getter]
    fn text(&self) -> &str {
        &self.0.text
    }

    #[getter]
    fn cases(&self) -> Vec<&str> {
        self.0.cases.iter().map(|case| case.name.as_str()).collect()
    }
}

/// Return the names of the built-in scenarios.
#[pyfunction]
pub(crate) fn builtins() -> Vec<&'static str> {
    trimtab::BUILTINS.iter().map(|builtin| builtin.name).collect()
}
