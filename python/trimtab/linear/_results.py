"""The results of `trimtab.linear`. `notes` lists assumptions, and `warnings` accuracy problems."""

from dataclasses import dataclass

from .._answer import Answer, ComplexArray, FloatArray
from .._controller import Controller
from .._records import (
    Bounds,
    GainInterval,
    GainSlice,
    Interval,
    RegretStudy,
    SearchIterate,
    TimeDomain,
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Regulator(Answer):
    """The result of `lqr`."""

    time: TimeDomain
    method: str
    X: FloatArray
    """The cost from the initial state `x` is `xᵀXx`."""
    K: FloatArray
    """The gain in `u = −Kx`."""
    F: FloatArray | None
    """For output feedback, the gain in `u = −Fy`, so that `K = FC`."""
    cost: float
    """`tr XΣ`."""
    centralised_cost: float
    """The minimum cost of any gain on the whole state."""
    residual: float
    """The relative Riccati residual; for a structured gain, the distance from stationarity."""
    iterations: int
    converged: bool | None
    """Whether the tolerance was met; None for a model-free method."""
    poles: ComplexArray
    """The closed-loop poles."""
    rollouts: int | None
    """The number of rollouts of a model-free method."""
    starts: list[float | None]
    """For a structured gain, the final cost from each initial gain; None if it stayed unstable."""
    history: list[SearchIterate]
    """The iterates of the search, subsampled if there are many."""
    notes: list[str]
    warnings: list[str]
    # The bytes of the controller file, or the reason why the gain cannot be a controller.
    _file: bytes | Exception

    @property
    def controller(self) -> Controller:
        """The gain as a controller. For a scenario, it tracks the commands within the limits."""
        if isinstance(self._file, Exception):
            raise self._file
        return Controller(self._file)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StableGains(Answer):
    """The result of `gains`. One gain has `stable` and `intervals`; two have `slices`."""

    time: TimeDomain
    entries: list[tuple[int, int]]
    """The row and column index of each gain in `K`."""
    stable: list[Bounds] | None = None
    """The open intervals in which the gain is stabilising."""
    intervals: list[GainInterval] | None = None
    """Every interval, with its number of unstable poles."""
    window: tuple[Interval, Interval] | None = None
    """The range of each of two gains that `slices` covers."""
    slices: list[GainSlice] | None = None
    """The stabilising intervals of the first gain, for values of the second."""
    notes: list[str]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Filter(Answer):
    """The result of `kalman`."""

    time: TimeDomain
    L: FloatArray
    """The gain in `Ax̂ + Bu + L(y − Cx̂)`, which is the rate of `x̂` or its next value."""
    P: FloatArray
    """The covariance of the estimation error."""
    residual: float
    """The relative residual of the Riccati equation."""
    poles: ComplexArray
    """The eigenvalues of `A − LC`."""
    notes: list[str]
    warnings: list[str]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Gramian(Answer):
    """The result of `lyapunov`."""

    time: TimeDomain
    X: FloatArray
    """The solution."""
    residual: float
    """The relative residual of the Lyapunov equation."""
    poles: ComplexArray
    """The eigenvalues of `A`."""
    notes: list[str]
    warnings: list[str]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Analysis(Answer):
    """The result of `analyse`. The matrices are as read, or as sampled."""

    time: TimeDomain
    A: FloatArray
    B: FloatArray
    C: FloatArray | None
    poles: ComplexArray
    stable: bool
    controllable_states: int
    """The dimension of the controllable subspace."""
    uncontrollable_modes: ComplexArray
    stabilisable: bool
    observable_states: int
    """The dimension of the observable subspace."""
    unobservable_modes: ComplexArray
    detectable: bool
    notes: list[str]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Regret(Answer):
    """The result of `regret`. `horizon`, `memory`, `step` and `radius` are those of `gpc`."""

    horizon: int
    memory: int
    step: float
    radius: float
    steps: int
    """The number of steps for each disturbance."""
    times: list[int]
    """The step count at each point of the cost curves."""
    studies: list[RegretStudy]
    """One for each kind of disturbance."""
    notes: list[str]
    warnings: list[str]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LearnedGain(Answer):
    """The result of `learn_gain`."""

    K: FloatArray
    """The gain in `u = −Kx`."""
    rollouts: int
    """The number of rollouts that were made."""
    history: list[SearchIterate]
    """The estimated cost against the number of rollouts."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Minimum(Answer):
    """The result of `minimise`."""

    point: FloatArray
    """The final point, in the shape of `start`."""
    value: float
    gradient_norm: float
    iterations: int
    escapes: int
    """The number of saddle points that a perturbation escaped from."""
    converged: bool
