"""Start-up and file loading: whole commands against the peer's shortest script for the same job."""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import scipy.io
import torch
from calls import export_network
from timing import COMMAND, measure_seconds, print_comparison, run_process

import trimtab

SERVE_SCRIPT = """
import json, sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession("network.onnx", options)
for line in sys.stdin:
    u = session.run(None, {"y": numpy.array([json.loads(line)["y"]], "f")})[0]
    print(json.dumps({"u": u[0].tolist()}), flush=True)
"""
LQR_SCRIPT = """
import json, numpy, scipy.io, slycot
A, B = map(scipy.io.loadmat("plant.mat").get, "AB")
X = slycot.sb02md(len(A), A, B @ B.T, numpy.eye(len(A)), "C")[0]
print(json.dumps({"X": X.tolist(), "K": (B.T @ X).tolist()}))
"""


def measure_script(text: str, stdin: bytes = b"") -> float:
    return measure_seconds(partial(run_process, sys.executable, "-c", text, stdin=stdin))


def benchmark_controllers(widths: list[int]) -> None:
    name = "-".join(map(str, widths))
    path = export_network(widths, torch.nn.Tanh)
    import_onnx = partial(trimtab.Controller.from_onnx, path, limits=(-1, 1))
    import_onnx().save("network.safetensors")
    peer = {"onnxruntime": measure_seconds(partial(onnxruntime.InferenceSession, path))}
    load_seconds = measure_seconds(partial(trimtab.Controller.load, "network.safetensors"))
    print_comparison(f"Load a controller, {name}", "Python", load_seconds, peer)
    print_comparison(f"Import an ONNX file, {name}", "Python", measure_seconds(import_onnx), peer)
    for count in (1, 20_000):
        readings = np.random.default_rng(0).normal(size=(count, widths[0])).round(5).tolist()
        lines = "".join(json.dumps({"y": y}) + "\n" for y in readings).encode()
        command_seconds = measure_seconds(
            partial(run_process, COMMAND, "serve", "network.safetensors", stdin=lines)
        )
        workload = f"`serve`, {name}, {count:,} line{'s' * (count > 1)}"
        print_comparison(
            workload,
            "Command",
            command_seconds,
            {"onnxruntime": measure_script(SERVE_SCRIPT, lines)},
        )


def benchmark_lqr(states: int) -> None:
    a, b = np.split(np.random.default_rng(0).normal(size=(states, states * 5 // 4)), [states], 1)
    scipy.io.savemat("plant.mat", {"A": a / np.sqrt(states), "B": b}, do_compression=True)
    command_seconds = measure_seconds(partial(run_process, COMMAND, "lqr", Path("plant.mat")))
    print_comparison(
        f"`lqr` of a `.mat` file, {states} states",
        "Command",
        command_seconds,
        {"slycot": measure_script(LQR_SCRIPT)},
    )


if __name__ == "__main__":
    peer = {"onnxruntime": measure_script("import onnxruntime")}
    print_comparison("Start Python and import", "Python", measure_script("import trimtab"), peer)
    benchmark_controllers([12, 64, 64, 4])
    benchmark_controllers([48, 512, 256, 128, 12])
    benchmark_lqr(50)
    benchmark_lqr(500)
