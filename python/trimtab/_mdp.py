"""Finite Markov decision processes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._answer import Answer, FloatArray, build_answer
from ._convert import pack_arguments
from ._errors import build_input_error
from ._progress import open_display
from ._records import PolicyIterate, PolicyRow

Method: TypeAlias = Literal[
    "value-iteration",
    "policy-iteration",
    "modified-policy-iteration",
    "evaluate",
    "monte-carlo",
    "q-learning",
    "gradient",
    "regularised",
    "regularized",
    "natural",
    "log-linear",
    "neural",
    "conservative",
]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(Answer):
    """The result of `MDP.solve`. A field that does not apply to the method is None."""

    method: str
    value: float
    """The mean of `values` over the start distribution."""
    error_bound: float | None
    """A bound on the difference between `values` and the optimal values."""
    converged: bool | None
    """Whether the method met its tolerance."""
    iterations: int
    values: FloatArray
    """The value of each state under the policy; an estimate if there are `standard_errors`."""
    policy: NDArray[np.int64]
    """The index of the most probable action in each state."""
    probabilities: FloatArray | None = None
    """The probability of each action in each state, unless the policy is deterministic."""
    standard_errors: FloatArray | None = None
    """The standard errors of Monte Carlo `values`."""
    q: FloatArray | None = None
    """Q-learning's estimates, by state and action."""
    samples: int | None = None
    """The number of simulated steps."""
    mismatch: float | None = None
    """For a policy gradient, the largest ratio of an optimal policy's occupancy to `mu`."""
    states: list[str] | None = None
    """The names of the states, if the input has names."""
    actions: list[str] | None = None
    """The names of the actions, if the input has names."""
    table: list[PolicyRow] | None = None
    """The policy and the values under those names."""
    history: list[PolicyIterate] | None = None
    """The iterates of a policy gradient."""
    notes: list[str]
    warnings: list[str]


class MDP:
    """A finite Markov decision process, whose rewards are maximised.

    P: `P[action][state][next]`, as an array or a list of sparse matrices; or one matrix with a row
        for each state and action; or a file's path; or a toy-text environment, or its table `P`.
    R: `R[state][action]`, where −∞ forbids the action; or `R[state]`; or in the shape of `P`.
    discount: from 0 to 1. At 1, a value is the total reward of an episode.
    start, mu: the initial state of episodes, and of the learners' episodes: a distribution, a
        state, or "uniform".
    features: a row for each state, or for each state and action.
    policy: for "evaluate" and "monte-carlo": an action, or a row of probabilities, for each state.
    Q: instead of `P`, QuantEcon's `Q[state][action][next]`.
    transitions: instead of `P` and `R`, rows of state, action, next state, probability and reward.
    """

    shape: tuple[int, int]
    """The numbers of states and of actions."""

    def __init__(
        self,
        P: Any = None,
        R: ArrayLike | None = None,
        discount: float | None = None,
        *,
        start: ArrayLike | str | None = None,
        mu: ArrayLike | str | None = None,
        features: ArrayLike | None = None,
        policy: ArrayLike | None = None,
        Q: ArrayLike | None = None,
        transitions: ArrayLike | None = None,
    ) -> None:
        if sum(source is not None for source in (P, Q, transitions)) > 1:
            help_text = "give only one of `P`, `Q` and `transitions`"
            raise build_input_error("the transitions are given twice", help_text)
        if hasattr(P, "unwrapped"):
            env = P.unwrapped
            if not hasattr(env, "P"):
                message = "the environment has no table `P`"
                raise build_input_error(message, "give a toy-text environment")
            P = env.P
            if start is None:
                start = getattr(env, "initial_state_distrib", None)
        source = _convert_transitions(P)
        if isinstance(source, str | dict) and np.isscalar(R):
            raise build_input_error("`R` is a single number", "pass the discount as `discount=`")
        arrays = dict(P=P if source is None else None, R=R, Q=Q, transitions=transitions)
        arrays |= dict(discount=discount, start=start, mu=mu, features=features, policy=policy)
        entries = [
            (key, _convert_entry(key, value)) for key, value in arrays.items() if value is not None
        ]
        self._process = _core.Process(source, entries)
        self.shape = self._process.shape

    def solve(
        self,
        method: Method | None = None,
        *,
        tolerance: float | None = None,
        iterations: int | None = None,
        samples: float | None = None,
        step: float | None = None,
        regulariser: float | None = None,
        seed: int | None = None,
        threads: int | None = None,
        progress: bool = True,
    ) -> Solution:
        """Compute, evaluate or learn a policy. The arguments are the options of `trimtab mdp`.

        method: "modified-policy-iteration" (the default), "value-iteration", "policy-iteration";
            "evaluate", "monte-carlo", "q-learning"; "gradient", "regularised", "natural";
            "log-linear", "neural" or "conservative".
        """
        settings = pack_arguments(
            method=method,
            tolerance=tolerance,
            iterations=iterations,
            samples=samples,
            step=step,
            regulariser=regulariser,
            seed=seed,
            threads=threads,
        )
        with open_display(progress) as display:
            data, summary = self._process.solve(settings, display)
        for key in data.keys() & {"probabilities", "standard_errors", "q"}:
            data[key] = np.array(data[key])
        return build_answer(Solution, data, summary)

    def __repr__(self) -> str:
        return f"MDP with {self.shape[0]} states and {self.shape[1]} actions"


