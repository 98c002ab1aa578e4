"""Evaluation on partially labelled images, such as the tiles of a review."""

from collections.abc import Sequence

import numpy as np
import shapely

from mmgdv.evaluation.boxes import Detection, GroundTruth, detections_to_boxes
from mmgdv.evaluation.matching import LOCATION_RADIUS_M, find_location_pairs


def drop_unlabelled_detections(
    detections: Sequence[Detection],
    ground_truth: Sequence[GroundTruth],
    hard_negatives: Sequence[Sequence[float]],
    gsd_m: float | None,
) -> list[Detection]:
    """Return the detections that match an object or a hard negative by location.

    Any other detection in a partially labelled image may be an object that nobody labelled, so it
    is neither a true nor a false positive.
    """
    labelled_xyxy = [*(box.xyxy for box in ground_truth if box.is_counted), *hard_negatives]
    boxes = detections_to_boxes(detections)
    pairs = find_location_pairs(
        (boxes[:, :2] + boxes[:, 2:4]) / 2,
        shapely.box(*np.reshape(labelled_xyxy, (-1, 4)).T),
        LOCATION_RADIUS_M / gsd_m if gsd_m else 0,
    )
    return [detections[index] for index in np.unique(pairs.detection_indices).tolist()]
