"""Online control with the gradient perturbation controller (`gpc`), and its regret."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _logs
from .._answer import build_answer, show_notes
from .._controller import Controller
from .._convert import Path, pack_arguments
from .._progress import open_display
from .._records import Interval
from ._entries import OnlineEntries
from ._model import build_model
from ._results import Regret

if TYPE_CHECKING:
    from typing_extensions import Unpack


def gpc(
    plant: Any,
    Q: ArrayLike | None = None,
    R: ArrayLike | None = None,
    *,
    cost: str | None = None,
    limits: ArrayLike | None = None,
    horizon: int | None = None,
    memory: int | None = None,
    step: float | None = None,
    radius: float | None = None,
    **entries: Unpack[OnlineEntries],
) -> Controller:
    """Design a gradient perturbation controller: the LQR plus a learned disturbance response.

    plant, Q, R, entries: as for `lqr`. The plant must be discrete, or be given a `sample` period.
    cost: a convex formula in `x1`, …, `u1`, … and `t`; by default the quadratic cost.
    limits: `(low, high)`, or such a pair for each input.
    horizon: the number of past disturbances that the input depends on.
    memory: the number of past steps that the gradient is propagated through.
    step: the constant D in the learning rate `D/√(Σ‖∇‖²)`; 0.2 by default.
    radius: the bound on the norm of the disturbance response.

    By default, `horizon`, `memory` and `radius` follow from the slowest pole.
    """
    settings = pack_arguments(
        cost=cost,
        limits=_convert_limits(limits),
        horizon=horizon,
        memory=memory,
        step=step,
        radius=radius,
    )
    file, notes = build_model(plant, entries, Q=Q, R=R).design_gpc(settings)
    show_notes(notes)
    return Controller(file)


def regret(
    plant: Any,
    Q: ArrayLike | None = None,
    R: ArrayLike | None = None,
    *,
    cost: str | None = None,
    limits: ArrayLike | None = None,
    horizon: int | None = None,
    memory: int | None = None,
    step: float | None = None,
    radius: float | None = None,
    disturbance: str | Sequence[str] = (),
    size: ArrayLike = (),
    frequency: float | None = None,
    log: Any = None,
    columns: Sequence[str | int] = (),
    steps: float | None = None,
    rivals: str | Sequence[str] | None = None,
    seed: int | None = None,
    threads: int | None = None,
    save: Path | None = None,
    report: Path | None = None,
    progress: bool = True,
    **entries: Unpack[OnlineEntries],
) -> Regret:
    """Simulate `gpc` and its baselines under disturbances, and compute its regret against each.

    disturbance: "gaussian", "constant", "sinusoid", "switching", "walk" or "adversary"; or several.
    log: recorded disturbances: a file, a dictionary of columns, or an array with a row per step.
    rivals: the baselines, of "lqr", "h-infinity", "best-gain" and "best-response"; by default all.
    progress: whether to show progress on standard error.

    The other arguments are those of `gpc`, and the options of `trimtab regret`.
    """
    settings = pack_arguments(
        cost=cost,
        limits=_convert_limits(limits),
        horizon=horizon,
        memory=memory,
        step=step,
        radius=radius,
        disturbances=_logs.list_names(disturbance),
        size=np.ravel(size).astype(float),
        frequency=frequency,
        columns=_logs.list_names(columns, log),
        steps=steps,
        rivals=None if rivals is None else _logs.list_names(rivals),
        seed=seed,
        threads=threads,
    )
    model = build_model(plant, entries, Q=Q, R=R)
    with open_display(progress) as display:
        source = _logs.convert_log(log, "w")
        data, summary = model.compute_regret(settings, source, save, report, display)
    return build_answer(Regret, data, summary)


def _convert_limits(limits: ArrayLike | None) -> list[Interval] | None:
    if limits is None:
        return None
    return [{"min": low, "max": high} for low, high in np.reshape(limits, (-1, 2)).astype(float)]
