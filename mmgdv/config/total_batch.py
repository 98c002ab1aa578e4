"""Keeps the images per optimizer step of a published recipe on any number of processes."""

import math

from mmengine.config import Config

from mmgdv.config.nodes import get_type_name
from mmgdv.errors import ConfigError
from mmgdv.registry import AUTO


def distribute_total_batch(config: Config, process_count: int) -> None:
    """Rescale a batch size that is stated for ``reference_processes`` to ``process_count``.

    Each batch is divided among the processes. Gradient accumulation is reduced only if there are
    more processes than images in a batch.
    """
    loader, wrapper = config.train_dataloader, config.optim_wrapper
    reference_count = config.get("reference_processes")
    if reference_count in (None, AUTO, process_count) or not isinstance(loader.batch_size, int):
        return
    batch_size = loader.batch_size * reference_count
    if get_type_name(loader.get("batch_sampler") or {}) == "UnevenBatchSampler":
        batch_size = loader.pop("batch_sampler").total_batch_size
    accumulation = wrapper.get("accumulative_counts", AUTO)
    accumulation = 1 if accumulation == AUTO else accumulation
    if (total := batch_size * accumulation) < process_count:
        raise ConfigError(
            f"{config.filename} trains on {total} images per optimizer step, which cannot be "
            f"divided among {process_count} processes. Use at most {total}, or set "
            "reference_processes=None to apply batch_size to each process."
        )
    while total % accumulation or total // accumulation < process_count:
        accumulation -= 1
    batch_size = total // accumulation
    loader.batch_size = math.ceil(batch_size / process_count)
    if batch_size % process_count:
        loader.batch_sampler = dict(type="mmgdv.UnevenBatchSampler", total_batch_size=batch_size)
    wrapper.accumulative_counts, config.reference_processes = accumulation, process_count
