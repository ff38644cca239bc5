"""Online control: its speed against a fully jitted JAX loop, and the growth of its regret.

For the second, after `scripts/python-env`:

    .venv/bin/python python/benchmarks/online.py regret
"""

import itertools
import math
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from timing import measure_seconds, print_comparison

from trimtab import linear

MASS = (np.array([[1, 0.1], [0, 1]]), np.array([[0.005], [0.1]]))
KINDS = ("gaussian", "constant", "sinusoid", "switching", "walk", "log", "adversary")
COSTS = {"quadratic": None, "absolute": "abs(x1) + abs(x2) + abs(u1)"}


def build_jax_loop(
    plant: tuple[Any, Any], horizon: int, memory: int, dtype: Any, has_analytic_gradient: bool
) -> Callable[[Any], Any]:
    """Return a map from disturbances to total cost, without limits, guard or preconditioner."""
    import jax
    import jax.numpy as jnp

    gain = linear.lqr(plant, time="discrete").K
    closed_loop = plant[0] - plant[1] @ gain
    impulses = np.hstack([np.linalg.matrix_power(closed_loop, i) @ plant[1] for i in range(memory)])
    A, B, K, markov = (jnp.asarray(matrix, dtype) for matrix in (*plant, gain, impulses))
    n, m = B.shape
    window_indices = np.arange(memory + 1)[:, None] + np.arange(horizon)

    def predict_counterfactual(
        weights: Any, x: Any, windows: Any, past_corrections: Any
    ) -> tuple[Any, Any]:
        correction = windows @ weights
        x = x + markov @ (correction[1:] - past_corrections).ravel()
        return x, correction[0] - K @ x

    def compute_loss(*arguments: Any) -> Any:
        return sum(vector @ vector for vector in predict_counterfactual(*arguments))

    def step(carry: Any, w: Any) -> tuple[Any, Any]:
        x, weights, history, past_corrections, squares = carry
        windows = history[window_indices].reshape(memory + 1, -1)
        correction = windows[0] @ weights
        u = correction - K @ x
        if has_analytic_gradient:
            state, action = predict_counterfactual(weights, x, windows, past_corrections)
            adjoints = jnp.concatenate([action, (state - action @ K) @ markov])
            gradient = 2 * windows.T @ adjoints.reshape(-1, m)
        else:
            gradient = jax.grad(compute_loss)(weights, x, windows, past_corrections)
        squares += jnp.sum(gradient**2)
        weights -= 0.1 * gradient / jnp.sqrt(squares)
        weights *= jnp.minimum(1, 10 / jnp.linalg.norm(weights))
        history = jnp.concatenate([w[None], history[:-1]])
        past_corrections = jnp.concatenate([correction[None], past_corrections[:-1]])
        return (A @ x + B @ u + w, weights, history, past_corrections, squares), x @ x + u @ u

    shapes = [(n,), (n * horizon, m), (horizon + memory, n), (memory, m)]
    start = (*(jnp.zeros(shape, dtype) for shape in shapes), jnp.asarray(1e-30, dtype))
    return jax.jit(lambda w: jax.lax.scan(step, start, w)[1].sum())


def benchmark_speed(steps: int = 100_000) -> None:
    import jax

    jax.config.update("jax_enable_x64", True)
    rng = np.random.default_rng(0)
    for n, m, horizon, memory in [(12, 4, 10, 10), (2, 1, 10, 10), (2, 1, 54, 80), (29, 7, 13, 21)]:
        random_plant = (rng.normal(size=(n, n)) / math.sqrt(n), rng.normal(size=(n, m)))
        plant = MASS if n == 2 else random_plant
        w = rng.normal(size=(steps, n))
        options: dict[str, Any] = {"horizon": horizon, "memory": memory, "rivals": (), "threads": 1}
        run_study = partial(
            linear.regret, plant, time="discrete", disturbance="gaussian", steps=steps, **options
        )
        trimtab_seconds = measure_seconds(run_study)
        peer_seconds = []
        for dtype, has_analytic_gradient in itertools.product(
            (np.float64, np.float32), (False, True)
        ):
            loop = build_jax_loop(plant, horizon, memory, dtype, has_analytic_gradient)
            on_device = w.astype(dtype)
            assert np.isfinite(loop(on_device))
            run_loop = partial(lambda loop, w: float(loop(w)), loop, on_device)
            peer_seconds.append(measure_seconds(run_loop, 3))
        workload = f"A step of `gpc`, n = {n}, m = {m}, H = {horizon}, L = {memory}"
        print_comparison(
            workload, "Python", trimtab_seconds / steps, {"JAX": min(peer_seconds) / steps}
        )


def compute_scaled_regret(kind: str, cost: str | None, steps: int, seed: int) -> float:
    """Return regret/(√T ln T). `seed` also draws the disturbance; a log is three clipped tones."""
    rng = np.random.default_rng(seed)
    size = rng.uniform(0.5, 1.5, 2) * rng.choice([-1, 1], 2)
    frequency = rng.uniform(0.01, 0.1)
    options: dict[str, Any] = {"size": size, "frequency": frequency, "seed": seed, "cost": cost}
    if kind == "log":
        tones = np.sin(np.outer(np.arange(steps), rng.uniform(0.005, 0.5, 3)))
        options["log"] = np.clip(tones @ rng.normal(size=(3, 2)), -1, 1)
    result = linear.regret(
        MASS, time="discrete", disturbance=kind, steps=steps, rivals="best-response", **options
    )
    regret = result.studies[0]["rivals"]["best-response"]["regret"]
    return float(max(regret, 0) / (math.sqrt(steps) * math.log(steps)))


def benchmark_regret() -> None:
    print("| Disturbance | Cost | T = 10³ | T = 10⁶ | Ratio |\n|---|---|--:|--:|--:|")
    for (name, cost), kind in itertools.product(COSTS.items(), KINDS):
        with ThreadPoolExecutor(2) as pool:
            short, long = (
                np.mean(
                    list(pool.map(partial(compute_scaled_regret, kind, cost, steps), range(1, 11)))
                )
                for steps in (10**3, 10**6)
            )
        print(f"| {kind} | {name} | {short:.3g} | {long:.3g} | {long / short:.2f} |", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        {"speed": benchmark_speed, "regret": benchmark_regret}[name]()
