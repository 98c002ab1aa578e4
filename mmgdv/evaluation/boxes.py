"""The types of ground-truth boxes and detections, in image pixels, and their conversions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmgdv.datasets.labels import Sample

Boxes = NDArray[np.float64]
"""Detections as an array of shape (N, 6): x1, y1, x2, y2, score and class index."""


class GroundTruth(NamedTuple):
    """A labelled box.

    Attributes:
        ignored: The box is never a false negative, and a detection that matches it is neither a
            true nor a false positive.
        crowd: The box is ignored, and can match any number of detections.
    """

    xyxy: Sequence[float]
    label: int
    ignored: bool = False
    crowd: bool = False

    @property
    def is_counted(self) -> bool:
        return not (self.ignored or self.crowd)


class Detection(NamedTuple):
    xyxy: Sequence[float]
    label: int
    score: float


def sample_to_ground_truth(sample: Sample, classes: Sequence[str] = ()) -> list[GroundTruth]:
    """Return the boxes of ``sample``. Without ``classes``, every label is 0."""
    return [
        GroundTruth(box.xyxy, classes.index(box.name) if classes else 0, box.difficult, box.crowd)
        for box in sample.boxes
    ]


def stack_boxes(detections: Sequence[Boxes]) -> Boxes:
    """Concatenate the detections of any number of images, including none."""
    return np.vstack([np.zeros((0, 6)), *detections])


def detections_to_boxes(detections: Sequence[Detection]) -> Boxes:
    rows = [(*box.xyxy, box.score, box.label) for box in detections]
    return np.array(rows, float).reshape(-1, 6)


def boxes_to_detections(boxes: Boxes) -> list[Detection]:
    return [Detection(row[:4], int(row[5]), row[4]) for row in boxes.tolist()]
