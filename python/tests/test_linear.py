"""`trimtab.linear` and the linear commands, against SciPy and python-control."""

import json
import re
from pathlib import Path

import control
import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.signal
import scipy.sparse
from numpy.testing import assert_allclose

import trimtab
from trimtab import InputError, linear

A = np.array([[0, 1, 0], [0, 0, 1], [0.5, -1, -2]])
B = np.array([[0], [0], [1.0]])
C = np.array([[1, 2, 0.0]])
Q = np.diag([3.0, 1, 0])
R = np.array([[0.5]])
K = control.lqr(A, B, Q, R)[0]
PLANT = {
    "time": "continuous",
    "A": A.tolist(),
    "B": B.tolist(),
    "C": C.tolist(),
    "Q": Q.tolist(),
    "R": R.tolist(),
}


@pytest.mark.parametrize("imaginary", [0, 1j])
@pytest.mark.parametrize("time", ["continuous", "discrete"])
def test_solvers_match_scipy_with_same_arguments(time, imaginary):
    rng = np.random.default_rng(0)
    a, e, b, q, root = (
        rng.normal(size=(7, k)) + imaginary * rng.normal(size=(7, k)) for k in (7, 7, 3, 7, 7)
    )
    riccati = {"a": a, "b": b, "q": root @ root.conj().T, "r": np.eye(3), "s": 0.1 * q[:, :3]}
    for name, arguments in [
        (f"solve_{time}_are", riccati),
        (f"solve_{time}_are", riccati | {"e": np.eye(7) + 0.1 * e, "balanced": False}),
        (f"solve_{time}_lyapunov", {"a": a.T[::-1], "q": q}),
    ]:
        actual = getattr(linear, name)(**arguments)
        expected = getattr(scipy.linalg, name)(**arguments)
        assert actual.dtype == expected.dtype
        assert np.linalg.norm(actual - expected) < 1e-10 * np.linalg.norm(expected)
    assert linear.solve_continuous_are(1, 1, [3], [[1]]) == pytest.approx(3)


def test_solvers_report_invalid_and_ill_conditioned_problems():
    for arguments, message in [
        ((A, B.T, Q, R), "B is 1×3"),
        ((A, B, A, R), "Q must be symmetric"),
        ((A, B, Q, 0), "R must be"),
        ((A, "b", Q, R), "numbers"),
    ]:
        with pytest.raises(InputError, match=message):
            linear.solve_continuous_are(*arguments)
    with pytest.raises(np.linalg.LinAlgError, match="mode at 2,"):
        linear.solve_discrete_are(2, 0, 1, 1)
    with pytest.warns(linear.AccuracyWarning, match="residual"):
        linear.solve_continuous_lyapunov(
            [[-1e-9, 1], [0.3e-9, -1]] @ np.array([[1, 0.3], [1, 0.3 + 1e-1]]), np.eye(2)
        )


