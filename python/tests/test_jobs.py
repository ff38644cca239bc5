"""Runs, controllers and errors, against the command line."""

import copy
import inspect
import json
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from repository import ROOT

import trimtab


def test_run_matches_command_and_returns_records_controllers_and_report(
    spring, run_command, capsys
):
    scenario = trimtab.Scenario(spring, name="spring")
    results = trimtab.run(scenario, seed=3)
    assert "training adaptive" in capsys.readouterr().err
    Path("spring.toml").write_text(scenario.text)
    assert results.data == json.loads(
        run_command("run spring.toml --out cli --seed 3 --json").stdout
    )
    assert results.report == Path("out/spring/report.html")
    assert results.verdict in repr(results)

    table = pd.DataFrame(results.records)
    assert table.equals(pd.DataFrame(results))
    assert len(table) == 4
    assert table.success.dtype == float
    assert table.worst_episode.dtype == int
    page = results._repr_html_()
    assert page.startswith("<iframe")
    assert page.count("<") == 2

    controller = results.controllers["adaptive"]
    readings = [[0.5, 0.1], [None, 0.2], [0.4, -0.3]]
    lines = "".join(json.dumps({"y": y}) + "\n" for y in readings)
    served = run_command("serve cli/controllers/adaptive.safetensors", input=lines).stdout
    for y, reply in zip(readings, map(json.loads, served.splitlines()), strict=True):
        assert (controller.step(y), controller.status) == (np.float32(reply["u"]), reply["status"])

    worst = results.records[-1]
    episode = trimtab.fly(scenario, controller, case=2, episode=worst["worst_episode"], seed=3)
    assert episode.outcome == worst["worst_outcome"]
    assert {"t", "x", "force"} < set(pd.DataFrame(episode.records))


def test_controller_accepts_any_flat_array_and_copies_keep_state(spring):
    trained = trimtab.train(spring, steps=1e4, training={"hidden": [5, 3]}, progress=False)
    adaptive = trimtab.adapt(spring, trained.path)
    y = np.array([0.5, 9, -0.25])[::2]
    first = adaptive.step(y)
    for equivalent in (
        y.copy(),
        y.astype(np.float32),
        y.astype(">f4"),
        tuple(y),
        y.astype(np.float16),
    ):
        adaptive.reset()
        assert adaptive.step(equivalent) == first
    for invalid in (np.zeros(3), np.zeros((2, 1)), "ab", 0.5):
        with pytest.raises(trimtab.InputError, match="measurements"):
            adaptive.step(invalid)

    adaptive.save("saved.safetensors")
    copies = [copy.deepcopy(adaptive), pickle.loads(pickle.dumps(adaptive))]
    second = adaptive.step(y)
    assert second != first
    assert all(other.step(y) == second for other in copies)
    assert trimtab.Controller.load("saved.safetensors").step(y) == first


def test_errors_have_types_and_command_messages(spring, run_command):
    Path("typo.toml").write_text(trimtab.Scenario(spring).text.replace("k*x", "kk*x"))
    with pytest.raises(trimtab.ScenarioError, match="did you mean `k`") as caught:
        trimtab.run("typo.toml")
    process = run_command("run typo.toml")
    assert process.returncode == 2
    assert str(caught.value) in process.stderr

    for options in ({"steps": 0}, {"seed": -1}, {"controllers": "pid"}, {"policy": object()}):
        with pytest.raises(trimtab.InputError):
            trimtab.run(spring, **options)
    for vary in ({"plant.parameters.kk": [2]}, {"training.steps": [1, 2]}, {"title": "ab"}):
        with pytest.raises(trimtab.InputError):
            trimtab.sweep(spring, vary=vary, steps=1)
    with pytest.raises(trimtab.ComputationError, match="learning_rate"):
        trimtab.train(spring, training={"learning_rate": 1e30})
    with pytest.raises(OSError, match="cannot write"):
        trimtab.train(spring, steps=1).controller.save("typo.toml/controller")


def test_train_releases_gil_stops_on_sigint_and_resumes(spring, capsys):
    expected = trimtab.train(spring, "uninterrupted", steps=4_000_000).path.read_bytes()

    def interrupt():
        # This thread can run only if `train` releases the GIL.
        while not Path("resumed/controllers").exists():
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        trimtab.train(spring, "resumed", steps=4_000_000)
    assert trimtab.train(spring, "resumed", steps=4_000_000).path.read_bytes() == expected
    assert "resuming" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["run", "train", "fly", "adapt"])
def test_each_command_option_is_keyword_argument(run_command, name):
    options = set(re.findall(r"^ +--(\w+)", run_command(f"{name} --help").stdout, re.MULTILINE))
    assert options - inspect.signature(getattr(trimtab, name)).parameters.keys() == {"json"}


def test_keywords_reach_library_and_inputs_are_not_overwritten(spring, capsys):
    budget = {"steps": 1, "episodes": 1, "progress": False}
    trimtab.run(spring, "out", controllers="policy", **budget)
    trimtab.run(spring, "out", controllers="policy", algorithm="a2c", **budget)
    assert "a2c" in Path("out/as-run.toml").read_text()
    assert "note: kept the earlier `policy` in out/superseded/1" in capsys.readouterr().err

    policy = Path("out/controllers/policy.safetensors")
    with pytest.raises(trimtab.InputError, match="is an input"):
        trimtab.run(spring, "out", reference=policy, **budget)
    with pytest.raises(trimtab.InputError, match="is an input"):
        trimtab.adapt(spring, policy, out=policy)
    with pytest.raises(trimtab.InputError, match="`seed` and `seeds`"):
        trimtab.sweep(spring, seed=0, seeds=[1])

    trimtab.adapt(spring, policy, out="adaptive.safetensors")
    log = trimtab.fly(spring, "adaptive.safetensors", case=2, readings=True).records
    replay = trimtab.Controller.load("adaptive.safetensors").replay(pd.DataFrame(log), tolerance=0)
    assert replay.largest_error == 0
    assert trimtab.Scenario("crane", name="renamed").name == "renamed"


def test_sigint_returns_from_iteration_that_does_not_poll(spring):
    # One iteration takes hours. The child process's exit ends the detached training thread.
    spring["training"] = {"hidden": [2048] * 2, "epochs": 1000, "environments": 999, "rollout": 256}
    arguments = [sys.executable, "-c", f"import trimtab; trimtab.train({spring}, threads=1)"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as child:
        assert any(re.fullmatch(r"training policy .* 0%\n", line) for line in child.stderr)
        child.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in child.stderr.read()


def test_stubs_match_compiled_module():
    arguments = [sys.executable, "-m", "mypy.stubtest", "trimtab._core", "--mypy-config-file"]
    process = subprocess.run(
        [*arguments, "pyproject.toml"], cwd=ROOT, capture_output=True, check=False
    )
    assert process.returncode == 0, process.stdout.decode()
