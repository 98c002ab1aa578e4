"""The metrics that training, testing and studies report. docs/testing.md defines them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from typing import NamedTuple

import numpy as np

from mmgdv.datasets.labels import LabelSet
from mmgdv.evaluation.boxes import (
    Boxes,
    Detection,
    GroundTruth,
    detections_to_boxes,
    sample_to_ground_truth,
    stack_boxes,
)
from mmgdv.evaluation.matching import match_by_iou, match_by_location
from mmgdv.evaluation.nms import apply_nms
from mmgdv.evaluation.partial_labels import drop_unlabelled_detections
from mmgdv.evaluation.pr_curve import PRCurve, build_curve, merge_curves
from mmgdv.evaluation.thresholds import select_max_f1_threshold

COCO_IOU_THRESHOLDS = tuple(np.linspace(0.5, 0.95, 10).tolist())
COCO_MAX_DETECTIONS = 100
MIN_CONVERGED_AP50 = 0.1
"""A model whose validation AP50 is below this value has not converged."""


@dataclass(frozen=True)
class ClassScores:
    """The metrics of one class, each in [0, 1]. The field names are keys of stored results.

    Attributes:
        AP: COCO's average precision, averaged over the IoU thresholds 0.5 to 0.95.
        AP50: COCO's average precision at IoU 0.5, the IoU of all the following fields.
        AP50_area: The area under the precision-recall envelope.
        AP50_voc07: The mean of that envelope at 11 recalls.
        recall: The recall of all detections, regardless of their scores.
        precision: The precision at `Scores.threshold`.
        F1: The F1 score at `Scores.threshold`.
    """

    AP: float
    AP50: float
    AP50_area: float
    AP50_voc07: float
    recall: float
    precision: float
    F1: float


METRIC_NAMES = (*(field.name for field in fields(ClassScores)), "AP_point")
THRESHOLD_METRIC_NAMES = ("precision", "F1")
"""The metrics that depend on the confidence threshold."""


@dataclass(frozen=True)
class Scores(ClassScores):
    """The metrics of a dataset.

    The APs and the recall are means over ``per_class``. Precision and F1 pool the detections of
    all classes.

    Attributes:
        threshold: The confidence threshold of ``precision`` and ``F1``.
        per_class: The metrics of each class that has ground-truth objects.
        images: The number of images.
        AP_point: Class-agnostic AP, with detections matched by location.
    """

    threshold: float
    per_class: dict[str, ClassScores]
    images: int
    AP_point: float


class Evaluation(NamedTuple):
    """The scores, each class's curve at IoU 0.5, and the evaluated detections of each image."""

    scores: Scores
    curves: dict[str, PRCurve]
    detections: Sequence[Sequence[Detection]]


def compute_max_detections(max_object_count: int, default: int) -> int:
    """Return the detection limit: ``default``, or twice ``max_object_count`` if that exceeds it."""
    return default if max_object_count <= default else 2 * max_object_count


def evaluate_detections(
    ground_truth: Sequence[Sequence[GroundTruth]],
    detections: Sequence[Sequence[Detection]],
    classes: Sequence[str],
    threshold: float | None = None,
    gsds_m: Sequence[float | None] | None = None,
) -> Evaluation:
    """Compute all metrics from ``ground_truth`` and ``detections``, which have one list per image.

    Args:
        classes: The class names, which the boxes' labels index.
        threshold: The confidence threshold. If None, the one with the highest F1 is selected.
        gsds_m: Each image's resolution in metres per pixel, or None, for ``AP_point``.
    """
    boxes = [detections_to_boxes(image) for image in detections]
    curves_by_class = _build_iou_curves(ground_truth, boxes, len(classes))
    pooled = merge_curves([curves[0] for curves in curves_by_class])
    threshold = select_max_f1_threshold(pooled) if threshold is None else threshold

    per_class, iou50_curves = {}, {}
    for name, curves in zip(classes, curves_by_class, strict=True):
        if curves[0].gt_count:
            per_class[name], iou50_curves[name] = _score_class(curves, threshold), curves[0]
    rows = [astuple(row) for row in per_class.values()]
    overall = np.mean(rows, 0) if rows else np.zeros(len(fields(ClassScores)))
    overall[-2:] = pooled.compute_precision_and_f1(threshold)
    by_location = build_location_curve(ground_truth, boxes, gsds_m or [None] * len(boxes))
    scores = Scores(
        **vars(ClassScores(*overall.tolist())),
        threshold=threshold,
        per_class=per_class,
        images=len(ground_truth),
        AP_point=by_location.compute_coco_ap(),
    )
    return Evaluation(scores, iou50_curves, detections)


