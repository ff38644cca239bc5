"""Oversized input, a full disk, a closed pipe and SIGKILL end cleanly, and corrupt no file."""

import itertools
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from repository import COMMAND

import trimtab

CRANE = trimtab.Scenario("crane").text
MINIMAL_BUDGET = "--controllers policy --steps 1 --episodes 1"


def limit_resources(**limits):
    """Return a `preexec_fn` that sets `limits`. A write past FSIZE fails, as on a full disk."""

    def set_limits():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        for name, value in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (value, value))

    return set_limits


def add_values(lines):
    return CRANE.replace("[plant.values]", "[plant.values]\n" + "\n".join(lines))


LONG_VECTOR = f"long = {[1] * 1000}"
OVERSIZED_INPUTS = {
    "file": ("check", CRANE + "#" * 2**20, "1 MiB"),
    "depth": ("check", add_values([f'deep = "{"(" * 9999}1{")" * 9999}"']), "nested more"),
    "tables": ("check", "a = " + "[" * 99_999, "recurs"),
    "states": (
        "check",
        CRANE.replace("[plant.states]", "[plant.states]\nbig.size = 128"),
        "number of states",
    ),
    "vector": ("check", add_values([LONG_VECTOR, 'longer = "[long, long]"']), "1024 entries"),
    "formula": ("check", add_values([LONG_VECTOR, f'sum = "x{"*long" * 99_999}"']), "operations"),
    "formulas": (
        "check",
        add_values([LONG_VECTOR, *(f'a{i} = "x*long + v"' for i in range(9999))]),
        "operations",
    ),
    "episode": ("check", CRANE.replace("duration = 6", "duration = 1e12"), "1000000 periods"),
    "network": ("check", CRANE + "[training]\nhidden = [1e9]", "out of range"),
    "name": ("check", CRANE.replace("friction*v", "x" * 99_999), "unknown symbol"),
    "episodes": ("run --episodes 1e12", CRANE, "out of range"),
    "steps": ("regret --steps 1e12", CRANE, "out of range"),
    "horizon": ("regret --horizon 99999999999", CRANE, "horizon"),
}


@pytest.mark.parametrize("name", OVERSIZED_INPUTS)
def test_oversized_input_is_rejected_quickly_with_short_message(run_command, name):
    command_line, text, message = OVERSIZED_INPUTS[name]
    Path("big.toml").write_text(text)
    process = run_command(
        f"{command_line} big.toml", preexec_fn=limit_resources(CPU=10, DATA=2 << 30)
    )
    assert len(process.stderr) < 2500
    assert process.returncode == 2, process.stderr
    assert message in process.stderr


@pytest.mark.parametrize(
    "command_line", ["check", "serve", "lqr", "identify --inputs 1 --outputs 2", "mdp"]
)
def test_endless_file_is_rejected(run_command, command_line):
    process = run_command(
        f"{command_line} /dev/zero", preexec_fn=limit_resources(CPU=10, DATA=3 << 30)
    )
    assert process.returncode == 2 and "/dev/zero: " in process.stderr, process.stderr[:999]


def read_output_files(directory):
    skipped = {".trimtab", "superseded"}
    paths = (path for path in Path(directory).rglob("[!.]*.*") if not skipped & {*path.parts})
    return {path: path.read_bytes() for path in paths if path.suffix != ".checkpoint"}


@pytest.mark.parametrize(
    "command_line",
    [
        f"run crane {MINIMAL_BUDGET} --out out --seed SEED",
        "regret crane --steps 99 --rivals lqr --report out/page.html --seed SEED",
        "export policySEED.safetensors --to c --out out",
    ],
)
def test_full_disk_leaves_earlier_files_intact(run_command, command_line):
    for seed in (1, 2):
        trimtab.train("crane", steps=1, seed=seed).controller.save(f"policy{seed}.safetensors")
    assert run_command(command_line.replace("SEED", "1")).returncode == 0
    before = read_output_files("out")
    process = run_command(
        command_line.replace("SEED", "2"), preexec_fn=limit_resources(FSIZE=10_000)
    )
    assert process.returncode == 1
    assert "cannot write" in process.stderr
    assert read_output_files("out") == before


def test_closed_pipe_exits_0_and_full_device_exits_1():
    with subprocess.Popen(
        [COMMAND, "schema"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 0)
    with open("/dev/full", "w") as full:
        process = subprocess.run([COMMAND, "lqr", "crane"], stdout=full, stderr=full, check=False)
    assert process.returncode == 1


@pytest.mark.skipif(sys.platform != "linux", reason="the fault injection needs LD_PRELOAD")
def test_sigkill_at_each_write_and_rename_leaves_complete_files(run_command):
    library = Path("kill_at_call.so").absolute()
    source = Path(__file__).with_name("kill_at_call.c")
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    command_line = f"run crane {MINIMAL_BUDGET} --out out --seed"

    assert run_command(f"{command_line} 1").returncode == 0
    new_files = read_output_files("out")
    shutil.rmtree("out")
    assert run_command(f"{command_line} 0").returncode == 0
    old_files = read_output_files("out")
    shutil.copytree("out", "old")

    outcomes = []
    for call_number in itertools.count(1):
        shutil.rmtree("out")
        shutil.copytree("old", "out")
        injection = {"LD_PRELOAD": str(library), "KILL_AT_CALL": str(call_number)}
        process = run_command(f"{command_line} 1", env=os.environ | injection)
        files = read_output_files("out")
        if process.returncode == 0:
            break
        assert process.returncode == -signal.SIGKILL, process.stderr
        assert files.keys() == old_files.keys()
        assert all(content in (old_files[path], new_files[path]) for path, content in files.items())
        outcomes.append(files)
        # The next job recovers, whatever the killed one left in the directory.
        trimtab.run("crane", "out", controllers="policy", steps=1, episodes=1, progress=False)
        assert read_output_files("out") == old_files

    assert files == new_files
    # The kills came before the commit, and between the renames that follow it.
    assert old_files in outcomes
    assert any(files not in (old_files, new_files) for files in outcomes)
