"""The landing's policy with its guard, in C and in Rust, against RLtools's bare network."""

import itertools
import subprocess
from pathlib import Path

import rltools_peer
from timing import COMMAND, print_comparison, run_process

import trimtab

SOURCE = Path(__file__).with_name("inference.cpp")
FLAGS = ("-O2", "-O3 -march=native", "-O3 -march=native -ffast-math")


def measure_step(
    directory: Path, flags: list[str], activation: str, uses_blas: bool
) -> list[float]:
    """Return the nanoseconds of one step of the exported controller, and of RLtools."""
    object_file = directory / "controller.o"
    binary = directory / "inference"
    subprocess.run(
        ["gcc", "-std=c99", *flags, "-c", object_file.with_suffix(".c"), "-o", object_file],
        check=True,
    )
    choices = [f"-DACTIVATION={activation}", *["-DWITH_BLAS"] * uses_blas]
    rltools_peer.compile_source(
        SOURCE, [*flags, *choices, f"-I{directory}", str(object_file)], binary
    )
    return [float(word) for word in rltools_peer.capture_output([str(binary)]).split()[-2:]]


if __name__ == "__main__":
    policy = trimtab.train("landing", steps=100_000, progress=False).controller
    policy.save("policy.safetensors")
    policy.export("c", ".")
    for flags in FLAGS:
        choices = itertools.product(("TANH", "FAST_TANH"), (False, True))
        times = [measure_step(Path.cwd(), flags.split(), *choice) for choice in choices]
        c_times, peer_times = zip(*times, strict=True)
        peers = {
            "RLtools": 1e-9 * min(peer_times[:2]),
            "RLtools, `FAST_TANH`": 1e-9 * min(peer_times[2:]),
        }
        print_comparison(f"A step, `{flags}`", "C", 1e-9 * min(c_times), peers)
    rust_seconds = float(
        run_process(COMMAND.parent / "examples" / "step_time", "policy.safetensors")
    )
    print_comparison(f"A step; the peer uses `{FLAGS[-1]}`", "Rust", rust_seconds, peers)
