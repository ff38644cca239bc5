"""A model of python-control or SciPy, as the keys of a scenario."""

import math
import re
from typing import Any

import numpy as np

from ._errors import build_input_error


def is_model(dynamics: Any) -> bool:
    """Whether `dynamics` is a linear model. python-control's models are also callable."""
    return hasattr(dynamics, "to_ss") or all(hasattr(dynamics, name) for name in [*"ABCD", "dt"])


def _to_state_space(model: Any) -> Any:
    return model if hasattr(model, "A") else model.to_ss()


def get_entries(model: Any) -> dict[str, Any]:
    """The model as the keys of a file of matrices. Labels such as `x[0]` are omitted."""
    model = _to_state_space(model)
    # True stands for an unknown period, which a file writes as −1.
    period = -1.0 if model.dt is True else float(model.dt or 0)
    entries = {name: getattr(model, name) for name in "ABCD"} | {"dt": period}
    for kind in ("state", "input", "output"):
        labels = getattr(model, f"{kind}_labels", [])
        if not all(re.fullmatch(r"[xuy]\[\d+\]", label) for label in labels):
            entries[f"{kind}s"] = _list_signal_names(model, f"{kind}_labels", kind, len(labels))
    return entries


def expand_model(sections: dict[str, Any]) -> None:
    """Replace the model in `plant.dynamics` by matrices, states and measurements."""
    plant = sections["plant"]
    model = _to_state_space(plant.pop("dynamics"))
    a, b, c, d = (np.atleast_2d(getattr(model, name)) for name in "ABCD")
    if any(np.iscomplexobj(matrix) for matrix in (a, b, c)):
        raise build_input_error("the model has complex matrices", "give a real realisation")
    plant["A"], plant["B"] = a.tolist(), b.tolist()

    _apply_sampling_time(sections, model.dt)

    plant.setdefault(
        "states", {name: {} for name in _list_signal_names(model, "state_labels", "x", len(a))}
    )
    _check_order(plant["states"], getattr(model, "state_labels", []))
    _check_order(plant.get("inputs", {}), getattr(model, "input_labels", []))
    if "measurements" in plant or len(plant["states"]) != len(a):
        return
    if d.any():
        help_text = (
            "list `measurements` that do not depend on the input, or pass it through a state"
        )
        raise build_input_error("the model has feedthrough: D is not zero", help_text)
    if not np.array_equal(c, np.eye(len(a))):
        names = _list_signal_names(model, "output_labels", "y", len(c))
        plant["measurements"] = {
            name: _build_measurement(row) for name, row in zip(names, c, strict=True)
        }


def _apply_sampling_time(sections: dict[str, Any], dt: Any) -> None:
    """`dt` is None or 0 for a continuous model, and the period or True for a discrete one."""
    if sections["plant"].setdefault("discrete", bool(dt)) != bool(dt):
        raise build_input_error("`discrete` contradicts the model's sampling time", "omit it")
    if dt and dt is not True:
        period = sections.setdefault("task", {}).setdefault("period", float(dt))
        if isinstance(period, str) or not math.isclose(period, dt):
            message = f"the model is sampled every {dt} s, and the task every {period} s"
            raise build_input_error(
                message, "omit the task's `period`, or give the continuous model"
            )


def _list_signal_names(model: Any, attribute: str, prefix: str, count: int) -> list[str]:
    """The labels in `attribute`, with `x[0]` written as `x0`; by default `prefix` and an index."""
    numbered = [f"{prefix}{index}" for index in range(count)]
    return [re.sub(r"\[(\d+)\]", r"\1", name) for name in getattr(model, attribute, numbered)]


def _check_order(names: dict[str, Any], labels: list[str]) -> None:
    if set(names) == set(labels) and list(names) != labels:
        message = f"the scenario lists {', '.join(names)}, and the model {', '.join(labels)}"
        raise build_input_error(message, "list them in the model's order")


def _build_measurement(row: Any) -> Any:
    return lambda x, u, p: row @ x
