"""Write `oven.csv`: a simulated oven, whose heater warms a wall, which warms the air."""

from pathlib import Path

import numpy as np

rng = np.random.default_rng(0)
heater_powers = np.repeat(rng.uniform(20, 80, 40), 15).round()
wall_temperature = 120.0
air_temperature = 95.0
lines = ["time (s),heater (%),air (°C)"]
for step, power in enumerate(heater_powers):
    lines.append(f"{2 * step},{power:.0f},{air_temperature + 0.1 * rng.normal():.2f}")
    air_temperature += (5 + 0.75 * wall_temperature - air_temperature) / 6
    wall_temperature += (20 + 2 * power - wall_temperature) / 25
Path(__file__).with_name("oven.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
