"""Identification of linear models from logs, and regulators designed on those models."""

import copy
import json
import re
from pathlib import Path

import control
import numpy as np
import pytest
from linear_systems import (
    build_random_system,
    compute_impulse_error,
    compute_impulse_response,
    compute_relative_error,
    simulate_outputs,
)
from repository import OVEN_LOG, read_page

import trimtab
from trimtab import linear


@pytest.mark.parametrize("shape", [(1, 1, 1), (4, 1, 1), (3, 2, 1), (5, 2, 3)])
def test_identify_recovers_order_model_and_offsets_from_noiseless_log(shape):
    true_system = build_random_system(*shape)
    u = np.random.default_rng(1).normal(size=(400, shape[1]))
    y = 1e3 * simulate_outputs(true_system, u, np.full(shape[0], 5.0)) + 7e3
    model = trimtab.identify((u + 2, y))
    assert model.order == shape[0]
    assert (
        compute_relative_error(
            compute_impulse_response(model), 1e3 * compute_impulse_response(true_system)
        )
        < 1e-6
    )
    gain = np.reshape(1e3 * true_system.dcgain(), shape[:0:-1])
    assert model.output_offsets == pytest.approx(7e3 + gain @ np.subtract(model.input_offsets, 2))
    assert compute_relative_error(model.simulate(u + 2)[-9:], y[-9:]) < 1e-6


@pytest.mark.parametrize("method", ["nuclear", "least-squares", "subspace", None])
def test_each_method_recovers_model_from_noisy_log(method):
    true_system = build_random_system(3, 2, 2, seed=2)
    rng = np.random.default_rng(3)
    u = rng.normal(size=(3000, 2))
    log = (u, simulate_outputs(true_system, u) + 0.3 * rng.normal(size=(3000, 2)))
    model = trimtab.identify(log, method=method)
    assert model.order == 3
    assert compute_impulse_error(model.to_control(), true_system) < 0.03
    assert model.noise == pytest.approx([0.3, 0.3], rel=0.1)
    assert np.array_equal(model.A, trimtab.identify(log, method=method, threads=1).A)


def test_nuclear_norm_needs_fewer_rollouts_than_least_squares():
    # Each rollout is measured once, at its end, and 31 parameters are unknown.
    true_parameters = compute_impulse_response(build_random_system(2, 1, 1, seed=4), 32)[1:].ravel()
    rng = np.random.default_rng(5)

    def compute_errors(rollout_count):
        U = rng.normal(size=(rollout_count, 31))
        estimates = (
            linear.hankel_regression(U, U @ true_parameters, 1e-3)[0],
            np.linalg.lstsq(U, U @ true_parameters)[0],
        )
        return [compute_relative_error(estimate, true_parameters) for estimate in estimates]

    nuclear, least_squares = np.median([compute_errors(20) for _ in range(5)], axis=0)
    assert nuclear < 1e-2
    assert least_squares > 0.4


def test_identify_uses_short_rollouts_from_rest():
    true_system = build_random_system(3, 2, 1, seed=6, spectral_radius=0.97)
    rng = np.random.default_rng(7)
    inputs = rng.normal(size=(40, 12, 2))
    rollouts = [
        (u, simulate_outputs(true_system, u) + 0.01 * rng.normal(size=(12, 1))) for u in inputs
    ]
    assert compute_impulse_error(trimtab.identify(rollouts, from_rest=True), true_system) < 0.01
    assert (
        compute_relative_error(
            linear.markov(rollouts, 12, nuclear=1e-3), compute_impulse_response(true_system, 12)
        )
        < 0.01
    )


def test_markov_estimates_one_parameter_from_two_samples():
    # Reported against python-control, where it raised an index error.
    assert linear.markov(([1, 2], [2, 4]), 1) == pytest.approx(np.full((1, 1, 1), 2.0))


@pytest.mark.parametrize("size", [15, 50])
def test_hankel_regression_reaches_reference_optimum(data_directory, size):
    problem = json.loads((data_directory / "hankel" / f"hankel_{size}.json").read_text())
    h, value = linear.hankel_regression(problem["U"], problem["y"], problem["lam"])
    assert value == pytest.approx(problem["objective"], rel=1e-6)
    assert h == pytest.approx(problem["h_opt"], abs=1e-6)


