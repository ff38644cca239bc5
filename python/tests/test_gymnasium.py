"""Scenarios as Gymnasium environments, and Trimtab's jobs on Gymnasium environments."""

import copy
import json
import threading
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import tomllib
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import trimtab
import trimtab.gym


# The checker recommends actions within ±1, and bounded observations.
@pytest.mark.filterwarnings("error", "ignore:.*symmetric and normalized", "ignore:.*infinity")
@pytest.mark.parametrize("name", trimtab.builtins())
def test_builtin_passes_gymnasium_env_checker(name):
    env = gym.make(f"trimtab/{name}-v0", case=len(trimtab.Scenario(name).cases)).unwrapped
    check_env(env)
    assert isinstance(gym.make_vec(f"trimtab/{name}-v0", 3), trimtab.gym.VectorEnv)


def test_pendulum_matches_gymnasium_including_rewards():
    native = trimtab.gym.Env("pendulum")
    reference = gym.make("Pendulum-v1")
    native.reset(seed=1)
    reference.reset()
    for u in np.random.default_rng(0).uniform(-3, 3, (200, 1)).astype(np.float32):
        reference.unwrapped.state = native.state.astype(float)
        actual = native.step(u)
        expected = reference.step(u)
        np.testing.assert_allclose([*actual[0], actual[1]], [*expected[0], expected[1]], atol=1e-5)
        assert actual[2:4] == expected[2:4]
    assert actual[3]
    assert actual[4] == {"is_success": False}


@pytest.mark.parametrize("mode", AutoresetMode)
def test_vector_env_matches_sync_vector_env(noisy_spring, mode):
    native = trimtab.gym.VectorEnv(noisy_spring, 70, 2, autoreset_mode=mode)
    reference = SyncVectorEnv([partial(trimtab.gym.Env, noisy_spring, 2)] * 70, autoreset_mode=mode)
    assert data_equivalence(native.reset(seed=5), reference.reset(seed=5), exact=True)
    native.action_space.seed(0)
    for _ in range(40):
        actions = native.action_space.sample()
        step = native.step(actions)
        assert data_equivalence(step, reference.step(actions), exact=True)
        if mode == AutoresetMode.DISABLED and (ended := step[2] | step[3]).any():
            assert data_equivalence(
                *(envs.reset(options={"reset_mask": ended}) for envs in (native, reference))
            )
    assert data_equivalence(copy.deepcopy(native).step(actions), native.step(actions), exact=True)
    assert np.isfinite(step[0]).all()
    assert 0.1 < native.lost.mean() < 0.3


class OneStepEnv(gym.Env):
    """A one-step episode with reward a − 20x, whose next state is x′ = a.

    The optimal action is −1 if the episode is truncated, because the value of x′ then counts,
    and +1 if it terminates.
    """

    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, truncates):
        self.truncates = truncates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.x, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return action, float(action[0] - 20 * self.x[0]), not self.truncates, self.truncates, {}


@pytest.mark.parametrize("truncates", [True, False])
@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_train_distinguishes_truncation_from_termination_in_each_autoreset_mode(mode, truncates):
    make_env = partial(OneStepEnv, truncates)
    env = make_env() if mode is None else SyncVectorEnv([make_env] * 8, autoreset_mode=mode)
    trained = trimtab.train(env, steps=40_000, training={"discount": 0.5, "hidden": [16]})
    assert trained.controller.step([0.0])[0] * (-1 if truncates else 1) > 0.7


def build_constant_controller(torque):
    torch = pytest.importorskip("torch")
    layer = torch.nn.Linear(3, 1)
    layer.weight.data[:] = 0
    layer.bias.data[:] = torque
    return trimtab.Controller.from_torch(layer, limits=(-2, 2))


def test_study_gives_same_scores_in_single_and_vector_envs():
    make_env = partial(gym.make, "Pendulum-v1")
    controllers = {"left": build_constant_controller(-1), "off": build_constant_controller(0)}
    cases = {
        mode.name: SyncVectorEnv([make_env] * 3, autoreset_mode=mode) for mode in AutoresetMode
    }
    cases |= {"single": make_env(), "async": AsyncVectorEnv([make_env] * 2, context="spawn")}
    scores = trimtab.study(cases, controllers, judge="pendulum", episodes=5).records
    cases["async"].close()
    assert len({(score["controller"], score["reward"], score["success"]) for score in scores}) == 2

    recorded = gym.wrappers.RecordEpisodeStatistics(make_env())
    (score,) = trimtab.study(recorded, build_constant_controller(0), episodes=5)
    assert score["reward"] == pytest.approx(np.mean(recorded.return_queue)) == scores[1]["reward"]
    assert score["success"] is None
    assert score["steps"] == 200


