"""Markov parameters (impulse responses) from data, without a state-space realisation."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core, _logs
from .._answer import FloatArray
from .._convert import to_builtin
from .._errors import AccuracyWarning
from ._solvers import to_real_matrix


def markov(
    log: Any, count: int, *, nuclear: float | None = None, from_rest: bool = True
) -> FloatArray:
    """Fit `D, CB, CAB, …` by least squares. The result is `count` × outputs × inputs.

    log: a tuple `(u, y)` with a row for each time step, or a list of such tuples.
    nuclear: λ, to add λ times the nuclear norm of the Hankel matrix of all but `D`. `count` must
        then be even.
    from_rest: whether the inputs before each experiment were zero. If not, its first rows are
        excluded.
    """
    experiments = _logs.convert_experiments(log)
    stacked = _core.fit_markov_parameters(experiments, to_builtin(count), nuclear, from_rest)
    return np.reshape(stacked, (count, -1, stacked.shape[1])).transpose(0, 2, 1)


def hankel_regression(
    U: ArrayLike, y: ArrayLike, lam: float, *, inputs: int = 1, tolerance: float | None = None
) -> tuple[FloatArray, float]:
    """Minimise `½‖Uh − y‖² + λ‖Hankel(h)‖∗`. Return `h` and the minimum.

    `U` has a column for each of an odd number of lags and each input, and `y` one for each output.
    """
    regressors = to_real_matrix("U", U)
    outputs = to_real_matrix("y", np.reshape(y, (len(np.asarray(y)), -1)))
    h, minimum, converged = _core.solve_hankel_regression(
        regressors, outputs, lam, inputs, tolerance
    )
    if not converged:
        warnings.warn("the regression did not reach `tolerance`", AccuracyWarning, stacklevel=2)
    return h.reshape(-1, *np.shape(y)[1:]), minimum
