import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmgdv.datasets.labels import Box, LabelSet, Sample
from mmgdv.evaluation.boxes import Detection, GroundTruth
from mmgdv.evaluation.error_analysis import find_worst_errors
from mmgdv.evaluation.metrics import evaluate_detections
from mmgdv.evaluation.scene_threshold import select_scene_threshold


def make_box(n):
    return (20 * n, 0, 20 * n + 10, 10)


def test_scores_match_manually_computed_values():
    """There are four objects, and the detections are TP, FP, TP, TP and FP."""
    ground_truth = [GroundTruth(make_box(n), 0) for n in range(4)]
    detections = [
        Detection(make_box(n), 0, score)
        for n, score in ((0, 0.9), (8, 0.8), (1, 0.7), (2, 0.6), (9, 0.2))
    ]
    scores = evaluate_detections([ground_truth], [detections], ["tower"]).scores
    assert scores.AP50_area == pytest.approx((1 + 0.75 + 0.75) / 4)
    assert scores.AP50_voc07 == pytest.approx((3 * 1 + 5 * 0.75) / 11)
    assert pytest.approx([(26 * 1 + 50 * 0.75) / 101] * 2) == (scores.AP, scores.AP50)
    assert (scores.recall, scores.images) == (0.75, 1)
    assert (scores.threshold, scores.precision, scores.F1) == pytest.approx((0.4, 0.75, 0.75))

    strict = evaluate_detections([ground_truth], [detections], ["tower"], threshold=0.75).scores
    assert (strict.precision, strict.F1, strict.recall) == pytest.approx((0.5, 2 / 6, 0.75))


def test_class_without_objects_lowers_only_precision():
    ground_truth = [GroundTruth(make_box(0), 0), GroundTruth(make_box(1), 1)]
    detections = [Detection(make_box(0), 0, 0.9), Detection(make_box(1), 2, 0.9)]
    scores = evaluate_detections(
        [ground_truth], [detections], ["a", "b", "c"], threshold=0.5
    ).scores
    assert {name: round(row.AP50, 6) for name, row in scores.per_class.items()} == {"a": 1, "b": 0}
    assert (scores.AP50, scores.recall, scores.precision) == pytest.approx((0.5, 0.5, 0.5))


def test_ignored_object_is_neither_true_positive_nor_false_negative():
    ground_truth = [
        GroundTruth(make_box(0), 0),
        GroundTruth(make_box(1), 0, ignored=True),
        GroundTruth(make_box(2), 0, ignored=True),
    ]
    detections = [Detection(make_box(1), 0, 0.9), Detection(make_box(0), 0, 0.5)]
    scores = evaluate_detections([ground_truth], [detections], ["tower"], threshold=0.1).scores
    assert (scores.AP, scores.recall, scores.precision) == pytest.approx((1, 1, 1))


@pytest.mark.parametrize("ground_truth", [[], [GroundTruth(make_box(0), 0)]])
def test_no_detections_give_zero_scores(ground_truth):
    scores = evaluate_detections([ground_truth], [[]], ["tower"]).scores
    assert (scores.AP, scores.AP50_area, scores.AP50_voc07, scores.recall, scores.F1) == (0,) * 5
    json.dumps(scores.threshold, allow_nan=False)


def test_detection_limit_grows_only_with_more_than_100_objects():
    objects = [GroundTruth(make_box(n), 0) for n in range(150)]
    detections = [Detection(box.xyxy, 0, 0.9) for box in objects]
    assert pytest.approx(1) == evaluate_detections([objects], [detections], ["tower"]).scores.AP

    lowest_ranked_match = [*detections[50:], Detection(make_box(0), 0, 0.1)]
    assert evaluate_detections([objects[:1]], [lowest_ranked_match], ["tower"]).scores.recall == 0


