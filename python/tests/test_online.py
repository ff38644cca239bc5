"""Online control, against least squares, a linear program, frequency responses and closed forms."""

import json
from pathlib import Path

import numpy as np
import pytest
from repository import EXAMPLES
from scipy import linalg, optimize

import trimtab
from trimtab import linear

A = np.array([[1, 0.1], [0, 1]])
B = np.array([[0.005], [0.1]])
MASS = {"A": A, "B": B, "time": "discrete"}
K = linear.lqr(MASS).K
MASS_FILE = EXAMPLES / "linear" / "drifting-mass.toml"


def simulate_closed_loop(control_law, w):
    """Return the rows [x, u] under `control_law(t, x)` and the disturbances `w`, from rest."""
    x = np.zeros(2)
    rows = []
    for t, disturbance in enumerate(w):
        rows.append([*x, *control_law(t, x)])
        x = A @ x + B @ rows[-1][2:] + disturbance
    return np.array(rows)


def run_regret_study(**settings):
    return linear.regret(MASS, **settings).studies[0]


def test_gpc_beats_lqr_on_sinusoid_and_matches_it_on_white_noise():
    sinusoid = run_regret_study(disturbance="sinusoid", rivals="lqr")
    assert sinusoid["cost"] < sinusoid["rivals"]["lqr"]["cost"] / 3
    for seed in range(5):
        noise = run_regret_study(disturbance="gaussian", rivals="lqr", seed=seed)
        assert noise["cost"] < 1.05 * noise["rivals"]["lqr"]["cost"]


def test_regret_costs_match_simulation_of_each_controller():
    w = np.sin(0.02 * np.arange(500))[:, None] * [1, 1]
    controller = linear.gpc(MASS)
    result = run_regret_study(disturbance="sinusoid", steps=500)
    assert np.sum(simulate_closed_loop(lambda _, x: controller.step(x), w) ** 2) == pytest.approx(
        result["cost"]
    )
    for rival in ("lqr", "h-infinity", "best-gain"):
        score = result["rivals"][rival]
        rows = simulate_closed_loop(lambda _, x, score=score: -np.array(score["K"]) @ x, w)
        assert np.sum(rows**2) == pytest.approx(score["cost"], rel=1e-9)


@pytest.mark.parametrize("cost", [None, "abs(x1) + abs(x2) + abs(u1)"])
def test_best_response_matches_independent_optimum(cost):
    w = np.random.default_rng(0).normal(size=(150, 2)).cumsum(0) / 10
    horizon = 4
    padded_w = np.vstack([np.zeros((horizon, 2)), w])
    free_response = simulate_closed_loop(lambda _, x: -K @ x, w).ravel()
    jacobian = np.array(
        [
            simulate_closed_loop(lambda t, x, i=i, j=j: padded_w[t + i, j] - K @ x, 0 * w).ravel()
            for i, j in np.ndindex(horizon, 2)
        ]
    ).T
    if cost is None:
        minimum = np.linalg.lstsq(jacobian, free_response)[1][0]
    else:
        # The dual of least absolute deviations.
        minimum = -optimize.linprog(
            -free_response, A_eq=jacobian.T, b_eq=np.zeros(8), bounds=(-1, 1)
        ).fun
    actual = run_regret_study(log=w, horizon=horizon, cost=cost)["rivals"]["best-response"]["cost"]
    assert minimum * (1 - 1e-9) <= actual <= minimum * (1 + 1e-4)


def test_best_gain_and_h_infinity_gain_are_optimal():
    w = np.random.default_rng(1).uniform(-1, 1, (10, 2)).repeat(20, axis=0)
    rivals = run_regret_study(log=w)["rivals"]

    def compute_total_cost(k):
        return np.sum(simulate_closed_loop(lambda _, x: [-k @ x], w) ** 2)

    minimum = optimize.minimize(compute_total_cost, K[0], method="Nelder-Mead").fun
    assert rivals["best-gain"]["cost"] == pytest.approx(minimum, rel=1e-4)

    def compute_peak_gain(k):
        circle = np.exp(1j * np.geomspace(1e-3, np.pi, 200))[:, None, None]
        responses = np.vstack([np.eye(2), -k]) @ np.linalg.inv(circle * np.eye(2) - A + B * k)
        return np.linalg.norm(responses, 2, axis=(1, 2)).max()

    robust = np.array(rivals["h-infinity"]["K"][0])
    assert (
        compute_peak_gain(robust)
        < 1.025 * optimize.minimize(compute_peak_gain, robust, method="Nelder-Mead").fun
    )
    assert compute_peak_gain(robust) < 0.7 * compute_peak_gain(K[0])


@pytest.mark.parametrize("kind", ["constant", "switching", "walk", "adversary"])
def test_regret_grows_sublinearly(kind):
    short, long = (
        run_regret_study(disturbance=kind, steps=steps, rivals="best-response")["rivals"][
            "best-response"
        ]
        for steps in (1000, 50_000)
    )
    assert long["regret"] < 50**0.8 * short["regret"]
    assert long["regret"] < 0.05 * long["cost"]


