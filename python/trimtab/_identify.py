"""System identification and parameter fitting from logs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _core, _logs
from ._answer import Answer, ComplexArray, FloatArray, build_answer
from ._convert import Path, pack_arguments
from ._errors import build_input_error
from ._logs import Columns
from ._progress import open_display
from ._records import Bounds, ModelCandidate, ParameterEstimate, Signal, TimeDomain
from ._scenario import Scenario, ScenarioLike, compile_scenario


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _AnswerWithScenario(Answer):
    # The scenario's TOML, or the reason why the result cannot be written as a scenario.
    _scenario: str | Exception

    @property
    def scenario(self) -> Scenario:
        """The result as a scenario."""
        if isinstance(self._scenario, Exception):
            raise self._scenario
        return Scenario.parse(self._scenario)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Identified(_AnswerWithScenario):
    """The result of `identify`: `x⁺ = Ax + Bu`, `y = Cx + Du`, in the signals minus their offsets.

    `trimtab.linear.lqr` accepts it as a plant, and returns a controller with a Kalman filter.
    """

    A: FloatArray
    B: FloatArray
    C: FloatArray
    D: FloatArray
    time: TimeDomain
    Ts: float | None
    """The period in seconds, if the log determines it."""
    dead_times: list[list[float]]
    """A row for each output and a column for each input; in seconds, or in rows without `Ts`."""
    inputs: list[Signal]
    outputs: list[Signal]
    input_offsets: list[float]
    output_offsets: list[float]
    output_drifts: list[float]
    """Each output's linear drift over the longest experiment, which the model excludes."""
    input_ranges: list[Bounds]
    """The minimum and the maximum of each input in the log."""
    input_deviations: list[float]
    output_deviations: list[float]
    noise: list[float]
    """The standard deviation of the white part of each output's residual."""
    fit: list[float]
    """`100·(1 − ‖y − ŷ‖/‖y − mean y‖)` for each output, in a simulation of the whole log."""
    order: int
    """The number of states, excluding those of the dead time."""
    method: str
    refined: bool
    """Whether the method's model was refined by minimising its simulation error."""
    error: float
    """The RMS simulation error in standard deviations of each output, averaged over the outputs."""
    held_out: bool
    """Whether `error` is on held-out rows, and not on all rows."""
    lambda_: float | None
    """The relative weight λ of the nuclear norm. `getattr(model, "lambda")` also returns it."""
    poles: ComplexArray
    """The poles, excluding those of the dead time."""
    stable: bool
    singular_values: list[float]
    """The singular values of the Hankel matrix."""
    candidates: list[ModelCandidate]
    """The models that were compared."""
    rows: int
    """The number of rows of the log that were used."""
    notes: list[str]
    warnings: list[str]

    def to_control(self) -> Any:
        """Return the model of the signals minus their offsets, as python-control's `StateSpace`."""
        import control

        inputs = [signal["name"] for signal in self.inputs]
        outputs = [signal["name"] for signal in self.outputs]
        matrices = self.A, self.B, self.C, self.D
        return control.ss(*matrices, self.Ts or True, inputs=inputs, outputs=outputs)

    def simulate(self, u: ArrayLike, x0: ArrayLike | None = None) -> FloatArray:
        """Return the outputs for the inputs `u`, from the state `x0` or else from zero.

        Inputs and outputs have a row for each time step, and include their offsets.
        """
        return _core.simulate_model(
            (self.A, self.B, self.C, self.D),
            self.input_offsets,
            self.output_offsets,
            np.asarray(u, dtype=float).reshape(-1, len(self.inputs)),
            None if x0 is None else np.asarray(x0, dtype=float).ravel().tolist(),
        )


# Every JSON key is an attribute, but this one is a keyword and cannot be declared in the class.
setattr(Identified, "lambda", property(lambda model: model.lambda_))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedParameters(_AnswerWithScenario):
    """The result of `fit`. Its `scenario` has the fitted values."""

    parameters: list[ParameterEstimate]
    """The estimates, in the requested order."""
    actuators: dict[str, float]
    """The fitted value of each lag, rate limit or delay that the scenario declares as a range."""
    residuals: dict[str, float]
    """The RMS residual of each measurement."""
    rows: int
    """The number of rows of the log that were used."""
    notes: list[str]
    warnings: list[str]


def identify(
    log: Any,
    inputs: Columns | None = None,
    outputs: Columns | None = None,
    *,
    order: int | None = None,
    method: Literal["process", "nuclear", "least-squares", "subspace"] | None = None,
    refine: bool | None = None,
    from_rest: bool = False,
    time: str | int | None = None,
    episode: str | int | None = None,
    period: float | None = None,
    threads: int | None = None,
    report: Path | None = None,
    scenario: Path | None = None,
    progress: bool = True,
) -> Identified:
    """Identify a low-order linear model.

    log: a file, a `DataFrame` or a dictionary of columns; or a tuple `(u, y)` with a row for each
        time step, or a list of such tuples for several experiments.
    inputs, outputs: columns, by name or by number from 1.

    The other arguments are the options of `trimtab identify`.
    """
    if isinstance(log, tuple | list):
        if any(columns is not None for columns in (inputs, outputs, time, episode)):
            message = "`inputs`, `outputs`, `time` and `episode` name columns, and (u, y) has none"
            raise build_input_error(message, "omit them, or give a dictionary of columns")
        log = _concatenate_experiments(log)
        inputs = "u"
        outputs = "y"
    if inputs is None or outputs is None:
        raise build_input_error("`inputs` or `outputs` is missing", "give the columns of both")
    settings = pack_arguments(
        inputs=_logs.list_names(inputs, log),
        outputs=_logs.list_names(outputs, log),
        order=order,
        method=method,
        refine=refine,
        from_rest=from_rest,
        period=period,
        threads=threads,
        **_logs.resolve_timing(time, episode, log),
    )
    with open_display(progress) as display:
        source = _logs.convert_log(log)
        data, summary, scenario_text = _core.identify(source, settings, report, scenario, display)
    return build_answer(Identified, data | {"_scenario": scenario_text}, summary)


def fit(
    scenario: ScenarioLike,
    log: Any,
    parameters: Sequence[str] | str = (),
    *,
    time: str | int | None = None,
    episode: str | int | None = None,
    period: float | None = None,
    out: Path | None = None,
    narrow: bool = False,
    progress: bool = True,
) -> FittedParameters:
    """Fit the scenario's `parameters` (by default all) to a `log` with the scenario's signal names.

    The other arguments are the options of `trimtab fit`. `narrow` also applies to the result's
    `scenario`.
    """
    names = _logs.list_names(parameters)
    timing = pack_arguments(period=period, **_logs.resolve_timing(time, episode, log))
    with open_display(progress) as display:
        source = _logs.convert_log(log)
        data, summary, scenario_text = _core.fit(
            compile_scenario(scenario), source, names, timing, out, narrow, display
        )
    return build_answer(FittedParameters, data | {"_scenario": scenario_text}, summary)


def _concatenate_experiments(log: Any) -> dict[str, Any]:
    """One log with the columns `u`, `y` and `episode`, from `(u, y)` or a list of such pairs."""
    inputs, outputs = zip(*_logs.convert_experiments(log), strict=True)
    episodes = np.repeat(np.arange(len(inputs)), [len(u) for u in inputs])
    return {"u": np.concatenate(inputs), "y": np.concatenate(outputs), "episode": episodes}
