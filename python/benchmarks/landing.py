"""Training and Monte Carlo on the landing task, against JAX, excluding its compile time."""

import math
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import jax_landing
import numpy as np
import tomllib
import torch
from jax_landing import HOVER, Layers, Setting
from timing import COMMAND, ROOT, measure_seconds, pin_to_cores, print_comparison, run_process

import trimtab

SETTINGS = {
    "the speed setting": (Setting(), 3_000_000),
    "widths 37 and 91": (Setting(hidden=(37, 91)), 500_000),
    "widths 256 and 256": (Setting(hidden=(256, 256)), 100_000),
    "1 environment, rollout 2,048": (Setting(environments=1, rollout=2048), 300_000),
    "4,096 environments, minibatch 4,096": (Setting(4096, minibatch=4096), 1_000_000),
}


def measure_interleaved(*calls: Callable[[], object]) -> list[float]:
    """Return the time of each of `calls`, as its best of three interleaved rounds."""
    rounds = [[timeit.timeit(call, number=1) for call in calls] for _ in range(3)]
    return list(np.min(rounds, axis=0))


def run_command(*arguments: object, threads: int = 1) -> None:
    with tempfile.TemporaryDirectory() as out, pin_to_cores(threads):
        run_process(COMMAND, *arguments, "--threads", threads, "--out", out)


def call_job(job: Callable[..., object], scenario: trimtab.Scenario, **options: object) -> object:
    with tempfile.TemporaryDirectory() as out, pin_to_cores(1):
        return job(scenario, out, threads=1, progress=False, **options)


def benchmark_training(name: str, setting: Setting, steps: int) -> Layers:
    rollouts = math.ceil(steps / (setting.environments * setting.rollout))
    changes = {f"training.{key}": value for key, value in setting._asdict().items()}
    scenario = trimtab.Scenario("landing").replace(changes)
    key = jax.random.key(0)
    compiled = jax_landing.build_trainer(setting, rollouts).lower(key).compile()
    trained = []
    Path("landing.toml").write_text(scenario.text)

    def train_with_jax() -> None:
        with pin_to_cores(1):
            trained.append(jax.block_until_ready(compiled(key)))

    workload = f"PPO, {steps:,} steps, {name}"
    arguments = ("train", "landing.toml", "--steps", steps)
    if setting == Setting():
        jax_seconds, python_seconds, one_thread_seconds, two_thread_seconds = measure_interleaved(
            train_with_jax,
            partial(call_job, trimtab.train, scenario, steps=steps),
            partial(run_command, *arguments),
            partial(run_command, *arguments, threads=2),
        )
        print_comparison(workload, "Python", python_seconds, {"JAX": jax_seconds})
        print_comparison(workload, "Command", one_thread_seconds, {"JAX": jax_seconds})
        print_comparison(
            "PPO, the speed setting, two threads",
            "Command",
            two_thread_seconds,
            {"Trimtab, one thread": one_thread_seconds},
        )
    else:
        jax_seconds, one_thread_seconds = measure_interleaved(
            train_with_jax, partial(run_command, *arguments)
        )
        print_comparison(workload, "Command", one_thread_seconds, {"JAX": jax_seconds})
    return trained[0]


def convert_actor(actor: Layers) -> trimtab.Controller:
    """Convert the JAX `actor` to a controller, so that both sides evaluate the same policy."""
    modules: list[torch.nn.Module] = []
    for weights, biases in actor:
        layer = torch.nn.Linear(*weights.shape)
        layer.weight.data, layer.bias.data = (
            torch.tensor(np.array(x)) for x in (weights.T, biases)
        )
        modules += [layer, torch.nn.Tanh()]
    layer.weight.data = HOVER * layer.weight.data
    layer.bias.data = HOVER * (1 + layer.bias.data)
    return trimtab.Controller.from_torch(torch.nn.Sequential(*modules[:-1]), scenario="landing")


def benchmark_monte_carlo(actor: Layers, episodes: int) -> None:
    """With no uncertainty, the 21 points of a run's sweep are nominal too. All episodes count."""
    sections = tomllib.loads((ROOT / "examples/landing.toml").read_text())
    del sections["uncertainty"], sections["case"][1:]
    scenario = trimtab.Scenario(sections)
    Path("nominal.toml").write_text(scenario.text)
    convert_actor(actor).save("policy.safetensors")
    options = {"episodes": episodes, "controllers": "policy", "policy": "policy.safetensors"}
    run_in_python = partial(call_job, trimtab.run, scenario, **options)
    arguments = [f"--{key}={value}" for key, value in options.items()]
    total_episodes = episodes + 21 * math.ceil(episodes / 4)
    with pin_to_cores(1):
        peers = [
            partial(jax_landing.count_landings, actor, lanes=lanes) for lanes in (64, 256, 1024)
        ]
        # The first calls compile.
        jax_success_rate = np.mean([int(peer(1000)) for peer in peers]) / 1000
        fastest = min(peers, key=lambda peer: timeit.timeit(lambda: int(peer(2500)), number=1))
        jax_seconds = timeit.timeit(lambda: int(fastest(total_episodes)), number=1)
    (cell,) = run_in_python().data["cells"]
    assert abs(cell["success"] - jax_success_rate) < 0.03, (cell, jax_success_rate)
    workload = f"Monte Carlo of a bare policy, {total_episodes:,} episodes"
    print_comparison(workload, "Python", measure_seconds(run_in_python, 3), {"JAX": jax_seconds})
    command_seconds = measure_seconds(partial(run_command, "run", "nominal.toml", *arguments), 3)
    print_comparison(workload, "Command", command_seconds, {"JAX": jax_seconds})


if __name__ == "__main__":
    # JAX sizes its pool of threads by the cores that it starts with.
    with pin_to_cores(1):
        jax.devices()
    actors = [
        benchmark_training(name, setting, steps) for name, (setting, steps) in SETTINGS.items()
    ]
    for count in (400, 4000):
        benchmark_monte_carlo(actors[0], count)
