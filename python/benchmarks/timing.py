"""Timers for the speed suite, and the formatting of its table rows."""

import os
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
COMMAND = ROOT / "target" / "release" / "trimtab"


def measure_seconds(call: Callable[[], object], rounds: int = 5) -> float:
    """Return the time of one `call` in the best round, after a warm-up. Rounds last ≥ 20 ms."""
    call()
    single_seconds = timeit.timeit(call, number=1)
    call_count = max(1, int(0.02 / single_seconds))
    rounds = min(rounds, max(1, int(2 / single_seconds)))
    return min(
        single_seconds, min(timeit.repeat(call, number=call_count, repeat=rounds)) / call_count
    )


def run_process(*arguments: object, stdin: bytes = b"") -> bytes:
    """Run a command, and return its standard output."""
    process = subprocess.run(list(map(str, arguments)), input=stdin, capture_output=True)
    if process.returncode:
        raise RuntimeError(process.stderr.decode())
    return process.stdout


def measure_time_and_memory(*arguments: object) -> tuple[float, float]:
    """Return a command's wall time in seconds, and its peak memory in MiB by GNU `time`."""
    with tempfile.NamedTemporaryFile("r") as peak:
        start_time = time.perf_counter()
        run_process("time", "--format=%M", f"--output={peak.name}", *arguments)
        return time.perf_counter() - start_time, int(peak.read()) / 1024


@contextmanager
def pin_to_cores(count: int) -> Iterator[None]:
    """Pin this thread, and the threads and processes that it starts, to `count` cores."""
    allowed_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed_cores)[-count:])
    yield
    os.sched_setaffinity(0, allowed_cores)


def format_duration(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= 0.9995 * scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def print_comparison(
    workload: str, interface: str, trimtab_seconds: float, peer_seconds: dict[str, float]
) -> None:
    """Print a table row that compares Trimtab with the fastest peer."""
    peer = min(peer_seconds, key=peer_seconds.__getitem__)
    cells = (
        workload,
        interface,
        format_duration(trimtab_seconds),
        format_duration(peer_seconds[peer]),
        peer,
        f"{peer_seconds[peer] / trimtab_seconds:.2f}",
    )
    print(f"| {' | '.join(cells)} |", flush=True)
