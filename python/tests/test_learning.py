"""The trainers, the planner and exploration, evaluated in Gymnasium's simulators."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import trimtab
from trimtab import InputError

QUIET = {"progress": False}


def compute_mean_reward(name, controller):
    return trimtab.study(gym.make(name), controller, episodes=40, **QUIET).records[0]["reward"]


@pytest.mark.parametrize("algorithm", ["ppo", "trpo", "sac", "td3", "ddpg"])
def test_algorithm_learns_pendulum_swing_up(algorithm, run_command):
    steps = 600_000 if algorithm in ("ppo", "trpo") else 100_000
    command_line = f"train pendulum --algorithm {algorithm} --steps {steps} --json"
    trained = json.loads(run_command(command_line).stdout)
    assert compute_mean_reward("Pendulum-v1", trimtab.Controller.load(trained["controller"])) > -200


@pytest.mark.parametrize("algorithm", ["a2c", "reinforce"])
def test_policy_gradient_learns_cart_pole(algorithm):
    policy = trimtab.train("cart-pole", algorithm=algorithm, **QUIET).controller
    results = trimtab.run("cart-pole", policy=policy, controllers="policy", episodes=200, **QUIET)
    assert results.records[0]["success"] > 0.9


@pytest.mark.parametrize("algorithm", ["ppo", "trpo", "a2c", "reinforce"])
def test_on_policy_algorithm_learns_discrete_actions(algorithm):
    envs = gym.make_vec("CartPole-v1", 16)
    steps = 200_000 if algorithm in ("ppo", "trpo") else None
    policy = trimtab.train(envs, algorithm=algorithm, steps=steps, **QUIET).controller
    assert compute_mean_reward("CartPole-v1", policy) >= 475


def test_off_policy_algorithm_trains_outer_loop(spring):
    spring["training"] = {"algorithm": "sac", "steps": 60_000}
    spring["uncertainty"] = {"effectiveness": {"force": [0.4, 1]}}
    spring["ac-rl"] = {"generations": 4}
    results = trimtab.run(spring, controllers="policy,ac-rl", **QUIET)
    assert all(cell["success"] > 0.9 for cell in results if cell["case"] == "nominal")


def test_train_reports_divergence_and_saves_last_finite_policy():
    with pytest.raises(trimtab.ComputationError, match="stopped being finite"):
        trimtab.train(
            "pendulum", "diverged", algorithm="ddpg", training={"learning_rate": 1e30}, **QUIET
        )
    last_finite = trimtab.Controller.load("diverged/checkpoints/policy-last-good.safetensors")
    assert np.isfinite(last_finite.step([1, 0, 0])).all()


class StepCounter(gym.Wrapper):
    step_count = 0

    def step(self, action):
        self.step_count += 1
        return super().step(action)


def test_planner_swings_up_pendulum_with_model_from_5000_samples():
    # The simulator's gravity differs from the scenario's.
    env = StepCounter(gym.make("Pendulum-v1", g=12.0))
    model = trimtab.learn_model("pendulum", env, samples=5000, **QUIET)
    assert env.step_count == model.samples == 5000
    assert model.predict([np.pi / 2, 0], 0)[1] == pytest.approx(1.5 * 12 * 0.05, abs=0.03)
    model.save("model.safetensors")
    planner = trimtab.Planner("pendulum", "model.safetensors")
    for seed in range(3):
        y, _ = env.reset(seed=seed)
        planner.reset()
        for _ in range(200):
            u = planner.step(y)
            assert env.action_space.contains(u)
            y, *_ = env.step(u)
        assert y[0] > 0.99
    with pytest.raises(InputError, match="the model predicts"):
        trimtab.Planner("crane", model)


@pytest.mark.parametrize("name", ["landing", "cart-pole", "levitation"])
def test_planner_succeeds_with_exact_model(name):
    assert trimtab.Planner(name).trial(episodes=2, **QUIET).records[0]["success"] == 1


def test_plan_learns_model_from_exploration_log(run_command):
    process = run_command(
        "explore pendulum --grid theta --grid speed=-8:8:10 --epochs 2 --out e --json"
    )
    exploration = json.loads(process.stdout)
    assert [axis["bins"] for axis in exploration["axes"]] == [12, 10]
    files = {
        Path("e", component["controller"])
        for component in exploration["mixture"]
        if "controller" in component
    }
    assert files == set(Path("e/controllers").iterdir())
    assert len(trimtab.fly("pendulum", min(files))) >= 200

    log = pd.read_csv("e/visited.csv")
    log.drop(log.index[::7]).to_csv("sheet.csv", sep=";", decimal=",")
    plan = json.loads(run_command("plan pendulum --log sheet.csv --episodes 4 --json").stdout)
    assert plan["trial"]["success"] == 1
    assert all(
        prediction["error"] < 0.03 * prediction["change"] for prediction in plan["fit"]["errors"]
    )
    for invalid_log, message in [
        (log.assign(t=2 * log["t"]), r"are 0\.1\d* apart"),
        (log.rename(columns={"speed": "Speed [deg/s]"}), "`speed` in deg/s"),
        (log.assign(torque=0), "`torque` never changes"),
    ]:
        invalid_log.to_csv("invalid.csv")
        with pytest.raises(InputError, match=message):
            trimtab.learn_model("pendulum", "invalid.csv")


def test_explore_reaches_target_and_resumes_exactly():
    calls = []

    def compute_target_objective(occupancy):
        calls.append(None)
        if len(calls) == interrupted_call:
            raise KeyboardInterrupt
        return -((occupancy - target) ** 2).sum(), 2 * (target - occupancy)

    target = np.array([0.6, 0.3, 0.1])
    interrupted_call = 0
    options = {
        "grid": {"x": (-1.5, 1.5, 3)},
        "objective": compute_target_objective,
        "epochs": 6,
        **QUIET,
    }
    uninterrupted = trimtab.explore("crane", "uninterrupted", **options)
    assert (
        abs(uninterrupted.occupancy - target).max()
        < 0.05
        < abs(uninterrupted.random_occupancy - target).max()
    )
    interrupted_call = len(calls) * 7 // 4
    with pytest.raises(KeyboardInterrupt):
        trimtab.explore("crane", "resumed", **options)
    assert any(Path("resumed/checkpoints").iterdir())
    assert trimtab.explore("crane", "resumed", threads=1, **options).data == uninterrupted.data


def test_explore_supports_external_simulator_with_discrete_actions():
    envs = gym.make_vec("MountainCar-v0", 16, vectorization_mode="sync")
    exploration = trimtab.explore(
        envs, grid={0: (-1.2, 0.5), 1: (-0.07, 0.07)}, epochs=3, steps=50_000, samples=5000, **QUIET
    )
    assert exploration.entropy > exploration.random_entropy + 1
    assert set(pd.read_csv(exploration.log)["u1"]) == {0, 1, 2}


def test_learn_model_rejects_input_overwrite(run_command):
    Path("plant.toml").write_text(trimtab.Scenario("pendulum").text)
    Path("main.toml").write_text('include = "plant.toml"')
    Path("log.csv").write_text("kept")
    assert "is an input" in run_command("plan main.toml --samples 500 --save plant.toml").stderr
    for save in ("plant.toml", "log.csv"):
        with pytest.raises(InputError, match="is an input"):
            trimtab.learn_model("main.toml", log="log.csv", save=save)
    with pytest.raises(InputError, match="no use for `rounds`"):
        trimtab.learn_model("main.toml", "log.csv", rounds=2)
