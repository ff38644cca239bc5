"""Maximum-entropy exploration of the mountain car and the pendulum.

Each writes a report under `out`, with the plots of Figure 5 in Fazel et al. (2019).
"""

from math import pi
from pathlib import Path

import trimtab

car = trimtab.explore(
    Path(__file__).parents[1] / "learning" / "mountain-car.toml",
    grid={"position": (-1.2, 0.45), "speed": (-0.07, 0.07)},
)
print(car, car.report, sep="\n")

hanging_pendulum = trimtab.Scenario("pendulum").replace(
    {"plant.states.theta.start": [pi - 0.1, pi + 0.1]}
)
pendulum = trimtab.explore(hanging_pendulum, grid={"theta": None, "speed": (-8, 8)})
print(pendulum, pendulum.report, sep="\n")
