"""Planning against QuantEcon's modified policy iteration, on random processes.

With a number of states as its argument, the script prints the peak memory in MiB instead.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse
from timing import measure_seconds, print_comparison

import trimtab

ACTIONS = 4
SUCCESSORS = 5
DISCOUNT = 0.99
TOLERANCE = 1e-6


def build_random_mdp(state_count: int) -> tuple[sparse.csr_matrix, np.ndarray]:
    rng = np.random.default_rng(2027)
    pair_count = state_count * ACTIONS
    probabilities = rng.dirichlet(np.ones(SUCCESSORS), pair_count).ravel()
    rows = (
        probabilities,
        rng.integers(state_count, size=probabilities.size),
        SUCCESSORS * np.arange(pair_count + 1),
    )
    return sparse.csr_matrix(rows, shape=(pair_count, state_count)), rng.random(pair_count)


def benchmark_speed(state_count: int) -> None:
    P, R = build_random_mdp(state_count)
    peer = DiscreteDP(R, P, DISCOUNT, *np.divmod(np.arange(len(R)), ACTIONS))
    mdp = trimtab.MDP(P, R, DISCOUNT)
    # QuantEcon's values are within ε/2. Trimtab's tolerance is relative to values ≤ 1/(1 − γ).
    tolerance = TOLERANCE / 2 * (1 - DISCOUNT)
    assert (
        abs(mdp.solve(tolerance=tolerance).values - peer.solve("mpi", epsilon=TOLERANCE).v).max()
        < TOLERANCE
    )
    peer_solvers = (partial(peer.solve, "mpi", epsilon=TOLERANCE, k=k) for k in (5, 10, 20))
    peer_seconds = {"QuantEcon": min(map(measure_seconds, peer_solvers))}
    for threads, name in ((1, "one thread"), (None, "default threads")):
        trimtab_seconds = measure_seconds(partial(mdp.solve, tolerance=tolerance, threads=threads))
        print_comparison(f"{state_count:,} states, {name}", "Python", trimtab_seconds, peer_seconds)


def read_status_mebibytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def benchmark_memory(state_count: int) -> None:
    """Print the peak memory of loading and solving, excluding the caller's arrays."""
    P, R = build_random_mdp(state_count)
    Path("/proc/self/clear_refs").write_text("5")
    before = read_status_mebibytes("VmRSS")
    trimtab.MDP(P, R, DISCOUNT).solve()
    print(f"{read_status_mebibytes('VmHWM') - before:.0f}")


if __name__ == "__main__":
    if sys.argv[1:]:
        benchmark_memory(int(sys.argv[1]))
    else:
        for size in (10, 1000, 100_000, 1_000_000):
            benchmark_speed(size)
