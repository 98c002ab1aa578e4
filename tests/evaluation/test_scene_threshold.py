"""The score threshold for scenes, which weights false positives on background more than val."""

from pathlib import Path

from mmgdv.datasets.labels import Box, Sample
from mmgdv.evaluation.boxes import Detection, GroundTruth
from mmgdv.evaluation.metrics import evaluate_detections
from mmgdv.evaluation.scene_threshold import select_scene_threshold

BOXES = [Box("a", (20 * index, 0, 20 * index + 10, 10)) for index in range(60)]


def select_thresholds(confident_count, false_positive_scores):
    """Return the thresholds for val and for scenes, if objects score 0.9 or otherwise 0.3."""
    detections = [
        Detection(box.xyxy, 0, 0.9 if index < confident_count else 0.3)
        for index, box in enumerate(BOXES)
    ]
    detections += [
        Detection((20 * index, 50, 20 * index + 10, 60), 0, score)
        for index, score in enumerate(false_positive_scores)
    ]
    ground_truth = [GroundTruth(box.xyxy, 0) for box in BOXES]
    evaluation = evaluate_detections([ground_truth], [detections], ["a"])
    sample = Sample(Path("a.png"), Path("a.json"), BOXES)
    return evaluation.scores.threshold, select_scene_threshold([sample], evaluation)


def test_false_positive_on_background_raises_the_scene_threshold():
    """Three more true positives outweigh one false positive on val, but not on a scene."""
    val_threshold, scene_threshold = select_thresholds(57, [0.5])
    assert val_threshold < 0.3
    assert 0.5 < scene_threshold < 0.9
    assert select_thresholds(57, [])[1] < 0.3


def test_one_confident_false_positive_is_treated_as_a_missing_label():
    assert select_thresholds(57, [0.88])[1] < 0.85


def test_many_false_positives_raise_the_scene_threshold_beyond_the_recall_cap():
    """At weight 10, F1 is 2 * 40 / 100 above the false positives and 2 * 60 / 292 below them."""
    val_threshold, scene_threshold = select_thresholds(40, [0.35] * 19)
    assert val_threshold < 0.3
    assert 0.35 < scene_threshold < 0.9
