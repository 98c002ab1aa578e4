"""Initializes distributed execution under torchrun, Slurm or MPI.

``mmengine.dist.init_dist`` is not used. It always selects the CUDA device of the local rank, which
fails without a GPU and when Slurm exposes one GPU to each task, and all its runs share one port.
"""

import atexit
import os
import subprocess
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from mmengine import dist
from mmengine.config import Config
from torch import distributed

from mmgdv.engine.rank_failure import propagate_failure
from mmgdv.errors import ConfigError
from mmgdv.utils.hardware import select_device
from mmgdv.utils.logging import logger

# Each launcher's environment variables for the rank, the world size and the local rank.
_ENVIRONMENT_VARIABLES = dict(
    pytorch=("RANK", "WORLD_SIZE", "LOCAL_RANK"),
    slurm=("SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"),
    mpi=("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
)


def set_launcher_environment(launcher: str) -> None:
    """Set torchrun's environment variables from those of ``launcher``."""
    if launcher == "none":
        return
    if missing := [name for name in _ENVIRONMENT_VARIABLES[launcher] if name not in os.environ]:
        raise ConfigError(
            f"--launcher {launcher} requires a process started by that launcher, but "
            f"{missing[0]} is not set. Use the scripts in tools/, or omit the option."
        )
    for target, source in zip(
        _ENVIRONMENT_VARIABLES["pytorch"], _ENVIRONMENT_VARIABLES[launcher], strict=True
    ):
        os.environ[target] = os.environ[source]
    if launcher == "slurm":
        step = f"{os.environ['SLURM_JOB_ID']}.{os.environ.get('SLURM_STEP_ID')}"
        # The port is below the ephemeral range, and differs between job steps on one machine.
        os.environ.setdefault("MASTER_PORT", str(10_000 + zlib.crc32(step.encode()) % 22_000))
        os.environ["MASTER_ADDR"] = os.environ.get("MASTER_ADDR") or _get_first_slurm_node()
    elif "MASTER_ADDR" not in os.environ:
        raise ConfigError(
            f"--launcher {launcher} requires MASTER_ADDR. Set it to the address of rank 0."
        )
    os.environ.setdefault("MASTER_PORT", "29500")


@contextmanager
def join_process_group(config: Config) -> Iterator[None]:
    """Run the block as one rank of a job if ``WORLD_SIZE`` is above 1. Only rank 0 then logs.

    An exception in the block ends every rank. The group follows ``config.env_cfg.dist_cfg``, and
    remains for later calls.
    """
    if int(os.environ.get("WORLD_SIZE", 1)) < 2:
        yield
        return
    if not distributed.is_initialized():
        _init_process_group((config.get("env_cfg") or {}).get("dist_cfg") or {})
    assert distributed.group.WORLD is not None
    try:
        with propagate_failure(distributed.group.WORLD.get_group_store(), dist.get_rank()):
            yield
            dist.barrier()  # The other ranks would take rank 0's exit for a failure.
    except BaseException:
        # Under NCCL, destroying the group waits for collectives that will never complete.
        atexit.unregister(distributed.destroy_process_group)
        raise


def _init_process_group(dist_cfg: Mapping[str, Any]) -> None:
    seconds = dist_cfg.get("timeout")
    if not (seconds is None or (isinstance(seconds, int | float) and 0 < seconds < 1e9)):
        raise ConfigError(
            f"env_cfg.dist_cfg.timeout must be a positive number of seconds; got {seconds!r}."
        )
    if torch.cuda.is_available():
        # Slurm may expose only one GPU to each task, which then has index 0.
        gpu_index = int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count()
        torch.cuda.set_device(gpu_index)
        os.environ["LOCAL_RANK"] = str(gpu_index)  # MMEngine's logger uses it as a GPU's index.
    has_gpu = select_device() == "cuda"
    # Upstream configs name NCCL whatever the hardware, and PyTorch for Windows lacks it.
    use_nccl = has_gpu and distributed.is_nccl_available() and dist_cfg.get("backend") != "gloo"
    distributed.init_process_group(
        "nccl" if use_nccl else "gloo", timeout=timedelta(seconds=seconds) if seconds else None
    )
    atexit.register(distributed.destroy_process_group)
    logger.disabled = not dist.is_main_process()


def broadcast_from_rank_zero[T](value: T) -> T:
    """Return rank 0's ``value`` on every rank."""
    objects = [value]
    dist.broadcast_object_list(objects)
    return objects[0]


def _get_first_slurm_node() -> str:
    if os.environ.get("SLURM_STEP_NUM_NODES") == "1":
        return "127.0.0.1"
    nodes = os.environ.get("SLURM_STEP_NODELIST") or os.environ["SLURM_NODELIST"]
    return subprocess.check_output(["scontrol", "show", "hostnames", nodes], text=True).split()[0]
