"""Sweeps and studies on a local Ray cluster that the tests start."""

import ipaddress
import json
import os
import signal
import threading
import time
from pathlib import Path

import psutil
import pytest
import ray

import trimtab

# One worker runs this module, so that the cluster starts once.
pytestmark = pytest.mark.xdist_group("ray")

TIMEOUT_SECONDS = 60
GRID = {"seeds": range(3), "vary": {"training.hidden": [[8], [6, 6]]}, "controllers": ["policy"]}


@pytest.fixture(scope="module", autouse=True)
def cluster_address():
    context = ray.init("local", num_cpus=2, num_gpus=0, include_dashboard=False)
    yield context.address_info["gcs_address"]
    ray.shutdown()


def read_output_files(directory):
    paths = (path for path in Path(directory).rglob("*.*") if path.is_file())
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def call_when(condition, action):
    """In a thread, poll `condition` until it is true or times out; pass its value to `action`."""

    def poll():
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (value := condition()) and time.monotonic() < deadline:
            time.sleep(0.01)
        action(value)

    threading.Thread(target=poll, daemon=True).start()


def find_busy_workers():
    def is_busy(process):
        try:
            return "ray::_run_shard" in " ".join(process.cmdline())
        except psutil.Error:
            return False

    return list(filter(is_busy, psutil.Process().children(recursive=True)))


def test_sharded_study_matches_local_bytes_and_listens_on_loopback(spring):
    trimtab.run(spring, "local", episodes=40_000, controllers=["policy"])
    trimtab.run(spring, "remote", episodes=40_000, controllers=["policy"], cluster="auto")
    assert read_output_files("local") == read_output_files("remote")

    sockets = [
        connection
        for child in psutil.Process().children(recursive=True)
        for connection in child.net_connections()
    ]
    listening = [
        ipaddress.ip_address(connection.laddr.ip)
        for connection in sockets
        if connection.status == "LISTEN"
    ]
    assert listening
    assert all((getattr(ip, "ipv4_mapped", 0) or ip).is_loopback for ip in listening)


def test_run_never_starts_cluster(spring, monkeypatch):
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "init", None)
    monkeypatch.setenv("RAY_ADDRESS", "local")
    for address in ("local", "auto"):
        with pytest.raises(ValueError, match="would start a new"):
            trimtab.run(spring, cluster=address)


def test_sweep_retries_shard_of_killed_worker(spring):
    killed = []
    call_when(find_busy_workers, lambda workers: killed.append(workers[0].kill()))
    remote = trimtab.sweep(spring, "remote", steps=2e6, cluster="auto", **GRID)
    trimtab.sweep(spring, "local", steps=2e6, **GRID)
    assert killed
    assert len(remote) == 12
    assert read_output_files("local") == read_output_files("remote")
    assert remote.records[-1]["training.hidden"] == (6, 6)
    assert remote.records[-1]["seed"] == 2


def test_sweep_resumes_after_interrupt(spring):
    def get_result_timestamps():
        return {path: path.stat().st_mtime_ns for path in Path("remote").glob("*/results.json")}

    call_when(get_result_timestamps, lambda _: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        trimtab.sweep(spring, "remote", steps=2e6, cluster="auto", **GRID)
    before = get_result_timestamps()
    trimtab.sweep(spring, "remote", steps=2e6, cluster="auto", **GRID)
    assert 0 < len(before) < 6
    assert before.items() < get_result_timestamps().items()
    trimtab.sweep(spring, "local", steps=2e6, **GRID)
    assert read_output_files("local") == read_output_files("remote")


def test_sweep_command_matches_local_result_on_cluster(spring, run_command, cluster_address):
    Path("spring.toml").write_text(trimtab.Scenario(spring).text)
    command_line = "sweep spring.toml --seeds 1,2 --vary training.activation=tanh,relu --json"
    local = json.loads(run_command(f"{command_line} --out local").stdout)
    assert len(local["runs"]) == 4
    assert local == json.loads(run_command(f"{command_line} --cluster {cluster_address}").stdout)
