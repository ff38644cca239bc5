"""Runs the speed benchmarks, and writes their page. Start it with `scripts/benchmarks`."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from rltools_peer import OPENBLAS_OVERRIDES
from timing import ROOT

RATIO_HEADER = (
    "| Work | Interface | Trimtab's time | Peer's time | Peer | Ratio |\n|---|---|--:|--:|---|--:|"
)
SCALING_HEADER = (
    "| Job | Time and memory | At ten times the size | Time factor | Memory factor |\n"
    "|---|--:|--:|--:|--:|"
)
# For each part: its heading, script and table header, and whether it is pinned to one core.
PARTS = {
    "landing": ("Training and Monte Carlo", ["landing.py"], RATIO_HEADER, False),
    "learners": ("Training against RLtools", ["learner_speed.py", "speed"], RATIO_HEADER, False),
    "calls": ("Steps of controllers and environments", ["calls.py"], RATIO_HEADER, True),
    "export": ("Exported C, and Rust", ["export.py"], RATIO_HEADER, True),
    "equations": ("Matrix equations", ["equations.py"], RATIO_HEADER, True),
    "mdp": ("Finite MDPs", ["mdp.py"], RATIO_HEADER, False),
    "identify": ("Identification", ["identify.py", "speed"], RATIO_HEADER, True),
    "online": ("Online control", ["online.py", "speed"], RATIO_HEADER, True),
    "startup": ("Start-up and files", ["startup.py"], RATIO_HEADER, True),
    "scaling": ("Scaling", ["scaling.py"], SCALING_HEADER, False),
}
INTRODUCTION = """# Speed with {instruction_set}

`scripts/benchmarks` wrote this page on {cores} cores of an {processor}. Each row compares Trimtab
with the fastest other library, the peer. [Benchmarks](benchmarks.md#speed) defines the ratio, and
describes how each row is timed.
"""


def run_benchmark(script: list[str], is_pinned: bool) -> str:
    """Run `script`, and return the table rows that it prints."""
    environment = {
        name: value for name, value in os.environ.items() if name not in OPENBLAS_OVERRIDES
    }
    taskset = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))] * is_pinned
    arguments = [
        *taskset,
        sys.executable,
        "-Wignore",
        Path(__file__).with_name(script[0]),
        *script[1:],
    ]
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory, "rows.md")
        piped = ["bash", "-o", "pipefail", "-c", '"$@" | tee "$0"', output_path, *arguments]
        subprocess.run(piped, cwd=directory, env=environment, check=True)
        return output_path.read_text()


def main(requested: list[str]) -> None:
    if unknown := set(requested) - set(PARTS):
        sys.exit(f"there is no part {min(unknown)!r}; choose from {', '.join(PARTS)}")
    cpu_info = Path("/proc/cpuinfo").read_text()
    instruction_set = "AVX-512" if "avx512f" in cpu_info else "AVX2"
    introduction = INTRODUCTION.format(
        instruction_set=instruction_set,
        cores=os.cpu_count(),
        processor=re.findall(r"name\t: (.*)", cpu_info)[0],
    )
    (method_page,) = (ROOT / "docs").rglob("benchmarks.md")
    page = method_page.with_name(f"speed-{instruction_set.lower()}.md")
    previous_text = page.read_text() if page.exists() else ""
    tables = dict(re.findall(r"(?m)^## (.*)\n\n((?:\|.*\n)+)", previous_text))
    for name in requested or PARTS:
        heading, script, header, is_pinned = PARTS[name]
        tables[heading] = f"{header}\n{run_benchmark(script, is_pinned)}"
        titles = [title for title, *_ in PARTS.values() if title in tables]
        sections = [f"## {title}\n\n{tables[title]}" for title in titles]
        page.write_text("\n".join([introduction, *sections]))


if __name__ == "__main__":
    main(sys.argv[1:])
