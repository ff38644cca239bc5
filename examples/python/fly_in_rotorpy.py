"""Train in Trimtab's simulator, then run the saved controller in RotorPy while a rotor fails.

pip install rotorpy
trimtab run hummingbird
python fly_in_rotorpy.py out/hummingbird/controllers/adaptive.safetensors
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from rotorpy.vehicles import hummingbird_params
from rotorpy.vehicles.multirotor import Multirotor

import trimtab

PERIOD = 0.01
FAULT_TIME = 3.0
State = dict[str, Any]
ControlLaw = Callable[[State], Any]  # from RotorPy's state to the rotors' speeds


class FaultyMultirotor(Multirotor):
    """A multirotor whose rotors produce the fraction `effectiveness` of their nominal thrust."""

    effectiveness: Any = 1.0

    def compute_body_wrench(self, rates: Any, speeds: Any, airspeed: Any) -> Any:
        return super().compute_body_wrench(rates, np.sqrt(self.effectiveness) * speeds, airspeed)


def load_control_law(path: str, nominal: dict[str, Any]) -> ControlLaw:
    """Load the controller at `path`, whose set point is the origin, for the `nominal` airframe."""
    controller = trimtab.Controller.load(path)

    def compute_rotor_speeds(state: State) -> Any:
        thrusts = controller.step(np.concatenate([state[key] for key in "xqvw"]))
        return np.sqrt(thrusts.astype(float) / nominal["k_eta"])

    return compute_rotor_speeds


def simulate_fault(
    airframe: dict[str, Any], control_law: ControlLaw, rotor: int, loss: float, duration: float = 10
) -> Any:
    """Hover, then remove the fraction `loss` of the thrust of `rotor`.

    Returns the positions for `duration` seconds after the fault, or until a crash.
    """
    hover_speed = np.sqrt(airframe["mass"] * 9.81 / 4 / airframe["k_eta"])
    state = {key: np.zeros(3) for key in ("x", "v", "w", "wind")}
    state |= {"q": np.array([0.0, 0, 0, 1]), "rotor_speeds": np.full(4, hover_speed)}
    vehicle = FaultyMultirotor(airframe, state)
    fault_step = round(FAULT_TIME / PERIOD)
    positions = []
    for step in range(fault_step + round(duration / PERIOD)):
        if step == fault_step:
            vehicle.effectiveness = 1 - loss * np.eye(4)[rotor]
        state = vehicle.step(state, {"cmd_motor_speeds": control_law(state)}, PERIOD)
        positions.append(state["x"])
        if has_crashed(state["x"]):
            break
    return np.array(positions[min(fault_step, len(positions) - 1) :])


def has_crashed(position: Any) -> bool:
    return not (position[2] > -1 and np.linalg.norm(position) < 3)


if __name__ == "__main__":
    hummingbird = hummingbird_params.quad_params
    for loss in (0.5, 1.0):
        control_law = load_control_law(sys.argv[1], hummingbird)
        positions = simulate_fault(hummingbird, control_law, rotor=0, loss=loss)
        peak_error = np.linalg.norm(positions, axis=1).max()
        print(f"{loss:.0%} of a rotor lost: peak position error {peak_error:.3f} m")
