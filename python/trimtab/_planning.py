"""Model-based control: forward models, and sampling-based model-predictive control."""

from __future__ import annotations

import os
import pathlib
import warnings
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._controller import Controller
from ._convert import Path, pack_arguments
from ._errors import AccuracyWarning, build_input_error
from ._jobs import create_adapter, load_controller
from ._progress import open_display
from ._results import Record, Records
from ._scenario import ScenarioLike, compile_scenario

if TYPE_CHECKING:
    from ._jobs import Simulator


class ForwardModel(Records):
    """The result of `learn_model`.

    There is a record for each state, with the one-period prediction `error` on held-out steps, and
    the state's `change` over one period.
    """

    samples: int
    """The number of steps that the model was fitted to."""

    def __init__(self, file: bytes, fit: Record, source_paths: list[pathlib.Path]) -> None:
        self._file = Controller(file)
        self._source_paths = source_paths
        for warning in fit["warnings"]:
            warnings.warn(warning, AccuracyWarning, stacklevel=3)
        self.samples = fit["samples"]
        super().__init__(fit["errors"], f"A forward model from {self.samples} steps")

    def predict(self, x: ArrayLike, u: ArrayLike) -> NDArray[np.float32]:
        """Return the state one period after `x`, under the input `u`."""
        return self._file.step(np.append(x, u))

    def save(self, path: Path) -> None:
        """Write a file for `Planner` and for `trimtab plan --model`."""
        _core.reject_input_overwrite(path, self._source_paths)
        self._file.save(path)


def learn_model(
    scenario: ScenarioLike,
    source: Path | Simulator | None = None,
    *,
    log: Path | None = None,
    save: Path | None = None,
    samples: int | None = None,
    case: str | int | None = None,
    horizon: int | None = None,
    candidates: int | None = None,
    rounds: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> ForwardModel:
    """Learn a plant's next state. The scenario gives the signals and the task, not the dynamics.

    source: a CSV log, or a Gymnasium environment. By default it is a `case` of the scenario.
    log: a CSV log, instead of `source`.
    save: the file to write the model to.
    samples: the number of steps to simulate; 5,000 by default.
    horizon, candidates, rounds, threads: the settings of the `Planner` that chooses the inputs
        after the first fit.
    """
    if log is not None and source is not None:
        raise build_input_error("both `log` and `source` are given", "omit one of them")
    if isinstance(source, str | os.PathLike):
        log = source
        source = None
    sampling = pack_arguments(
        samples=samples, case=case, horizon=horizon, candidates=candidates, rounds=rounds
    )
    if log is not None and sampling:
        raise build_input_error(f"a log has no use for `{min(sampling)}`", "omit it")
    if source is not None and case is not None:
        raise build_input_error("an external simulator has no use for `case`", "omit it")
    plant = compile_scenario(scenario)
    adapter = None if source is None else create_adapter(source).adapt_to_controllers([], True)
    arguments = sampling | pack_arguments(log=log, save=save, seed=seed, threads=threads)
    with open_display(progress) as display:
        result = _core.learn_model(plant, adapter, arguments, display)
    return ForwardModel(*result)


class Planner:
    """Sampling-based model-predictive control, on `model` or else on the scenario's equations.

    horizon: the prediction horizon, in steps; 50 by default.
    candidates: the input sequences to sample in each round; 128 by default.
    rounds: the sampling rounds at each step; 3 by default.
    """

    def __init__(
        self,
        scenario: ScenarioLike,
        model: ForwardModel | Path | None = None,
        *,
        horizon: int | None = None,
        candidates: int | None = None,
        rounds: int | None = None,
        seed: int | None = None,
        threads: int | None = None,
    ) -> None:
        file = model._file if isinstance(model, ForwardModel) else model
        settings = pack_arguments(
            horizon=horizon, candidates=candidates, rounds=rounds, seed=seed, threads=threads
        )
        self._scenario = compile_scenario(scenario)
        self._planner = _core.Planner(
            self._scenario, None if file is None else load_controller(file), settings
        )

    def reset(self) -> None:
        """Discard the current plan. Call it at the start of each episode."""
        self._planner.reset()

    def step(self, y: ArrayLike) -> NDArray[np.float32]:
        """Return the inputs for the measurements `y`, in which a lost reading is NaN."""
        return np.array(self._planner.step(np.ravel(y).tolist()), dtype=np.float32)

    def trial(
        self, case: str | int | None = None, *, episodes: int | None = None, progress: bool = True
    ) -> Records:
        """Simulate `episodes` (20 by default) of a `case`. The record has `success` and `cost`."""
        arguments = pack_arguments(case=case, episodes=episodes)
        with open_display(progress) as display:
            record, text = self._planner.run_trial(self._scenario, arguments, display)
        return Records([record], text)
