"""The types of the dictionaries inside results. Their keys are those of the commands' JSON."""

from typing import Literal, TypeAlias, TypedDict

TimeDomain: TypeAlias = Literal["continuous", "discrete"]
# A lower and an upper bound.
Bounds: TypeAlias = tuple[float, float]


class Interval(TypedDict):
    """A closed interval."""

    min: float
    max: float


class Signal(TypedDict):
    """A measured signal. If it is an `angle`, values that differ by 2π are equal."""

    name: str
    unit: str
    angle: bool


class Actuator(TypedDict):
    """An input of the plant, with its limits."""

    name: str
    unit: str
    min: float
    max: float


class Description(TypedDict):
    """A controller's interface. `period` is in seconds; None if it was made without a scenario."""

    name: str
    period: float | None
    measurements: list[Signal]
    inputs: list[Actuator]


class Difference(TypedDict):
    """A logged command that differs from the controller's. `place` is its line or row."""

    step: int
    place: str
    input: str
    logged: float
    computed: float


class ModelCandidate(TypedDict):
    """A model that `identify` compared, with its normalised RMS simulation `error`."""

    order: int
    method: str
    refined: bool
    error: float


class ParameterEstimate(TypedDict):
    """A fitted parameter. Its 95% `interval` is None if the log does not determine it."""

    name: str
    nominal: float
    value: float
    interval: Bounds | None


class SearchIterate(TypedDict):
    """A point of a gain search. `at` counts iterations or rollouts, or is the time of a flow."""

    at: float
    cost: float
    error: float


class GainInterval(TypedDict):
    """An open interval of gains, all of which give the same number of `unstable` poles."""

    low: float
    high: float
    unstable: int


class GainSlice(TypedDict):
    """The open intervals in which the first gain is `stable`, for one value of the `second`."""

    second: float
    stable: list[Bounds]


class BaselineScore(TypedDict):
    """A baseline's total `cost`, the `regret` of `gpc` against it, its gain and cost `curve`."""

    cost: float
    regret: float
    K: list[list[float]]
    curve: list[float]


class RegretStudy(TypedDict):
    """The total `cost` and the cost `curve` of `gpc` under one `disturbance`, and its baselines."""

    disturbance: str
    cost: float
    curve: list[float]
    rivals: dict[str, BaselineScore]


class PolicyRow(TypedDict):
    """The action and the value of one state of a finite process, by name."""

    state: str
    action: str
    value: float


class _RegressionErrors(TypedDict, total=False):
    samples: int
    regression_error: float
    approximation_error: float


class PolicyIterate(_RegressionErrors):
    """The true `value` at an `iteration`. A method that fits advantages adds its RMS errors."""

    iteration: int
    value: float


class GridAxis(TypedDict):
    """An axis of an exploration's grid."""

    signal: str
    min: float
    max: float
    bins: int


# The first step at which a model's prediction of a signal differs from the simulator's value.
# `from` holds the state and the input at the start of that step.
Mismatch = TypedDict(
    "Mismatch",
    {
        "episode": int,
        "step": int,
        "signal": str,
        "model": float,
        "simulator": float,
        "from": dict[str, float],
    },
)
