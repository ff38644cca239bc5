"""The declared types of results and settings agree with what Rust returns and accepts."""

import copy
import dataclasses
import json
import pickle
import subprocess
import sys
import types
import typing
from pathlib import Path

import numpy as np
import pytest
from numpy.typing import NDArray

import trimtab
from trimtab import _answer, _records, linear

ROOT = Path(__file__).parents[2]
PLANT = {"A": [[0.9, 0.2], [0, 0.8]], "B": [[0.0], [1]], "C": [[1.0, 0]], "time": "discrete"}
MACHINE = """state,action,next_state,probability,reward
good,run,good,0.9,1
good,run,worn,0.1,1
good,service,good,1,0
worn,run,worn,1,0
worn,service,good,1,-1
"""

pytestmark = pytest.mark.filterwarnings("ignore::trimtab.linear.AccuracyWarning")


def simulate_spring():
    """A log of the fixture `spring` under a random force."""
    force = np.repeat(np.random.default_rng(0).uniform(-1, 1, 40), 5)
    cosine, sine = np.cos(0.1), np.sin(0.1)
    x, v, rows = 0.0, 0.0, []
    for u in force:
        rows.append((x, v))
        x, v = u + (x - u) * cosine + v * sine, v * cosine - (x - u) * sine
    positions, velocities = np.transpose(rows)
    return {"t": 0.1 * np.arange(len(force)), "force": force, "x": positions, "v": velocities}


def identify_lag():
    u = np.random.default_rng(0).normal(size=200)
    y = np.convolve(u, [0, *(0.5 ** np.arange(30))])[:200]
    return trimtab.identify((u + 3, y + 5), order=1, method="nuclear", refine=True)


def solve_machine():
    Path("machine.csv").write_text(MACHINE)
    process = trimtab.MDP("machine.csv", discount=0.5)
    sampled = [process.solve(name, samples=1e4) for name in ("monte-carlo", "q-learning")]
    return [process.solve("natural"), process.solve("log-linear", samples=1e4), *sampled]


def compute_quadratic_costs(gains, seeds):
    return 1 + ((gains - 0.5) ** 2).sum(axis=(1, 2))


# Functions of the scenario `spring`. Together, the results of each one have every optional key.
RESULT_FACTORIES = {
    linear.Regulator: lambda _: [linear.lqr(PLANT, output_feedback=True), linear.lqr(PLANT)],
    linear.StableGains: lambda _: [linear.gains(PLANT), linear.gains(PLANT | {"C": np.eye(2)})],
    linear.Filter: lambda _: [linear.kalman(PLANT)],
    linear.Gramian: lambda _: [linear.lyapunov(PLANT)],
    linear.Analysis: lambda _: [linear.analyse(PLANT)],
    linear.Regret: lambda _: [linear.regret(PLANT, disturbance="constant", steps=20, rivals="lqr")],
    linear.LearnedGain: lambda _: [linear.learn_gain(compute_quadratic_costs, [0], rollouts=1e4)],
    linear.Minimum: lambda _: [linear.minimise(lambda x: (x @ x, 2 * x), [1.0, 2], iterations=9)],
    trimtab.Identified: lambda _: [identify_lag()],
    trimtab.FittedParameters: lambda spring: [trimtab.fit(spring, simulate_spring())],
    trimtab.Solution: lambda _: solve_machine(),
    trimtab.ExportReport: lambda spring: [linear.lqr(spring).controller.export("c", "firmware")],
    trimtab.ReplayResult: lambda spring: [linear.lqr(spring).controller.replay(simulate_spring())],
}


