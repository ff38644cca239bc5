"""Public benchmark problems and bug reports, checked in extended precision and by SciPy."""

import json

import numpy as np
import pytest
import scipy.io
import scipy.linalg
from numpy.linalg import norm

import trimtab
from trimtab import linear

RICCATI_SOLVERS = {"continuous": linear.solve_continuous_are, "discrete": linear.solve_discrete_are}


def read_problem(path):
    problem = json.loads(path.read_text())
    problem = problem.get("input", problem)
    matrices = {key: np.array(value) for key, value in problem.items() if key.isupper()}
    return problem.get("time"), matrices


def compute_spectral_abscissa(time, closed_loop):
    """Return max Re λ, or max |λ| − 1 in discrete time: negative if `closed_loop` is stable."""
    poles = np.linalg.eigvals(closed_loop.astype(float))
    return poles.real.max() if time == "continuous" else abs(poles).max() - 1


def evaluate_solution(time, a, b, q, r, s, x):
    """Return the relative residual of the Riccati solution `x`, and its spectral abscissa."""
    a, b, q, r, s, x = (matrix.astype(np.longdouble) for matrix in (a, b, q, r, s, x))
    if time == "continuous":
        terms = [a.T @ x, x @ a]
        weight = r
        cross = b.T @ x + s.T
    else:
        terms = [a.T @ x @ a, -x]
        weight = r + b.T @ x @ b
        cross = b.T @ x @ a + s.T
    k = np.zeros_like(cross)
    for _ in range(4):
        k += np.linalg.solve(weight.astype(float), (cross - weight @ k).astype(float))
    terms += [-cross.T @ k, q]
    return norm(sum(terms)) / sum(map(norm, terms)), compute_spectral_abscissa(time, a - b @ k)


def read_riccati_problem(data_directory, name):
    """Return the time domain, A, B, Q, R and S of the problem `name`."""
    family, _, suffix = name.partition("_")
    stem = suffix if family == "compleib" else name
    time, matrices = read_problem(data_directory / family / f"{stem}.json")
    return time, *(matrices[key] for key in "ABQR"), matrices.get("S", 0 * matrices["B"])


def solve_in_coordinates(problem, transform):
    """Solve `problem` for the state z of x = `transform` z, and return the solution for x."""
    time, a, b, q, r, s = problem
    inverse = np.linalg.inv(transform)
    solution = RICCATI_SOLVERS[time](
        inverse @ a @ transform, inverse @ b, transform.T @ q @ transform, r, s=transform.T @ s
    )
    return inverse.T @ solution @ inverse


def test_riccati_solves_every_problem_in_original_and_scaled_coordinates(data_directory):
    references = json.loads((data_directory / "riccati_reference.json").read_text())
    rng = np.random.default_rng(1)
    assert len(references) == 108
    for name, reference in references.items():
        problem = read_riccati_problem(data_directory, name)
        identity = np.eye(len(reference))
        scaled_permutations = [
            rng.permutation(identity) * 2.0 ** rng.integers(-6, 7, len(identity)) for _ in range(5)
        ]
        for transform in [identity, *scaled_permutations]:
            x = solve_in_coordinates(problem, transform)
            residual, abscissa = evaluate_solution(*problem, x)
            assert residual < 1e-12, name
            assert abscissa < 0, name
            assert (x == x.T).all(), name
            assert norm(x - reference) <= 1e-8 * norm(reference), name


def test_riccati_handles_problems_without_reference(data_directory):
    _, *matrices, s = read_riccati_problem(data_directory, "carex_2_05")
    with pytest.raises(np.linalg.LinAlgError, match="mode at 0 ± 1i"):
        linear.solve_continuous_are(*matrices)
    _, *matrices, s = problem = read_riccati_problem(data_directory, "carex_4_04")
    residual, abscissa = evaluate_solution(*problem, linear.solve_continuous_are(*matrices, s=s))
    assert residual < 1e-12
    assert abscissa < 0


