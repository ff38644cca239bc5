"""Maximum-entropy exploration."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._answer import FloatArray
from ._controller import Controller
from ._convert import Path, pack_arguments
from ._errors import build_input_error
from ._jobs import create_adapter
from ._mdp import MDP
from ._progress import open_display
from ._records import GridAxis
from ._results import Record, Records, embed_page
from ._scenario import ScenarioLike, compile_scenario, is_scenario_like
from ._settings import Algorithm, TrainingSettings

if TYPE_CHECKING:
    from ._jobs import Simulator
    from ._simulation import EnvAdapter

Objective = Callable[[FloatArray], tuple[float, ArrayLike]]
Grid = Mapping[str | int, Sequence[float] | None] | Iterable[str | int]


class Exploration(Records):
    """The result of `explore`, with a record of the entropy and the objective for each epoch."""

    entropy: float
    """The entropy of the final mixture's occupancy, in nats."""
    random_entropy: float
    """The entropy of the random policy's occupancy, in nats."""
    axes: list[GridAxis]
    """The axes of the grid; empty for a finite process."""
    occupancy: FloatArray
    """The fraction of the time that the mixture spends in each cell, in the shape of the grid."""
    random_occupancy: FloatArray
    """The fraction of the time that the random policy spends in each cell."""
    weights: FloatArray
    """The probability of each of the `policies` in the mixture."""
    policies: list[Controller | list[int] | None]
    """Each is a controller, an action for each state, or None for the random policy."""
    report: pathlib.Path
    """The path of the HTML report."""
    log: pathlib.Path
    """The path of the CSV log of the mixture's episodes."""
    data: Record
    """The content of `exploration.json`."""

    def __init__(self, data: Record, text: str, report: pathlib.Path, log: pathlib.Path) -> None:
        super().__init__(data["epochs"], text)
        self.data = data
        self.report = report
        self.log = log
        self.axes = data["axes"]
        self.entropy = self.records[-1]["entropy"]
        self.random_entropy = self.records[-1]["random_entropy"]
        shape = [axis["bins"] for axis in self.axes] or [-1]
        self.occupancy = np.reshape(data["occupancy"], shape)
        self.random_occupancy = np.reshape(data["random_occupancy"], shape)
        self.weights = np.array([member["weight"] for member in data["mixture"]])
        self.policies = [
            Controller.load(report.parent / member["controller"])
            if "controller" in member
            else member.get("actions")
            for member in data["mixture"]
        ]
        self._page = report.read_text(encoding="utf-8")

    def _repr_html_(self) -> str:
        return embed_page(self._page)


def explore(
    task: ScenarioLike | MDP | Simulator,
    out: Path | None = None,
    *,
    grid: Grid | None = None,
    target: ArrayLike | Path | None = None,
    objective: str | Objective | None = None,
    epochs: int | None = None,
    samples: float | None = None,
    horizon: int | None = None,
    algorithm: Algorithm | None = None,
    steps: float | None = None,
    training: TrainingSettings | None = None,
    discount: float | None = None,
    start: ArrayLike | str | None = None,
    sampled: bool = False,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> Exploration:
    """Find a mixture of policies that maximises the entropy of the visited states.

    task: a scenario, an `MDP` or its file, or a Gymnasium `Env` or `VectorEnv`.
    grid: the signals of the grid's axes, each optionally with `(low, high)` or `(low, high, bins)`.
        A signal is a name, a formula, or the index of an observation.
    target: a distribution over the states or cells to match; or a file with it as `target`.
    objective: a formula in the occupancy `d` and the target `q`, to be summed; or a function of the
        flat occupancy that returns its value and its gradient. It should be concave.
    training: the keys of a scenario's `[training]` section, for each epoch.

    The other arguments are the options of `trimtab explore`.
    """
    if isinstance(task, str | os.PathLike) and _core.Process.is_process_file(task):
        task = MDP(task, discount=discount, start=start)
    elif discount is not None or start is not None:
        message = "`discount` and `start` apply only to the file of a finite process"
        raise build_input_error(message, "pass them to trimtab.MDP, or omit them")
    core_task: _core.Process | _core.Scenario | EnvAdapter
    if isinstance(task, MDP):
        core_task = task._process
    elif is_scenario_like(task):
        core_task = compile_scenario(task)
    else:
        core_task = _create_plant_adapter(task)
        horizon = _get_time_limit(task) if horizon is None else horizon
    arguments = pack_arguments(
        out=out,
        grid=_convert_grid(grid),
        epochs=epochs,
        samples=samples,
        horizon=horizon,
        algorithm=algorithm,
        steps=steps,
        training=training,
        sampled=sampled,
        seed=seed,
        threads=threads,
    )
    core_objective = _wrap_objective(objective) if callable(objective) else objective
    with open_display(progress) as display:
        result = _core.explore(
            core_task, core_objective, _convert_target(target), arguments, display
        )
    return Exploration(*result)


def _create_plant_adapter(env: Any) -> EnvAdapter:
    """The adapter of an environment whose wrappers change no signal."""
    adapter = create_adapter(env)
    if adapter.wrapper_steps:
        kind = adapter.wrapper_steps[0].kind
        raise build_input_error(
            f"`explore` needs the plant's raw signals, which {kind} changes",
            "remove the wrapper, or pass the environment to trimtab.gym.mark_as_plant",
        )
    return adapter


def _get_time_limit(env: Any) -> int | None:
    first_lane = getattr(env.unwrapped, "envs", [env])[0]
    return getattr(first_lane.spec, "max_episode_steps", None)


def _convert_target(target: Any) -> Any:
    """None, a path, or a flat list of weights."""
    if target is None or isinstance(target, str | os.PathLike):
        return target
    return np.ravel(target).astype(float).tolist()


def _convert_grid(grid: Grid | None) -> list[Record]:
    grid = [grid] if isinstance(grid, str | int) else grid or {}
    axes = grid if isinstance(grid, Mapping) else dict.fromkeys(grid)
    return [_convert_axis(signal, binning) for signal, binning in axes.items()]


def _convert_axis(signal: str | int, binning: Sequence[float] | None) -> Record:
    name = signal if isinstance(signal, str) else f"y{signal + 1}"
    if binning is None:
        return {"signal": name}
    if np.shape(binning) not in ((2,), (3,)):
        message = f"the axis `{name}` has {binning!r}"
        raise build_input_error(message, "give (low, high) or (low, high, bins)")
    low, high, *bins = binning
    bin_count = bins[0] if bins else None
    return pack_arguments(signal=name, range={"min": low, "max": high}, bins=bin_count)


def _wrap_objective(objective: Objective) -> Callable[[Any], tuple[float, list[float]]]:
    """`objective`, with its results converted to built-in types."""

    def evaluate(occupancy: Any) -> tuple[float, list[float]]:
        value, gradient = objective(occupancy)
        return float(value), np.ravel(gradient).tolist()

    return evaluate
