"""The confidence threshold for whole scenes.

A scene has far more background per object than the validation images do, so the threshold with
the highest F1 on those images would yield too many false positives.
"""

from collections.abc import Sequence

import numpy as np

from mmgdv.datasets.labels import Sample
from mmgdv.evaluation.boxes import Detection, detections_to_boxes, sample_to_ground_truth
from mmgdv.evaluation.matching import Floats, find_overlapping_pairs, match_by_location
from mmgdv.evaluation.metrics import Evaluation
from mmgdv.evaluation.nms import apply_nms
from mmgdv.evaluation.thresholds import DEFAULT_SCENE_THRESHOLD

BACKGROUND_WEIGHT = 100
"""The assumed background area per object in a scene, relative to the validation images."""
MAX_RECALL_LOSS = 0.1
"""The fraction of true positives that the weighting may cost, relative to the best unweighted F1.

Without this limit, one missing label in the validation images could determine the threshold.
"""
_UNCONSTRAINED_WEIGHT, _MISSING_LABEL_COUNT = 10, 2
_SMOOTHING_LOGITS = 0.25
_MIN_SCORE = 0.01
_MIN_REVIEW_THRESHOLD = 0.25  # A review does not count the false positives that a lower one adds.
_CANDIDATES = np.arange(5, 96) / 100


def select_scene_threshold(
    samples: Sequence[Sample], evaluation: Evaluation, current: float = DEFAULT_SCENE_THRESHOLD
) -> float:
    """Return the threshold for scenes, from the ``evaluation`` of the validation ``samples``.

    The result is the higher of two thresholds, each of which maximizes a weighted F1:

    1. A false positive on the background has `BACKGROUND_WEIGHT`, and at most `MAX_RECALL_LOSS`
       of the true positives may be lost.
    2. It has `_UNCONSTRAINED_WEIGHT`, except for `_MISSING_LABEL_COUNT` of them, and any loss of
       recall is allowed. This one is higher for a model with many false positives.

    Detections are matched by location. Difficult and crowd boxes do not count as objects, and a
    detection that overlaps one is not a false positive. The threshold ``current`` is kept if
    ``samples`` are from a review that rejected nothing, because no false positive is known then.
    """
    if all(sample.is_partial and not sample.hard_negatives for sample in samples):
        return current
    gt_scores, detection_scores, background_scores = [], [], []
    for sample, detections in zip(samples, evaluation.detections, strict=True):
        of_objects, of_detections, of_background = _collect_scores(sample, detections)
        gt_scores += of_objects.tolist()
        detection_scores += of_detections.tolist()
        background_scores += of_background.tolist()
    if not any(gt_scores):
        return DEFAULT_SCENE_THRESHOLD

    # F1 = 2 * true positives / (objects + detections). Each array has one value per candidate.
    true_positives = _count_above_candidates(gt_scores)
    denominator = len(gt_scores) + _count_above_candidates(detection_scores)
    false_positives = _count_above_candidates(background_scores)
    weighted = true_positives / (denominator + (BACKGROUND_WEIGHT - 1) * false_positives)
    unweighted_best = (true_positives / denominator).argmax()
    is_allowed = true_positives >= (1 - MAX_RECALL_LOSS) * true_positives[unweighted_best]
    excess = (false_positives - _MISSING_LABEL_COUNT).clip(min=0)
    unconstrained = true_positives / (denominator + (_UNCONSTRAINED_WEIGHT - 1) * excess)
    threshold = float(_CANDIDATES[max((weighted * is_allowed).argmax(), unconstrained.argmax())])
    is_partial = all(sample.is_partial for sample in samples)
    return max(threshold, _MIN_REVIEW_THRESHOLD) if is_partial else threshold


def _collect_scores(
    sample: Sample, detections: Sequence[Detection]
) -> tuple[Floats, Floats, Floats]:
    """Return the scores of an image's objects, counted detections and background false positives.

    An object's score is that of its true positive, or 0.
    """
    boxes = apply_nms(detections_to_boxes([box for box in detections if box.score > _MIN_SCORE]))
    ground_truth = sample_to_ground_truth(sample)
    is_counted = np.array([box.is_counted for box in ground_truth], bool)
    overlaps = find_overlapping_pairs(ground_truth, boxes)
    matches = match_by_location([ground_truth], [boxes], [sample.gsd_m])
    on_ignored = np.zeros(len(boxes), bool)
    on_ignored[overlaps.detection_indices[~is_counted[overlaps.gt_indices]]] = True
    # A review's false positives come from whole scenes, so they need no background weight.
    on_background = matches.is_false_positive & (not sample.is_partial)
    on_background[overlaps.detection_indices] = False
    return (
        matches.gt_scores[is_counted],
        boxes[matches.is_true_positive | ~on_ignored, 4],
        boxes[on_background, 4],
    )


def _count_above_candidates(scores: Sequence[float]) -> Floats:
    """Return the smoothed number of ``scores`` above each threshold in `_CANDIDATES`, shape (T,).

    Validation sets are small, so a score s counts for the threshold t with the weight
    ``sigmoid((logit(s) - logit(t)) / _SMOOTHING_LOGITS)`` instead of 0 or 1.
    """
    clipped = np.clip(scores, 1e-6, 1 - 1e-6)
    odds_ratios = _CANDIDATES[:, None] / (1 - _CANDIDATES[:, None]) * (1 - clipped) / clipped
    return (1 / (1 + odds_ratios ** (1 / _SMOOTHING_LOGITS))).sum(1)
