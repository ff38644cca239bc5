"""Optimisers whose objective is a Python function."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._answer import build_answer
from .._convert import pack_arguments
from ._results import LearnedGain, Minimum
from ._solvers import Matrix, to_real_matrix

ModelFreeMethod = Literal["one-point", "one-point-natural", "two-point", "two-point-natural"]


def learn_gain(
    rollout: Callable[[Matrix, Matrix], Any],
    K0: ArrayLike,
    *,
    method: ModelFreeMethod | None = None,
    rollouts: float | None = None,
    seed: int | None = None,
) -> LearnedGain:
    """Improve the stabilising gain `K0` from rollouts, without a model.

    rollout: takes gains of the shape (count, inputs, states) and a seed for each, and returns the
        total cost of a rollout under each, or infinity. Equal seeds should give equal initial
        states. For a natural method, it also returns the sum of `xxᵀ` over all their steps.
    method: "two-point" (the default) or "one-point", each also with the suffix "-natural".
    rollouts: the maximum number of rollouts.
    """
    initial_gain = to_real_matrix("K0", np.atleast_2d(np.asarray(K0)))

    def run_rollouts(gains: Matrix, seeds: Matrix) -> tuple[Matrix, Matrix | None]:
        result = rollout(gains.reshape(-1, *initial_gain.shape), seeds)
        costs, states = result if isinstance(result, tuple) else (result, None)
        covariance = None if states is None else to_real_matrix("states", states)
        return to_real_matrix("costs", costs).ravel(), covariance

    settings = pack_arguments(method=method, rollouts=rollouts, seed=seed)
    data = _core.learn_gain(run_rollouts, initial_gain, settings)
    return build_answer(LearnedGain, data, f"K after {data['rollouts']} rollouts:\n{data['K']}")


def minimise(
    objective: Callable[[Matrix], tuple[float, ArrayLike]],
    start: ArrayLike,
    *,
    manifold: Literal["euclidean", "sphere", "stiefel"] = "euclidean",
    radius: float | None = None,
    patience: int | None = None,
    tolerance: float | None = None,
    iterations: int | None = None,
    seed: int | None = None,
) -> Minimum:
    """Minimise by gradient descent on a manifold, and escape saddle points by random perturbations.

    objective: returns the value and the Euclidean gradient at a point in the shape of `start`.
    radius: the size of a perturbation, relative to the point's norm or to 1. 0 disables them.
    patience: the steps within which a perturbed point must improve on the stationary point.
    tolerance: a point is stationary if a step decreases the value by less than this fraction.
    iterations: the maximum number of steps in total.
    seed: the seed of the perturbations.
    """
    shape = np.shape(start)

    def evaluate(point: Matrix) -> tuple[float, Matrix]:
        value, gradient = objective(point.reshape(shape))
        return float(value), to_real_matrix("the gradient", gradient)

    settings = pack_arguments(
        radius=radius, patience=patience, tolerance=tolerance, iterations=iterations, seed=seed
    )
    data = _core.minimise(evaluate, to_real_matrix("start", start), manifold, settings)
    return build_answer(Minimum, data | {"point": data["point"].reshape(shape)})
