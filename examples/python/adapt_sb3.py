"""Train SAC on Gymnasium's pendulum, put `adaptive` under it, and evaluate both."""

from typing import Any

import gymnasium as gym
from stable_baselines3 import SAC

import trimtab


def make_pendulum(length: float) -> gym.Env[Any, Any]:
    env = gym.make("Pendulum-v1")
    env.unwrapped.l = length
    return env


model = SAC("MlpPolicy", make_pendulum(1.0), learning_rate=1e-3, seed=0).learn(10_000)

bare = trimtab.Controller.from_sb3(model)
adaptive = trimtab.adapt("pendulum", bare)

print(trimtab.compare("pendulum", make_pendulum(1.0)))
scores = trimtab.study(
    {"nominal": make_pendulum(1.0), "long rod": make_pendulum(1.5)},
    {"bare": bare, "adaptive": adaptive},
    judge="pendulum",
    episodes=200,
)
print(scores)