@pytest.mark.parametrize("mode", AutoresetMode)
def test_study_reads_success_in_each_autoreset_mode(noisy_spring, mode):
    policy = trimtab.train(noisy_spring, steps=1).controller
    envs = SyncVectorEnv([partial(trimtab.gym.Env, noisy_spring)] * 7, autoreset_mode=mode)
    (from_info,) = trimtab.study(envs, policy)
    (from_scenario,) = trimtab.study(envs, policy, judge=noisy_spring)
    assert from_info == from_scenario
    assert 0 < from_info["success"] < 1


def test_study_injects_faults_around_simulator_and_writes_report():
    scenario = tomllib.loads(trimtab.Scenario("pendulum").text)
    scenario["case"] = [
        {"name": "half", "effectiveness": {"torque": 0.5}},
        {"name": "heavy", "parameters": {"mass": 1.2}},
    ]
    env = gym.make("Pendulum-v1")
    faulty = trimtab.study(
        env, build_constant_controller(2), faults=scenario, episodes=3, out="faulty"
    )
    (expected,) = trimtab.study(env, build_constant_controller(1), episodes=3)
    assert [(row["case"], row["reward"]) for row in faulty] == [
        ("Pendulum-v1: half", pytest.approx(expected["reward"]))
    ]
    assert '"heavy" is omitted' in faulty.data["warnings"][0]
    assert json.loads(Path("faulty/results.json").read_text()) == faulty.data
    assert "highest mean reward" in faulty.report.read_text()


def test_study_compares_planner_and_controller_on_scenario(run_command):
    controllers = {"off": build_constant_controller(0), "mpc": trimtab.Planner("pendulum")}
    off, mpc = trimtab.study("pendulum", controllers, case=1, episodes=2)
    assert (off["success"], mpc["success"]) == (0, 1)
    with pytest.raises(trimtab.InputError, match="only to external simulators"):
        trimtab.study("pendulum", controllers, judge="pendulum")
    assert run_command("plan pendulum --case 1 --episodes 2 --out planned").returncode == 0
    (cell,) = json.loads(Path("planned/results.json").read_text())["cells"]
    assert cell["cost"] == pytest.approx(mpc["cost"], rel=1e-4)


def test_simulator_runs_on_calling_thread_and_training_resumes_after_exception(capsys):
    class FailAfterSteps(gym.Wrapper):
        remaining_steps = 5000

        def step(self, action):
            assert threading.current_thread() is threading.main_thread()
            self.remaining_steps -= 1
            if self.remaining_steps == 0:
                raise ZeroDivisionError("simulator fault")
            return super().step(action)

    env = FailAfterSteps(gym.make("Pendulum-v1"))
    with pytest.raises(ZeroDivisionError, match="simulator fault"):
        trimtab.train(env, steps=8192)
    trimtab.train(gym.make("Pendulum-v1", g=1), steps=8192)
    assert "resuming" not in capsys.readouterr().err
    assert trimtab.train(env, steps=8192).steps == 8192
    assert -4200 < env.remaining_steps < -4096
    assert "at step 4096" in capsys.readouterr().err


def test_jobs_reject_incompatible_environments():
    with pytest.raises(trimtab.InputError, match="Discrete"):
        trimtab.train(gym.make("FrozenLake-v1"))
    with pytest.raises(trimtab.InputError, match="3 measurements"):
        trimtab.study(gym.make("MountainCarContinuous-v0"), build_constant_controller(0))
    with pytest.raises(trimtab.InputError, match="controller's units"):
        trimtab.study(
            gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), -1, 1), build_constant_controller(0)
        )
    with pytest.raises(trimtab.InputError, match="before the task is decided"):
        trimtab.study(gym.make("Pendulum-v1", 20), build_constant_controller(0), judge="pendulum")
    with pytest.raises(trimtab.ComputationError, match="reward NaN"):
        trimtab.train(gym.wrappers.TransformReward(gym.make("Pendulum-v1"), lambda _: np.nan))
    with pytest.raises(trimtab.InputError, match="NaN"):
        trimtab.gym.Env("pendulum").step([np.nan])


@pytest.mark.parametrize("name", trimtab.builtins())
def test_compare_agrees_with_simulation_of_same_scenario(name):
    assert trimtab.compare(name, trimtab.gym.Env(name), state=lambda env: env.state).agrees


def test_compare_reports_first_mismatch():
    assert trimtab.compare("pendulum", gym.make_vec("Pendulum-v1", 2)).agrees
    env = gym.make("Pendulum-v1")
    env.unwrapped.max_speed = 5
    comparison = trimtab.compare("pendulum", env, state=lambda env: env.unwrapped.state)
    assert comparison.parting["signal"] == "speed"
    assert abs(comparison.parting["simulator"]) == 5
    assert abs(comparison.parting["model"]) > 5
    assert f"step {comparison.parting['step']} of" in repr(comparison)


def test_compare_maps_discrete_actions_like_simulator():
    integer_torques = gym.spaces.Discrete(5, start=-2)
    env = gym.wrappers.TransformAction(
        gym.make("Pendulum-v1"), lambda u: np.float32([u]), integer_torques
    )
    assert trimtab.compare("pendulum", env).agrees
