"""Fitting a scenario's parameters to a log."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import trimtab
import trimtab.gym
from trimtab import linear


def simulate_pendulum_log(seed, noise):
    env = gym.make("Pendulum-v1", g=9.0).unwrapped
    rng = np.random.default_rng(seed)
    rows = []
    env.m = 1.3
    y, _ = env.reset(seed=seed)
    for step, torque in enumerate(np.repeat(rng.uniform(-2, 2, 200), 5)):
        rows.append([0.05 * step, torque, *(y + noise * rng.normal(size=3))])
        y, *_ = env.step([torque])
    return pd.DataFrame(rows, columns=["t", "torque", "cosine", "sine", "speed"])


def test_fit_confidence_intervals_cover_true_parameters():
    fits = [
        trimtab.fit("pendulum", simulate_pendulum_log(seed, 0.05), ["g", "mass"])
        for seed in range(20)
    ]
    intervals = np.array([[parameter["interval"] for parameter in fit.parameters] for fit in fits])
    assert ((intervals[..., 0] < [9, 1.3]) & (intervals[..., 1] > [9, 1.3])).mean() >= 0.85
    assert (np.ptp(intervals, axis=2) < [0.2, 0.06]).all()
    assert fits[0].residuals["speed"] == pytest.approx(0.05, rel=0.1)


def test_fit_command_writes_parameters_to_scenario(run_command):
    simulate_pendulum_log(0, 0.01).drop(columns="speed").to_csv("swings.csv")
    process = run_command("fit pendulum swings.csv --parameters g,mass --out fitted.toml")
    (gravity, _) = json.loads(process.stdout)["parameters"]
    text = Path("fitted.toml").read_text()
    assert gravity["value"] == pytest.approx(9, abs=0.02)
    assert all(str(value) in text for value in (gravity["value"], *gravity["interval"]))
    # Only g/length and mass·length² are identifiable.
    with pytest.warns(linear.AccuracyWarning, match="does not determine mass, length, g"):
        trimtab.fit("pendulum", "swings.csv", "mass,length,g")


def test_fit_uses_one_of_four_states_and_warns_of_inconsistent_log():
    env = gym.make("trimtab/crane-v0").unwrapped
    rng = np.random.default_rng(0)
    forces = rng.uniform(-1, 1, 40).repeat(10) * env.action_space.high[0] / 4
    x = [env.reset(seed=0)[0][0], *(env.step([force])[0][0] for force in forces[:-1])]
    log = {"force": forces, "x": x + rng.normal(0, 0.003, 400)}
    for parameter in trimtab.fit("crane", log, "load,rope").parameters:
        assert parameter["value"] == pytest.approx(parameter["nominal"], rel=0.05)
    with pytest.warns(linear.AccuracyWarning, match="changed its sign"):
        trimtab.fit("crane", log | {"force": -forces}, "trolley,load")
    with pytest.warns(linear.AccuracyWarning, match="beyond its limits"):
        trimtab.fit("crane", log | {"force": 5 * forces}, "trolley")


def test_fit_accepts_command_options(capsys):
    simulate_pendulum_log(0, 0.01).assign(t=7 * np.arange(1000)).to_csv("swings.csv")
    options = {"parameters": "g,mass", "period": 0.05, "out": "fitted.toml"}
    fit = trimtab.fit("pendulum", "swings.csv", **options)
    assert fit.parameters[1]["value"] == pytest.approx(1.3, rel=0.01)
    assert "mass = [0.5, 1.5]" in Path("fitted.toml").read_text(encoding="utf-8")
    assert "fitting the parameters" in capsys.readouterr().err
    fit = trimtab.fit("pendulum", "swings.csv", narrow=True, **options)
    text = Path("fitted.toml").read_text(encoding="utf-8")
    assert text == fit.scenario.text
    assert f"mass = {list(fit.parameters[1]['interval'])}" in text
    with pytest.raises(trimtab.InputError, match="is an input"):
        trimtab.fit("fitted.toml", "swings.csv", **options)
