"""Vectors, quaternions and included files in scenarios; and the multirotor against RotorPy."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import tomllib
from repository import EXAMPLES
from rotorpy.vehicles import crazyflie_params, hummingbird_params
from scipy.spatial.transform import Rotation

import trimtab
import trimtab.gym
from trimtab import linear

EXAMPLE = runpy.run_path(str(EXAMPLES / "python" / "fly_in_rotorpy.py"))
AIRFRAMES = {
    "hummingbird": hummingbird_params.quad_params,
    "crazyflie": crazyflie_params.quad_params,
}
SPINNING_TOP = """
[plant]
parameters.inertia = [1, 2, 3]
inputs.torque = { size = 3, min = -1, max = [1, 2, 3] }
states.turn = { quaternion = true, rate = "spin", start = [-0.5, 0.5] }
states.spin = { size = 3, rate = "(torque - cross(spin, inertia*spin))/inertia", start = [-2, 2] }
[task]
period = 0.05
duration = 20
cost = "dot(spin, spin) + 1 - turn_w^2"
"""


def load_scenario(text, **files):
    """Write `text` to `main.toml` and each of `files` to `NAME.toml`, and load the first."""
    for name, content in (files | {"main": text}).items():
        Path(f"{name}.toml").write_text(content)
    return trimtab.Scenario("main.toml")


@pytest.mark.parametrize("name", AIRFRAMES)
def test_multirotor_equations_match_rotorpy(name):
    airframe = AIRFRAMES[name]
    rng = np.random.default_rng(0)
    env = trimtab.gym.Env(
        load_scenario(f'include = "{name}"\n[[case]]\nname = "a"\neffectiveness.thrust2 = 0.6'), 1
    )
    y = env.reset(seed=1)[0].astype(float)
    hover_thrust = airframe["mass"] * 9.81 / 4
    state = dict(zip("xqvw", np.split(y, [3, 7, 10]), strict=True))
    state |= {
        "wind": np.zeros(3),
        "rotor_speeds": np.full(4, np.sqrt(hover_thrust / airframe["k_eta"])),
    }
    vehicle = EXAMPLE["FaultyMultirotor"](
        airframe, state, integrator_kwargs={"rtol": 1e-9, "atol": 1e-9}
    )
    vehicle.effectiveness = np.array([1, 0.6, 1, 1])
    for thrusts in hover_thrust * rng.uniform(0.1, 1.9, (30, 4)):
        speeds = np.sqrt(thrusts / airframe["k_eta"])
        state = vehicle.step(state, {"cmd_motor_speeds": speeds}, 0.01)
        y = env.step(thrusts)[0]
    assert np.abs(y[10:]).max() > 3
    assert y == pytest.approx(np.concatenate([state[key] for key in "xqvw"]), abs=2e-3)


def test_torque_free_top_conserves_world_angular_momentum():
    env = trimtab.gym.Env(load_scenario(SPINNING_TOP))
    rows = np.array([env.reset(seed=0)[0], *(env.step([0, 0, 0])[0] for _ in range(399))])
    momenta = Rotation.from_quat(rows[:, :4]).apply(rows[:, 4:] * [1, 2, 3])
    assert np.ptp(momenta, axis=0).max() < 1e-3
    assert rows[:, 3].min() < 0
    assert np.linalg.norm(rows[:, :4], axis=1) == pytest.approx(1, abs=1e-6)
    assert list(env.action_space.high) == [1, 2, 3]


def test_controllers_are_invariant_to_quaternion_sign():
    top = load_scenario(SPINNING_TOP)
    env = trimtab.gym.Env(top)
    regulator = linear.lqr(top, Q=1, R=1).controller
    for plain, flipped in ([trimtab.adapt(top, regulator) for _ in "ab"], [regulator, regulator]):
        y = env.reset(seed=0)[0]
        for step in range(20):
            u = plain.step(y)
            assert np.array_equal(
                flipped.step(y * np.repeat([(-1) ** (step // 3 + 1), 1], [4, 3])), u
            )
            y = env.step(u)[0]


def test_vector_entry_applies_to_components_without_specific_entry():
    top = load_scenario(SPINNING_TOP + '[[case]]\nname = "a"\nbias = { spin2 = 5, spin = 1 }')
    unbiased, biased = (trimtab.gym.Env(top, case).reset(seed=0)[0] for case in (None, 1))
    assert biased - unbiased == pytest.approx([0, 0, 0, 0, 1, 5, 1])


def test_scenario_text_is_independent_of_included_file():
    heavy = load_scenario(
        'include = "top.toml"\nplant.parameters.inertia = [2, 4, 6]', top=SPINNING_TOP
    )
    Path("top.toml").unlink()
    rates = linear.analyse(trimtab.Scenario.parse(heavy.text)).B[4:].diagonal() / 0.05
    assert rates == pytest.approx([1 / 2, 1 / 4, 1 / 6])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("inertia*spin", "[1, 2]*spin"), r"top.toml, line 6: vectors of 2 and 3"),
        (("turn_w", "turn[5]"), "top.toml, line 10: there is no such entry"),
        (("turn_w", "turn"), "a vector of 4, where one value is needed"),
        (("[1, 2, 3] }", "[1, 2] }"), "line 4: wrong number of entries: 2"),
        (("cross(spin,", "cross(turn,"), r"sizes \[4, 3\]"),
        (("quaternion = true", "quaternion = true, size = 3"), "wrong number of parts"),
        (("parameters.", "values.spin = 1\nparameters."), "declared twice"),
        (("[plant]", 'include = "main.toml"\n[plant]'), "include each other"),
        (("[plant]", 'include = "none.toml"\n[plant]'), "cannot read none.toml"),
    ],
)
def test_scenario_error_names_included_file(change, message):
    with pytest.raises(ValueError, match=message):
        load_scenario('title = "Mine"\ninclude = "top.toml"', top=SPINNING_TOP.replace(*change))


def test_briefly_trained_crazyflie_hovers_with_weak_rotor_in_rotorpy():
    trimtab.run("crazyflie", controllers=["adaptive"], steps=6e6, episodes=1, out="out")
    airframe = AIRFRAMES["crazyflie"]
    control_law = EXAMPLE["load_control_law"]("out/controllers/adaptive.safetensors", airframe)
    positions = EXAMPLE["simulate_fault"](airframe, control_law, rotor=3, loss=0.25, duration=2)
    assert len(positions) == 200
    assert np.linalg.norm(positions, axis=1).max() < 0.2


def test_quaternion_start_is_centred_on_trim():
    top = load_scenario(
        SPINNING_TOP.replace("start = [-0.5, 0.5]", "trim = [0, 0, 0.7, 0], start = [-0.1, 0.1]")
    )
    starts = trimtab.gym.VectorEnv(top, 50).reset(seed=0)[0][:, :4]
    assert 0.08 < np.abs(starts - [0, 0, 1, 0]).max() < 0.1


def test_fit_recovers_vector_parameter():
    top = load_scenario(SPINNING_TOP + '[[case]]\nname = "a"\nparameters.inertia = [1.5, 2.5, 2]')
    env = trimtab.gym.Env(top, 1)
    torques = np.random.default_rng(0).uniform(-1, 1, (260, 3))
    y = np.array([env.reset(seed=0)[0], *(env.step(u)[0] for u in torques[:-1])])
    y[100:, :4] *= -1
    names = ["turn_x", "turn_y", "turn_z", "turn_w", "spin1", "spin2", "spin3"]
    log = dict(
        zip([*names, "torque1", "torque2", "torque3"], np.hstack([y, torques]).T, strict=True)
    )
    fitted = trimtab.fit(top, log, "inertia")
    inertia = tomllib.loads(fitted.scenario.text)["plant"]["parameters"]["inertia"]
    assert inertia == pytest.approx([1.5, 2.5, 2], rel=1e-4)
    assert max(fitted.residuals.values()) < 1e-4
