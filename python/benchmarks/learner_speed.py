"""PPO and SAC against RLtools on the pendulum: at equal settings, and to SB3's return.

For the second, after `scripts/benchmarks`:

    OPENBLAS_PREFIX=target/openblas .venv/bin/python python/benchmarks/learner_speed.py return
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import rltools_peer
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env
from timing import ROOT, pin_to_cores, print_comparison

import trimtab

STARTS = np.random.default_rng(2027).uniform([-np.pi, -1], [np.pi, 1], (200, 2))
SEEDS = range(5)
SETTINGS: dict[str, dict[str, Any]] = {
    "A": dict(
        environments=4,
        rollout=1024,
        minibatch=256,
        epochs=2,
        activation="relu",
        discount=0.9,
        exploration=2,
        learning_rate=1e-3,
        steps=307_200,
    ),
    "B": dict(
        environments=1,
        rollout=2048,
        minibatch=64,
        epochs=10,
        exploration=0.5,
        learning_rate=3e-4,
        steps=102_400,
    ),
    "C": dict(
        algorithm="sac",
        environments=1,
        minibatch=100,
        tau=0.005,
        lookahead=1,
        warmup=100,
        temperature=0.5,
        learning_rate=1e-3,
        steps=10_000,
    ),
}


def compute_mean_return(policy: Callable[[np.ndarray], np.ndarray]) -> float:
    """Return the mean return of `policy` from `STARTS`, in the equations of Pendulum-v1."""
    (theta, speed) = STARTS.T
    total = 0.0
    for _ in range(200):
        u = np.clip(policy(np.c_[np.cos(theta), np.sin(theta), speed]).ravel(), -2, 2)
        total -= ((theta + np.pi) % (2 * np.pi) - np.pi) ** 2 + 0.1 * speed**2 + 0.001 * u**2
        speed = np.clip(speed + (15 * np.sin(theta) + 3 * u) * 0.05, -8, 8)
        theta = theta + speed * 0.05
    return float(np.mean(total))


def train_trimtab(
    training: dict[str, Any], seed: int, threads: int
) -> tuple[trimtab.Trained, float]:
    """Return the trained policy, and the time of the whole call, including saving."""
    scenario = trimtab.Scenario("pendulum").replace(
        {f"training.{k}": v for k, v in training.items()}
    )
    start_time = time.perf_counter()
    trained = trimtab.train(scenario, seed=seed, threads=threads, progress=False)
    return trained, time.perf_counter() - start_time


@pin_to_cores(1)
def benchmark_step_time(peers: dict[str, Path]) -> None:
    for setting, training in SETTINGS.items():
        peer_seconds = trimtab_seconds = np.inf
        for seed in SEEDS:
            (last,) = rltools_peer.run_harness(peers[setting], seed, None)
            trained, seconds = train_trimtab(training, seed, 1)
            peer_seconds = min(peer_seconds, last["seconds"] / last["steps"])
            trimtab_seconds = min(trimtab_seconds, seconds / trained.steps)
        workload = f"A step of {training.get('algorithm', 'ppo').upper()} at setting {setting}"
        print_comparison(workload, "Python", trimtab_seconds, {"RLtools": peer_seconds})


def compute_sb3_return(setting: str, seed: int) -> float:
    architecture = {"net_arch": [64, 64], "activation_fn": torch.nn.ReLU}
    if setting == "A":
        ppo_architecture = architecture | {"log_std_init": float(np.log(2))}
        model = sb3.PPO(
            "MlpPolicy",
            make_vec_env("Pendulum-v1", 4),
            learning_rate=1e-3,
            n_steps=1024,
            batch_size=256,
            n_epochs=2,
            gamma=0.9,
            policy_kwargs=ppo_architecture,
            seed=seed,
        )
    else:
        model = sb3.SAC(
            "MlpPolicy",
            "Pendulum-v1",
            learning_rate=1e-3,
            batch_size=100,
            ent_coef="auto_0.5",
            policy_kwargs=architecture,
            seed=seed,
        )
    model.learn(SETTINGS[setting]["steps"])
    return compute_mean_return(lambda y: model.predict(y, deterministic=True)[0])


def measure_time_to_return(algorithm: str, initial_steps: int, seed: int, target: float) -> float:
    """Return the training time of the smallest budget that reaches `target`, with defaults."""
    for steps in initial_steps * 1.25 ** np.arange(16):
        trained, seconds = train_trimtab({"algorithm": algorithm, "steps": int(steps)}, seed, 2)
        step = trained.controller.step
        if compute_mean_return(lambda y, step=step: np.array([step(row) for row in y])) >= target:
            return seconds
    return np.inf


def benchmark_time_to_return(peers: dict[str, Path]) -> None:
    print("| | Return | RLtools, s | Trimtab, s | Ratio of the medians |\n|---|--:|---|---|--:|")
    np.savetxt("starts.txt", STARTS)
    for algorithm, setting, initial_steps in (("ppo", "A", 30_000), ("sac", "C", 10_000)):
        target = float(np.median([compute_sb3_return(setting, seed) for seed in SEEDS]))
        curves = [
            rltools_peer.run_harness(peers[setting], seed, Path("starts.txt")) for seed in SEEDS
        ]
        # A run that never reaches the target counts as reaching it at its end.
        reached = [
            next((point for point in curve if point["return"] >= target), curve[-1])
            for curve in curves
        ]
        peer_seconds = [point["seconds"] for point in reached]
        trimtab_seconds = [
            measure_time_to_return(algorithm, initial_steps, seed, target) for seed in SEEDS
        ]
        cells = (
            ", ".join(f"{seconds:.3f}" for seconds in times)
            for times in (peer_seconds, trimtab_seconds)
        )
        ratio = np.median(peer_seconds) / np.median(trimtab_seconds)
        print(f"| {algorithm} | {target:.0f} | {' | '.join(cells)} | {ratio:.2f} |")
        print(
            "RLtools's returns at those times:", [point["return"] for point in reached], flush=True
        )


if __name__ == "__main__":
    torch.set_num_threads(1)
    build_directory = ROOT / "target" / "rltools"
    binaries = {
        setting: rltools_peer.build_harness(setting, build_directory) for setting in SETTINGS
    }
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        {"speed": benchmark_step_time, "return": benchmark_time_to_return}[sys.argv[1]](binaries)