def test_gpc_tracks_steady_optimum_of_time_varying_cost():
    # At rest, x = 0.5x + u + 1. The cost's minimum is at x = 3, and later at x = −2.
    cost = "(x1 - select(t < 3000, 3, -2))^2"
    controller = linear.gpc(([[0.5]], [[1.0]]), time="discrete", cost=cost)
    x = [0.0]
    states = []
    for _ in range(6000):
        x = 0.5 * np.array(x) + controller.step(x) + 1
        states.append(x[0])
    assert (states[2990], states[-1]) == pytest.approx((3, -2), abs=1e-3)


def test_regret_cost_is_invariant_to_units():
    scale = np.diag([1e3, 1e-2])
    w = np.random.default_rng(2).normal(size=(2000, 2)) + 1
    inverse = np.linalg.inv(scale)
    plant = {"A": scale @ A @ inverse, "B": scale @ B / 50, "Q": inverse**2, "R": 1 / 50**2}
    scaled = linear.regret(plant, time="discrete", log=w @ scale, rivals=()).studies[0]
    assert scaled["cost"] == pytest.approx(run_regret_study(log=w, rivals=())["cost"], rel=1e-3)


def test_gpc_respects_limits_and_recovers_from_invalid_readings():
    w = np.sin(0.3 * np.arange(300))[:, None] * [0.3, 0.3]
    controller = linear.gpc(MASS, limits=(-1, 0.25))
    expected = simulate_closed_loop(lambda _, x: controller.step(x), w)
    assert (expected[:, 2].min(), expected[:, 2].max()) == (-1, 0.25)
    for y in ([1e30, -1e30], [np.nan, 3e38], [np.inf, 1], [1e11, 1e11], [1e20, 0]):
        assert -1 <= controller.step(y)[0] <= 0.25
    assert "fallback" in controller.status
    assert np.array_equal(simulate_closed_loop(lambda _, x: controller.step(x), w), expected)


def test_radius_bounds_disturbance_response():
    controller = linear.gpc(MASS, radius=0.01, horizon=1)
    X = linalg.solve_discrete_are(A, B, np.eye(2), 1)
    rows = simulate_closed_loop(lambda _, x: controller.step(x), np.ones((200, 2)))
    correction = (rows[-1, 2] + K[0] @ rows[-1, :2]) * np.sqrt(1 + B.T @ X @ B)
    assert -correction.item() == pytest.approx(0.01 * np.sqrt(X.sum()), rel=0.01)


def test_gpc_rejects_constant_disturbance_in_scenario(spring):
    spring["task"] |= {"duration": 30, "cost": "x^2 + 0.1*v^2 + 0.01*force^2"}
    spring["case"] = [{"name": "load", "disturbance": {"v": 2}}]
    regulator = linear.lqr(spring).controller
    results = trimtab.run(spring, policy=regulator, controllers=["policy", "gpc"])
    policy_success, gpc_success = (record["success"] for record in results)
    assert (policy_success, gpc_success) == (0, 1)


def test_regret_command_reads_log_and_writes_report(run_command):
    w = np.random.default_rng(3).normal(size=(300, 2))
    rows = "".join(f"{t};{a};{b}\n" for t, (a, b) in enumerate(w)).replace(".", ",")
    Path("wind.csv").write_text(f"Wind\n\nTime;W1;W2\n{rows}")
    process = run_command(
        f"regret {MASS_FILE} --log wind.csv --report r.html --save gpc.safetensors --json"
    )
    assert json.loads(process.stdout)["studies"][0]["cost"] == pytest.approx(
        run_regret_study(log=w)["cost"]
    )
    assert Path("r.html").read_text().count("<svg") == 2
    assert trimtab.Controller.load("gpc.safetensors").step([1, 0]) == pytest.approx(-K[:, 0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cost": "x3^2"}, "unknown symbol `x3`"),
        ({"horizon": 0}, "horizon must be"),
        ({"limits": (1, 2)}, "do not enclose 0"),
        ({"size": [1, 2, 3]}, "3 sizes"),
        ({"steps": 10**10}, "out of range"),
        ({"disturbance": "log"}, "require each other"),
        ({"columns": ["a", "b"]}, "do not use `columns`"),
        ({"log": {"time": [0, 1], "a": [1, 2]}}, "which columns"),
        ({"time": "continuous"}, "discrete plant"),
    ],
)
def test_regret_names_cause_of_invalid_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        run_regret_study(**settings)


def test_regret_warns_of_non_convex_cost():
    with pytest.warns(linear.AccuracyWarning, match="not convex"):
        run_regret_study(cost="1 - cos(x1) + u1^2", steps=50, rivals=())


def test_regret_finds_best_rivals_when_lqr_diverges():
    plant = {"A": 1.2, "B": 1.0, "time": "discrete"}
    result = linear.regret(plant, limits=(-1.5, 1.5), size=1.2, disturbance="sinusoid").studies[0]
    costs = {name: score["cost"] for name, score in result["rivals"].items()}
    assert costs["best-response"] < result["cost"] < costs["best-gain"] < costs["h-infinity"]
    assert costs["lqr"] == np.inf
