"""Replaying logs through a controller."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trimtab
import trimtab.gym
from trimtab import linear


@pytest.fixture
def controller_and_log(spring):
    """`adaptive` over a regulator, and its log of two episodes with half the force."""
    controller = trimtab.adapt(spring, linear.lqr(spring).controller)
    controller.save("adaptive.safetensors")
    env = trimtab.gym.Env(spring, 2)
    rows = []
    for episode in range(2):
        y, _ = env.reset(seed=episode)
        controller.reset()
        for step in range(30):
            y[0] = np.nan if step == 7 else y[0]
            u = controller.step(y)
            rows.append([step / 10, *y, *u])
            y = env.step(u)[0]
    return controller, pd.DataFrame(rows, columns=["t", "x", "v", "force"])


def test_replay_matches_log_with_lost_readings_and_resets(controller_and_log):
    controller, log = controller_and_log
    replay = controller.replay(log, tolerance=0, report="replay.html")
    assert (replay.steps, replay.first_difference, replay.largest_error) == (60, None, 0)
    assert list(np.flatnonzero(replay.status & 1)) == [7, 37]
    effectiveness = replay.estimates["effectiveness.force"]
    assert effectiveness[0] == 1
    assert effectiveness[-1] == pytest.approx(0.5, abs=0.05)
    assert effectiveness[-1] == controller.estimates["effectiveness.force"]
    page = Path("replay.html").read_text()
    assert "Estimate of effectiveness.force" in page
    assert "Status: lost-reading" in page


def test_replay_command_reports_first_differing_line(controller_and_log, run_command):
    _, log = controller_and_log
    log.loc[[41, 50], "force"] += 0.01
    log.rename(columns=str.upper).to_csv("flight.csv", index=False, sep=";", decimal=",")
    process = run_command("replay adaptive.safetensors flight.csv --json")
    replay = json.loads(process.stdout)
    assert (process.returncode, replay["differing"]) == (1, 2)
    assert replay["first_difference"]["step"] == 41
    assert replay["first_difference"]["place"] == "line 43"
    assert run_command("replay adaptive.safetensors flight.csv --tolerance 0.01").returncode == 0


def test_replay_accepts_arrays_plain_text_and_missing_commands(controller_and_log):
    controller, log = controller_and_log
    rows = log.to_numpy()[:30]
    assert controller.replay({"y": rows[:, 1:3], "u": rows[:, 3]}).largest_error == 0
    np.savetxt("plain.txt", rows[:, 1:])
    assert controller.replay("plain.txt", measurements=[1, 2], inputs=3).largest_error == 0
    without_commands = controller.replay(log.drop(columns="force"))
    assert without_commands.largest_error is None
    assert np.array_equal(without_commands.u[:, 0], log["force"])


def test_replay_rejects_incompatible_log(controller_and_log):
    controller, log = controller_and_log
    with pytest.raises(ValueError, match="no `v`"):
        controller.replay(log.drop(columns="v"))
    with pytest.raises(ValueError, match=r"the period is 0\.1"):
        controller.replay(log.assign(t=2 * log["t"]))


def test_export_uses_log_as_self_test(controller_and_log):
    controller, log = controller_and_log
    assert "step <= 60" in Path(controller.export("c", ".", log=log).files[1]).read_text()


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_replay_counts_non_finite_command_as_difference(controller_and_log, value):
    controller, log = controller_and_log
    log.loc[5, "force"] = value
    log.loc[9, "t"] = 0.93
    replay = controller.replay(log)
    assert (replay.first_difference["step"], replay.differing) == (5, 1)
    assert replay.notes == ["2 steps of the time are uneven"]


def test_replay_report_rejects_log_overwrite(controller_and_log):
    controller, log = controller_and_log
    log.to_csv("flight.csv", index=False)
    with pytest.raises(trimtab.InputError, match="is an input"):
        controller.replay("flight.csv", report="flight.csv")
    assert controller.replay("flight.csv").steps == 60
