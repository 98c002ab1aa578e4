"""Statistics of image and box sizes, from which a model's input size is derived."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mmgdv.datasets.labels import Sample
from mmgdv.datasets.scale import ImageScale
from mmgdv.utils.image import MAX_INPUT_PX, MIN_INPUT_PX, STRIDE_PX


def compute_image_size_px(samples: Sequence[Sample]) -> int:
    """Return the median of the images' longer sides."""
    return round(np.median([max(sample.size) for sample in samples]))


def compute_input_size_px(samples: Sequence[Sample]) -> int:
    """Return the 90th percentile of the images' longer sides, after `round_input_size`."""
    side = np.percentile([max(sample.size) for sample in samples], 90, method="lower")
    return round_input_size(float(side))


def round_input_size(side_px: float) -> int:
    """Round up to a multiple of the coarsest stride, within the supported input sizes."""
    return min(MAX_INPUT_PX, max(MIN_INPUT_PX, STRIDE_PX * math.ceil(side_px / STRIDE_PX)))


def compute_box_sizes_px(samples: Sequence[Sample], scale: ImageScale | None = None) -> list[float]:
    """Return the square root of each box's area, at the model's input if ``scale`` is provided."""
    return np.sqrt(compute_box_dimensions_px(samples, scale).prod(1)).tolist()


def compute_box_dimensions_px(
    samples: Sequence[Sample], scale: ImageScale | None = None
) -> NDArray[np.floating]:
    """Return widths and heights, shape (N, 2), at the model's input if ``scale`` is provided."""
    rows = [
        (x2 - x1, y2 - y1, scale.get_factor(sample.size, sample.gsd_m) if scale else 1)
        for sample in samples
        for x1, y1, x2, y2 in (box.xyxy for box in sample.boxes)
    ]
    table = np.array(rows, float).reshape(-1, 3)
    return table[:, :2] * table[:, 2:]


def get_max_object_count(samples: Sequence[Sample]) -> int:
    """Return the largest number of boxes in one image."""
    return max((len(sample.boxes) for sample in samples), default=0)


def describe_small_boxes(
    samples: Sequence[Sample], input_px: int, scale: ImageScale | None = None
) -> list[str]:
    """Return a list of one warning if over 10% of the boxes are under 8 px, or an empty list.

    Such a box may lie between the cell centres of the finest feature level, whose stride is 8 px.
    """
    sizes = compute_box_sizes_px(samples, scale or ImageScale(input_px))
    small_count = sum(size < 8 for size in sizes)
    if small_count <= 0.1 * len(sizes):
        return []
    return [
        f"{small_count / len(sizes):.0%} of the boxes are under 8 px at an input of {input_px} px, "
        "and are hard to learn. Raise input_size, or cut the images into smaller tiles."
    ]