def test_identify_warns_of_unstable_model():
    u = np.random.default_rng(8).normal(size=(300, 1))
    with pytest.warns(linear.AccuracyWarning, match="unstable"):
        model = trimtab.identify((u, simulate_outputs(control.ss(1.02, 1, 1, 0, 1), u)))
    assert model.poles == pytest.approx([1.02])


def test_lqr_of_identified_model_regulates_true_plant():
    true_system = build_random_system(3, 1, 1, seed=9, spectral_radius=0.99)
    rng = np.random.default_rng(10)
    u = rng.uniform(-1, 1, size=(2000, 1))
    model = trimtab.identify(
        (u + 5, simulate_outputs(true_system, u) + 0.01 * rng.normal(size=u.shape) + 20)
    )

    open_loop_errors = (
        simulate_outputs(true_system, np.zeros((100, 1)), np.ones(3)) + 20 - model.output_offsets
    )

    # The command does not depend on the current output, so a copy of the controller predicts it.
    controller = linear.lqr(model).controller
    x = np.ones(3)
    errors = []
    for _ in range(100):
        command = copy.copy(controller).step([0.0]) - 5
        y = true_system.C @ x + true_system.D @ command + 20
        controller.step(y)
        x = true_system.A @ x + true_system.B @ command
        errors.append(y - model.output_offsets)
    assert np.linalg.norm(errors[50:]) < 0.1 * np.linalg.norm(open_loop_errors[50:])


def test_manual_walkthrough_gives_poles_and_controller(run_command):
    page = read_page("identification.md")
    lines = re.findall(r"^trimtab (.*?)(?: +#.*)?$", page, re.MULTILINE)[:3]
    processes = [
        run_command(line.replace("examples/logs/oven.csv", str(OVEN_LOG))) for line in lines
    ]
    assert [process.returncode for process in processes] == [0, 0, 0], [
        process.stderr for process in processes
    ]
    poles = sorted(pole[0] for pole in json.loads(processes[0].stdout)["poles"])
    assert poles == pytest.approx([1 - 1 / 6, 1 - 1 / 25], abs=0.005)
    cells = json.loads(Path("out/oven/results.json").read_text())["cells"]
    assert all(cell["success"] > 0.95 for cell in cells)
    Path("oven.json").write_text(processes[0].stdout)
    assert run_command("lqr oven.json --save lqr.safetensors").returncode == 0


@pytest.mark.parametrize(("rows", "delay"), [(100, 1), (300, 4)])
def test_identify_recovers_dc_gain_from_single_step(rows, delay):
    u = 40.0 + 10 * (np.arange(rows) >= 10)
    for seed in range(3):
        y = 20 + 20 * (1 - 0.9 ** np.maximum(np.arange(rows) - 9 - delay, 0))
        model = trimtab.identify((u, y + np.random.default_rng(seed).normal(0, 0.1, rows)))
        assert model.order <= delay
        assert model.to_control().dcgain() == pytest.approx(2, rel=0.01)


def test_identify_handles_long_mostly_idle_log():
    true_system = build_random_system(2, 1, 1)
    rng = np.random.default_rng(0)
    u = np.zeros((60_000, 1))
    u[3000:4500] = rng.normal(size=(1500, 1))
    model = trimtab.identify((u, simulate_outputs(true_system, u) + rng.normal(0, 0.01, u.shape)))
    assert model.order == 2
    assert compute_impulse_error(model, true_system) < 0.01


def test_identify_warns_of_collinear_inputs():
    u = np.random.default_rng(0).normal(size=(300, 1))
    with pytest.warns(linear.AccuracyWarning, match="move together"):
        trimtab.identify((u * [1, 2], simulate_outputs(build_random_system(1, 1, 1), u)))


def test_lqr_of_model_with_dead_time_regulates_true_plant():
    delay = 25
    u = np.repeat([0.0, 1, -1, 0.5, -0.5], [20, 150, 150, 150, 150])
    true_system = control.tf([0.2], [1, -0.9] + [0] * delay, 1)
    y = simulate_outputs(true_system, u[:, None]) + np.random.default_rng(0).normal(
        0, 0.01, (len(u), 1)
    )
    model = trimtab.identify((u, y))
    assert model.order == 1
    assert np.ravel(model.dead_times) == [delay]

    controller = linear.lqr(model).controller
    inputs = [model.input_offsets[0]] * delay
    x = 1.0
    for _ in range(400):
        inputs.append(controller.step([x])[0])
        x = 0.9 * x + 0.2 * inputs[-1 - delay]
    assert x == pytest.approx(model.output_offsets[0], abs=0.02)
