//! The compiled part of `trimtab.gym`: a scenario's episodes, as arrays with a row for each lane.

use numpy::{Element, PyArray1, PyArray2, PyArrayDyn, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use trimtab::outside::{Simulation, Step};

use crate::convert::{Object, from_python, to_exception};
use crate::scenario::Scenario;
use crate::simulation::read_autoreset_mode;

type LaneRows<'py, T> = Bound<'py, PyArray2<T>>;
type LaneValues<'py, T> = Bound<'py, PyArray1<T>>;
/// Observations, rewards, terminations, truncations, successes, and the final observations of ended episodes.
type StepArrays<'py> = (
    LaneRows<'py, f32>,
    LaneValues<'py, f64>,
    LaneValues<'py, bool>,
    LaneValues<'py, bool>,
    LaneValues<'py, bool>,
    Option<LaneRows<'py, f32>>,
);

/// A batch of episodes of one scenario.
#[pyclass(module = "trimtab._core")]
pub(crate) struct Environments {
    inner: trimtab::Environments,
    /// The constructor's arguments, for pickling.
    arguments: Py<PyTuple>,
}

impl Environments {
    fn to_lane_rows<'py, T: Element>(
        &self,
        py: Python<'py>,
        values: &[T],
    ) -> PyResult<LaneRows<'py, T>> {
        let lane_count = self.inner.spaces().lanes;
        PyArray1::from_slice(py, values).reshape([lane_count, values.len() / lane_count])
    }
}

#[pymethods]
impl Environments {
    #[new]
    fn new(
        scenario: &Bound<Scenario>,
        case: Option<&str>,
        lane_count: &Object,
        autoreset_mode: &Object,
    ) -> PyResult<Self> {
        let inner = trimtab::Environments::new(
            &scenario.get().0,
            case,
            from_python("`num_envs`", lane_count)?,
            read_autoreset_mode(autoreset_mode)?,
        )
        .map_err(to_exception)?;
        let arguments =
            (scenario, case, lane_count, autoreset_mode).into_pyobject(scenario.py())?;
        Ok(Self { inner, arguments: arguments.unbind() })
    }

    fn __getnewargs__(&self) -> &Py<PyTuple> {
        &self.arguments
    }

    fn __getstate__(&self) -> Vec<u8> {
        self.inner.snapshot()
    }

    fn __setstate__(&mut self, state: &[u8]) -> PyResult<()> {
        self.inner.restore(state).map_err(to_exception)
    }

    /// Seconds between steps.
    #[getter]
    fn period(&self) -> Option<f64> {
        self.inner.get_period()
    }

    /// The number of observations of one lane.
    #[getter]
    fn observation_count(&self) -> usize {
        self.inner.spaces().observations
    }

    /// The `(min, max)` of each action.
    #[getter]
    fn action_limits(&self) -> Vec<(f64, f64)> {
        self.inner.spaces().actions.iter().map(|limits| (limits.min, limits.max)).collect()
    }

    /// Starts an episode on each lane of `mask`, with the lane's entry of `seeds` unless that is `None`.
    fn restart<'py>(
        &mut self,
        py: Python<'py>,
        mask: Vec<bool>,
        seeds: Vec<Option<u64>>,
    ) -> PyResult<LaneRows<'py, f32>> {
        let observations = self.inner.restart_seeded(&mask, &seeds).map_err(to_exception)?;
        self.to_lane_rows(py, &observations)
    }

    /// Advances every lane by one period.
    fn step<'py>(&mut self, actions: &Bound<'py, PyArrayDyn<f32>>) -> PyResult<StepArrays<'py>> {
        let py = actions.py();
        let Step { observations, rewards, terminated, truncated, successes, final_observations } =
            self.inner.step(&actions.to_vec()?).map_err(to_exception)?;
        let successes: Vec<_> = successes.into_iter().map(Option::unwrap_or_default).collect();
        Ok((
            self.to_lane_rows(py, &observations)?,
            PyArray1::from_slice(py, &rewards),
            PyArray1::from_slice(py, &terminated),
            PyArray1::from_slice(py, &truncated),
            PyArray1::from_slice(py, &successes),
            final_observations.map(|values| self.to_lane_rows(py, &values)).transpose()?,
        ))
    }

    /// Returns the true states.
    fn get_states<'py>(&self, py: Python<'py>) -> PyResult<LaneRows<'py, f32>> {
        self.to_lane_rows(py, &self.inner.states())
    }

    /// Returns which readings of the last observations were lost.
    fn get_lost_mask<'py>(&self, py: Python<'py>) -> PyResult<LaneRows<'py, bool>> {
        self.to_lane_rows(py, self.inner.lost())
    }
}
