"""Matching of detections to the ground truth.

A ``find_*_pairs`` function lists the pairs that may match, through a spatial index, so time and
memory are proportional to the number of nearby pairs. `match_pairs` then assigns them by COCO's
greedy rule. `match_by_iou` and `match_by_location` do both steps for the boxes of labelled images.
"""

from collections.abc import Iterable, Sequence, Sized
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from mmgdv.datasets.labels import Sample
from mmgdv.evaluation.boxes import (
    Boxes,
    Detection,
    GroundTruth,
    detections_to_boxes,
    sample_to_ground_truth,
    stack_boxes,
)

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

LOCATION_RADIUS_M = 2.0
"""A detection within this distance of an object's center matches it, even outside its box."""
UNMATCHED = -1


class Pairs(NamedTuple):
    """Candidate matches as three arrays of shape (P,). A higher ``quality`` is a better match."""

    detection_indices: Indices
    gt_indices: Indices
    quality: Floats

    def select(self, mask: Flags) -> Pairs:
        return Pairs(self.detection_indices[mask], self.gt_indices[mask], self.quality[mask])


class Matches(NamedTuple):
    """The result of matching D detections to G ground-truth objects.

    A detection of an ignored object is neither a true nor a false positive. The matches of the
    detections above a score threshold do not depend on those below it.

    Attributes:
        gt_indices: Shape (D,). The index of each detection's object, or `UNMATCHED`.
        is_true_positive: Shape (D,).
        is_false_positive: Shape (D,).
        gt_scores: Shape (G,). The score of each object's true positive, or 0 if it has none.
    """

    gt_indices: Indices
    is_true_positive: Flags
    is_false_positive: Flags
    gt_scores: Floats


def match_pairs(pairs: Pairs, scores: ArrayLike, ignored: ArrayLike, crowd: ArrayLike) -> Matches:
    """Assign each detection, in descending order of score, to its best unmatched object.

    Args:
        scores: Shape (D,). Equal scores are taken in input order.
        ignored: Shape (G,). Such an object is matched only if no regular one is available.
        crowd: Shape (G,). Such an object is ignored too, and matches any number of detections.
    """
    scores, crowd = np.asarray(scores, float), np.asarray(crowd, bool)
    ignored = np.asarray(ignored, bool) | crowd
    detection_indices, gt_indices, quality = pairs
    # Among objects of equal quality the highest index is preferred, as in pycocotools.
    order = np.lexsort(
        (-gt_indices, -quality, ignored[gt_indices], detection_indices, -scores[detection_indices])
    )
    assigned, available = [UNMATCHED] * len(scores), [True] * len(crowd)
    reusable = crowd.tolist()
    sorted_pairs = zip(detection_indices[order].tolist(), gt_indices[order].tolist(), strict=True)
    for detection, gt_index in sorted_pairs:
        if assigned[detection] == UNMATCHED and available[gt_index]:
            assigned[detection], available[gt_index] = gt_index, reusable[gt_index]

    matched_indices = np.array(assigned, np.intp)
    is_true_positive = np.append(~ignored, False)[matched_indices]
    gt_scores = np.zeros(len(crowd))
    gt_scores[matched_indices[is_true_positive]] = scores[is_true_positive]
    return Matches(matched_indices, is_true_positive, matched_indices == UNMATCHED, gt_scores)


def find_iou_pairs(detection_xyxy: ArrayLike, gt_xyxy: ArrayLike, crowd: ArrayLike) -> Pairs:
    """Return all overlapping pairs, with their IoU as the quality.

    For a ``crowd`` box the union is the detection's own area, as in COCO.
    """
    detection_boxes, gt_boxes = _to_xyxy_array(detection_xyxy), _to_xyxy_array(gt_xyxy)
    tree = shapely.STRtree(shapely.box(*gt_boxes.T))
    detection_indices, gt_indices = tree.query(shapely.box(*detection_boxes.T))
    corners = np.stack([detection_boxes[detection_indices], gt_boxes[gt_indices]])
    starts, sizes = corners[..., :2], corners[..., 2:] - corners[..., :2]
    # Use xywh arithmetic, so that an IoU equal to a threshold rounds as in pycocotools.
    intersections = ((starts + sizes).min(0) - starts.max(0)).clip(0).prod(1)
    areas = sizes.prod(2)
    unions = np.where(np.asarray(crowd, bool)[gt_indices], areas[0], areas.sum(0) - intersections)
    has_overlap = intersections > 0
    ious = intersections[has_overlap] / unions[has_overlap]
    return Pairs(detection_indices[has_overlap], gt_indices[has_overlap], ious)


