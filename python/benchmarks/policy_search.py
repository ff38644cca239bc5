"""Direct search for the regulator on random plants, and a sparse design for a network.

Run it with `.venv/bin/python python/benchmarks/policy_search.py`, after `scripts/python-env`.
"""

import time

import numpy as np
from numpy.linalg import norm

from trimtab import linear

DIRECTIONS = ("gradient", "natural", "quasi-newton")
rng = np.random.default_rng(2027)
plants = [
    {"time": domain, "A": rng.normal(size=(n, n)) / np.sqrt(n), "B": rng.normal(size=(n, m))}
    for n, m in [(2, 1), (3, 1), (3, 2), (4, 1), (4, 2), (5, 2), (6, 2), (6, 3), (8, 2), (8, 4)]
    for domain in ("continuous", "discrete")
]
optima = [linear.lqr(plant) for plant in plants]

print("| Method | Median iterations | Maximum | Largest error of K |\n|---|--:|--:|--:|")
for method in (*DIRECTIONS, *(f"{direction}-flow" for direction in DIRECTIONS)):
    results = [linear.lqr(plant, method=method) for plant in plants]
    iterations = [result.iterations for result in results]
    pairs = zip(results, optima, strict=True)
    error = max(norm(result.K - optimum.K) / norm(optimum.K) for result, optimum in pairs)
    print(f"| `{method}` | {np.median(iterations):.0f} | {max(iterations)} | {error:.0e} |")

print("| Method | Within 1% | Median excess | Largest | Median rollouts |\n|---|--:|--:|--:|--:|")
for method in ("two-point", "two-point-natural", "one-point", "one-point-natural"):
    results = [linear.lqr(plant, method=method) for plant in plants]
    excess = np.array([100 * (result.cost / result.centralised_cost - 1) for result in results])
    rollouts = np.median([result.rollouts for result in results])
    figures = f"{np.median(excess):.3f}% | {excess.max():.2f}% | {rollouts:.1e}"
    print(f"| `{method}` | {(excess < 1).sum()} | {figures} |", flush=True)

# Inverted pendulums on a ring with chords, each coupled to its neighbours by springs.
edges = [(i, (i + 1) % 100) for i in range(100)] + [rng.choice(100, 2, False) for _ in range(50)]
springs = np.zeros((100, 100))
for i, j in edges:
    springs[i, j] = springs[j, i] = rng.uniform(0.5, 1)
coupling = np.kron(springs - np.diag(springs.sum(1)), [[0, 0], [1, 0]])
network = np.kron(np.eye(100), [[0, 1], [0.2, 0]]) + coupling, np.kron(np.eye(100), [[0], [1]])
start_time = time.monotonic()
print(linear.lqr(network, time="continuous", edges=edges), f"{time.monotonic() - start_time:.1f} s")
