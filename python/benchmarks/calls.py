"""`Controller.step` against onnxruntime, and the vector environment against Gymnasium's."""

from functools import partial
from itertools import pairwise
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import torch
from timing import measure_seconds, print_comparison

import trimtab


def measure_onnxruntime(path: Path, y: np.ndarray) -> float:
    """Return onnxruntime's time on one thread: the faster of `run` and prefilled I/O binding."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    batch = y[None]
    u = session.run(["u"], {"y": batch})[0]
    binding = session.io_binding()
    binding.bind_cpu_input("y", batch)
    binding.bind_output("u", "cpu", 0, np.float32, u.shape, u.ctypes.data)
    calls = partial(session.run, ["u"], {"y": batch}), partial(session.run_with_iobinding, binding)
    return min(map(measure_seconds, calls))


def export_network(widths: list[int], activation: type[torch.nn.Module]) -> Path:
    layers = [part for a, b in pairwise(widths) for part in (torch.nn.Linear(a, b), activation())]
    network = torch.nn.Sequential(*layers[:-1]).eval()
    path = Path("network.onnx")
    names = {"input_names": ["y"], "output_names": ["u"]}
    torch.onnx.export(network, (torch.ones(1, widths[0]),), path, dynamo=False, **names)
    return path


def benchmark_inference(widths: list[int], activation: type[torch.nn.Module]) -> dict[str, float]:
    path = export_network(widths, activation)
    y = np.random.default_rng(0).normal(size=widths[0]).astype(np.float32)
    controller = trimtab.Controller.from_onnx(path, limits=(-1, 1))
    peer_seconds = {"onnxruntime": measure_onnxruntime(path, y)}
    workload = f"`step`, {'-'.join(map(str, widths))} {activation.__name__}, imported"
    print_comparison(workload, "Python", measure_seconds(partial(controller.step, y)), peer_seconds)
    return peer_seconds


def measure_env_step(envs: gym.vector.VectorEnv) -> float:
    """Return the mean time of a step, over one episode and its reset."""
    envs.reset(seed=0)
    actions = envs.action_space.sample()
    return measure_seconds(lambda: [envs.step(actions) for _ in range(201)]) / 201


if __name__ == "__main__":
    peer_seconds = benchmark_inference([12, 64, 64, 4], torch.nn.Tanh)
    landing = trimtab.train("landing", steps=100_000, progress=False).controller
    y = np.random.default_rng(0).normal(0, 0.1, 12).astype(np.float32)
    workload = "`step`, the landing's `policy`, with its guard"
    print_comparison(workload, "Python", measure_seconds(partial(landing.step, y)), peer_seconds)
    benchmark_inference([3, 37, 21, 1], torch.nn.ELU)
    benchmark_inference([17, 256, 256, 6], torch.nn.ReLU)
    benchmark_inference([48, 512, 256, 128, 12], torch.nn.ELU)
    for lanes in (1, 256, 1000):
        trimtab_seconds = measure_env_step(trimtab.gym.VectorEnv("pendulum", lanes))
        env_factories = [
            lambda: gym.wrappers.TimeLimit(gym.make("Pendulum-v1").unwrapped, 200)
        ] * lanes
        gymnasium_seconds = {
            "`SyncVectorEnv`": measure_env_step(gym.vector.SyncVectorEnv(env_factories, copy=False))
        }
        print_comparison(
            f"A step of {lanes:,} pendulum{'s' * (lanes > 1)}",
            "Python",
            trimtab_seconds,
            gymnasium_seconds,
        )
