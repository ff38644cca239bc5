import os
import secrets
import signal
import subprocess
from pathlib import Path

import pytest
from repository import COMMAND

import trimtab

# Ray reads these variables on import. Without RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 it listens on
# every interface, and without RAY_AUTH_TOKEN it writes a token to the home directory.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
os.environ.pop("RAY_ADDRESS", None)
# A background process ignores SIGINT by default, but the interruption tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Small networks train faster on one thread.
os.environ["OMP_NUM_THREADS"] = "1"


def fail_if_skipped_in_ci(report):
    """Turn a skip into a failure under `CI=true`, where all data and tools must be present."""
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure under CI=true. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped_in_ci((yield))


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_command():
    """A function that runs the `trimtab` command with the arguments in a string."""

    def run(command_line, **options):
        arguments = [COMMAND, *command_line.split()]
        return subprocess.run(arguments, capture_output=True, text=True, check=False, **options)

    return run


@pytest.fixture
def spring():
    """A mass on a spring, with a training budget of under a second."""
    return {
        "plant": {
            "parameters": {"k": 1.0},
            "inputs": {"force": {"min": -6, "max": 6}},
            "states": {"x": {"rate": "v", "start": [-1, 1]}, "v": {"rate": "force - k*x"}},
        },
        "task": {
            "period": 0.1,
            "duration": 4,
            "cost": "x^2 + 0.1*v^2",
            "success": {"when": "abs(x) < 0.05", "hold": 1, "at_end": True},
        },
        "case": [
            {"name": "nominal"},
            {"name": "<b>weak</b>", "effectiveness": {"force": 0.5}, "noise": {"x": 0.01}},
        ],
        "training": {"steps": 100_000, "robust_steps": 100_000, "hidden": [16], "rollout": 8},
        "study": {"episodes": 100, "controllers": ["policy", "adaptive"]},
    }


@pytest.fixture
def noisy_spring(spring):
    """A scenario whose episodes end in every way. Its second case has noise and lost readings."""
    spring["task"] |= {"duration": 1, "failure": "abs(x) > 1.2", "success": "abs(x) < 0.05"}
    spring["case"][1]["dropout"] = 0.2
    return trimtab.Scenario(spring)


@pytest.fixture(scope="session")
def data_directory():
    """The directory of public benchmark problems, which is not part of the repository."""
    directory = Path(os.environ.get("TRIMTAB_TEST_DATA", "missing")).absolute()
    if not directory.is_dir():
        pytest.skip("TRIMTAB_TEST_DATA does not name the directory of benchmark data")
    return directory
