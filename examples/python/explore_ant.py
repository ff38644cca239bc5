"""Maximum-entropy exploration of the x-y plane by Gymnasium's Ant. It takes ten minutes."""

import gymnasium as gym

import trimtab

envs = gym.make_vec(
    "Ant-v5",
    num_envs=16,
    exclude_current_positions_from_observation=False,
    include_cfrc_ext_in_observation=False,
)
position_grid = {0: (-20, 20, 40), 1: (-20, 20, 40)}
exploration = trimtab.explore(
    envs, grid=position_grid, epochs=15, steps=200_000, samples=16_000, threads=1
)
print(exploration, exploration.report, sep="\n")
