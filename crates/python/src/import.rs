//! The import of policies that other libraries trained.

use std::path::PathBuf;

use pyo3::prelude::*;
use trimtab::Controller;
use trimtab::import::{ImportJob, ImportOptions, Wrappers};

use crate::convert::{Object, from_python, read_argument, to_exception, to_intervals};
use crate::monitor::run_with_notes;
use crate::scenario::Scenario;

/// Returns the bytes of a controller file for the network that consists of `layers`.
#[pyfunction]
pub(crate) fn import_layers(
    py: Python,
    layers: &Object,
    scenario: Option<&Scenario>,
    arguments: &Object,
) -> PyResult<Vec<u8>> {
    let layers: Vec<_> = from_python("the layers", layers)?;
    let (options, normaliser_path) = read_import_options(scenario, arguments)?;
    let wrappers: Option<Wrappers> = read_argument(arguments, "wrappers")?;
    let controller = py.detach(|| {
        Controller::import_layers(&layers, options, normaliser_path.as_deref(), wrappers.as_ref())
    });
    Ok(controller.map_err(to_exception)?.to_bytes())
}

/// Returns the bytes of a controller file for the ONNX model at `path`.
#[pyfunction]
pub(crate) fn import_onnx(
    path: PathBuf,
    output_name: Option<&str>,
    scenario: Option<&Scenario>,
    arguments: &Object,
) -> PyResult<Vec<u8>> {
    let (options, normaliser_path) = read_import_options(scenario, arguments)?;
    let pairs_path: Option<PathBuf> = read_argument(arguments, "verify")?;
    let output_path: Option<PathBuf> = read_argument(arguments, "out")?;
    let job = ImportJob {
        model: &path,
        output_name,
        normaliser: normaliser_path.as_deref(),
        verify: pairs_path.as_deref(),
        tolerance: read_argument(arguments, "tolerance")?,
        output_path: output_path.as_deref(),
    };
    let (controller, _) = run_with_notes(arguments.py(), |monitor| job.run(&options, monitor))?;
    Ok(controller.to_bytes())
}

/// Returns the options, and the path of the normaliser if the entry `normaliser` is a path.
fn read_import_options<'a>(
    scenario: Option<&'a Scenario>,
    arguments: &Object,
) -> PyResult<(ImportOptions<'a>, Option<PathBuf>)> {
    let normaliser_path = read_argument::<PathBuf>(arguments, "normaliser").ok().flatten();
    let options = ImportOptions {
        scenario: scenario.map(|scenario| &scenario.0),
        limits: read_argument(arguments, "limits")?.map(to_intervals),
        actions: read_argument(arguments, "actions")?,
        normaliser: match normaliser_path {
            Some(_) => None,
            None => read_argument(arguments, "normaliser")?,
        },
    };
    Ok((options, normaliser_path))
}
