import numpy as np
import shapely

from mmgdv.evaluation.boxes import GroundTruth
from mmgdv.evaluation.matching import (
    UNMATCHED,
    find_iou_pairs,
    find_location_pairs,
    match_by_location,
    match_pairs,
)


def test_regular_objects_are_preferred_and_only_crowds_match_twice():
    gt_xyxy = [(0, 0, 10, 10), (1, 0, 11, 10), (50, 0, 90, 40)]
    detections = [(0, 0, 10, 10)] * 3 + [(50, 0, 60, 10), (70, 0, 80, 10)]
    ignored, crowd = [True, False, False], [False, False, True]
    pairs = find_iou_pairs(detections, gt_xyxy, crowd)
    matches = match_pairs(pairs, [0.7, 0.9, 0.8, 0.5, 0.5], ignored, crowd)
    assert matches.gt_indices.tolist() == [UNMATCHED, 1, 0, 2, 2]
    assert matches.is_true_positive.tolist() == [False, True, False, False, False]
    assert matches.is_false_positive.tolist() == [True, False, False, False, False]
    assert matches.gt_scores.tolist() == [0, 0.9, 0]


def test_location_matching_uses_each_images_own_objects_and_resolution():
    """The detection's center is outside the box, 7 px from its center: 1.75 m at 0.25 m/px."""
    ground_truth = [[GroundTruth((0, 0, 10, 10), 0)], []] * 2
    detections = [np.array([[11, 4, 13, 6, 0.9, 1]])] * 4
    matches = match_by_location(ground_truth, detections, [None, 0.25, 0.25, 0.25])
    assert matches.gt_indices.tolist() == [UNMATCHED, UNMATCHED, 1, UNMATCHED]


def test_location_matching_scales_to_a_scene():
    """A dense matrix of these pairs would take 7 GB."""
    count = 30_000
    xy = np.column_stack([np.arange(count) * 3.0, np.zeros(count)])
    pairs = find_location_pairs(xy + np.array([1, 0]), shapely.points(xy), radius=2)
    flags = np.zeros(count, bool)
    matches = match_pairs(pairs, np.linspace(0.1, 1, count), flags, flags)
    assert matches.gt_indices.tolist() == list(range(count))
