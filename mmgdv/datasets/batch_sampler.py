"""A batch sampler for a total batch size that is not a multiple of the number of processes."""

from collections.abc import Iterator
from itertools import groupby, islice

from mmengine.dataset import DefaultSampler
from torch.utils.data import BatchSampler

from mmgdv.registry import DATA_SAMPLERS


@DATA_SAMPLERS.register_module()
class UnevenBatchSampler(BatchSampler):
    """Yields this rank's part of each batch of ``total_batch_size`` images.

    The parts differ by at most one image. A last batch with fewer images than ranks is dropped.

    Args:
        batch_size: The size of the largest part.
    """

    sampler: DefaultSampler

    def __init__(
        self,
        sampler: DefaultSampler,
        batch_size: int,
        total_batch_size: int,
        drop_last: bool = False,
    ) -> None:
        super().__init__(sampler, batch_size, drop_last)
        self.total_batch_size = total_batch_size

    def __iter__(self) -> Iterator[list[int]]:
        positions = range(self.sampler.rank, self.sampler.total_size, self.sampler.world_size)
        pairs = zip(positions, self.sampler, strict=True)
        batches = groupby(pairs, lambda pair: pair[0] // self.total_batch_size)
        return ([index for _, index in batch] for _, batch in islice(batches, len(self)))

    def __len__(self) -> int:
        full_count, remainder = divmod(self.sampler.total_size, self.total_batch_size)
        keeps_last = remainder >= self.sampler.world_size and not (self.drop_last and full_count)
        return full_count + keeps_last
