"""`adaptive`, trained in Trimtab, against RAPTOR and two geometric controllers in RotorPy.

After `scripts/python-env`:

    .venv/bin/uv pip install foundation-policy
    .venv/bin/trimtab run hummingbird --seed 102
    .venv/bin/trimtab run crazyflie --seed 102
    .venv/bin/python python/benchmarks/transfer.py out
"""

import itertools
import runpy
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rotorpy.controllers.quadrotor_control import SE3Control
from rotorpy.controllers.raptor import RaptorFoundationPolicy
from rotorpy.vehicles import crazyflie_params, hummingbird_params
from scipy.spatial.transform import Rotation

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/python/fly_in_rotorpy.py"))
AIRFRAMES = {
    "hummingbird": hummingbird_params.quad_params,
    "crazyflie": crazyflie_params.quad_params,
}
LOSSES = {"hummingbird": (0, 0.25, 0.5, 0.75, 1), "crazyflie": (0, 0.25, 0.5)}
CONTROLLERS = ("adaptive", "RAPTOR", "geometric", "with an integrator")
NOISE = {"x": 0.005, "q": 0.002, "v": 0.02, "w": 0.02}
PERTURBED_PARAMETERS = ("mass", "Ixx", "Iyy", "Izz", "k_eta", "k_m", "tau_m")
HOVER: dict[str, Any] = {key: np.zeros(3) for key in ("x", "x_dot", "x_ddot")}
HOVER |= {"yaw": 0, "yaw_dot": 0}


def build_geometric_law(nominal: dict[str, Any], rates: tuple[float, float]) -> Any:
    """Return an SE(3) control law. `rates` is Ki/Kp for position, and for attitude."""
    law = SE3Control(nominal)
    integrals = np.zeros((2, 3))

    def compute_rotor_speeds(state: dict[str, Any]) -> Any:
        desired = law.update(0, state, HOVER | {"x_ddot": -rates[0] * law.kp_pos * integrals[0]})
        attitude_error = Rotation.from_quat(desired["cmd_q"]).inv() * Rotation.from_quat(state["q"])
        integrals[:] += EXAMPLE["PERIOD"] * np.array([state["x"], attitude_error.as_rotvec()])
        moment = desired["cmd_moment"] - rates[1] * law.kp_att * law.inertia @ integrals[1]
        thrusts = law.TM_to_f @ np.append(desired["cmd_thrust"], moment)
        return np.sqrt(np.maximum(thrusts, 0) / law.k_eta)

    return compute_rotor_speeds


def measure_peak_error(
    name: str, kind: str, rates: Any, is_perturbed: bool, loss: float, rotor: int
) -> float:
    """Return the largest distance from the set point after the fault, or infinity for a crash."""
    nominal = AIRFRAMES[name]
    rng = np.random.default_rng(rotor)
    if kind == "adaptive":
        control_law = EXAMPLE["load_control_law"](
            f"{sys.argv[1]}/{name}/controllers/adaptive.safetensors", nominal
        )
    elif kind == "RAPTOR":
        raptor = RaptorFoundationPolicy(nominal)

        def control_law(state: dict[str, Any]) -> Any:
            return raptor.update(0, state, HOVER)["cmd_motor_speeds"]
    else:
        control_law = build_geometric_law(nominal, (0, 0) if kind == "geometric" else rates)

    def noisy_control_law(state: dict[str, Any]) -> Any:
        measured = {
            key: state[key] + rng.normal(0, deviation, len(state[key]))
            for key, deviation in NOISE.items()
        }
        return control_law(measured | {"q": measured["q"] / np.linalg.norm(measured["q"])})

    true_airframe = nominal | {
        key: nominal[key] * rng.choice([0.9, 1.1]) for key in PERTURBED_PARAMETERS if is_perturbed
    }
    positions = EXAMPLE["simulate_fault"](
        true_airframe, noisy_control_law if is_perturbed else control_law, rotor, loss
    )
    return (
        np.inf if EXAMPLE["has_crashed"](positions[-1]) else np.linalg.norm(positions, axis=1).max()
    )


def evaluate_integral_gains(name: str, rates: tuple[float, float]) -> float:
    return measure_peak_error(name, CONTROLLERS[-1], rates, False, 0.25, 0)


def format_peaks(peaks: list[float]) -> str:
    finite_peaks = [peak for peak in peaks if peak < np.inf]
    ranges = [f"{min(finite_peaks):.3f}–{max(finite_peaks):.3f}"] if finite_peaks else []
    crash_count = len(peaks) - len(finite_peaks)
    return "; ".join(ranges + [f"{crash_count} crash"] * (crash_count > 0))


if __name__ == "__main__":
    print(f"| Airframe | Loss | {' | '.join(CONTROLLERS)} |\n|---|--:|{'--:|' * len(CONTROLLERS)}")
    with ProcessPoolExecutor() as pool:
        for name, losses in LOSSES.items():
            # The integral gains are tuned on one of the reported episodes, which favours the peer.
            grid = list(itertools.product((0.2, 0.6), (1.0, 3.0, 8.0)))
            _, rates = min(
                zip(pool.map(partial(evaluate_integral_gains, name), grid), grid, strict=True)
            )
            for is_perturbed, loss in itertools.product((False, True), losses):
                rotors = range(4 if loss or is_perturbed else 1)
                measurements = [
                    partial(measure_peak_error, name, kind, rates, is_perturbed, loss)
                    for kind in CONTROLLERS
                ]
                pending = [pool.map(measure, rotors) for measure in measurements]
                cells = [format_peaks(list(peaks)) for peaks in pending]
                label = name + ", noise and errors" * is_perturbed
                print(f"| {label} | {loss:.0%} | {' | '.join(cells)} |", flush=True)
