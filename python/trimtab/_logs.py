"""Conversion of logs, and of references to their columns, for the extension module."""

import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import build_input_error

# Columns by name or by number from 1. A string may hold several, separated by commas.
Columns = str | int | Sequence[str | int]


def to_sample_matrix(values: Any) -> NDArray[np.float64]:
    """A matrix with a row for each time step. A masked value becomes NaN."""
    return np.reshape(np.ma.asarray(values, dtype=float).filled(np.nan), (len(values), -1))


def list_names(columns: Columns, log: Any = None) -> list[str]:
    """The `columns` as strings. If `log` is a `DataFrame`, numbers are resolved to its labels."""
    keys = columns.split(",") if isinstance(columns, str) else np.ravel(np.array(columns, object))
    labels = [_format_label(key) for key in getattr(log, "columns", ())]
    return [
        labels[key - 1] if isinstance(key, int) and 0 < key <= len(labels) else str(key)
        for key in keys
    ]


def resolve_timing(time: str | int | None, episode: str | int | None, log: Any) -> dict[str, str]:
    """The names of the `time` and `episode` columns, where they are given."""
    columns = {"time": time, "episode": episode}
    return {
        key: list_names([column], log)[0] for key, column in columns.items() if column is not None
    }


def convert_log(log: Any, matrix_name: str | None = None) -> Any:
    """A path, or a list of named columns. With `matrix_name`, `log` may be one unnamed matrix."""
    if log is None or isinstance(log, str | os.PathLike):
        return log and os.fspath(log)
    if matrix_name and not (hasattr(log, "items") and any(isinstance(key, str) for key in log)):
        log = {matrix_name: log}
    if not hasattr(log, "items"):
        message = f"a {type(log).__name__} is not a log"
        raise build_input_error(message, "give a path, a DataFrame or (u, y)")
    if (index := getattr(log, "index", None)) is not None:
        name = index.name or ("time" if index.dtype.kind in "mM" else None)
        log = log.reset_index(names=name) if name and name not in log else log
    return [_convert_column(_format_label(key), values) for key, values in log.items()]


def convert_experiments(log: Any) -> list[tuple[NDArray[np.float64], NDArray[np.float64]]]:
    """The inputs and the outputs of each experiment, from `(u, y)` or from a list of such pairs."""
    try:
        pairs = [log] if isinstance(log, tuple) else log
        experiments = [(to_sample_matrix(u), to_sample_matrix(y)) for u, y in pairs]
    except (TypeError, ValueError) as error:
        help_text = "give (u, y), or a list of such pairs"
        raise build_input_error(f"cannot use the log: {error}", help_text) from None
    column_counts = {(u.shape[1], y.shape[1]) for u, y in experiments}
    if len(column_counts) != 1 or any(len(u) != len(y) for u, y in experiments):
        help_text = "give u and y a row for each time step, and each experiment the same columns"
        raise build_input_error("the shapes of u and y do not fit", help_text)
    return experiments


def _format_label(key: Any) -> str:
    return f"column {key}" if isinstance(key, int) else str(key)


def _convert_column(label: str, column: Any) -> tuple[str, NDArray[np.float64] | str]:
    """Dates and durations become seconds, with "(s)" in the label. Text becomes lines."""
    kind = getattr(getattr(column, "dtype", None), "kind", None)
    values = np.atleast_1d(np.asarray(column, "datetime64[ns]") if kind == "M" else column)
    if values.dtype.kind in "mM":
        valid = values[~np.isnat(values)]
        seconds = (values - (valid[0] if len(valid) else values)) / np.timedelta64(1, "s")
        return re.split(r"[(\[]", label)[0].strip() + " (s)", to_sample_matrix(seconds)
    try:
        return label, to_sample_matrix(values)
    except (TypeError, ValueError):
        return label, "\n".join(map(str, values))
