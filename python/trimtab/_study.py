"""Evaluation of given controllers, on a scenario or in external simulators."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

from . import _core
from ._controller import Controller
from ._convert import Path, pack_arguments
from ._errors import build_input_error
from ._jobs import create_adapter, load_controller
from ._planning import Planner
from ._progress import open_display
from ._results import Study
from ._scenario import ScenarioLike, compile_scenario, is_scenario_like

if TYPE_CHECKING:
    from ._jobs import Simulator


def study(
    cases: Mapping[str, Simulator] | Simulator | ScenarioLike,
    controllers: Mapping[str, Controller | Planner | Path] | Controller | Planner,
    *,
    judge: ScenarioLike | None = None,
    faults: ScenarioLike | None = None,
    case: str | int | None = None,
    episodes: int | None = None,
    out: Path | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> Study:
    """Evaluate each controller on the same `episodes` (100 by default) of each case.

    The verdict is about the last controller.

    cases: a scenario, which need not be the one that the controllers were designed on, or external
        simulators.
    judge: a scenario whose task decides success in simulators, instead of `info["is_success"]`.
    faults: a scenario whose actuator and sensor faults are injected around each simulator.
    case: evaluate only this case of the scenario or of `faults`.
    out: the directory for `results.json` and `report.html`. By default nothing is written.
    """
    named = _name_controllers(controllers)
    arguments = pack_arguments(case=case, episodes=episodes, out=out, seed=seed, threads=threads)
    with open_display(progress) as display:
        if _is_scenario(cases):
            if judge is not None or faults is not None:
                message = "`judge` and `faults` apply only to external simulators"
                raise build_input_error(message, "omit them: a scenario has its own task and cases")
            scenario = compile_scenario(cast("ScenarioLike", cases))
            return Study(*_core.study_scenario(scenario, named, arguments, display))
        if isinstance(cases, Mapping):
            adapters = [(str(name), create_adapter(env)) for name, env in cases.items()]
        else:
            adapter = create_adapter(cases)
            adapters = [(adapter.name, adapter)]
        judge_scenario = None if judge is None else compile_scenario(judge)
        fault_scenario = None if faults is None else compile_scenario(faults)
        return Study(
            *_core.study_external(
                adapters, named, judge_scenario, fault_scenario, arguments, display
            )
        )


def _is_scenario(cases: object) -> bool:
    """Tell a scenario, which may be a mapping of sections, from a mapping of simulators."""
    if isinstance(cases, Mapping):
        return any(isinstance(cases.get(key), Mapping | str) for key in ("include", "plant"))
    return is_scenario_like(cases)


def _name_controllers(
    controllers: Mapping[str, Controller | Planner | Path] | Controller | Planner,
) -> list[tuple[str, _core.Controller | _core.Planner]]:
    if isinstance(controllers, Planner):
        controllers = {"planner": controllers}
    elif not isinstance(controllers, Mapping):
        controllers = {load_controller(controllers).description["name"]: controllers}
    return [
        (str(name), source._planner if isinstance(source, Planner) else load_controller(source))
        for name, source in controllers.items()
    ]
