"""The four matrix equations against the fastest peer at each size.

Drake is omitted above 100 states, where it is much slower than the other peers.
"""

from collections.abc import Callable

import numpy as np
import quantecon
import slycot
from pydrake import math as drake
from timing import measure_seconds, print_comparison

from trimtab import linear

SIZES = (4, 12, 25, 50, 100, 200, 500)
Calls = dict[str, Callable[[], object]]


def build_solver_calls(n: int, rng: np.random.Generator) -> dict[str, Calls]:
    """Return each solver's call for a random plant. Slycot gets BR⁻¹Bᵀ, and Fortran order."""
    a = rng.normal(size=(n, n)) / np.sqrt(n)
    b = rng.normal(size=(n, n // 4))
    a, q, r, g = map(np.asfortranarray, (a, np.eye(n), np.eye(n // 4), b @ b.T))
    modes = np.linalg.eigvals(a)
    hurwitz = a - (modes.real.max() + 0.2) * q
    schur = a * (0.9 / abs(modes).max())
    hurwitz = np.asfortranarray(hurwitz)
    return {
        "Continuous Riccati": {
            "Trimtab": lambda: linear.solve_continuous_are(a, b, q, r),
            "slycot": lambda: slycot.sb02md(n, a, g, q.copy("F"), "C"),
            "Drake": lambda: drake.ContinuousAlgebraicRiccatiEquation(a, b, q, r),
        },
        "Discrete Riccati": {
            "Trimtab": lambda: linear.solve_discrete_are(a, b, q, r),
            "slycot": lambda: slycot.sb02md(n, a.copy("F"), g, q.copy("F"), "D"),
            "quantecon": lambda: quantecon.solve_discrete_riccati(a, b, q, r),
            "Drake": lambda: drake.DiscreteAlgebraicRiccatiEquation(a, b, q, r),
        },
        "Continuous Lyapunov": {
            "Trimtab": lambda: linear.solve_continuous_lyapunov(hurwitz, q),
            "slycot": lambda: slycot.sb03md57(hurwitz.copy("F"), C=q.copy("F"), dico="C"),
            "Drake": lambda: drake.RealContinuousLyapunovEquation(hurwitz, q),
        },
        "Discrete Lyapunov": {
            "Trimtab": lambda: linear.solve_discrete_lyapunov(schur, q),
            "slycot": lambda: slycot.sb03md57(schur.copy("F"), C=q.copy("F"), dico="D"),
            "quantecon": lambda: quantecon.solve_discrete_lyapunov(schur, q),
            "Drake": lambda: drake.RealDiscreteLyapunovEquation(schur, q),
        },
    }


if __name__ == "__main__":
    rng = np.random.default_rng(2027)
    problems_by_size = {
        n: [build_solver_calls(n, rng) for _ in range(5 if n <= 100 else 3)] for n in SIZES
    }
    for equation, solvers in problems_by_size[SIZES[0]][0].items():
        for n, plants in problems_by_size.items():
            times = {
                name: np.median([measure_seconds(plant[equation][name], 3) for plant in plants])
                for name in solvers
                if n <= 100 or name != "Drake"
            }
            print_comparison(f"{equation}, {n} states", "Python", times.pop("Trimtab"), times)