def evaluate_samples(
    labels: LabelSet, detections: Sequence[Sequence[Detection]], threshold: float | None
) -> Evaluation:
    """Call `evaluate_detections` with the ground truth of each validated sample of ``labels``."""
    ground_truth = [sample_to_ground_truth(sample, labels.classes) for sample in labels.samples]
    detections = [
        drop_unlabelled_detections(found, objects, sample.hard_negatives, sample.gsd_m)
        if sample.is_partial
        else found
        for sample, objects, found in zip(labels.samples, ground_truth, detections, strict=True)
    ]
    gsds_m = [sample.gsd_m for sample in labels.samples]
    return evaluate_detections(ground_truth, detections, labels.classes, threshold, gsds_m)


def _score_class(curves: Sequence[PRCurve], threshold: float) -> ClassScores:
    """Compute the metrics of a class from its curve at each of `COCO_IOU_THRESHOLDS`."""
    aps, iou50_curve = [curve.compute_coco_ap() for curve in curves], curves[0]
    precision, f1 = iou50_curve.compute_precision_and_f1(threshold)
    return ClassScores(
        AP=float(np.mean(aps)),
        AP50=aps[0],
        AP50_area=iou50_curve.compute_area_ap(),
        AP50_voc07=iou50_curve.compute_voc07_ap(),
        recall=iou50_curve.max_recall,
        precision=precision,
        F1=f1,
    )


def _build_iou_curves(
    ground_truth: Sequence[Sequence[GroundTruth]], detections: Sequence[Boxes], class_count: int
) -> list[list[PRCurve]]:
    """Return a curve for each class and each of `COCO_IOU_THRESHOLDS`."""
    box_counts = Counter(
        (index, box.label) for index, image in enumerate(ground_truth) for box in image
    )
    limit = compute_max_detections(max(box_counts.values(), default=0), COCO_MAX_DETECTIONS)
    gt_counts = Counter(box.label for image in ground_truth for box in image if box.is_counted)
    selected = [_select_top_per_class(boxes, limit) for boxes in detections]
    matches_by_iou = match_by_iou(ground_truth, selected, COCO_IOU_THRESHOLDS)
    scores, labels = stack_boxes(selected)[:, 4:].T
    order = np.argsort(-scores, kind="stable")
    indices_by_class = (order[labels[order] == label] for label in range(class_count))
    return [
        [build_curve(scores, matches, indices, gt_counts[label]) for matches in matches_by_iou]
        for label, indices in enumerate(indices_by_class)
    ]


def _select_top_per_class(boxes: Boxes, limit: int) -> Boxes:
    """Return the ``limit`` highest-scoring detections of each class."""
    boxes = boxes[np.lexsort((-boxes[:, 4], boxes[:, 5]))]
    ranks = np.arange(len(boxes)) - np.searchsorted(boxes[:, 5], boxes[:, 5])
    return boxes[ranks < limit]


def build_location_curve(
    ground_truth: Sequence[Sequence[GroundTruth]],
    detections: Sequence[Boxes],
    gsds_m: Sequence[float | None],
) -> PRCurve:
    """Return the curve of ``AP_point``, after the NMS that ``detect`` applies."""
    selected = [apply_nms(boxes) for boxes in detections]
    scores = stack_boxes(selected)[:, 4]
    matches = match_by_location(ground_truth, selected, gsds_m)
    gt_count = sum(box.is_counted for image in ground_truth for box in image)
    return build_curve(scores, matches, np.argsort(-scores, kind="stable"), gt_count)