@given(st.integers(0, 10_000))
def test_scores_match_pycocotools(seed):
    rng = np.random.default_rng(seed)
    ground_truth, detections, annotations, results = [], [], [], []
    for image in range(4):
        corners = rng.uniform(0, 80, (rng.integers(1, 6), 2))
        xywh = np.hstack([corners, rng.uniform(5, 40, corners.shape)])
        labels, crowds = rng.integers(0, 3, len(xywh)), rng.random(len(xywh)) < 0.15 * bool(image)
        ground_truth.append([])
        detections.append([])
        for box, label, crowd in zip(xywh, labels.tolist(), crowds.tolist(), strict=True):
            ground_truth[-1].append(
                GroundTruth([*box[:2], *(box[:2] + box[2:])], label, crowd, crowd)
            )
            ids = dict(image_id=image + 10, category_id=label + 1)
            attributes = dict(id=len(annotations) + 1, area=box[2] * box[3], iscrowd=int(crowd))
            annotations.append(dict(ids, bbox=box.tolist(), **attributes))
            for jittered in abs(box + rng.normal(0, 2, (rng.integers(image == 0, 4), 4))):
                score = round(rng.random(), 1)  # with ties
                detections[-1].append(
                    Detection([*jittered[:2], *(jittered[:2] + jittered[2:])], label, score)
                )
                results.append(dict(ids, bbox=jittered.tolist(), score=score))
    coco = COCO()
    images, categories = [dict(id=n) for n in range(10, 14)], [dict(id=n) for n in (1, 2, 3)]
    coco.dataset = dict(info={}, images=images, categories=categories, annotations=annotations)
    coco.createIndex()
    reference = COCOeval(coco, coco.loadRes(results), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()

    scores = evaluate_detections(ground_truth, detections, ["a", "b", "c"]).scores
    assert pytest.approx(reference.stats[:2].tolist(), abs=1e-9) == [scores.AP, scores.AP50]
    recalls = reference.eval["recall"][0, :, 0, -1]
    assert scores.recall == pytest.approx(recalls[recalls >= 0].mean())


@pytest.mark.parametrize(("gsd_m", "expected"), [(None, 34 / 101), (1, 34 / 101), (0.25, 56 / 101)])
def test_ap_point_matches_by_location_over_all_classes(gsd_m, expected):
    """At 0.25 m the detections are TP, FP, TP: precision is 1 at 34 recalls and 2/3 at 33."""
    ground_truth = [
        GroundTruth(make_box(0), 0),
        GroundTruth(make_box(1), 1),
        GroundTruth(make_box(2), 0),
        GroundTruth(make_box(4), 0, crowd=True),
    ]
    detections = [
        Detection((81, 1, 83, 3), 0, 0.95),  # in the crowd
        Detection((85, 5, 87, 7), 0, 0.95),
        Detection((0, 0, 4, 4), 1, 0.9),  # inside, with the wrong class and an IoU of 0.16
        Detection((0, 0, 4, 4), 0, 0.85),  # suppressed as a duplicate
        Detection((6, 6, 10, 10), 0, 0.8),  # on an object that is matched already
        Detection((31, 4, 33, 6), 1, 0.7),  # outside, 7 px from the center
    ]
    scores = evaluate_detections([ground_truth], [detections], ["a", "b"], gsds_m=[gsd_m]).scores
    assert (scores.AP_point, scores.AP50) == pytest.approx((expected, 0))


def test_crowd_boxes_leave_the_scene_threshold_unchanged():
    def compute_threshold(boxes, detections):
        ground_truth = [GroundTruth(box.xyxy, 0, crowd=box.crowd) for box in boxes]
        return select_scene_threshold(
            [Sample(Path(), Path(), boxes)],
            evaluate_detections([ground_truth], [detections], ["a"]),
        )

    objects = [Box("a", make_box(n)) for n in range(20)]
    detections = [Detection(make_box(n), 0, 0.9) for n in range(20)] + [
        Detection(make_box(50), 0, 0.4)
    ]
    crowds = [Box("a", make_box(n), crowd=True) for n in range(20, 30)]
    on_crowds = [Detection(box.xyxy, 0, 0.1) for box in crowds]
    expected = compute_threshold(objects, detections)
    assert expected > 0.5
    assert compute_threshold(objects + crowds, detections + on_crowds) == expected


def test_worst_errors_are_grouped_by_kind_and_sorted_by_score():
    boxes = [Box("a", (0, 0, 10, 10)), Box("a", (20, 0, 30, 10)), Box("b", (40, 0, 50, 10))]
    boxes.append(Box("a", (60, 0, 70, 10), difficult=True))
    labels = LabelSet(Path(), classes=["a", "b"], samples=[Sample(Path("x"), Path(), boxes)])
    detections = [
        Detection(box.xyxy, 0, score)
        for box, score in zip(boxes, (0.9, 0.2, 0.8, 0.7), strict=True)
    ]
    ground_truth = [GroundTruth(box.xyxy, "ab".index(box.name), box.difficult) for box in boxes]
    errors = find_worst_errors(
        labels, evaluate_detections([ground_truth], [detections], labels.classes, 0.5)
    )
    assert [(e.kind, e.class_name, e.xyxy[0], e.score) for e in errors] == [
        ("miss", "b", 40, 0),
        ("miss", "a", 20, 0.2),
        ("false alarm", "a", 40, 0.8),
    ]
