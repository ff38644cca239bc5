"""A cart with quadratic drag, written as an ordinary function, from equations to a report."""

from typing import Any

import numpy as np

import trimtab


def compute_cart_rates(x: Any, u: Any, p: Any) -> list[Any]:
    _, speed = x
    return [speed, (u[0] - p.drag * speed * np.abs(speed)) / p.mass]


scenario = trimtab.Scenario(
    {
        "plant": {
            "dynamics": compute_cart_rates,
            "states": {"position": {"start": [-2, 2]}, "speed": {}},
            "inputs": {"force": {"min": -10, "max": 10, "unit": "N"}},
            "parameters": {"mass": 2.0, "drag": 0.5},
        },
        "task": {
            "period": 0.05,
            "duration": 5,
            "cost": lambda x, u, p: x @ np.diag([1, 0.1]) @ x,
            "success": {"when": "abs(position) < 0.05", "hold": 1},
        },
        "uncertainty": {"parameters": {"mass": "±50%"}, "disturbance": {"speed": [-1, 1]}},
    },
    name="cart",
)
results = trimtab.run(scenario, steps=2_000_000)
print(results)
