//! System identification and parameter fitting.

use std::path::PathBuf;

use pyo3::prelude::*;
use trimtab::identify::{AffineModel, FitJob, IdentificationJob};
use trimtab::linear::algebra::identify::{HankelRegression, InitialState, Record};

use crate::arrays::{LogArgument, MatrixArgument, MatrixResult, to_matrix, to_numpy};
use crate::convert::{
    Object, from_python, read_settings, to_exception, to_python, to_value_or_exception,
};
use crate::monitor::{run_inline, run_on_worker};
use crate::scenario::Scenario;

/// A result as a dictionary and as text, and the TOML of its scenario or an exception.
type ResultWithScenario<'py> = (Object<'py>, String, Object<'py>);

/// Identifies a linear model from `log`.
#[pyfunction]
pub(crate) fn identify<'py>(
    py: Python<'py>,
    log: LogArgument,
    settings: &Object,
    report_path: Option<PathBuf>,
    scenario_path: Option<PathBuf>,
    display: &Object,
) -> PyResult<ResultWithScenario<'py>> {
    let job = IdentificationJob {
        log: &log.into_source(),
        settings: &read_settings(settings)?,
        report_path: report_path.as_deref(),
        scenario_path: scenario_path.as_deref(),
    };
    let model = run_on_worker(display, |monitor| job.run(monitor))?;
    let scenario_text = model.scenario().map(|scenario| scenario.text);
    Ok((to_python(py, &model)?, model.summary(), to_value_or_exception(py, scenario_text)?))
}

/// Fits the parameters of `scenario` to `log`.
#[pyfunction]
pub(crate) fn fit<'py>(
    scenario: &Scenario,
    log: LogArgument,
    parameter_names: Vec<String>,
    timing: &Object,
    output_path: Option<PathBuf>,
    narrow: bool,
    display: &Object<'py>,
) -> PyResult<ResultWithScenario<'py>> {
    let py = display.py();
    let job = FitJob {
        scenario: &scenario.0,
        log: &log.into_source(),
        parameter_names: &parameter_names,
        timing: &from_python("the columns", timing)?,
        output_path: output_path.as_deref(),
        narrow,
    };
    let fitted = run_on_worker(display, |monitor| job.run(monitor))?;
    let scenario_text = fitted.update_scenario(&scenario.0, narrow).map(|updated| updated.text);
    Ok((to_python(py, &fitted)?, fitted.summary(), to_value_or_exception(py, scenario_text)?))
}

/// Returns the outputs for `inputs` of the model whose `matrices` are `A`, `B`, `C` and `D`.
#[pyfunction]
pub(crate) fn simulate_model<'py>(
    py: Python<'py>,
    matrices: [MatrixArgument; 4],
    input_offsets: Vec<f64>,
    output_offsets: Vec<f64>,
    inputs: MatrixArgument,
    initial_state: Option<Vec<f64>>,
) -> PyResult<MatrixResult<'py>> {
    let [a, b, c, d] = matrices.each_ref().map(to_matrix);
    let model = AffineModel { a, b, c, d, input_offsets, output_offsets };
    let inputs = to_matrix(&inputs);
    let outputs = py.detach(|| model.simulate(&inputs, initial_state.as_deref()));
    Ok(to_numpy(py, &outputs.map_err(to_exception)?))
}

/// Minimises `½‖uh − y‖² + weight·‖Hankel(h)‖∗`. Returns `h`, the minimum, and whether it converged.
#[pyfunction]
pub(crate) fn solve_hankel_regression<'py>(
    py: Python<'py>,
    u: MatrixArgument,
    y: MatrixArgument,
    weight: f64,
    input_count: usize,
    tolerance: Option<f64>,
) -> PyResult<(MatrixResult<'py>, f64, bool)> {
    let regression =
        HankelRegression { u: to_matrix(&u), y: to_matrix(&y), input_count, skipped_lag_count: 0 };
    let solution = run_inline(py.None().bind(py), |monitor| {
        Ok(regression.solve_to_convergence(weight, tolerance, &|| monitor.interrupted())?)
    })?;
    Ok((to_numpy(py, &solution.markov.stacked), solution.objective, solution.converged))
}

/// Returns `count` Markov parameters, with a row for each lag and input, and a column for each output.
#[pyfunction]
pub(crate) fn fit_markov_parameters<'py>(
    py: Python<'py>,
    records: Vec<(MatrixArgument, MatrixArgument)>,
    count: &Object,
    nuclear_weight: Option<f64>,
    from_rest: bool,
) -> PyResult<MatrixResult<'py>> {
    let records: Vec<_> =
        records.iter().map(|(u, y)| Record { u: to_matrix(u), y: to_matrix(y) }).collect();
    let count = from_python("`count`", count)?;
    let initial_state = if from_rest { InitialState::Rest } else { InitialState::Unknown };
    let parameters = run_inline(py.None().bind(py), |monitor| {
        trimtab::identify::fit_markov_parameters(
            &records,
            count,
            nuclear_weight,
            initial_state,
            monitor,
        )
    })?;
    Ok(to_numpy(py, &parameters.stacked))
}
