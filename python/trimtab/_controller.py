"""Controllers: loading, import from other libraries, export and replay."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from . import _core, _logs, _networks, _scenario
from ._answer import Answer, FloatArray, build_answer
from ._convert import Path, to_builtin
from ._errors import ComputationError
from ._records import Difference

if TYPE_CHECKING:
    from collections.abc import Mapping

    from numpy.typing import ArrayLike, NDArray

    from ._scenario import ScenarioLike

    Limits = tuple[ArrayLike, ArrayLike] | Any
    Normaliser = Mapping[str, Any] | Path | Any

ActionScaling = Literal["raw", "scaled", "bounded"]

# The largest accepted difference between an imported network and its original.
IMPORT_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExportReport(Answer):
    """The result of `Controller.export`."""

    files: list[str]
    """The paths of the files that were written."""
    flash_bytes: int | None
    """The estimated size of the code and the constants on a Cortex-M4F. None for ONNX."""
    ram_bytes: int | None
    """The size of the state and the working memory. None for ONNX."""
    operations: int
    """The arithmetic operations in one step. An elementary function counts as one."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ReplayResult(Answer):
    """The result of `Controller.replay`."""

    steps: int
    """The number of rows of the log."""
    differing: int
    """The number of steps at which a logged command differs from the controller's."""
    first_difference: Difference | None
    largest_error: float | None
    """The largest difference of any command; None if the log has no commands."""
    statuses: dict[str, int]
    """The number of steps with each status."""
    notes: list[str]
    u: FloatArray
    """The controller's commands, with a row for each step."""
    status: NDArray[np.int64]
    """The status flags at each step."""
    estimates: dict[str, FloatArray]
    """Each estimate at each step, by name."""


