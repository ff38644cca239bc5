"""Running the shards of a job on a Ray cluster."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import Any, ClassVar

from . import _core
from ._errors import ComputationError, build_input_error

try:
    import ray
except ImportError:
    raise build_input_error("Ray is not installed", "install Trimtab's `ray` extra") from None

# The number of times that a shard is restarted after its worker is lost.
MAX_RETRIES = 10
# The number of submitted shards is the larger of these two.
QUEUED_SHARDS_PER_CPU = 4
MIN_QUEUED_SHARDS = 64


def _run_shard(job: bytes, shard_index: int) -> bytes:
    return _core.run_shard(job, shard_index)


class Cluster:
    """A connection to a running cluster. It never starts one, which would open network ports."""

    # The GCS address that the last requested address resolved to.
    _resolved_addresses: ClassVar[dict[str, str]] = {}

    def __init__(self, address: str) -> None:
        if not ray.is_initialized():
            help_text = "start one with `ray start --head`, or call `ray.init` first"
            if ((address == "auto" and os.environ.get("RAY_ADDRESS")) or address) in ("local", ""):
                raise build_input_error("that address would start a new Ray cluster", help_text)
            try:
                ray.init(address=address, log_to_driver=False)
            except (ConnectionError, ValueError) as error:
                raise build_input_error(
                    f"cannot connect to a Ray cluster at `{address}`", help_text
                ) from error
            Cluster._resolved_addresses = {address: ray.get_runtime_context().gcs_address}
        if (
            Cluster._resolved_addresses.get(address, address)
            != ray.get_runtime_context().gcs_address
            and address != "auto"
        ):
            help_text = 'pass "auto" to use that one, or call `ray.shutdown` first'
            raise build_input_error(
                f"this process is connected to another cluster than `{address}`", help_text
            )

    def run_shards(self, job: bytes, shard_count: int) -> Iterator[tuple[int, bytes] | None]:
        """Yield each shard's index and result, or None after each 0.1 s without a result."""
        task = ray.remote(num_cpus=1, max_retries=MAX_RETRIES)(_run_shard)
        job_reference = ray.put(job)
        pending = iter(range(shard_count))
        cpu_count = int(ray.cluster_resources().get("CPU", 0))
        queue_size = max(MIN_QUEUED_SHARDS, QUEUED_SHARDS_PER_CPU * cpu_count)
        running: dict[Any, int] = {}
        try:
            while True:
                for index in islice(pending, queue_size - len(running)):
                    running[task.remote(job_reference, index)] = index
                if not running:
                    return
                ready, _ = ray.wait(list(running), timeout=0.1)
                yield (running.pop(ready[0]), ray.get(ready[0])) if ready else None
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            raise ComputationError(f"a shard failed on the cluster: {cause}") from error
        finally:
            for reference in running:
                ray.cancel(reference, force=True)
