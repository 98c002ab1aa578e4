"""Precision-recall curves, and the definitions of average precision (AP)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmgdv.evaluation.matching import Flags, Floats, Indices, Matches

COCO_RECALLS = np.linspace(0, 1, 101)


class PRCurve(NamedTuple):
    """A precision-recall curve with one point per detection.

    Attributes:
        scores: Shape (D,), in descending order.
        is_true_positive: Shape (D,). All other detections are false positives.
        gt_count: The number of ground-truth objects, excluding ignored ones.
    """

    scores: Floats
    is_true_positive: Flags
    gt_count: int

    @property
    def recall(self) -> Floats:
        return self.is_true_positive.cumsum(dtype=float) / max(self.gt_count, 1)

    @property
    def max_recall(self) -> float:
        return int(self.is_true_positive.sum()) / max(self.gt_count, 1)

    @property
    def envelope(self) -> Floats:
        """The highest precision at each point's recall or above, shape (D,)."""
        precision = self.is_true_positive.cumsum() / np.arange(1, len(self.scores) + 1)
        return np.maximum.accumulate(precision[::-1])[::-1]

    def compute_coco_ap(self) -> float:
        """Return the mean of the envelope at COCO's 101 recalls."""
        return float(np.append(self.envelope, 0)[np.searchsorted(self.recall, COCO_RECALLS)].mean())

    def compute_area_ap(self) -> float:
        """Return the area under the envelope."""
        return float(self.envelope[self.is_true_positive].sum() / max(self.gt_count, 1))

    def compute_voc07_ap(self) -> float:
        """Return the mean of the envelope at the 11 recalls 0, 0.1, ..., 1."""
        envelope, counts = self.envelope, self.is_true_positive.cumsum()
        # Compare integers, so that 3 true positives of 10 objects reach a recall of 0.3 exactly.
        masks = (10 * counts >= tenth * self.gt_count for tenth in range(11))
        return float(np.mean([envelope[mask].max(initial=0) for mask in masks]))

    def compute_precision_and_f1(self, threshold: float) -> tuple[float, float]:
        """Return the precision and F1 of the detections that score at least ``threshold``."""
        selected = self.is_true_positive[self.scores >= threshold]
        true_positive_count = int(selected.sum())
        precision = true_positive_count / max(len(selected), 1)
        return precision, 2 * true_positive_count / max(len(selected) + self.gt_count, 1)


def build_curve(scores: Floats, matches: Matches, indices: Indices, gt_count: int) -> PRCurve:
    """Build the curve of the detections at ``indices``, which are in descending order of score.

    Detections of ignored objects are omitted.
    """
    counted = indices[matches.is_true_positive[indices] | matches.is_false_positive[indices]]
    return PRCurve(scores[counted], matches.is_true_positive[counted], gt_count)


def merge_curves(curves: Sequence[PRCurve]) -> PRCurve:
    """Pool the detections and objects of several classes into one curve."""
    scores = np.hstack([np.zeros(0), *(curve.scores for curve in curves)])
    is_true_positive = np.hstack([np.zeros(0, bool), *(curve.is_true_positive for curve in curves)])
    order = np.argsort(-scores, kind="stable")
    return PRCurve(scores[order], is_true_positive[order], sum(curve.gt_count for curve in curves))
