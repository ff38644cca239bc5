"""The README's headline figure, evaluated on a stored controller.

`pretrained/landing-adaptive.safetensors` is `adaptive` of `trimtab run landing`, with seed 0.
"""

from repository import PRETRAINED
from scipy.stats import binom

import trimtab
import trimtab.gym

CLAIMED_SUCCESS_RATE = 0.99
EPISODE_COUNT = 4000


def test_adaptive_lands_in_99_percent_with_75_percent_rotor_loss():
    envs = trimtab.gym.VectorEnv("landing", 64, "75% loss")
    controller = trimtab.Controller.load(PRETRAINED / "landing-adaptive.safetensors")
    # Seed 1 gives episodes that are independent of those in the controller's report.
    (score,) = trimtab.study(envs, controller, episodes=EPISODE_COUNT, seed=1)
    # A one-sided binomial test: a true rate of 99% fails with probability under 0.001, and one
    # of 98% with probability over 0.98.
    success_count = round(score["success"] * EPISODE_COUNT)
    assert success_count >= binom.ppf(0.001, EPISODE_COUNT, CLAIMED_SUCCESS_RATE)