def test_lqr_gives_same_gain_for_each_plant_format(run_command):
    Path("plant.json").write_text(json.dumps(PLANT | {"name": "ignored", "more": {"a": None}}))
    Path("lower.JSON").write_text(
        json.dumps({key.lower(): value for key, value in PLANT.items()}), "utf-8-sig"
    )
    Path("plant.toml").write_text(
        f'time = "Continuous"\nA = {A.tolist()}\nB = [0, 0, 1]\nQ = [3, 1, 0]\nR = 0.5'
    )
    np.savez_compressed(
        "plant.npz", **PLANT | {"A": np.asfortranarray(A).astype(">f4"), "B": np.array([0, 0, 1])}
    )
    variables = PLANT | {
        "A": scipy.sparse.csc_array(A),
        "B": B.astype(np.uint8),
        "z": 1j,
        "cell": np.array([[1], "a"], object),
    }
    scipy.io.savemat("plant.mat", variables)
    scipy.io.savemat("struct.mat", {"sys": variables, "Ts": 0}, do_compression=True)
    for path in sorted(Path().iterdir()):
        assert_allclose(json.loads(run_command(f"lqr {path}").stdout)["K"], K, 1e-12)
        assert_allclose(linear.lqr(path).K, K, 1e-12)
    for plant in [PLANT, control.ss(A, B, C, 0), scipy.signal.StateSpace(A, B, C, 0)]:
        assert_allclose(linear.lqr(plant, Q, 0.5).K, K, 1e-12)

    sampled = control.ss(A, B, C, 0).sample(0.1)
    gain, x, poles = control.dlqr(sampled, Q, R)
    for regulator in (
        linear.lqr(sampled, Q, R),
        linear.lqr((A, B), Q, R, time="continuous", sample=0.1),
    ):
        assert_allclose(
            [*regulator.K[0], regulator.cost, *regulator.poles],
            [*gain[0], x.trace(), *np.sort_complex(poles)],
            1e-6,
        )


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"time": None}, "", "continuous or discrete"),
        ({"B": [[0, 1], [1]]}, "", "`B` has 1 entries in row 2"),
        ({"R": [[1, 0], [0, 1]]}, "", "R is 2×2, and must be 1×1"),
        ({"B": [0, 0, 0]}, "", "no input reaches the mode at 0.297"),
        ({"K0": [0, 0, 0]}, "--method natural", "leaves the mode at 0.297"),
        ({"pattern": [1, 1, 0]}, "--method natural", "does not take a structure"),
        ({"edges": [[1, 1]], "nodes": 2}, "", "count from 0 or from 1"),
        ({}, "--step polyak", "does not take `step`"),
        ({}, "--save plant.json", "is an input"),
    ],
)
def test_lqr_command_exits_with_cause_of_invalid_input(run_command, changes, options, message):
    Path("plant.json").write_text(json.dumps(PLANT | changes))
    process = run_command(f"lqr plant.json {options}")
    assert process.returncode == 2
    assert message in process.stderr
    assert not process.stdout


def test_analyse_reads_or_rejects_corrupted_mat_files():
    scipy.io.savemat("intact.mat", {"sys": PLANT | {"A": scipy.sparse.csc_array(A)}})
    intact = Path("intact.mat").read_bytes()
    rejected_count = 0
    for offset, value in np.random.default_rng(0).integers(
        [124, 0], [len(intact), 256], size=(1500, 2)
    ):
        Path("damaged.mat").write_bytes(
            intact[:offset] + bytes([value]) + intact[offset + 1 :] * int(value % 8 > 0)
        )
        try:
            linear.analyse("damaged.mat")
        except trimtab.TrimtabError:
            rejected_count += 1
    assert rejected_count > 400


def test_lqr_search_methods_converge_by_default_and_write_report(run_command):
    Path("<b>.json").write_text(json.dumps(PLANT))
    for direction in ("gradient", "natural", "quasi-newton"):
        for method in (direction, f"{direction}-flow"):
            regulator = json.loads(
                run_command(f"lqr <b>.json --method {method} --report page.html --json").stdout
            )
            assert_allclose(regulator["K"], K, 1e-8)
            assert regulator["residual"] < 1e-12
            assert regulator["iterations"] >= len(regulator["history"]) - 1 > 2
    page = Path("page.html").read_text()
    assert page.count("<svg") == 4
    assert "<b>" not in page
    with pytest.warns(linear.AccuracyWarning, match="after 2 iterations"):
        assert not linear.lqr(PLANT, method="gradient", iterations=2).converged


