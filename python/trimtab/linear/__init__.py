"""Linear control. Feedback is u = −Kx.

The four solvers have SciPy's names, arguments and conventions. The other functions take a plant in
any form, and return a typed result with its residual and its diagnostics.
"""

from .._answer import Answer
from .._errors import AccuracyWarning, NoSolutionError
from ._design import analyse, gains, kalman, lqr, lyapunov
from ._markov import hankel_regression, markov
from ._online import gpc, regret
from ._results import (
    Analysis,
    Filter,
    Gramian,
    LearnedGain,
    Minimum,
    Regret,
    Regulator,
    StableGains,
)
from ._search import learn_gain, minimise
from ._solvers import (
    solve_continuous_are,
    solve_continuous_lyapunov,
    solve_discrete_are,
    solve_discrete_lyapunov,
)

__all__ = [
    "AccuracyWarning",
    "Analysis",
    "Answer",
    "Filter",
    "Gramian",
    "LearnedGain",
    "Minimum",
    "NoSolutionError",
    "Regret",
    "Regulator",
    "StableGains",
    "analyse",
    "gains",
    "gpc",
    "hankel_regression",
    "kalman",
    "learn_gain",
    "lqr",
    "lyapunov",
    "markov",
    "minimise",
    "regret",
    "solve_continuous_are",
    "solve_continuous_lyapunov",
    "solve_discrete_are",
    "solve_discrete_lyapunov",
]
