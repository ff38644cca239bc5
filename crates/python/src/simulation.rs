//! Training and model comparison in an external simulator, through `trimtab._simulation`.

use numpy::{Element, PyArray1, PyArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use trimtab::Result;
use trimtab::import::Wrappers;
use trimtab::outside::{self, Autoreset, ComparisonOptions, Simulation, Spaces, Step};

use crate::convert::{Object, call_python, from_python, read_argument, to_intervals, to_python};
use crate::jobs::read_options;
use crate::monitor::run_inline;
use crate::scenario::Scenario;

/// The library's [`Simulation`], implemented by a `trimtab._simulation.EnvAdapter`.
pub(crate) struct PythonSimulation {
    adapter: Py<PyAny>,
    spaces: Spaces,
    period: Option<f64>,
}

/// `mode` is the value of a member of Gymnasium's `AutoresetMode`.
pub(crate) fn read_autoreset_mode(mode: &Object) -> PyResult<Autoreset> {
    from_python("the autoreset mode", mode)
}

fn copy_flat_array<T: Element>(array: &Object) -> PyResult<Vec<T>> {
    Ok(array.cast::<PyArray1<T>>()?.to_vec()?)
}

impl PythonSimulation {
    pub(crate) fn new(adapter: &Object) -> PyResult<Self> {
        let spaces = Spaces {
            name: adapter.getattr("name")?.extract()?,
            lanes: adapter.getattr("lane_count")?.extract()?,
            observations: adapter.getattr("observation_count")?.extract()?,
            actions: to_intervals(adapter.getattr("action_limits")?.extract()?),
            discrete: adapter.getattr("is_discrete")?.extract()?,
            autoreset: read_autoreset_mode(&adapter.getattr("autoreset_mode")?)?,
        };
        let period = adapter.call_method0("get_period")?.extract()?;
        Ok(Self { adapter: adapter.clone().unbind(), spaces, period })
    }

    /// The simulator without the wrappers that the `controllers` include.
    pub(crate) fn for_controllers<'a>(
        adapter: &Object,
        controllers: impl IntoIterator<Item = &'a trimtab::Controller>,
        has_scenario: bool,
    ) -> PyResult<Self> {
        let descriptions: Vec<_> =
            controllers.into_iter().map(trimtab::Controller::description).collect();
        let names: Vec<_> = descriptions.iter().map(|description| &description.name).collect();
        // A controller with a period was made for a scenario, and takes that scenario's measurements.
        let needs_raw =
            has_scenario || descriptions.iter().any(|description| description.period.is_some());
        Self::new(&adapter.call_method1("adapt_to_controllers", (names, needs_raw))?)
    }
}

impl Simulation for PythonSimulation {
    fn spaces(&self) -> &Spaces {
        &self.spaces
    }

    fn reset(&mut self, seed: u64) -> Result<Vec<f32>> {
        call_python(|py| copy_flat_array(&self.adapter.bind(py).call_method1("reset", (seed,))?))
    }

    fn restart(&mut self, mask: &[bool]) -> Result<Vec<f32>> {
        call_python(|py| {
            let mask = PyArray1::from_slice(py, mask);
            copy_flat_array(&self.adapter.bind(py).call_method1("restart", (mask,))?)
        })
    }

    fn step(&mut self, actions: &[f32]) -> Result<Step> {
        call_python(|py| {
            let actions = PyArray1::from_slice(py, actions);
            let result = self.adapter.bind(py).call_method1(intern!(py, "step"), (actions,))?;
            let (observations, rewards, terminated, truncated, successes, final_observations) =
                result.extract::<(Object, _, _, _, _, Option<Object>)>()?;
            Ok(Step {
                observations: copy_flat_array(&observations)?,
                rewards,
                terminated,
                truncated,
                successes,
                final_observations: final_observations.as_ref().map(copy_flat_array).transpose()?,
            })
        })
    }

    fn state(&mut self) -> Result<Option<Vec<f64>>> {
        call_python(|py| self.adapter.bind(py).call_method0("get_state")?.extract())
    }

    fn get_period(&self) -> Option<f64> {
        self.period
    }

    fn get_wrappers(&mut self) -> Result<Option<Wrappers>> {
        call_python(|py| {
            from_python("the wrappers", &self.adapter.bind(py).call_method0("get_wrappers")?)
        })
    }
}

/// Like `train`, in an external simulator.
#[pyfunction]
pub(crate) fn train_external<'py>(
    adapter: &Object<'py>,
    arguments: &Object,
    display: &Object,
) -> PyResult<Object<'py>> {
    let mut simulation = PythonSimulation::new(adapter)?;
    let options = read_options(arguments)?;
    let training = read_argument(arguments, "training")?.unwrap_or_default();
    let trained = run_inline(display, |monitor| {
        outside::train(&mut simulation, &training, &options, monitor)
    })?;
    to_python(adapter.py(), &trained)
}

/// Returns the comparison of a scenario's plant with a simulator, as a dictionary and as text.
#[pyfunction]
pub(crate) fn compare<'py>(
    scenario: &Scenario,
    adapter: &Object<'py>,
    arguments: &Object,
    display: &Object,
) -> PyResult<(Object<'py>, String)> {
    let job_options = read_options(arguments)?;
    let mut simulation = PythonSimulation::for_controllers(adapter, &job_options.policy, true)?;
    let options = ComparisonOptions {
        steps: job_options.steps,
        tolerance: read_argument(arguments, "tolerance")?,
        seed: job_options.seed,
        controller: job_options.policy.as_ref(),
    };
    let comparison = run_inline(display, |monitor| {
        outside::compare(&scenario.0, &mut simulation, &options, monitor)
    })?;
    Ok((to_python(adapter.py(), &comparison)?, comparison.to_string()))
}
