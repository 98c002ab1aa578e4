"""The properties of a dataset that decide a config's "auto" values."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mmgdv.datasets import sizes
from mmgdv.datasets.labels import LabelSet, Sample
from mmgdv.datasets.scale import ImageScale


class ImageGeometry(NamedTuple):
    """One image's (width, height) in pixels, metres per pixel if known, and number of boxes."""

    path: Path
    size: tuple[int, int]
    gsd_m: float | None
    box_count: int


@dataclass(frozen=True, eq=False)
class DatasetStatistics:
    """An immutable summary of the images and boxes that a config is resolved for.

    Attributes:
        path: The dataset's directory or label file.
        gsd_m: The resolution of the whole dataset in metres per pixel, if it has a single one.
        box_dimensions_px: The width and height of each box in image pixels, shape (N, 2), in the
            order of ``images``. The array is read-only.
        default_input_size_px: The input size for a config that sets none.
        median_image_size_px: The median of the images' longer sides.
        max_object_count: The largest number of boxes in one image, including the val images.
    """

    path: Path
    classes: tuple[str, ...]
    gsd_m: float | None
    images: tuple[ImageGeometry, ...]
    box_dimensions_px: NDArray[np.floating]
    default_input_size_px: int
    median_image_size_px: int
    max_object_count: int

    @classmethod
    def from_samples(
        cls, labels: LabelSet, samples: Sequence[Sample], val_samples: Sequence[Sample] = ()
    ) -> Self:
        """Summarize ``samples`` of ``labels``. ``val_samples`` affect only `max_object_count`."""
        box_dimensions_px = sizes.compute_box_dimensions_px(samples)
        box_dimensions_px.flags.writeable = False
        return cls(
            path=labels.path,
            classes=tuple(labels.classes),
            gsd_m=labels.gsd_m,
            images=tuple(ImageGeometry(s.image, s.size, s.gsd_m, len(s.boxes)) for s in samples),
            box_dimensions_px=box_dimensions_px,
            default_input_size_px=sizes.compute_input_size_px(samples),
            median_image_size_px=sizes.compute_image_size_px(samples),
            max_object_count=sizes.get_max_object_count([*samples, *val_samples]),
        )

    def get_box_image_indices(self) -> NDArray[np.integer]:
        """Return the index in ``images`` of each box, shape (N,)."""
        return np.repeat(range(len(self.images)), [image.box_count for image in self.images])

    def scale_box_dimensions(self, scale: ImageScale) -> NDArray[np.floating]:
        """Return the width and height of each box in network input pixels, shape (N, 2)."""
        factors = np.array([scale.get_factor(image.size, image.gsd_m) for image in self.images])
        return self.box_dimensions_px * factors[self.get_box_image_indices(), None]

    def compute_object_size_px(self, scale: ImageScale, percentile: float = 99) -> float:
        """Return a percentile of the boxes' longer sides, in network input pixels."""
        return round(float(np.percentile(self.scale_box_dimensions(scale).max(1), percentile)), 1)