def _convert_transitions(P: Any) -> Any:
    """`P` as a path, a toy-text table or the arrays of a CSR matrix; None if it is dense."""
    if isinstance(P, str | os.PathLike):
        return os.fspath(P)
    if isinstance(P, Mapping):
        return _convert_toy_text(P)
    if hasattr(P, "tocsr"):
        return _get_csr_arrays(P.tocsr())
    is_list = isinstance(P, Sequence) or getattr(P, "dtype", None) == np.dtype(object)
    if is_list and any(hasattr(matrix, "tocsr") for matrix in P):
        return _get_csr_arrays(_interleave_actions(P))
    return None


def _convert_toy_text(table: Mapping[Any, Any]) -> dict[int, dict[int, list[Any]]]:
    def convert_outcomes(outcomes: Any) -> list[tuple[float, int, float, bool]]:
        return [
            (float(probability), int(next_state), float(reward), bool(terminated))
            for probability, next_state, reward, terminated in outcomes
        ]

    try:
        return {
            int(state): {int(action): convert_outcomes(row) for action, row in actions.items()}
            for state, actions in table.items()
        }
    except (AttributeError, TypeError, ValueError) as error:
        help_text = "give P[state][action] = [(probability, next, reward, terminated), ...]"
        raise build_input_error(f"cannot use the table: {error}", help_text) from None


def _interleave_actions(matrices: Any) -> Any:
    """One CSR matrix with a row for each state and action, from a square matrix for each action."""
    from scipy import sparse

    shapes = {np.shape(matrix) for matrix in matrices}
    if len(shapes) > 1 or len(set(min(shapes))) > 1:
        message = f"the matrices have the shapes {shapes}"
        raise build_input_error(message, "give a square matrix of the same size for each action")
    by_action = sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], format="csr")
    return by_action[np.arange(by_action.shape[0]).reshape(len(matrices), -1).T.ravel()]


def _get_csr_arrays(matrix: Any) -> tuple[int, Any, Any, Any]:
    matrix.check_format()
    row_offsets = matrix.indptr.astype(np.int64, copy=False)
    columns = matrix.indices.astype(np.int64, copy=False)
    return matrix.shape[1], row_offsets, columns, np.ascontiguousarray(matrix.data, float)


def _to_dense(value: Any) -> Any:
    if isinstance(value, Sequence) and value and hasattr(value[0], "toarray"):
        return [_to_dense(matrix) for matrix in value]
    return value.toarray() if hasattr(value, "toarray") else value


def _convert_entry(name: str, value: Any) -> Any:
    """A string, or an array with two or three axes."""
    if isinstance(value, str):
        return value
    try:
        array = np.asarray(_to_dense(value), dtype=float)
    except (TypeError, ValueError) as error:
        raise build_input_error(f"`{name}` is not an array of numbers", str(error)) from None
    if array.ndim > 3:
        raise build_input_error(f"`{name}` has {array.ndim} axes", "give at most three")
    return array if array.ndim > 1 else array.reshape(-1, 1)
