"""Scenarios as environments of Stable-Baselines3."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

pytest.importorskip("torch")

from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import trimtab
import trimtab.gym


# The checker recommends actions within ±1, and bounded observations.
@pytest.mark.filterwarnings("error", "ignore:.*symmetric and normalized", "ignore:.*infinity")
@pytest.mark.parametrize("name", trimtab.builtins())
def test_builtin_passes_sb3_env_checker(name):
    check_env(gym.make(f"trimtab/{name}-v0", case=len(trimtab.Scenario(name).cases)).unwrapped)


def test_vec_env_matches_dummy_vec_env(noisy_spring):
    native = trimtab.sb3.VecEnv(noisy_spring, 9, 2)
    reference = DummyVecEnv([partial(trimtab.gym.Env, noisy_spring, 2)] * 9)
    assert data_equivalence(native.seed(1), reference.seed(1), exact=True)
    assert data_equivalence(native.reset(), reference.reset(), exact=True)
    for actions in np.random.default_rng(0).uniform(-6, 6, (30, 9, 1)):
        *arrays, infos = native.step(actions)
        infos = [{"TimeLimit.truncated": False} | info for info in infos]
        assert data_equivalence((*arrays, infos), reference.step(actions), exact=True)


def test_ppo_learns_pendulum_in_vec_env():
    envs = VecNormalize(trimtab.sb3.VecEnv("pendulum", 64))
    model = PPO(
        "MlpPolicy", envs, learning_rate=1e-3, n_steps=32, batch_size=256, gamma=0.95, seed=0
    )
    policy = trimtab.Controller.from_sb3(model.learn(150_000))
    (score,) = trimtab.study(gym.make("Pendulum-v1"), policy, episodes=30)
    assert score["reward"] > -300


def test_ppo_trains_in_single_env():
    model = PPO("MlpPolicy", trimtab.gym.Env("landing"), n_steps=64, seed=0)
    initial_parameters = model.policy.parameters_to_vector()
    parameters = model.learn(64).policy.parameters_to_vector()
    assert np.isfinite(parameters).all()
    assert not np.array_equal(parameters, initial_parameters)


def test_vec_env_rejects_reset_options():
    envs = trimtab.sb3.VecEnv("pendulum", 2)
    envs.set_options({"x_init": 0.1})
    with pytest.raises(ValueError, match="option `x_init`"):
        envs.reset()
    assert envs.reset().shape == (2, 3)
