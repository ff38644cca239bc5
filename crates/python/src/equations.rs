//! Lyapunov and Riccati equations, in SciPy's conventions.

use pyo3::import_exception;
use pyo3::prelude::*;
use trimtab::linear::algebra::{self, Error as LinearError, Lqr, Matrix, Time};
use trimtab::linear::build_accuracy_warning;

use crate::arrays::{MatrixArgument, MatrixResult, to_matrix, to_numpy};
use crate::convert::to_exception;
use crate::monitor::run_silently;

import_exception!(trimtab._errors, NoSolutionError);

/// With fewer states, the solution takes less time than it may take to reacquire the GIL.
const MIN_STATES_TO_RELEASE_GIL: usize = 32;
/// With fewer states, the solution is too quick for Ctrl-C to need a separate thread.
const MIN_STATES_TO_DETACH: usize = 200;

/// The solution `X`, and a warning about its accuracy.
type Solution<'py> = (MatrixResult<'py>, Option<String>);

fn run_solver<'py>(
    py: Python<'py>,
    state_count: usize,
    solve: impl FnOnce() -> Result<(Matrix, Option<String>), LinearError> + Send + 'static,
) -> PyResult<Solution<'py>> {
    let result = match state_count {
        ..MIN_STATES_TO_RELEASE_GIL => solve(),
        MIN_STATES_TO_RELEASE_GIL..MIN_STATES_TO_DETACH => py.detach(solve),
        _ => run_silently(py, |_| Ok(solve()))?,
    };
    match result {
        Ok((x, warning)) => Ok((to_numpy(py, &x), warning)),
        Err(
            error @ (LinearError::Shape { .. }
            | LinearError::NotFinite(_)
            | LinearError::Property { .. }),
        ) => Err(to_exception(error.into())),
        Err(error) => {
            Err(NoSolutionError::new_err(to_exception(error.into()).value(py).to_string()))
        }
    }
}

fn to_time_domain(is_discrete: bool) -> Time {
    if is_discrete { Time::Discrete } else { Time::Continuous }
}

/// Solves `AXAᵀ − X + Q = 0`, or `AX + XAᵀ = Q`.
#[pyfunction]
pub(crate) fn solve_lyapunov<'py>(
    py: Python<'py>,
    is_discrete: bool,
    a: MatrixArgument,
    q: MatrixArgument,
) -> PyResult<Solution<'py>> {
    let a = to_matrix(&a);
    let mut q = to_matrix(&q);
    // The library's continuous equation has `Q` on its left side.
    if !is_discrete {
        q *= -1.0;
    }
    run_solver(py, a.nrows(), move || {
        let solution = algebra::solve_lyapunov(to_time_domain(is_discrete), &a, &q)?;
        Ok((solution.x, build_accuracy_warning(solution.residual, true)))
    })
}

/// Solves an algebraic Riccati equation, with the descriptor matrix `e` and the cross term `s`.
#[pyfunction]
pub(crate) fn solve_riccati<'py>(
    is_discrete: bool,
    a: MatrixArgument<'py>,
    b: MatrixArgument,
    q: MatrixArgument,
    r: MatrixArgument,
    e: Option<MatrixArgument>,
    s: Option<MatrixArgument>,
) -> PyResult<Solution<'py>> {
    let time = to_time_domain(is_discrete);
    let problem = Lqr {
        s: s.as_ref().map(to_matrix),
        ..Lqr::new(time, to_matrix(&a), to_matrix(&b), to_matrix(&q), to_matrix(&r))
    };
    let e = e.as_ref().map(to_matrix);
    run_solver(a.py(), problem.a.nrows(), move || {
        let solution = e.map_or_else(|| problem.solve(), |e| problem.solve_descriptor(&e))?;
        Ok((solution.x, build_accuracy_warning(solution.residual, solution.is_stabilising)))
    })
}
