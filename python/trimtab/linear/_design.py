"""Design and analysis for a plant in any form."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import ArrayLike

from .. import _state_space
from .._answer import Answer, build_answer
from .._convert import Path, pack_arguments, to_builtin
from .._progress import open_display
from .._scenario import Scenario
from ._entries import (
    FilterEntries,
    LyapunovEntries,
    PlantEntries,
    RegulatorEntries,
    StructureEntries,
)
from ._model import build_model
from ._results import Analysis, Filter, Gramian, Regulator, StableGains
from ._search import ModelFreeMethod

if TYPE_CHECKING:
    from typing_extensions import Unpack

ModelBasedMethod = Literal[
    "riccati",
    "gradient",
    "natural",
    "quasi-newton",
    "gradient-flow",
    "natural-flow",
    "quasi-newton-flow",
]


def lqr(
    plant: Any,
    Q: ArrayLike | None = None,
    R: ArrayLike | None = None,
    N: ArrayLike | None = None,
    *,
    method: ModelBasedMethod | ModelFreeMethod | None = None,
    step: Literal["line-search", "bound", "polyak"] | None = None,
    output_feedback: bool | None = None,
    starts: int | None = None,
    escape: bool | None = None,
    iterations: int | None = None,
    tolerance: float | None = None,
    rollouts: float | None = None,
    seed: int | None = None,
    threads: int | None = None,
    save: Path | None = None,
    report: Path | None = None,
    progress: bool = True,
    **entries: Unpack[RegulatorEntries],
) -> Regulator:
    """Design the gain that minimises the total of `xᵀQx + uᵀRu + 2xᵀNu`.

    plant: a tuple `(A, B)` or `(A, B, C)`, a dictionary or a file of matrices, a model of
        python-control or SciPy, or a scenario, which is linearised.
    Q, R: matrices, their diagonals, or scalars; by default the plant's, or the identity.
    N: the cross term, which may also be given as `S`.
    entries: any other key of a file, such as `time="discrete"`, `K0`, `pattern` or `edges`. A key
        that the design would not use is an error.
    method: "riccati"; "gradient", "natural" or "quasi-newton", each also with the suffix "-flow";
        "one-point" or "two-point", each also with the suffix "-natural".
    save, report: the paths of a controller file and of an HTML report to write.
    progress: whether to show the progress of a long computation on standard error.

    The other arguments are the options of `trimtab lqr`.
    """
    settings = pack_arguments(
        method=method,
        step=step,
        output_feedback=output_feedback,
        starts=starts,
        escape=escape,
        iterations=iterations,
        tolerance=tolerance,
        rollouts=rollouts,
        seed=seed,
        threads=threads,
    )
    model = build_model(plant, entries, Q=Q, R=R, N=N)
    with open_display(progress) as display:
        data, summary, file = model.design_lqr(settings, save, report, display)
    return build_answer(Regulator, data | {"_file": file}, summary)


def gains(
    plant: Any,
    *,
    window: Sequence[Sequence[float]] | None = None,
    report: Path | None = None,
    **entries: Unpack[StructureEntries],
) -> StableGains:
    """Find every stabilising value of one gain `k`, or of two, in `u = −ky`.

    window: for two gains, the `(low, high)` of each to search.

    The other arguments are those of `lqr`.
    """
    data, summary = build_model(plant, entries).find_stable_gains(to_builtin(window), report)
    return build_answer(StableGains, data, summary)


def kalman(
    plant: Any,
    W: ArrayLike | None = None,
    V: ArrayLike | None = None,
    **entries: Unpack[FilterEntries],
) -> Filter:
    """Design the steady-state Kalman filter for process noise `W` and measurement noise `V`.

    With `G`, the process noise enters as `Gw`. `QN` and `RN` are python-control's names: `QN`
    enters through `G`, or else through `B`. The other arguments are those of `lqr`.
    """
    return build_answer(Filter, build_model(plant, entries, W=W, V=V).design_kalman())


def lyapunov(A: Any, Q: ArrayLike | None = None, **entries: Unpack[LyapunovEntries]) -> Gramian:
    """Solve `AX + XAᵀ + Q = 0`, or `AXAᵀ − X + Q = 0`.

    `A` may also be a dictionary, a file, a linear model or a scenario. The `entries` include `time`
    and `sample`, as for `lqr`.
    """
    is_plant = isinstance(A, Mapping | str | os.PathLike | Scenario | Answer)
    plant = A if is_plant or _state_space.is_model(A) else {"A": A}
    return build_answer(Gramian, build_model(plant, entries, Q=Q).solve_lyapunov())


def analyse(plant: Any, **entries: Unpack[PlantEntries]) -> Analysis:
    """Compute a plant's poles, and test whether it is stable, stabilisable and detectable.

    With `sample=seconds`, the result's `A` and `B` are those of the discretised plant.
    """
    return build_answer(Analysis, build_model(plant, entries).analyse())