def find_location_pairs(detection_xy: ArrayLike, gt_shapes: ArrayLike, radius: float) -> Pairs:
    """Return the pairs whose detection is inside the shape or within ``radius`` of its centroid.

    The quality is the negative distance to that centroid. A pair may be listed twice.

    Args:
        detection_xy: The detections' centers, shape (D, 2).
        gt_shapes: Shapely geometries of any type, shape (G,).
        radius: In the unit of the coordinates.
    """
    points = shapely.points(np.reshape(np.asarray(detection_xy, float), (-1, 2)))
    shapes = np.asarray(gt_shapes, object)
    tree, centroids = shapely.STRtree(points), shapely.centroid(shapes)
    inside, near = tree.query(shapes, "intersects"), tree.query(centroids, "dwithin", radius)
    gt_indices, detection_indices = np.hstack([inside, near])
    return Pairs(
        detection_indices,
        gt_indices,
        -shapely.distance(points[detection_indices], centroids[gt_indices]),
    )


def find_overlapping_pairs(ground_truth: Sequence[GroundTruth], boxes: Boxes) -> Pairs:
    """Return the overlapping pairs of one image, regardless of class."""
    crowd = [box.crowd for box in ground_truth]
    return find_iou_pairs(boxes[:, :4], [box.xyxy for box in ground_truth], crowd)


def match_by_iou(
    ground_truth: Sequence[Sequence[GroundTruth]],
    detections: Sequence[Boxes],
    iou_thresholds: Sequence[float] = (0.5,),
) -> list[Matches]:
    """Match detections to objects of the same image and class, once per IoU threshold.

    The inputs have one item per image. The results index the concatenation of all images.
    """
    pairs = _join_pairs(
        (find_overlapping_pairs(gt_boxes, boxes), boxes, gt_boxes)
        for gt_boxes, boxes in zip(ground_truth, detections, strict=True)
    )
    labels = np.array([box.label for gt_boxes in ground_truth for box in gt_boxes])
    boxes, flags = stack_boxes(detections), _get_ignore_flags(ground_truth)
    pairs = pairs.select(boxes[pairs.detection_indices, 5] == labels[pairs.gt_indices])
    return [
        match_pairs(pairs.select(pairs.quality >= min_iou), boxes[:, 4], *flags)
        for min_iou in iou_thresholds
    ]


def match_by_location(
    ground_truth: Sequence[Sequence[GroundTruth]],
    detections: Sequence[Boxes],
    gsds_m: Sequence[float | None],
) -> Matches:
    """Match detections to objects of the same image by their centers, regardless of class.

    The inputs have one item per image. The result indexes the concatenation of all images.

    Args:
        gsds_m: Metres per pixel, which convert `LOCATION_RADIUS_M` to pixels. If an image's value
            is None, a detection's center must be inside the object's box.
    """
    images = []
    for gt_boxes, boxes, gsd_m in zip(ground_truth, detections, gsds_m, strict=True):
        centers = (boxes[:, :2] + boxes[:, 2:4]) / 2
        shapes = shapely.box(*_to_xyxy_array([box.xyxy for box in gt_boxes]).T)
        radius_px = LOCATION_RADIUS_M / gsd_m if gsd_m else 0
        images.append((find_location_pairs(centers, shapes, radius_px), boxes, gt_boxes))
    scores = stack_boxes(detections)[:, 4]
    return match_pairs(_join_pairs(images), scores, *_get_ignore_flags(ground_truth))


def compute_gt_scores(sample: Sample, detections: Sequence[Detection]) -> Floats:
    """Return `Matches.gt_scores` for the boxes of ``sample``, at IoU 0.5 regardless of class."""
    boxes = detections_to_boxes([detection._replace(label=0) for detection in detections])
    return match_by_iou([sample_to_ground_truth(sample)], [boxes])[0].gt_scores


def _get_ignore_flags(ground_truth: Sequence[Sequence[GroundTruth]]) -> tuple[Flags, Flags]:
    """Return the ``ignored`` and ``crowd`` arguments of `match_pairs` for all images."""
    boxes = [box for gt_boxes in ground_truth for box in gt_boxes]
    ignored, crowd = [box.ignored for box in boxes], [box.crowd for box in boxes]
    return np.array(ignored, bool), np.array(crowd, bool)


def _join_pairs(images: Iterable[tuple[Pairs, Sized, Sized]]) -> Pairs:
    """Concatenate each image's pairs, offsetting the indices by the earlier images' lengths.

    Each item holds an image's pairs, its detections and its ground truth.
    """
    parts = [Pairs(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))]
    detection_offset = gt_offset = 0
    for (detection_indices, gt_indices, quality), detections, ground_truth in images:
        parts.append(Pairs(detection_indices + detection_offset, gt_indices + gt_offset, quality))
        detection_offset += len(detections)
        gt_offset += len(ground_truth)
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def _to_xyxy_array(boxes: ArrayLike) -> Floats:
    """Return shape (N, 4), also for an empty list."""
    return np.asarray(boxes, float).reshape(-1, 4)
