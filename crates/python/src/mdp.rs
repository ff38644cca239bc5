//! The compiled part of `trimtab.MDP`.

use std::path::PathBuf;

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;
use trimtab::Monitor;
use trimtab::mdp::methods::CsrMatrix;
use trimtab::mdp::{self, Settings, ToyText, TransitionSource};

use crate::arrays::{NamedEntries, to_arrays};
use crate::convert::{Object, read_settings, to_exception, to_python};
use crate::monitor::{run_inline, run_on_worker};

/// Transition probabilities that are not a dense array, as Python passes them in.
#[derive(FromPyObject)]
enum TransitionArgument<'py> {
    File(PathBuf),
    Sparse(ScipyCsr<'py>),
    ToyText(ToyText),
}

/// The column count, `indptr`, `indices` and `data` of a CSR matrix that has passed SciPy's format check.
#[derive(FromPyObject)]
struct ScipyCsr<'py>(
    usize,
    PyReadonlyArray1<'py, i64>,
    PyReadonlyArray1<'py, i64>,
    PyReadonlyArray1<'py, f64>,
);

impl ScipyCsr<'_> {
    fn to_matrix(&self) -> PyResult<CsrMatrix> {
        let Self(column_count, row_offsets, columns, values) = self;
        Ok(CsrMatrix::from_parts(
            *column_count,
            row_offsets.as_slice()?,
            columns.as_slice()?,
            values.as_slice()?,
        ))
    }
}

/// A validated finite Markov decision process.
#[pyclass(frozen, module = "trimtab._core")]
pub(crate) struct Process(pub(crate) mdp::Process);

#[pymethods]
impl Process {
    /// Without a `source`, the transitions are among the `entries`.
    #[new]
    fn new(
        py: Python,
        source: Option<TransitionArgument>,
        entries: NamedEntries,
    ) -> PyResult<Self> {
        let arrays = to_arrays("the process", entries);
        let source = match source {
            Some(TransitionArgument::File(path)) => {
                let process = py.detach(|| mdp::Process::open(path, &arrays));
                return process.map(Self).map_err(to_exception);
            }
            Some(TransitionArgument::Sparse(csr)) => TransitionSource::Sparse(csr.to_matrix()?),
            Some(TransitionArgument::ToyText(table)) => TransitionSource::ToyText(table),
            None => TransitionSource::Arrays,
        };
        py.detach(|| mdp::Process::new(source, &arrays)).map(Self).map_err(to_exception)
    }

    /// Returns whether `path` names a finite process, and not a scenario.
    #[staticmethod]
    fn is_process_file(path: PathBuf) -> bool {
        mdp::Process::is_process_file(&path)
    }

    /// The numbers of states and of actions.
    #[getter]
    fn shape(&self) -> (usize, usize) {
        (self.0.state_count, self.0.mdp.action_count())
    }

    /// Returns the solution, as a dictionary and as text.
    fn solve<'py>(
        &self,
        settings: &Object<'py>,
        display: &Object,
    ) -> PyResult<(Object<'py>, String)> {
        let py = settings.py();
        let settings: Settings = read_settings(settings)?;
        let solve = |monitor: &dyn Monitor| self.0.solve(&settings, monitor);
        // With `threads`, the solver runs inside a thread pool, so it never polls on the calling thread.
        let mut solution = match settings.threads {
            None => run_inline(display, solve),
            Some(_) => run_on_worker(display, solve),
        }?;
        // These two may have millions of entries, so they become arrays without becoming lists first.
        let values = std::mem::take(&mut solution.values);
        let policy: Vec<_> = solution.policy.drain(..).map(|action| action as i64).collect();
        let data = to_python(py, &solution)?;
        data.set_item("values", values.into_pyarray(py))?;
        data.set_item("policy", policy.into_pyarray(py))?;
        Ok((data, solution.summary()))
    }
}
