//! The library's [`Cluster`], implemented by `trimtab._ray.Cluster`.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use trimtab::{Cluster, Error, Result, ShardResult};

use crate::convert::{HELP_SEPARATOR, call_python, to_exception};

#[derive(Debug)]
struct RayCluster(Py<PyAny>);

pub(crate) fn connect(py: Python, address: &str) -> PyResult<Arc<dyn Cluster>> {
    let cluster = py.import("trimtab._ray")?.call_method1("Cluster", (address,))?;
    Ok(Arc::new(RayCluster(cluster.unbind())))
}

/// Calls [`connect`], and converts its exception to an error that the command can print.
pub(crate) fn connect_for_command(address: &str) -> Result<Arc<dyn Cluster>> {
    Python::attach(|py| {
        connect(py, address).map_err(|exception| {
            let text = exception.value(py).to_string();
            let (message, help) =
                text.split_once(HELP_SEPARATOR).unwrap_or((&text, "check the address"));
            Error::input(message, help)
        })
    })
}

impl Cluster for RayCluster {
    fn perform(
        &self,
        job: &[u8],
        shard_count: usize,
        report: &mut dyn FnMut(Option<ShardResult>) -> Result<()>,
    ) -> Result<()> {
        let generator = call_python(|py| {
            Ok(self.0.bind(py).call_method1("run_shards", (job, shard_count))?.try_iter()?.unbind())
        })?;
        let get_next = || {
            call_python(|py| {
                generator.bind(py).clone().next().map(|item| item?.extract()).transpose()
            })
        };
        let result = std::iter::from_fn(|| get_next().transpose())
            .try_for_each(|shard_result| report(shard_result?));
        // Closing the generator cancels the shards that are still running.
        result.and(call_python(|py| generator.call_method0(py, "close").map(drop)))
    }
}

/// Computes one shard of a serialised job, on a cluster's worker.
#[pyfunction]
pub(crate) fn run_shard<'py>(
    py: Python<'py>,
    job: &[u8],
    shard_index: usize,
) -> PyResult<Bound<'py, PyBytes>> {
    let result = py.detach(|| trimtab::work(job, shard_index)).map_err(to_exception)?;
    Ok(PyBytes::new(py, &result))
}