def test_kalman_lyapunov_and_analyse_match_references(run_command):
    Path("plant.json").write_text(json.dumps(PLANT))
    gain, covariance, _ = control.lqe(A, np.eye(3), C, 2 * np.eye(3), 0.1)
    assert_allclose(
        json.loads(run_command("kalman plant.json --w 2 --v 0.1").stdout)["L"], gain, 1e-10
    )
    assert_allclose(linear.kalman(PLANT, 2, 0.1).P, covariance, 1e-10)
    assert_allclose(
        json.loads(run_command("lyapunov plant.json").stdout)["X"], control.lyap(A, Q), 1e-10, 1e-14
    )
    assert_allclose(linear.lyapunov(A, Q, time="discrete").X, control.dlyap(A, Q), 1e-10)

    analysis = linear.analyse((np.diag([1, -2, 3]), [1, 0, 1], [1, 1, 0]), time="continuous")
    assert (analysis.controllable_states, analysis.stabilisable, analysis.detectable) == (
        2,
        True,
        False,
    )
    assert_allclose([*analysis.uncontrollable_modes, *analysis.unobservable_modes], [-2, 3])
    assert json.loads(run_command("analyse plant.json").stdout)["stable"] is False


def test_gains_match_closed_form_stability_regions(run_command):
    Path("plant.json").write_text(json.dumps(PLANT))
    # s³ + 2s² + (1 + 2k)s + k − ½ is stable for every k above ½.
    gains = json.loads(run_command("gains plant.json --report page.html").stdout)
    assert gains["stable"] == [[pytest.approx(0.5), None]]
    assert "(0.5, ∞)" in Path("page.html").read_text()

    # Sampled every second, a double integrator needs 0 < k₁ < 2k₂ and k₂ < 2.
    triangle = linear.gains(
        ([[0, 1], [0, 0]], [0, 1]), time="continuous", sample=1, report="page.html"
    )
    for section in triangle.slices:
        assert_allclose(
            section["stable"],
            [[0, 2 * section["second"]]] if 0 < section["second"] < 2 else [],
            1e-9,
        )
    assert any(section["stable"] for section in triangle.slices)


def test_lqr_of_scenario_matches_python_control_and_succeeds(run_command):
    process = run_command("lqr cart-pole --save lqr.safetensors")
    regulator = linear.lqr("cart-pole")
    check = trimtab.Scenario("cart-pole").check().data
    sampled = control.ss(check["a"], check["b"], np.eye(4), 0).sample(0.02)
    assert_allclose(regulator.K, control.dlqr(sampled, np.diag([1, 4, 0.1, 0.1]), 0.01)[0], 1e-9)
    assert_allclose(json.loads(process.stdout)["K"], regulator.K)
    assert trimtab.fly("cart-pole", "lqr.safetensors").outcome == "success"
    assert regulator.controller.step([0.01, 0, 0, 0]) == pytest.approx(-0.01 * regulator.K[0, 0])
    assert linear.lqr(PLANT, output_feedback=True).controller.step([1.0]) < -0.5


def test_model_free_lqr_of_scenario_approaches_optimal_cost(spring):
    spring["plant"]["inputs"]["force"] = {"min": -100, "max": 100}
    spring["task"] |= {"duration": 10, "cost": "x^2 + v^2 + force^2"}
    serial, parallel = (
        linear.lqr(spring, method="two-point", K0=[3, 0.5], rollouts=50_000, threads=count)
        for count in (1, 2)
    )
    assert (serial.K == parallel.K).all()
    assert serial.history[0]["cost"] > 2 * serial.history[-1]["cost"]
    assert serial.cost < 1.01 * serial.centralised_cost


@pytest.mark.parametrize("method", ["two-point", "two-point-natural", "one-point"])
@pytest.mark.parametrize("is_repeatable", [True, False])
def test_learn_gain_approaches_optimal_cost_with_rollout_callback(method, is_repeatable):
    a = np.array([[0.9, 0.3], [0, 0.8]])
    b = np.array([[0], [1.0]])
    batch_sizes = []
    rng = np.random.default_rng(0)

    def simulate_rollouts(gains, seeds):
        angles = seeds if is_repeatable else rng.uniform(0, 2 * np.pi, len(seeds))
        x = np.stack([np.cos(angles), np.sin(angles)], 1)
        costs = 0
        second_moment = 0
        for _ in range(30):
            u = -np.einsum("lij,lj->li", gains, x)
            costs = costs + (x**2).sum(1) + u[:, 0] ** 2
            second_moment = second_moment + x.T @ x
            x = x @ a.T + u @ b.T
        batch_sizes.append(len(seeds))
        return costs, second_moment

    learned = linear.learn_gain(simulate_rollouts, [0, 0], method=method, rollouts=5e5)
    cost = control.dlyap((a - b @ learned.K).T, np.eye(2) + learned.K.T @ learned.K).trace()
    assert cost < 1.01 * control.dlqr(a, b, np.eye(2), 1)[1].trace()
    assert learned.rollouts == sum(batch_sizes) <= 5e5


