"""Write `pendulum-sac.npz`: the actor that `examples/python/adapt_sb3.py` trains, in float16."""

from pathlib import Path

import numpy as np
from stable_baselines3 import SAC

model = SAC("MlpPolicy", "Pendulum-v1", learning_rate=1e-3, seed=0).learn(10_000)
weights = {name: tensor.half().numpy() for name, tensor in model.actor.state_dict().items()}
np.savez_compressed(Path(__file__).with_name("pendulum-sac.npz"), **weights)
