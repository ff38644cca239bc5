"""Train Trimtab's PPO on a MuJoCo environment, then evaluate the saved controller there."""

import gymnasium as gym

import trimtab

envs = gym.make_vec("InvertedDoublePendulum-v5", num_envs=8)
trained = trimtab.train(envs, steps=200_000)
scores = trimtab.study(envs, trained.controller, episodes=24)
print(scores)