def test_structured_lqr_keeps_sparsity_of_100_node_network():
    edges = [(i, (i + step) % 100) for i in range(100) for step in (1, 17)]
    adjacency = scipy.sparse.coo_array((np.ones(200), np.transpose(edges))).toarray()
    a = 0.4 * (adjacency + adjacency.T) - np.eye(100)
    regulator = linear.lqr((a, np.eye(100)), time="continuous", edges=edges)
    assert ((regulator.K != 0) == (a != 0)).all()
    assert regulator.poles.real.max() < 0
    assert 1 < regulator.cost / regulator.centralised_cost < 1.1
    assert re.search("8 of 8 starts", repr(regulator))


def test_minimise_escapes_saddle_on_sphere():
    weights = np.array([3.0, 2, 1])
    minimum = linear.minimise(
        lambda x: (x @ (weights * x), 2 * weights * x), [0, 1, 0], manifold="sphere"
    )
    assert_allclose(abs(minimum.point), [0, 0, 1], atol=1e-6)


def test_lqr_ignores_or_rejects_ambiguous_workspace_variables():
    plant = {"A": [[0.0, 1], [2, -1]], "B": [[0.0], [1]]}
    continuous, discrete = (linear.lqr(plant, time=time).K for time in ("continuous", "discrete"))
    for variables, expected in [
        (plant | {"r": 0.05, "options": {"Ts": 0.01, "R": 3}}, continuous),
        ({"sys": plant | {"Ts": 0.01}}, discrete),
        (plant | {"d": 0.3, "sigma": 2, "k0": 5, "ts": 1, "N": 100}, continuous),
        (plant | {"S": control.lqr(plant["A"], plant["B"], np.eye(2), 1)[1]}, continuous),
        (plant | {"dt": 0.01}, "may or may not be the period"),
        (plant | {"E": 2 * np.eye(2)}, "has an `E`"),
        (plant | {"Sigma": [-1, 1]}, "negative eigenvalue"),
        ({"first": plant, "second": plant}, "both `first` and `second`"),
    ]:
        scipy.io.savemat("workspace.mat", variables)
        if isinstance(expected, str):
            with pytest.raises(trimtab.InputError, match=expected):
                linear.lqr("workspace.mat")
        else:
            assert np.array_equal(linear.lqr("workspace.mat").K, expected)
    with pytest.raises(trimtab.InputError, match="give `sample`"):
        linear.lqr(control.ss(plant["A"], plant["B"], np.eye(2), 0), dt=0.01)
    with pytest.raises(trimtab.InputError, match="as `W` and `V`"):
        linear.kalman(plant, C=[1, 0], Q=9, time="discrete")
    with pytest.raises(trimtab.InputError, match="too few"):
        linear.lqr(plant, time="discrete", method="two-point", rollouts=1)


