"""The scores of a fine-tuning run on val, before and after training."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from mmgdv.datasets.labels import Sample
from mmgdv.evaluation.boxes import detections_to_boxes, sample_to_ground_truth
from mmgdv.evaluation.metrics import Evaluation, build_location_curve

type History = dict[str, list[dict[str, float]]]

_HISTORY_KEY = "fine_tuning"


@dataclass(frozen=True)
class LocationScores:
    """The scores of the weights after ``epochs``, with detections matched by location.

    ``recall``, ``precision`` and ``F1`` are at the scene threshold ``threshold``.
    """

    epochs: float
    threshold: float
    recall: float
    precision: float
    F1: float
    AP_point: float


@dataclass(frozen=True)
class FineTuningReport:
    """The initial and the fine-tuned model on the same held-out images.

    Attributes:
        initial: The initial weights at their own threshold.
        recalibrated: The initial weights at the threshold that was selected on val.
        fine_tuned: The trained weights at theirs, or None if the run had no step.
        kept_initial_weights: Whether ``best.pth`` has the initial weights, as they were better.
    """

    initial: LocationScores
    recalibrated: LocationScores
    fine_tuned: LocationScores | None
    kept_initial_weights: bool


def record_scores(
    history: History,
    samples: Sequence[Sample],
    evaluation: Evaluation,
    epochs: float,
    thresholds: tuple[float, float],
) -> None:
    """Add one validation to ``history``, with the scene ``thresholds`` from before and after it.

    The first validation is that of the initial weights, and is recorded at both thresholds.
    """
    curve = build_location_curve(
        list(map(sample_to_ground_truth, samples)),
        list(map(detections_to_boxes, evaluation.detections)),
        [sample.gsd_m for sample in samples],
    )
    records = history.setdefault(_HISTORY_KEY, [])
    for threshold in thresholds[1:] if records else thresholds:
        recall = float(curve.recall[curve.scores >= threshold].max(initial=0))
        precision, f1 = curve.compute_precision_and_f1(threshold)
        scores = LocationScores(epochs, threshold, recall, precision, f1, curve.compute_coco_ap())
        records.append(asdict(scores))


def build_report(history: History, best_epochs: float) -> FineTuningReport | None:
    """Return the report of the recorded scores, if any. ``best.pth`` is from ``best_epochs``."""
    if _HISTORY_KEY not in history:
        return None
    initial, recalibrated, *later = (LocationScores(**record) for record in history[_HISTORY_KEY])
    trained = [scores for scores in later if scores.epochs]
    best = [scores for scores in trained if scores.epochs == best_epochs]
    fine_tuned = next(reversed(best or trained), None)
    return FineTuningReport(initial, recalibrated, fine_tuned, kept_initial_weights=not best_epochs)