def has_type(value, annotation):
    """Whether `value` has the type `annotation`, recursively. A `TypedDict` has no other keys."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        return any(has_type(value, option) for option in arguments)
    if origin is typing.Literal:
        return value in arguments
    if typing.is_typeddict(annotation):
        fields = typing.get_type_hints(annotation)
        return (
            isinstance(value, dict)
            and annotation.__required_keys__ <= value.keys() <= fields.keys()
            and all(has_type(entry, fields[key]) for key, entry in value.items())
        )
    if not isinstance(value, origin or annotation):
        return False
    if origin is np.ndarray:
        return value.dtype == typing.get_args(arguments[1])[0]
    if origin is list:
        return all(has_type(entry, arguments[0]) for entry in value)
    if origin is dict:
        return all(has_type(entry, arguments[1]) for entry in value.values())
    if origin is tuple:
        return len(value) == len(arguments) and all(map(has_type, value, arguments))
    return True


def list_public_types(base):
    for subclass in base.__subclasses__():
        yield from list_public_types(subclass)
        if not subclass.__name__.startswith("_"):
            yield subclass


def test_every_result_type_has_a_factory():
    assert set(list_public_types(linear.Answer)) == set(RESULT_FACTORIES)


@pytest.mark.parametrize("result_type", RESULT_FACTORIES, ids=lambda cls: cls.__name__)
def test_result_has_exactly_the_keys_and_types_from_rust(result_type, spring, monkeypatch):
    keys_from_rust = set()
    constructor = result_type.__init__

    def record_keys(self, **fields):
        keys_from_rust.update(fields)
        constructor(self, **fields)

    monkeypatch.setattr(result_type, "__init__", record_keys)
    results = RESULT_FACTORIES[result_type](spring)
    annotations = typing.get_type_hints(result_type, localns={"NDArray": NDArray})
    assert keys_from_rust == annotations.keys()
    for result in results:
        assert type(result) is result_type
        for name, annotation in annotations.items():
            assert has_type(getattr(result, name), annotation), (name, getattr(result, name))

    for duplicate in (pickle.loads(pickle.dumps(results[0])), copy.deepcopy(results[0])):
        assert repr(duplicate) == repr(results[0])
        np.testing.assert_equal(_answer.get_fields(duplicate), _answer.get_fields(results[0]))
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(results[0], list(annotations)[-1], None)


def test_identified_has_an_attribute_for_each_key_of_the_command(run_command):
    log = simulate_spring()
    rows = np.transpose(list(log.values()))
    np.savetxt("log.csv", rows, delimiter=",", header=",".join(log), comments="")
    done = run_command("identify log.csv --inputs force --outputs x --order 2 --method nuclear")
    expected = json.loads(done.stdout)
    model = trimtab.identify("log.csv", "force", "x", order=2, method="nuclear")
    assert list(_answer.get_fields(model)) == list(expected)
    assert getattr(model, "lambda") == model.lambda_ == expected["lambda"]


def test_identified_simulate_matches_the_state_space_recursion():
    model = identify_lag()
    u = np.random.default_rng(1).normal(size=(20, 1))
    x, expected = np.ones(len(model.A)), []
    for deviation in u - model.input_offsets:
        expected.append(model.C @ x + model.D @ deviation + model.output_offsets)
        x = model.A @ x + model.B @ deviation
    np.testing.assert_allclose(model.simulate(u, np.ones(len(model.A))), expected, rtol=1e-12)
    with pytest.raises(trimtab.InputError, match="`x0`"):
        model.simulate(u, np.ones(len(model.A) + 1))


def test_controller_description_has_the_declared_keys(spring):
    assert has_type(linear.lqr(spring).controller.description, _records.Description)


def test_comparison_and_exploration_records_have_the_declared_keys(spring):
    stiffer = trimtab.Scenario(spring).replace({"plant.parameters.k": 2})
    assert has_type(trimtab.compare(stiffer, trimtab.gym.Env(spring)).parting, _records.Mismatch)
    exploration = trimtab.explore(spring, epochs=1, steps=1, samples=200)
    assert len(exploration.axes) == 2 and has_type(exploration.axes, list[_records.GridAxis])


def test_training_settings_have_the_keys_of_the_schema(run_command):
    objects = []
    json.loads(
        run_command("schema").stdout, object_hook=lambda entry: objects.append(entry) or entry
    )
    (properties,) = (entry for entry in objects if "robust_steps" in entry)
    assert properties.keys() == trimtab.TrainingSettings.__annotations__.keys()


def test_mypy_reports_misspelled_fields_and_keywords():
    valid = [
        "import trimtab",
        "from trimtab import linear",
        'cost: float = linear.lqr("crane", time="discrete", K0=[1]).history[0]["cost"]',
        'trimtab.sweep("crane", steps=1e5, algorithm="sac")',
    ]
    invalid = [
        'linear.lqr("crane").gain',
        'linear.lqr("crane", tme="discrete")',
        'linear.regret("crane").studies[0]["rival"]',
        'trimtab.sweep("crane", step=1)',
        'trimtab.train("crane", training={"hiden": [8]})',
    ]
    script = Path("script.py").absolute()
    script.write_text("\n".join(valid + invalid))
    arguments = [sys.executable, "-m", "mypy", script]
    done = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True, check=False)
    errors = [line for line in done.stdout.splitlines() if ": error:" in line]
    line_numbers = {int(line.partition("script.py:")[2].split(":")[0]) for line in errors}
    assert line_numbers == set(range(len(valid) + 1, len(valid + invalid) + 1)), done
