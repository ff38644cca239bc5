"""Identification on the DaISy records, and the Hankel problems against cvxpy with SCS.

For the first, after `scripts/python-env`:

    TRIMTAB_TEST_DATA=DIRECTORY .venv/bin/python python/benchmarks/identify.py daisy

`daisy-reversed` fits the last 60% of each record, against N4SID. It needs `sippy-unipi`.
"""

import json
import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import signal
from timing import measure_seconds, print_comparison

import trimtab

DATA = Path(os.environ["TRIMTAB_TEST_DATA"])
Method = Callable[[np.ndarray, np.ndarray, int], Any]


def compute_fit(model: Any, u: np.ndarray, y: np.ndarray) -> float:
    """Return the fit in percent of a free simulation from the least-squares initial state."""
    forced = signal.dlsim((model.A, model.B, model.C, model.D, 1), u)[1]
    observability = np.concatenate(
        [model.C @ np.linalg.matrix_power(model.A, t) for t in range(len(u))]
    )
    errors = (y - forced).ravel()
    errors = (errors - observability @ np.linalg.lstsq(observability, errors)[0]).reshape(y.shape)
    return float(
        100 * np.mean(1 - np.linalg.norm(errors, axis=0) / np.linalg.norm(y - y.mean(0), axis=0))
    )


def fit_n4sid(u: np.ndarray, y: np.ndarray, order: int) -> Any:
    from sippy_unipi import system_identification

    return system_identification(
        y.T, u.T, "N4SID", SS_fixed_order=order, SS_f=20, SS_D_required=True
    )


def score_split(name: str, record: dict[str, Any], method: Method, is_reversed: bool) -> float:
    """Fit the first half and validate on the rest, or, if `is_reversed`, fit the last 60%."""
    rows = np.loadtxt(DATA / "daisy" / f"{name}.dat")
    split = int(0.4 * len(rows)) if is_reversed else record["train"]
    training, validation = np.split(rows, [split])[:: -1 if is_reversed else 1]
    mean = training.mean(0)
    training = training - mean
    validation = validation - mean
    inputs = record["inputs"]
    outputs = record["outputs"]
    model = method(training[:, inputs], training[:, outputs], record["order"])
    try:
        return compute_fit(model, validation[:, inputs], validation[:, outputs])
    except np.linalg.LinAlgError:  # The simulation overflowed.
        return -np.inf


def fit_trimtab(u: np.ndarray, y: np.ndarray, order: int) -> trimtab.Identified:
    return trimtab.identify((u, y), order=order)


def compare_on_daisy(is_reversed: bool) -> None:
    print(f"| Record | {'N4SID' if is_reversed else 'Best peer'} | Trimtab |\n|---|--:|--:|")
    scores = []
    for name, record in json.loads((DATA / "daisy_peers.json").read_text())["records"].items():
        if is_reversed:
            peer = score_split(name, record, fit_n4sid, is_reversed)
        else:
            peer = max(record[key]["fit"] for key in ("N4SID", "MOESP", "nfoursid"))
        scores.append((peer, score_split(name, record, fit_trimtab, is_reversed)))
        print(f"| `{name}` | {peer:.3g} | {scores[-1][1]:.1f} |")
    clipped_scores = np.fmax(scores, 0)
    print(
        "means:",
        clipped_scores.mean(0),
        "where a peer's is positive:",
        clipped_scores[clipped_scores[:, 0] > 0].mean(0),
    )
    print("within a point:", sum(not score < peer - 1 for peer, score in scores), "of", len(scores))


def solve_with_cvxpy(problem: dict[str, Any]) -> float:
    import cvxpy as cp

    side = problem["k"]
    h = cp.Variable(2 * problem["k"] - 1)
    hankel = h[np.add.outer(range(side), range(side))]
    cost = cp.sum_squares(problem["U"] @ h - problem["y"]) / 2 + problem["lam"] * cp.normNuc(hankel)
    return float(cp.Problem(cp.Minimize(cost)).solve(cp.SCS, eps=1e-9))


def benchmark_speed() -> None:
    for size in (15, 50):
        problem = json.loads((DATA / "hankel" / f"hankel_{size}.json").read_text())
        problem |= {key: np.array(problem[key]) for key in ("U", "y")}
        solve = partial(
            trimtab.linear.hankel_regression, problem["U"], problem["y"], problem["lam"]
        )
        error = solve()[1] / problem["objective"] - 1
        workload = f"Nuclear norm, {size} × {size}, to {error:.0e} of the optimum"
        print_comparison(
            workload,
            "Python",
            measure_seconds(solve),
            {"cvxpy": measure_seconds(partial(solve_with_cvxpy, problem))},
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {
        "daisy": partial(compare_on_daisy, is_reversed=False),
        "daisy-reversed": partial(compare_on_daisy, is_reversed=True),
        "speed": benchmark_speed,
    }[sys.argv[1]]()
