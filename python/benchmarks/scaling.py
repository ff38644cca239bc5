"""The growth in time and memory of whole commands when the problem size grows tenfold."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import signal
from timing import COMMAND, format_duration, measure_time_and_memory, run_process

import trimtab

Arguments = list[object]


def write_chain_scenario(state_count: int) -> Path:
    """Write a scenario of masses on hardening springs, with a force on every fifth mass.

    If `state_count` is odd, the last state is a first-order lag.
    """
    masses = range(state_count // 2)
    table = {}
    for i in masses:
        extensions = [f"(x{j} - x{i})" for j in (i - 1, i + 1) if j in masses] + [f"(-x{i})"]
        forces = [f"k*({extension} + {extension}^3)" for extension in extensions] + [f"f{i}"] * (
            i % 5 == 0
        )
        table[f"x{i}"] = {"rate": f"v{i}", "start": [-0.3, 0.3]}
        table[f"v{i}"] = {"rate": f"{' + '.join(forces)} - 0.2*v{i}"}
    if state_count % 2:
        table["lag"] = {"rate": "x0 - lag"}
    inputs = {f"f{i}": {"min": -2, "max": 2} for i in masses[::5]}
    energy = " + ".join(f"x{i}^2" for i in masses)
    sections = {
        "plant": {"parameters": {"k": 2}, "inputs": inputs, "states": table},
        "task": {"period": 0.05, "duration": 10, "cost": energy},
        "uncertainty": {"parameters": {"k": "±20%"}, "effectiveness": {"any": [0.5, 1]}},
    }
    path = Path(f"chain-{state_count}.toml")
    path.write_text(trimtab.Scenario(sections).text)
    return path


def write_log(row_count: int) -> Path:
    rng = np.random.default_rng(0)
    u = rng.normal(size=(row_count, 2))
    channels = ([1, -1.5, 0.7], [1, 0.3]), ([1, -1.2, 0.9], [-0.5, 1])
    y = np.column_stack([signal.lfilter([0, 1, 0.5], poles, u @ mix) for poles, mix in channels])
    np.savetxt("log.csv", np.c_[u, y + 0.3 * rng.normal(size=y.shape)], "%.5f", ",")
    return Path("log.csv")


def create_output_option() -> str:
    return f"--out={tempfile.mkdtemp(dir='.')}"


def build_study_arguments(episodes: int) -> Arguments:
    """Split `episodes` over 13 cases and 21 sweep points. A point has a quarter of a case's."""
    policy = "--policy=trained/controllers/policy.safetensors"
    return [
        "run",
        "landing",
        policy,
        "--controllers=policy",
        "--episodes",
        episodes * 4 // 73,
        create_output_option(),
    ]


def print_scaling_row(job: str, size: int, build_arguments: Callable[[int], Arguments]) -> None:
    measurements = [
        measure_time_and_memory(COMMAND, *build_arguments(n)) for n in (size, 10 * size)
    ]
    cells = [f"{format_duration(seconds)}, {memory:.0f} MiB" for seconds, memory in measurements]
    growth = [f"{large / small:.1f}" for small, large in zip(*measurements, strict=True)]
    print(f"| {job.format(f'{size:,}')} | {' | '.join(cells + growth)} |", flush=True)


if __name__ == "__main__":
    run_process(COMMAND, "train", "landing", "--steps=3e6", "--out=trained")
    print_scaling_row("`run landing`, {} episodes of `policy`", 100_000, build_study_arguments)
    print_scaling_row(
        "`train landing`, {} steps",
        1_000_000,
        lambda n: ["train", "landing", "--steps", n, create_output_option()],
    )
    print_scaling_row(
        "`train`, a million steps, {} states",
        5,
        lambda n: ["train", write_chain_scenario(n), "--steps=1e6", create_output_option()],
    )
    budget = "--controllers=adaptive", "--steps=1e5", "--episodes=20"
    print_scaling_row(
        "`run` of `adaptive`, 100,000 steps, {} states",
        5,
        lambda n: ["run", write_chain_scenario(n), *budget, create_output_option()],
    )
    columns = "--inputs=1,2", "--outputs=3,4"
    print_scaling_row(
        "`identify`, {} rows of CSV", 100_000, lambda n: ["identify", write_log(n), *columns]
    )
