"""Queries of a Slurm cluster's partitions, limits and queue.

submitit queries only sacct, which a cluster without accounting lacks.
"""

import os
import re
import subprocess
from typing import NamedTuple

from mmgdv.errors import ConfigError
from mmgdv.executors.slurm_options import parse_minutes

_COMMAND_TIMEOUT_SECONDS = 60
_DEFAULT_MAX_ARRAY_SIZE = 1001


class SlurmCommandError(ConfigError):
    """One of Slurm's commands failed or timed out."""


class Partition(NamedTuple):
    """The nodes of a partition that have the same resources. ``max_minutes`` may be unlimited."""

    has_gpus: bool
    max_minutes: int | None


class QueueEntry(NamedTuple):
    """A job, or the pending tasks of an array. ``reason`` says why a pending job is waiting."""

    state: str
    reason: str


def query_partitions(names: str | None) -> list[Partition]:
    """Return the partitions in the comma-separated ``names``, or else the default partition."""
    names = names or os.environ.get("SBATCH_PARTITION")
    partitions = []
    for line in _run_command("sinfo", "--all", "--noheader", "--format=%P %G %l").splitlines():
        name, gres, time_limit = line.split()  # sinfo marks the default partition with an asterisk.
        if name.rstrip("*") in names.split(",") if names else name.endswith("*"):
            partitions.append(Partition("gpu" in gres, parse_minutes(time_limit)))
    return partitions


def query_max_array_size() -> int:
    """Return the maximum number of tasks in one array, which is 1 if arrays are disabled."""
    config = _run_command("scontrol", "show", "config")
    limits = re.findall(r"(?:MaxArraySize|max_array_tasks)\s*=\s*(\d+)", config)
    return max(1, min(map(int, limits), default=_DEFAULT_MAX_ARRAY_SIZE))


def query_queue(job_name: str) -> list[QueueEntry]:
    """Return the jobs named ``job_name`` that are pending or running."""
    output = _run_command("squeue", "--all", "--noheader", "--format=%T %r", "--name", job_name)
    return [QueueEntry(*line.partition(" ")[::2]) for line in output.splitlines()]


def _run_command(*command: str) -> str:
    try:
        process = subprocess.run(
            command, capture_output=True, errors="replace", timeout=_COMMAND_TIMEOUT_SECONDS
        )
    except (subprocess.TimeoutExpired, OSError) as error:
        raise SlurmCommandError(f"{command[0]} failed: {error}.") from error
    if process.returncode:
        raise SlurmCommandError(f"{command[0]} failed: {process.stderr.strip().rstrip('.')}.")
    return process.stdout