@pytest.mark.parametrize("period", [0, 0.1])
def test_python_control_keywords_give_same_results(period):
    system = control.ss(A, B, C, 0)
    system = system.sample(period) if period else system
    cross_term = np.array([[0.3], [0.2], [0]])
    noise_input = np.array([[1.0, 0], [0, 2], [1, 1]])
    expected = control.lqr(system, Q, R, cross_term)[0]
    for regulator in (
        linear.lqr(system, Q, R, cross_term),
        linear.lqr(system, Q, R, N=cross_term),
        linear.lqr(system, q=Q, r=R, S=cross_term),
    ):
        assert_allclose(regulator.K, expected, 1e-9)

    assert_allclose(linear.kalman(system, QN=2, RN=0.1).L, control.lqe(system, 2, 0.1)[0], 1e-8)
    solve = control.dlqe if period else control.lqe
    expected = solve(system.A, noise_input, C, np.diag([2, 3]), 0.1)[0]
    for noises in ({"QN": [2, 3], "RN": 0.1}, {"W": [2, 3], "V": 0.1}):
        assert_allclose(linear.kalman(system, G=noise_input, **noises).L, expected, 1e-8)
    for name in ("Q", "R", "S", "N", "NN"):
        with pytest.raises(InputError, match=f"`{name}`"):
            linear.kalman(system, 1, 1, **{name: cross_term})
    with pytest.raises(TypeError, match="integral_action"):
        linear.lqr(system, Q, R, integral_action=C)


@pytest.mark.parametrize(
    "save", [scipy.io.savemat, lambda path, data_directory: np.savez(path, **data_directory)]
)
def test_lqr_accepts_workspace_with_earlier_results(save):
    path = "workspace.mat" if save is scipy.io.savemat else "workspace.npz"
    plant = {"A": A, "B": np.eye(3), "Q": Q, "R": np.eye(3), "time": "continuous"}
    results = dict(zip("KSE", control.lqr(*(plant[name] for name in "ABQR")), strict=True))
    save(path, plant | results)
    for source in (path, plant | results):
        assert_allclose(linear.lqr(source).K, results["K"], atol=1e-10)
    save(path, plant | results | {"Q": 2 * Q})
    with pytest.raises(InputError, match="`S` may be a cross term"):
        linear.lqr(path)


def test_gains_ignores_lowercase_d_in_workspace():
    scipy.io.savemat("workspace.mat", {"A": A, "B": B, "C": C, "d": 0.3})
    assert_allclose(linear.gains("workspace.mat").stable, [[0.5, np.inf]])


def test_lqr_reads_cross_term_from_benchmark_files(data_directory):
    for name in ("darex_1_02", "darex_1_09"):
        path = data_directory / "darex" / f"{name}.json"
        problem = json.loads(path.read_text())
        expected = scipy.linalg.solve_discrete_are(
            *(problem[key] for key in "ABQR"), s=problem["S"]
        )
        assert_allclose(linear.lqr(path).X, expected, atol=1e-9)


def test_lqr_prints_notes(capsys):
    linear.lqr({"A": A, "B": B, "Q": Q, "time": "continuous", "Rr": 0.5})
    notes = ["note: not used: Rr", "note: `R` is not given, so it is the identity"]
    assert capsys.readouterr().err.splitlines() == notes


def test_lqr_controller_has_period_and_labels_of_model():
    system = control.ss(A, B, C, 0, states=["x", "v", "a"], inputs="jerk")
    description = linear.lqr(system, sample=0.1).controller.description
    names = [signal["name"] for signal in description["measurements"] + description["inputs"]]
    assert (description["period"], names) == (0.1, ["x", "v", "a", "jerk"])
    assert linear.lqr(control.ss(A, B, C, 0, True)).controller.description["period"] is None


def test_save_and_report_reject_plant_file_overwrite():
    text = json.dumps(PLANT | {"sample": 0.1})
    Path("plant.json").write_text(text)
    for function, keyword in [
        (linear.lqr, "save"),
        (linear.lqr, "report"),
        (linear.gains, "report"),
        (linear.regret, "save"),
        (linear.regret, "report"),
    ]:
        with pytest.raises(InputError, match="is an input"):
            function("plant.json", **{keyword: "./plant.json"})
    assert Path("plant.json").read_text() == text
    regulator = linear.lqr("plant.json", save="lqr.safetensors")
    assert trimtab.Controller.load("lqr.safetensors").step([1, 0, 0]) == pytest.approx(
        -regulator.K[:, 0]
    )