class Controller(_core.Controller):
    """A feedback law from raw measurements to inputs in actuator units.

    Get one from `load`, from an import, or from a job. It starts reset, and keeps its state from
    one `step` to the next. Copies and pickles include that state.
    """

    @classmethod
    def load(cls, path: Path) -> Controller:
        """Read a controller file."""
        controller = cls(_core.read_controller(path))
        controller._set_source_path(path)
        return controller

    @classmethod
    def from_sb3(
        cls, model: Any, vec_normalize: Any = None, *, scenario: ScenarioLike | None = None
    ) -> Controller:
        """Import `model.predict(deterministic=True)`, and verify the result against it.

        `model` is PPO, A2C, TRPO, SAC, TD3 or DDPG, with an MLP policy and continuous actions.
        The controller includes the wrappers of its environment. An unsupported one is an error.

        vec_normalize: the `VecNormalize` of the training, or False if there was none. By default
            it is the model's. It is required for a loaded model without one.
        scenario: gives the signal names and the period.
        """
        from ._wrappers.models import describe_model

        layers, scaling = _networks.read_sb3_layers(getattr(model, "policy", model))
        arguments = _pack_import_arguments(model.action_space, scaling)
        network = cls(_core.import_layers(layers, None, arguments))
        network._verify_import(model, *_networks.sample_sb3_actions(model))

        plant = _compile_optional(scenario)
        limits = plant and _core.Environments(plant, None, 1, "Disabled").action_limits
        wrappers = describe_model(model, vec_normalize, limits)
        return cls(_core.import_layers(layers, plant, arguments | {"wrappers": wrappers}))

    @classmethod
    def from_torch(
        cls,
        module: Any,
        *,
        scenario: ScenarioLike | None = None,
        limits: Limits | None = None,
        actions: ActionScaling | None = None,
        normaliser: Normaliser | None = None,
    ) -> Controller:
        """Import a `torch.nn.Sequential` or a subclass, as it computes in evaluation mode.

        The other arguments are those of `from_onnx`.
        """
        unbounded = _pack_import_arguments((-math.inf, math.inf), "raw")
        # This rejects unsupported layers before the module is called.
        _core.import_layers(_networks.read_torch_layers(module), None, unbounded)
        observations, outputs = _networks.sample_torch_outputs(module)
        # Hooks may set the weights, so the layers are read again after the forward pass.
        layers = _networks.read_torch_layers(module)
        network = cls(_core.import_layers(layers, None, unbounded))
        network._verify_import(module, observations, outputs)

        arguments = _pack_import_arguments(limits, actions, normaliser)
        return cls(_core.import_layers(layers, _compile_optional(scenario), arguments))

    @classmethod
    def from_onnx(
        cls,
        path: Path,
        *,
        scenario: ScenarioLike | None = None,
        limits: Limits | None = None,
        actions: ActionScaling | None = None,
        normaliser: Normaliser | None = None,
        output: str | None = None,
        verify: Path | None = None,
        tolerance: float | None = None,
        out: Path | None = None,
    ) -> Controller:
        """Import a policy from an ONNX file.

        scenario: gives the signal names, the period and, by default, the limits.
        limits: `(low, high)`, or the action space. Actions are clamped to them.
        actions: "raw" if the outputs are in actuator units, "scaled" if ±1 maps to the limits,
            "bounded" if the outputs' bounds map to the limits. It is required if an output's
            bounds differ from its limits.
        normaliser: a `VecNormalize` or a `NormalizeObservation`; or a dictionary or a file with
            `mean`, `var`, `epsilon` and `clip`.
        output: the name of the output that holds the actions; by default the first.
        verify, tolerance: a file of `observations` and `actions` to pass to the method `verify`.
        out: the controller file to write.
        """
        arguments = _pack_import_arguments(limits, actions, normaliser)
        arguments |= to_builtin({"verify": verify, "tolerance": tolerance, "out": out})
        return cls(_core.import_onnx(path, output, _compile_optional(scenario), arguments))

    def verify(
        self, observations: ArrayLike, actions: ArrayLike, *, tolerance: float | None = None
    ) -> float:
        """Run a reset copy on `observations`, and return its largest difference from `actions`.

        Both have a row for each step. Raises `ComputationError` at the first action that differs
        by more than `tolerance` (0.0001 by default) times half its range.
        """
        return self._verify(_networks.to_rows(observations), _networks.to_rows(actions), tolerance)

    def export(
        self,
        to: Literal["c", "rust", "onnx"],
        out: Path,
        *,
        prefix: str | None = None,
        log: Any = None,
    ) -> ExportReport:
        """Write the controller as C, a Rust crate or an ONNX model, into the directory `out`.

        prefix: the name of the files and of the crate, and the prefix of the C symbols; by default
            "controller".
        log: the measurements for the self-test, in any form that `replay` accepts.
        """
        data, summary = self._export(to.lower(), out, prefix, _logs.convert_log(log, "y"))
        return build_answer(ExportReport, data, summary)

    def replay(
        self,
        log: Any,
        *,
        measurements: _logs.Columns = (),
        inputs: _logs.Columns = (),
        time: str | int | None = None,
        episode: str | int | None = None,
        tolerance: float | None = None,
        report: Path | None = None,
    ) -> ReplayResult:
        """Run a reset copy on a log's measurements, and compare its commands with the logged ones.

        log: a file, a `DataFrame` or a dictionary of columns, which may be `y` and `u` as matrices.

        The other arguments are the options of `trimtab replay`.
        """
        columns = {
            "measurements": _logs.list_names(measurements, log),
            "inputs": _logs.list_names(inputs, log),
            **_logs.resolve_timing(time, episode, log),
        }
        source = _logs.convert_log(log, "y")
        data, series, summary = self._replay(source, columns, tolerance, report)
        data["u"] = np.transpose(series["u"])
        data["status"] = np.array(series["status"])
        data["estimates"] = {name: np.array(values) for name, values in series["estimates"].items()}
        return build_answer(ReplayResult, data, summary)

    def _verify_import(self, original: Any, observations: Any, actions: Any) -> None:
        try:
            self.verify(observations, actions, tolerance=IMPORT_TOLERANCE)
        except ComputationError as error:
            raise _networks.build_extra_computation_error(original) from error

    def __repr__(self) -> str:
        description = self.description
        measurements = ", ".join(signal["name"] for signal in description["measurements"])
        inputs = ", ".join(actuator["name"] for actuator in description["inputs"])
        return f"<Controller {description['name']}: ({measurements}) → ({inputs})>"


def _compile_optional(scenario: ScenarioLike | None) -> _core.Scenario | None:
    return None if scenario is None else _scenario.compile_scenario(scenario)


def _pack_import_arguments(limits: Any, scaling: str | None, normaliser: Any = None) -> Any:
    arguments = {
        "limits": None if limits is None else _networks.list_limit_pairs(limits),
        "actions": scaling,
        "normaliser": _networks.read_statistics(normaliser),
    }
    return to_builtin(arguments)
