"""The score of each learner with its default settings. It takes about a quarter of an hour.

Run it with `.venv/bin/python python/benchmarks/learners.py`, after `scripts/python-env`.
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterable
from typing import Any

import gymnasium as gym

import trimtab

QUIET: dict[str, Any] = {"progress": False}
SEEDS = range(5)
Evaluator = Callable[[trimtab.Controller], float]


def print_training_row(label: str, task: Any, evaluate: Evaluator, **options: Any) -> None:
    scores = []
    seconds = 0.0
    for seed in SEEDS:
        start_time = time.monotonic()
        trained = trimtab.train(task, "policy", seed=seed, **options, **QUIET)
        seconds += time.monotonic() - start_time
        scores.append(evaluate(trained.controller))
    print(
        f"| {label} | {trained.steps:,} | {seconds / len(SEEDS):.1f} | {format_scores(scores)} |",
        flush=True,
    )


def format_scores(scores: Iterable[float]) -> str:
    return ", ".join(f"{score:.0f}" for score in scores)


def build_reward_evaluator(env_id: str) -> Evaluator:
    def evaluate(controller: trimtab.Controller) -> float:
        return trimtab.study(gym.make(env_id), controller, **QUIET).records[0]["reward"]

    return evaluate


def build_success_evaluator(scenario: str) -> Evaluator:
    def evaluate(controller: trimtab.Controller) -> float:
        results = trimtab.run(scenario, policy=controller, controllers="policy", **QUIET)
        return 100 * results.records[0]["success"]

    return evaluate


def benchmark_trainers() -> None:
    for algorithm in ("ppo", "trpo", "sac", "td3", "ddpg"):
        print_training_row(
            f"`pendulum` | `{algorithm}`",
            "pendulum",
            build_reward_evaluator("Pendulum-v1"),
            algorithm=algorithm,
        )
    for algorithm in ("a2c", "reinforce"):
        print_training_row(
            f"`cart-pole` | `{algorithm}`",
            "cart-pole",
            build_success_evaluator("cart-pole"),
            algorithm=algorithm,
        )
        print_training_row(
            f"CartPole-v1 | `{algorithm}`",
            gym.make_vec("CartPole-v1", 16),
            build_reward_evaluator("CartPole-v1"),
            algorithm=algorithm,
        )
    for algorithm in ("ppo", "sac", "ddpg"):
        print_training_row(
            f"`landing` | `{algorithm}`",
            "landing",
            build_success_evaluator("landing"),
            algorithm=algorithm,
        )


def benchmark_sparse_cost() -> None:
    sparse = trimtab.Scenario("landing").replace(
        {"task.shaping.potential": "0", "task.shaping.give_up": "0 > 1"}
    )
    for steps in (6_000_000, 60_000_000):
        print_training_row(
            "sparse cost",
            sparse,
            build_success_evaluator("landing"),
            steps=steps,
            training={"learning_rate": 1e-4},
        )


def benchmark_noise_retraining() -> None:
    position = dict.fromkeys("xyz", 0.05)
    for name, noise in (
        ("position", position),
        ("position and angle", position | dict.fromkeys(("phi", "theta", "psi"), 0.043)),
    ):
        # Without a declared parameter range, training would randomise the rotors' effectiveness.
        declared = {"noise": noise, "parameters": {"m": "±0.001%"}}
        noisy = trimtab.Scenario("landing").replace({"uncertainty": declared})
        policy = trimtab.run(
            noisy, "noisy", controllers="randomized", episodes=1, **QUIET
        ).controllers["randomized"]
        cells = trimtab.run("landing", policy=policy, controllers="policy,ac-rl", **QUIET)
        for controller in ("policy", "ac-rl"):
            success_rates = [
                cell["success"]
                for cell in cells
                if cell["controller"] == controller and cell["case"].startswith(f"{name} noise")
            ]
            scores = format_scores(100 * rate for rate in success_rates)
            print(f"| {name} | `{controller}` | {scores} |", flush=True)


def benchmark_planner() -> None:
    env = gym.make("Pendulum-v1")
    for seed in SEEDS:
        planner = trimtab.Planner(
            "pendulum", trimtab.learn_model("pendulum", env, seed=seed, **QUIET)
        )
        total = 0.0
        for episode in range(20):
            y, _ = env.reset(seed=episode)
            planner.reset()
            for _ in range(200):
                y, reward, *_ = env.step(planner.step(y))
                total += float(reward)
        print(f"planner in Pendulum-v1, seed {seed}: {total / 20:.0f}", flush=True)
    for name in trimtab.builtins():
        if name != "reactor":
            models = (None, trimtab.learn_model(name, **QUIET))
            trials = (trimtab.Planner(name, model).trial(**QUIET) for model in models)
            percentages = (100 * trial.records[0]["success"] for trial in trials)
            print(f"| `{name}` | {format_scores(percentages)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        for benchmark in (
            benchmark_trainers,
            benchmark_sparse_cost,
            benchmark_noise_retraining,
            benchmark_planner,
        ):
            benchmark()
