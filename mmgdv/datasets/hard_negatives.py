"""The state of hard-negative mining, and the sampling of training crops from it."""

import random
from typing import Any

import torch

_MAX_PER_IMAGE, _MAX_SAMPLED_FRACTION = 4, 0.3


class HardNegatives:
    """The false positives in a training set, which `HardNegativeHook` updates between epochs.

    Attributes:
        table: The x and y in pixels and the score of each image's highest-scoring false positives,
            shape (image_count, 4, 3). Unused rows are zero. The tensor is in shared memory, so
            running dataloader workers see updates that are made in place.
        mined_at: The progress and the epoch of the latest update.
    """

    def __init__(self, image_count: int) -> None:
        self.table = torch.zeros(image_count, _MAX_PER_IMAGE, 3).share_memory_()
        self.mined_at = (0.0, 0)
        self._cached_epoch = -1
        self._cumulative_weights: list[float] = []

    def draw_sample(self, epoch: int) -> tuple[int, list[float]] | None:
        """Return an image index and a point (x, y) to crop at, or None for an ordinary sample.

        Each false positive is weighted by its squared score. One is returned with probability
        ``min(0.3, total weight / image_count)``.
        """
        if self._cached_epoch != epoch:
            self._cumulative_weights = self.table[..., 2].flatten().square().cumsum(0).tolist()
            self._cached_epoch = epoch
        weights = self._cumulative_weights
        probability = min(_MAX_SAMPLED_FRACTION, weights[-1] / len(self.table))
        if not probability or random.random() >= probability:
            return None
        flat_index = random.choices(range(len(weights)), cum_weights=weights)[0]
        image_index, row = divmod(flat_index, _MAX_PER_IMAGE)
        return image_index, self.table[image_index, row, :2].tolist()

    def state_dict(self) -> dict[str, Any]:
        return dict(mined_at=self.mined_at, hard_negatives=self.table)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if "mined_at" in state:  # It is absent from the runs of release 0.1.0.
            self.mined_at = state["mined_at"]
            self.table.copy_(state["hard_negatives"])
