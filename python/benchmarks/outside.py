"""`adaptive` under each built-in scenario's bare policy, and PPO on Gymnasium environments.

Run it with `.venv/bin/python python/benchmarks/outside.py`, after `scripts/python-env`.
"""

import tempfile
import time
from pathlib import Path

import gymnasium as gym

import trimtab


def benchmark_adaptation(directory: Path) -> None:
    print("| Scenario | `policy` → `adaptive`, case by case |\n|---|---|")
    for name in trimtab.builtins():
        policy = trimtab.train(name, directory / "policy", progress=False).controller
        options = {"policy": policy, "controllers": ["policy", "adaptive"], "progress": False}
        percentages = [
            f"{100 * cell['success']:.0f}" for cell in trimtab.run(name, directory, **options)
        ]
        pairs = map(" → ".join, zip(percentages[::2], percentages[1::2], strict=True))
        print(f"| `{name}` | {', '.join(pairs)} |")


def benchmark_gymnasium_training(directory: Path) -> None:
    print("| Environment | Mean reward, seeds 0, 1, 2 | Seconds each |\n|---|---|--:|")
    for name in ("Pendulum-v1", "Hopper-v5", "HalfCheetah-v5"):
        envs = gym.make_vec(name, 8)
        rewards = []
        seconds = 0.0
        for seed in range(3):
            start_time = time.monotonic()
            trained = trimtab.train(envs, directory / name, seed=seed, threads=1, progress=False)
            seconds += time.monotonic() - start_time
            (score,) = trimtab.study(envs, trained.controller, episodes=32, progress=False)
            rewards.append(f"{score['reward']:.0f}")
        print(f"| {name} | {', '.join(rewards)} | {seconds / 3:.0f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_adaptation(Path(temporary_directory))
        benchmark_gymnasium_training(Path(temporary_directory))
