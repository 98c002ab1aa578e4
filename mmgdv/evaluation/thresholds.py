"""Default confidence thresholds, and the selection of a threshold by F1."""

import numpy as np

from mmgdv.evaluation.pr_curve import PRCurve

DEFAULT_THRESHOLD = 0.25
"""The threshold for labelled images if validation yields no true positive."""
DEFAULT_SCENE_THRESHOLD = 0.5
"""The threshold for whole scenes in that case. `scene_threshold` explains why it is higher."""


def select_max_f1_threshold(curve: PRCurve) -> float:
    """Return the threshold with the highest F1, midway between two consecutive scores."""
    scores, is_true_positive, gt_count = curve
    if not is_true_positive.any():
        return DEFAULT_THRESHOLD
    next_scores = np.append(scores[1:], 0)
    half_f1 = is_true_positive.cumsum() / (np.arange(1, len(scores) + 1) + gt_count)
    best = np.where(next_scores < scores, half_f1, -1).argmax()  # No threshold separates a tie.
    return float(scores[best] + next_scores[best]) / 2
