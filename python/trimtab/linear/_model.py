"""Conversion of a plant in any form to the extension module's `Model`."""

import os
from collections.abc import Mapping
from typing import Any

from .. import _core, _state_space
from .._answer import Answer, get_fields
from .._errors import InputError, build_input_error
from .._scenario import Scenario, compile_scenario
from ._entries import OnlineEntries, RegulatorEntries
from ._solvers import to_real_matrix

# Every function accepts all of these. Rust rejects those that the function would not use.
KEYWORDS = {"Q", "R", *RegulatorEntries.__annotations__, *OnlineEntries.__annotations__}
LOWER_CASE_KEYWORDS = {key.lower(): key for key in "QRVW"}
SIGNAL_KEYS = ("states", "inputs", "outputs")


def build_model(plant: Any, entries: Mapping[str, Any], **matrices: Any) -> _core.Model:
    """The model of `plant`, overridden by those `entries` and `matrices` that are not None."""
    overrides = {key: value for key, value in matrices.items() if value is not None}
    for keyword, value in entries.items():
        if keyword not in KEYWORDS:
            raise TypeError(f"got an unexpected keyword argument {keyword!r}")
        key = LOWER_CASE_KEYWORDS.get(keyword, keyword)
        if value is not None:
            if key in overrides:
                raise TypeError(f"got multiple values for argument {key!r}")
            overrides[key] = value
    return _core.Model(
        _convert_plant(plant, overrides),
        [(key, _convert_value(key, value)) for key, value in overrides.items()],
    )


def _convert_plant(plant: Any, overrides: Mapping[str, Any]) -> Any:
    """A path, a scenario, or a list of named entries."""
    if isinstance(plant, str | os.PathLike):
        return plant
    has_sections = isinstance(plant, Mapping) and bool(plant.keys() & {"plant", "include"})
    if isinstance(plant, Scenario) or (has_sections and not plant.keys() & {"A", "a"}):
        return compile_scenario(plant)
    return [
        (str(key), _convert_entry(str(key), value))
        for key, value in _read_entries(plant, overrides).items()
        if value is not None and not str(key).startswith("_")
    ]


def _read_entries(plant: Any, overrides: Mapping[str, Any]) -> Mapping[Any, Any]:
    if isinstance(plant, Mapping):
        return plant
    if isinstance(plant, Answer):
        return get_fields(plant)
    if isinstance(plant, tuple) and 2 <= len(plant) <= 4:
        return dict(zip("ABCD", plant, strict=False))
    if _state_space.is_model(plant):
        entries = _state_space.get_entries(plant)
        time = "discrete" if entries["dt"] else "continuous"
        if overrides.keys() & {"dt", "Ts"} or str(overrides.get("time", time)).lower() != time:
            help_text = "to discretise a continuous model, give `sample`"
            raise build_input_error(f"the model is {time}", help_text)
        return entries | {"time": time}
    help_text = "give a tuple (A, B), a dictionary, a file, a linear model or a scenario"
    raise build_input_error(f"a {type(plant).__name__} is not a plant", help_text)


def _convert_entry(key: str, value: Any) -> Any:
    """One entry of a plant. A value that is not a matrix becomes a tuple that holds the reason."""
    if key.lower() in SIGNAL_KEYS and isinstance(value, list | tuple):
        signals = [{"name": item} if isinstance(item, str) else item for item in value]
        if all(isinstance(signal, Mapping) and "name" in signal for signal in signals):
            return [
                (signal["name"], signal.get("unit", ""), signal.get("angle", False))
                for signal in signals
            ]
    try:
        return _convert_value(key, value)
    except InputError as error:
        return (f"cannot be used: {str(error).splitlines()[0]}",)


def _convert_value(key: str, value: Any) -> Any:
    if key.lower() == "time":
        return str(value)
    # python-control's True, for an unspecified period, is −1 in a file.
    if key in ("dt", "Ts") and value is True:
        value = -1
    return to_real_matrix(key, list(value) if key == "edges" else value)
