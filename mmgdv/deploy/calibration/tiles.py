"""Labelled images in memory, scaled and padded to the detector's input size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmgdv.checkpoint.metadata import InferenceMetadata
from mmgdv.datasets.images import read_image
from mmgdv.datasets.labels import Sample
from mmgdv.datasets.scale import ImageScale, resize_image
from mmgdv.evaluation.boxes import Detection, GroundTruth
from mmgdv.evaluation.matching import Floats, compute_gt_scores
from mmgdv.utils.image import PAD_VALUE, Pixels

_MIN_TILE_COUNT = 8


class CalibrationTile(NamedTuple):
    """One image at the scale of the detector's input.

    Attributes:
        rgb: The image, padded at the right and bottom to shape (input_size, input_size, 3).
        size: The width and height of the image without padding.
        required: For each ground-truth box, whether the screener must pass it.
    """

    rgb: Pixels
    ground_truth: list[GroundTruth]
    size: tuple[int, int]
    required: list[bool]

    @property
    def boxes_xyxy(self) -> Floats:
        """The ground-truth boxes in input pixels, shape (N, 4)."""
        return np.reshape([box.xyxy for box in self.ground_truth], (-1, 4)).astype(float)


def read_tiles(
    samples: Sequence[Sample],
    metadata: InferenceMetadata,
    scale: ImageScale,
    max_pixels: float,
    detections: Sequence[Sequence[Detection]] = (),
) -> list[CalibrationTile]:
    """Read all samples, or an evenly spaced subset of about ``max_pixels`` pixels in total.

    Args:
        detections: The detector's output for each sample. If provided, the detector's false
            negatives are not required of the screener.
    """
    count = min(len(samples), max(_MIN_TILE_COUNT, int(max_pixels / metadata.input_size**2)))
    indices = (step * len(samples) // count for step in range(count))
    return [
        _read_tile(samples[index], metadata, scale, detections[index] if detections else None)
        for index in indices
    ]


def _read_tile(
    sample: Sample,
    metadata: InferenceMetadata,
    scale: ImageScale,
    detections: Sequence[Detection] | None,
) -> CalibrationTile:
    # An image that would exceed the input at the model's resolution is scaled to fit it.
    input_size = metadata.input_size
    factor = min(scale.get_factor(sample.size, sample.gsd_m), input_size / max(sample.size))
    image = resize_image(read_image(sample.image, sample.upright, sample.decoding), factor)
    height, width = image.shape[:2]
    rgb = np.full((input_size, input_size, 3), PAD_VALUE, np.uint8)
    rgb[:height, :width] = image[..., ::-1]
    ground_truth = [
        GroundTruth(
            [factor * coordinate for coordinate in box.xyxy],
            metadata.classes.index(box.name),
            box.difficult or box.crowd,
            box.crowd,
        )
        for box in sample.boxes
    ]
    scores = (
        np.ones(len(ground_truth)) if detections is None else compute_gt_scores(sample, detections)
    )
    required = [
        not box.ignored and score >= metadata.scene_threshold
        for box, score in zip(ground_truth, scores, strict=True)
    ]
    return CalibrationTile(rgb, ground_truth, (width, height), required)