def read_bug_report(data_directory, name):
    path = data_directory / "reports" / f"{name}.json"
    return read_problem(path)[1], json.loads(path.read_text())["expected"]


@pytest.mark.filterwarnings("error")
def test_solvers_pass_bug_reports_of_other_tools(data_directory):
    for name in ("controlsystems_297", "drake_8034_a", "drake_8034_b"):
        problem, expected = read_bug_report(data_directory, name)
        regulator = linear.lqr(problem, time="discrete")
        np.testing.assert_allclose(
            [*regulator.X.flat, *regulator.K.flat],
            [*np.ravel(expected["X"]), *np.ravel(expected["K"])],
            1e-13,
            1e-15,
        )

    problem, expected = read_bug_report(data_directory, "quantecon_360")
    with pytest.warns(linear.AccuracyWarning, match="unit circle"):
        x = linear.solve_discrete_are(*(problem[name] for name in "ABQR"))
    np.testing.assert_allclose(x, expected["X"], atol=1e-12)

    problem, expected = read_bug_report(data_directory, "controlsystems_222")
    x = linear.solve_discrete_lyapunov(problem["A"], problem["Q"])
    assert (x == x.T).all()
    assert norm(x - expected["X"]) < 1e-13 * norm(x)
    problem, expected = read_bug_report(data_directory, "scipy_26177")
    x = linear.solve_discrete_lyapunov(
        problem["A"], problem["Q"].astype(complex), method="bilinear"
    )
    assert x.dtype == complex
    assert norm(x - expected["X"]) < 1e-13 * norm(x)

    problem, expected = read_bug_report(data_directory, "control_465")
    np.testing.assert_allclose(
        linear.gains(problem, time="discrete").stable, expected["open_intervals"], 1e-11
    )


def test_output_feedback_is_stabilising_and_stationary_on_compleib(data_directory):
    failures = []
    for path in sorted((data_directory / "compleib").iterdir()):
        time, matrices = read_problem(path)
        a = matrices["A"]
        b = matrices["B"]
        c = matrices["C"]
        identity = np.eye(len(matrices["A"]))
        try:
            regulator = linear.lqr(path, output_feedback=True)
        except trimtab.ComputationError:
            failures.append(path.stem)
            continue
        k = regulator.F @ c
        closed_loop = a - b @ k
        if time == "continuous":
            x, y = (
                scipy.linalg.solve_continuous_lyapunov(*arguments)
                for arguments in ((closed_loop.T, -identity - k.T @ k), (closed_loop, -identity))
            )
            e = k - b.T @ x
            m = np.eye(len(k))
        else:
            x, y = (
                scipy.linalg.solve_discrete_lyapunov(*arguments)
                for arguments in ((closed_loop.T, identity + k.T @ k), (closed_loop, identity))
            )
            e = k - b.T @ x @ closed_loop
            m = np.eye(len(k)) + b.T @ x @ b
        # The fraction of the cost that one Anderson–Moore step would save.
        gradient = e @ y @ c.T
        saving = (
            np.sum(gradient * np.linalg.solve(m, gradient @ np.linalg.pinv(c @ y @ c.T)))
            / x.trace()
        )
        assert compute_spectral_abscissa(time, closed_loop) < 0 and saving < 1e-10, path.stem
        assert regulator.cost == pytest.approx(x.trace(), 1e-6)
        assert regulator.cost >= regulator.centralised_cost * (1 - 1e-9)
    assert failures == ["NN3"]


def test_mat_reader_matches_scipy(data_directory):
    for path in sorted((data_directory / "mat").iterdir()):
        if "v73" in path.name:
            with pytest.raises(trimtab.InputError, match="save -v7"):
                linear.lqr(path)
            continue
        actual = linear.analyse(path)
        expected = scipy.io.loadmat(path)
        for name in "ABC":
            assert (
                getattr(actual, name)
                == scipy.sparse.coo_array(expected[name].astype(float)).toarray()
            ).all(), path.name
        assert linear.lqr(path).residual < 1e-12
