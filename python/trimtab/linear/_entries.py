"""The keyword arguments that replace entries of a plant. They are the keys of a file of matrices.

`q`, `r`, `w` and `v` are the command's spellings of `Q`, `R`, `W` and `V`.
"""

from collections.abc import Iterable, Sequence
from typing import TypedDict

from numpy.typing import ArrayLike

from .._records import TimeDomain


class _TimeEntries(TypedDict, total=False):
    time: TimeDomain | None
    dt: float | None
    """The period in seconds, or 0 for a continuous plant."""
    Ts: float | None
    """A synonym of `dt`."""
    sample: float | None
    """Discretise a continuous plant first, with a zero-order hold of this period."""
    E: ArrayLike | None
    """The descriptor matrix, which must be the identity."""


class LyapunovEntries(_TimeEntries, total=False):
    """The keywords of `lyapunov`."""

    q: ArrayLike | None


class PlantEntries(_TimeEntries, total=False):
    """The keywords of `analyse`."""

    A: ArrayLike | None
    B: ArrayLike | None
    C: ArrayLike | None
    D: ArrayLike | None


class StructureEntries(PlantEntries, total=False):
    """The keywords of `gains`."""

    pattern: ArrayLike | None
    """Non-zero where the gain may be non-zero."""
    edges: Iterable[Sequence[int]] | None
    """The pairs of nodes of a network that may use each other's states."""
    nodes: int | None
    """The number of nodes of the network; by default one for each input."""


class FilterEntries(PlantEntries, total=False):
    """The keywords of `kalman`."""

    w: ArrayLike | None
    v: ArrayLike | None
    G: ArrayLike | None
    """The process noise enters as `Gw`."""
    QN: ArrayLike | None
    """`W` as in python-control: without `G`, it enters through `B`."""
    RN: ArrayLike | None
    """A synonym of `V`."""
    NN: ArrayLike | None
    """python-control's cross-covariance, which is not supported."""


class _CostEntries(PlantEntries, total=False):
    q: ArrayLike | None
    r: ArrayLike | None
    S: ArrayLike | None
    """A synonym of the cross term `N`."""
    Sigma: ArrayLike | None
    """The covariance of the initial state."""


class OnlineEntries(_CostEntries, total=False):
    """The keywords of `gpc` and `regret`."""

    N: ArrayLike | None
    """The cross term of the cost."""


class RegulatorEntries(_CostEntries, StructureEntries, FilterEntries, total=False):
    """The keywords of `lqr`. The noise entries are for the filter of an identified model."""

    K0: ArrayLike | None
    """The initial gain of a search."""
    W: ArrayLike | None
    V: ArrayLike | None
