"""Train a policy, add an adaptive inner loop, and evaluate the controller under faults.

>>> import trimtab
>>> results = trimtab.run("landing")  # doctest: +SKIP
>>> thrusts = results.controllers["adaptive"].step([0.0] * 12)  # doctest: +SKIP

`trimtab.gym` has every scenario as a Gymnasium environment, and `trimtab.sb3` as a
Stable-Baselines3 `VecEnv`. `trimtab.linear` has the matrix equations and linear designs.
"""

from importlib import import_module
from types import ModuleType

from ._controller import Controller, ExportReport, ReplayResult
from ._core import VERSION as __version__
from ._core import builtins
from ._errors import ComputationError, InputError, ScenarioError, TrimtabError, WriteError
from ._explore import Exploration, explore
from ._identify import FittedParameters, Identified, fit, identify
from ._jobs import adapt, compare, fly, run, sweep, train
from ._mdp import MDP, Solution
from ._planning import ForwardModel, Planner, learn_model
from ._results import Check, Comparison, Episode, Records, Results, Study, Sweep, Trained
from ._scenario import Scenario
from ._settings import TrainingSettings
from ._study import study
from ._symbols import array

__all__ = [
    "MDP",
    "Check",
    "Comparison",
    "ComputationError",
    "Controller",
    "Episode",
    "Exploration",
    "ExportReport",
    "FittedParameters",
    "ForwardModel",
    "Identified",
    "InputError",
    "Planner",
    "Records",
    "ReplayResult",
    "Results",
    "Scenario",
    "ScenarioError",
    "Solution",
    "Study",
    "Sweep",
    "Trained",
    "TrainingSettings",
    "TrimtabError",
    "WriteError",
    "__version__",
    "adapt",
    "array",
    "builtins",
    "compare",
    "explore",
    "fit",
    "fly",
    "identify",
    "learn_model",
    "run",
    "study",
    "sweep",
    "train",
]


def __getattr__(name: str) -> ModuleType:
    """Import a submodule on first use, since its dependencies are slow to import."""
    if name in ("gym", "linear", "sb3"):
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
