"""Builds and runs `pendulum.cpp`, which times RLtools on the pendulum.

Needs g++, the `rltools` wheel for its headers, and OpenBLAS installed under `OPENBLAS_PREFIX`.
"""

import importlib.util
import json
import os
import subprocess
from pathlib import Path

SOURCE = Path(__file__).with_name("pendulum.cpp")
SETTINGS = ("A", "B", "C")
FLAGS = ("-O3", "-march=native", "-ffast-math")
# These variables override OpenBLAS's kernel selection, which can halve its speed.
OPENBLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def build_harness(setting: str, directory: Path) -> Path:
    """Compiles the harness for a setting, unless it is up to date, and returns the binary."""
    if setting not in SETTINGS:
        raise ValueError(f"the setting must be one of {SETTINGS}, not {setting!r}")
    binary = directory.resolve() / f"pendulum_{setting}"
    if binary.exists() and binary.stat().st_mtime > SOURCE.stat().st_mtime:
        return binary
    directory.mkdir(parents=True, exist_ok=True)
    compile_source(SOURCE, [*FLAGS, f"-DSETTING={setting}"], binary)
    return binary


def compile_source(source: Path, arguments: list[str], binary: Path) -> None:
    blas = _find_openblas()
    linker_flags = [f"-L{blas}", f"-Wl,-rpath,{blas}", "-lopenblas"]
    compiler = ["g++", "-std=c++17", f"-I{_find_headers()}", *arguments]
    subprocess.run([*compiler, source, "-o", binary, *linker_flags], check=True)


def run_harness(binary: Path, seed: int, starts: Path | None) -> list[dict[str, float]]:
    """Trains once, on one thread.

    With `starts`, a file of `theta speed` lines, the result is a learning curve of `steps`,
    `seconds` and `return`. Without, it is only the last point, with no return.
    """
    command = [str(binary.resolve()), str(seed)]
    if starts is not None:
        command.append(str(starts))
    return [json.loads(line) for line in capture_output(command).splitlines()]


def capture_output(command: list[str]) -> str:
    """Return the output of `command`, run with OpenBLAS's default kernels on one thread."""
    env = {name: value for name, value in os.environ.items() if name not in OPENBLAS_OVERRIDES}
    return subprocess.check_output(command, env=env | {"OPENBLAS_NUM_THREADS": "1"}, text=True)


def _find_headers() -> Path:
    spec = importlib.util.find_spec("rltools")
    if spec is None or spec.origin is None:
        raise RuntimeError("RLtools's headers are missing: pip install --no-deps rltools==2.2.1")
    return Path(spec.origin).parent / "external" / "rl_tools" / "include"


def _find_openblas() -> Path:
    prefix = os.environ.get("OPENBLAS_PREFIX")
    if not prefix:
        raise RuntimeError("set OPENBLAS_PREFIX to the directory that contains lib/libopenblas.so")
    return Path(prefix).resolve() / "lib"
