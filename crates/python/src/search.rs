//! Optimisers that call a Python function for their objective.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use trimtab::Error;
use trimtab::linear::Settings;
use trimtab::linear::algebra::policy::{RolloutBatch, Rollouts, search_by_rollouts};
use trimtab::linear::algebra::{Matrix, manifold};

use crate::arrays::{MatrixArgument, to_matrix, to_numpy};
use crate::convert::{Object, call_python, from_python, read_settings, to_exception, to_python};
use crate::monitor::run_inline;

/// A function of the flattened gains and their seeds. It returns the costs, and the state covariance or `None`.
struct PythonRollouts(Py<PyAny>);

impl Rollouts<Error> for PythonRollouts {
    fn run(&mut self, gains: &[f64], seeds: &[u64]) -> trimtab::Result<RolloutBatch> {
        call_python(|py| {
            let arguments = (PyArray1::from_slice(py, gains), PyArray1::from_slice(py, seeds));
            let (costs, covariance): (Bound<PyArray1<f64>>, Option<MatrixArgument>) =
                self.0.bind(py).call1(arguments)?.extract()?;
            let state_covariance = covariance.as_ref().map(to_matrix);
            Ok(RolloutBatch { costs: costs.to_vec()?, state_covariance })
        })
    }
}

/// Returns the fields of `trimtab.linear.LearnedGain`, as a dictionary.
#[pyfunction]
pub(crate) fn learn_gain<'py>(
    rollouts: Py<PyAny>,
    initial_gain: MatrixArgument,
    settings: &Object<'py>,
) -> PyResult<Bound<'py, PyDict>> {
    let py = settings.py();
    let initial_gain = to_matrix(&initial_gain);
    let settings: Settings = read_settings(settings)?;
    let settings = settings.to_zeroth_order_settings().map_err(to_exception)?;
    let result = run_inline(py.None().bind(py), |monitor| {
        let is_interrupted = || monitor.interrupted();
        search_by_rollouts(&mut PythonRollouts(rollouts), &initial_gain, &settings, &is_interrupted)
    })?;
    let fields = PyDict::new(py);
    fields.set_item("K", to_numpy(py, &result.k))?;
    fields.set_item("rollouts", result.rollouts)?;
    fields.set_item("history", to_python(py, &result.history)?)?;
    Ok(fields)
}

/// Returns the fields of `trimtab.linear.Minimum`, as a dictionary.
#[pyfunction]
pub(crate) fn minimise<'py>(
    objective: &Object<'py>,
    initial_point: MatrixArgument,
    manifold_name: &Object,
    settings: &Object,
) -> PyResult<Bound<'py, PyDict>> {
    let evaluate = |point: &Matrix| {
        call_python(|py| {
            let (value, gradient): (f64, MatrixArgument) =
                objective.call1((to_numpy(py, point),))?.extract()?;
            Ok(Some((value, to_matrix(&gradient))))
        })
    };
    let minimum = manifold::minimise(
        from_python("`manifold`", manifold_name)?,
        evaluate,
        &to_matrix(&initial_point),
        &read_settings(settings)?,
    )
    .map_err(to_exception)?;
    let fields = PyDict::new(objective.py());
    fields.set_item("point", to_numpy(objective.py(), &minimum.point))?;
    fields.set_item("value", minimum.value)?;
    fields.set_item("gradient_norm", minimum.gradient_norm)?;
    fields.set_item("iterations", minimum.iterations)?;
    fields.set_item("escapes", minimum.escapes)?;
    fields.set_item("converged", minimum.converged)?;
    Ok(fields)
}
