"""The Lyapunov and Riccati equations, with SciPy's names and signatures."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from .._errors import AccuracyWarning, InputError, build_input_error

Matrix = NDArray[Any]


def solve_continuous_are(
    a: ArrayLike,
    b: ArrayLike,
    q: ArrayLike,
    r: ArrayLike,
    e: ArrayLike | None = None,
    s: ArrayLike | None = None,
    balanced: bool = True,
) -> Matrix:
    """Return the stabilising X of `AᴴXE + EᴴXA − (EᴴXB + S)R⁻¹(BᴴXE + Sᴴ) + Q = 0`.

    Raises `NoSolutionError`, a `LinAlgError` that names the mode, if there is none. Warns if the
    relative residual is above 1e-10. `balanced` is ignored: balancing is applied when needed.
    """
    return _solve_equation(_core.solve_riccati, False, a, b, q, r, e, s)


def solve_discrete_are(
    a: ArrayLike,
    b: ArrayLike,
    q: ArrayLike,
    r: ArrayLike,
    e: ArrayLike | None = None,
    s: ArrayLike | None = None,
    balanced: bool = True,
) -> Matrix:
    """Return the stabilising X of `AᴴXA − EᴴXE − (AᴴXB + S)(R + BᴴXB)⁻¹(BᴴXA + Sᴴ) + Q = 0`.

    R may be singular. Otherwise it is like `solve_continuous_are`.
    """
    return _solve_equation(_core.solve_riccati, True, a, b, q, r, e, s)


def solve_continuous_lyapunov(a: ArrayLike, q: ArrayLike) -> Matrix:
    """Return the X of `AX + XAᴴ = Q`. A need not be stable, nor Q symmetric.

    Raises `NoSolutionError` if the equation is singular. Warns if the relative residual is above
    1e-10.
    """
    return _solve_equation(_core.solve_lyapunov, False, a, q)


def solve_discrete_lyapunov(a: ArrayLike, q: ArrayLike, method: str | None = None) -> Matrix:
    """Return the X of `AXAᴴ − X + Q = 0`, like `solve_continuous_lyapunov`.

    Each `method` of SciPy's, "direct" or "bilinear", gives the same solution.
    """
    if method is not None and str(method).lower() not in ("direct", "bilinear"):
        raise build_input_error(
            f"`method` is {method!r}", 'give "direct" or "bilinear", or omit it'
        )
    return _solve_equation(_core.solve_lyapunov, True, a, q)


def _solve_equation(
    solver: Callable[..., tuple[Matrix, str | None]], is_discrete: bool, *arguments: Any
) -> Matrix:
    try:
        x, warning = solver(is_discrete, *arguments)
    except TypeError:
        x, warning = _convert_and_solve(solver, is_discrete, arguments)
    if warning:
        warnings.warn(warning, AccuracyWarning, stacklevel=3)
    return x


def _convert_and_solve(
    solver: Callable[..., Any], is_discrete: bool, arguments: Any
) -> tuple[Matrix, str | None]:
    """Call `solver` on `arguments` that are not all two-dimensional arrays of float64."""
    matrices = [
        None if entry is None else np.atleast_2d(_to_dense_array(entry)) for entry in arguments
    ]
    present = [matrix for matrix in matrices if matrix is not None]
    if any(matrix.ndim > 2 for matrix in present):
        raise build_input_error(
            "a matrix has more than two dimensions", "solve a stack one at a time"
        )
    if not any(matrix.imag.any() for matrix in present):
        x, warning = solver(is_discrete, *(m if m is None else np.array(m.real) for m in matrices))
        return x.astype(np.result_type(*present)), warning
    # These real blocks multiply as the complex matrices do, and transpose as their adjoints.
    blocks = (m if m is None else np.block([[m.real, -m.imag], [m.imag, m.real]]) for m in matrices)
    x, warning = solver(is_discrete, *blocks)
    n = len(x) // 2
    return (x[:n, :n] + x[n:, n:]) / 2 + 0.5j * (x[n:, :n] - x[:n, n:]), warning


def _to_dense_array(value: Any) -> Matrix:
    """A dense array of real or complex doubles."""
    try:
        array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
        return array.astype(complex if array.dtype.kind == "c" else float)
    except (TypeError, ValueError) as error:
        raise InputError(f"a matrix must be numbers, in rows of one length: {error}") from error


def to_real_matrix(name: str, value: Any) -> Matrix:
    """A real matrix. A flat array is a column."""
    array = _to_dense_array(value)
    if array.ndim > 2 or array.imag.any():
        raise build_input_error(
            f"`{name}` is not a real matrix", "give real numbers, in up to two dimensions"
        )
    return np.array(array.real if array.ndim == 2 else array.real.reshape(-1, 1))
