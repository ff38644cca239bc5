"""Traced functions and linear models, against numerical evaluation of the same functions."""

import math
import pickle

import control
import numpy as np
import pytest
from scipy import signal

import trimtab
from trimtab._symbols import FORMULAS

TASK = {"period": 0.1, "duration": 5, "cost": "u^2"}
INPUT = {"u": {"min": -1, "max": 1}}


def build_scenario_measuring(function):
    """Return a scenario with a small stable plant, whose only measurement is `function`."""
    plant = {
        "dynamics": lambda x, u, p: u[0] - x,
        "states": {name: {"start": [0.1, 0.9]} for name in "ab"},
        "parameters": {"k": 1.5, "m": 0.25},
        "inputs": INPUT,
        "measurements": {"y": function},
    }
    return {"plant": plant, "task": TASK}


def assert_trace_matches_numpy(function):
    envs = trimtab.gym.VectorEnv(build_scenario_measuring(function), 32)
    y, _ = envs.reset(seed=0)
    expected = [float(function(x, None, np.array([1.5, 0.25]))) for x in envs.states.astype(float)]
    np.testing.assert_allclose(y[:, 0], expected, rtol=3e-6, atol=2e-6)


@pytest.mark.parametrize("name", sorted(FORMULAS.keys() - {"clip"}))
def test_trace_supports_elementwise_function(name):
    ufunc = getattr(np, name)
    if name.startswith(("logical", "bitwise", "invert")):
        assert_trace_matches_numpy(lambda x, u, p: ufunc(*(x > 0.5)[: ufunc.nin]))
    else:
        assert_trace_matches_numpy(lambda x, u, p: ufunc(*x[: ufunc.nin]))


def update_in_place(x, u, p):
    k, m = p
    total = np.zeros_like(x)
    total[0] = k
    total += x
    m *= total[0]
    return m + total.sum()


def iterate_long_chain(x, u, p):
    z = x[0]
    for _ in range(3000):
        z = 0.5 * z + 0.1 * np.sin(z + x[1])
    return z


@pytest.mark.parametrize(
    "function",
    [
        update_in_place,
        iterate_long_chain,
        lambda x, u, p: np.where((x[0] > 0.5) & ~(x[1] > 0.6), p[0], -x[1]),
        lambda x, u, p: np.where(x > 0.5, x, 0).max() + np.clip(x, 0.3, None).prod(),
        lambda x, u, p: np.clip(x[0] - x[1], -0.1, np.inf) + np.any(x > 0.7),
        lambda x, u, p: np.linalg.norm(np.cross(np.append(x, 1), [p[0], 2, x[0]])),
        lambda x, u, p: np.linalg.solve(np.array([[x[0] - 0.5, 2], [1, x[1]]]), x)[1],
        lambda x, u, p: np.linalg.inv(np.outer(x, x) + np.eye(2)).trace(),
        lambda x, u, p: np.interp(x[0], [0.2, 0.5, 0.7], [1, -1, 3]),
        lambda x, u, p: np.cos(np.array([x[0], x[1]])) @ np.stack([x[1], 2.0]),
        lambda x, u, p: (-x[0] - 4 + np.pi) % (2 * np.pi) - 2 ** -x[1] + np.mean(x),
        lambda x, u, p: np.linalg.inv(trimtab.array([[2 + x[0], 0.1], [0.1, 1]]))[0, 1],
        lambda x, u, p: np.polyval([1, -2, 3], x[0]),
        lambda x, u, p: 3,
    ],
)
def test_trace_supports_numpy_expression(function):
    assert_trace_matches_numpy(function)


def assign_to_float_array(x, u, p):
    rates = np.zeros(2)
    rates[0] = x[1]
    return rates[0]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, u, p: 1 if x[0] > 0 else -1, "np.where"),
        (lambda x, u, p: max(x[0], 0), "np.maximum"),
        (lambda x, u, p: math.sin(x[0]), "not those of `math`"),
        (assign_to_float_array, "np.zeros_like"),
        (lambda x, u, p: x[0] + np.random.normal(), "on numbers"),
        (lambda x, u, p: np.arcsinh(x[0]), "`arcsinh` cannot be traced"),
        (lambda x, u, p: p.mass, "no parameter `mass`"),
        (lambda x, u, p: x, "returns 2 values"),
        (lambda x, u, p: None, "returns nothing"),
        (lambda x, u, p: np.abs(x[0] * np.exp(1j)), "complex"),
        (lambda x, u, p: 1.0 * ((x[0] > 0) + (x[1] > 0)), "on numbers"),
        (lambda t, x, u: x[0], "time first"),
        (lambda x, u, p: np.linalg.inv(np.array([[x[0]]])), "trimtab.array"),
        (lambda x, u: x[0], r"f\(x, u, p\)"),
    ],
)
def test_trace_rejects_unsupported_function_with_remedy(function, message):
    with pytest.raises(trimtab.InputError, match=message):
        trimtab.Scenario(build_scenario_measuring(function))


def test_traced_parameters_and_conditions_stay_symbolic(spring):
    from_formulas = trimtab.Scenario(spring).replace({"case.2.parameters.k": 3})
    spring["plant"] |= {
        "dynamics": lambda x, u, p: np.array([x[1], u[0] - p["k"] * x[0]]),
        "states": {"x": {"start": np.array([-1, 1])}, "v": {}},
    }
    spring["task"]["success"]["when"] = lambda x, u, p: abs(x[0]) < 0.05
    spring["case"][1]["parameters"] = {"k": np.float32(3)}
    traced = pickle.loads(pickle.dumps(trimtab.Scenario(spring)))
    assert trimtab.run(traced, steps=1e4).records == trimtab.run(from_formulas, steps=1e4).records
    assert callable(spring["plant"]["dynamics"])


A = np.array([[0.0, 1], [-2, -0.3]])
B = np.array([[0.0], [1]])
C = np.array([[1, 0.5]])


@pytest.mark.parametrize(
    "model",
    [
        control.ss(A, B, C, 0, states=["position", "speed"]),
        control.ss(A, B, C, 0).sample(0.1),
        control.tf(control.ss(A, B, C, 0)),
        signal.StateSpace(A, B, C, 0),
        signal.StateSpace(A, B, C, 0).to_discrete(0.1),
        signal.lti([0.5, 1], [1, 0.3, 2]),
    ],
)
def test_linear_model_plant_matches_scipy_step_response(model):
    env = trimtab.gym.Env({"plant": {"dynamics": model, "inputs": INPUT}, "task": TASK})
    y = [env.reset()[0]] + [env.step([1.0])[0] for _ in range(30)]
    _, expected = signal.step((A, B, C, 0), T=0.1 * np.arange(31))
    np.testing.assert_allclose(np.ravel(y), expected, atol=2e-6)


@pytest.mark.parametrize(
    ("model", "keys", "message"),
    [
        (control.ss(A, B, C, 1), {}, "feedthrough"),
        (control.ss(A, B, C, 0).sample(0.2), {}, "sampled every 0.2"),
        (control.ss(A, B, C, 0, states=["a", "b"]), {"states": ["b", "a"]}, "model's order"),
        (control.ss(A, B, C, 0), {"states": ["a"]}, "wrong number of rows"),
    ],
)
def test_scenario_rejects_incompatible_linear_model(model, keys, message):
    with pytest.raises(trimtab.InputError, match=message):
        trimtab.Scenario({"plant": {"dynamics": model, "inputs": INPUT, **keys}, "task": TASK})
