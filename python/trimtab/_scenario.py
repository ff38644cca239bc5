"""Scenarios from files, built-in names and dictionaries."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, TypeAlias, TypeGuard

from . import _core
from ._convert import Path, to_builtin
from ._errors import build_input_error
from ._progress import open_display
from ._results import Check


class Scenario:
    """A plant, its control task, and its uncertainty.

    `source` is the path of a TOML file, the name of a built-in scenario, or a dictionary with
    the sections of such a file. A dictionary may also have:

    - `plant.dynamics`: a function `f(x, u, p)` that returns each state's rate (its next value,
      if `plant.discrete` is true), or a linear model of python-control or SciPy;
    - a function `f(x, u, p)` in place of any formula in the states and inputs;
    - a list of names as `plant.states`.

    Functions are traced into formulas, so they run at native speed. `name` names the default
    output directory. By default it is the file's stem, or includes a hash of the dictionary.

    Raises `ScenarioError` for the first error.
    """

    def __init__(self, source: ScenarioLike, *, name: str | None = None) -> None:
        self._core: _core.Scenario
        if isinstance(source, Scenario):
            self._core = source._core
        elif isinstance(source, Mapping):
            self._core = _core.Scenario.from_table(name, _expand_sections(to_builtin(source)))
        elif isinstance(source, str | os.PathLike):
            self._core = _core.Scenario.load(source)
        else:
            help_text = "give a path, a built-in's name, or a dictionary with `plant` and `task`"
            raise build_input_error(f"a {type(source).__name__} is not a scenario", help_text)
        if name is not None and name != self.name:
            self._core = self._core.rename(name)

    @classmethod
    def parse(cls, text: str, *, name: str | None = None) -> Scenario:
        """Read the text of a TOML file."""
        return cls._from_core(_core.Scenario(name, text))

    @classmethod
    def _from_core(cls, core: _core.Scenario) -> Scenario:
        scenario = cls.__new__(cls)
        scenario._core = core
        return scenario

    @property
    def name(self) -> str:
        """The given name, or else the stem of the file's name."""
        return self._core.name

    @property
    def text(self) -> str:
        """The scenario as TOML that the command accepts, with traced functions as formulas."""
        return self._core.text

    @property
    def cases(self) -> list[str]:
        """The names of the cases, which are the rows of the report."""
        return self._core.cases

    def replace(self, changes: Mapping[str, Any]) -> Scenario:
        """Return a copy with new values for keys such as "training.steps" or "case.2.delay"."""
        for key, value in changes.items():
            if value is None or callable(value):
                help_text = "to remove a key or to trace a function, create a new Scenario"
                raise build_input_error(
                    f"`{key}` can only be replaced by a value or a formula", help_text
                )
        return self._from_core(self._core.replace(to_builtin(changes)))

    def check(self, *, progress: bool = True) -> Check:
        """Report warnings and infeasible requirements, without training."""
        with open_display(progress) as display:
            return Check(*self._core.check(display))

    def __repr__(self) -> str:
        return f"<Scenario {self.name}: {self._core.title}>"


ScenarioLike: TypeAlias = Scenario | Path | Mapping[str, Any]


def compile_scenario(scenario: ScenarioLike) -> _core.Scenario:
    return Scenario(scenario)._core


def is_scenario_like(value: Any) -> TypeGuard[ScenarioLike]:
    return isinstance(value, Scenario | str | os.PathLike | Mapping)


def _expand_sections(sections: dict[str, Any]) -> dict[str, Any]:
    """Replace the functions, models and lists of states in `sections` by the keys of a file."""
    from . import _state_space, _tracing

    plant = sections.get("plant")
    if isinstance(plant, dict):
        if isinstance(names := plant.get("states"), list):
            plant["states"] = {name: {} for name in names}
        if _state_space.is_model(plant.get("dynamics")):
            _state_space.expand_model(sections)
        # If these are not tables, the scenario parser reports the error.
        if all(isinstance(plant.get(key), dict) for key in ("states", "inputs")):
            _tracing.trace_functions(sections)
        else:
            plant.pop("dynamics", None)
    return sections
