"""A model's worst false negatives and false positives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from mmgdv.datasets.labels import LabelSet
from mmgdv.evaluation.boxes import detections_to_boxes, sample_to_ground_truth
from mmgdv.evaluation.matching import match_by_iou
from mmgdv.evaluation.metrics import Evaluation

FALSE_NEGATIVE, FALSE_POSITIVE = "miss", "false alarm"  # Study directories store these values.


@dataclass(frozen=True)
class DetectionError:
    """A record of one false negative or false positive. It is not an exception.

    Attributes:
        kind: `FALSE_NEGATIVE` or `FALSE_POSITIVE`.
        image_key: The image's `Sample.key`.
        xyxy: The ground-truth box of a false negative, or the detected box, in image pixels.
        score: The detection's score. For a false negative, it is the score of the matching
            detection below the threshold, or 0 if there is none.
    """

    kind: str
    image_key: str
    class_name: str
    xyxy: Sequence[float]
    score: float

    STORED_KEYS: ClassVar = dict(image_key="image", class_name="name")

    @property
    def sort_key(self) -> tuple[float, float]:
        """A key that sorts the worst errors of a kind first, and larger boxes first in a tie.

        A false negative is worse with a lower score, and a false positive with a higher one.
        """
        x1, y1, x2, y2 = self.xyxy
        return self.score if self.kind == FALSE_NEGATIVE else -self.score, (x1 - x2) * (y2 - y1)


def find_worst_errors(
    labels: LabelSet, evaluation: Evaluation, max_count: int = 4
) -> list[DetectionError]:
    """Return up to ``max_count`` errors of each kind, at IoU 0.5 and the evaluation's threshold."""
    threshold, classes = evaluation.scores.threshold, labels.classes
    false_negatives, false_positives = [], []
    for sample, detections in zip(labels.samples, evaluation.detections, strict=True):
        ground_truth = sample_to_ground_truth(sample, classes)
        [matches] = match_by_iou([ground_truth], [detections_to_boxes(detections)])
        false_negatives += [
            DetectionError(FALSE_NEGATIVE, sample.key, classes[box.label], box.xyxy, score)
            for box, score in zip(ground_truth, matches.gt_scores.tolist(), strict=True)
            if score < threshold and box.is_counted
        ]
        false_positives += [
            DetectionError(FALSE_POSITIVE, sample.key, classes[box.label], box.xyxy, box.score)
            for box, is_false_positive in zip(detections, matches.is_false_positive, strict=True)
            if box.score >= threshold and is_false_positive
        ]
    return [
        error
        for errors in (false_negatives, false_positives)
        for error in sorted(errors, key=lambda error: error.sort_key)[:max_count]
    ]
