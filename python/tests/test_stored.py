"""Files of each released format, which every later version must open. Never regenerate them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import trimtab

STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.safetensors")), ids=lambda path: path.stem)
def test_stored_controller_reproduces_recorded_commands(path):
    replay = trimtab.Controller.load(path).replay(path.with_suffix(".csv"), tolerance=0)
    assert (replay.steps, replay.largest_error) == (20, 0)
    assert np.ptp(replay.u) > 0.1


@pytest.mark.parametrize("directory", sorted(STORED.iterdir()), ids=lambda path: path.name)
def test_stored_checkpoint_resumes(run_command, directory):
    shutil.copytree(directory / "checkpoints", "out/checkpoints")
    process = run_command(f"train {directory}/spring.toml --out out --json")
    assert "resuming" in process.stderr
    assert json.loads(process.stdout)["curve"][-1]["success"] > 0.9
