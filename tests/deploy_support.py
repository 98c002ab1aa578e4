"""Calibration of test models, and comparison of the detections of two runtimes."""

import json

import numpy as np
import shapely
from affine import Affine
from scene_support import UTM_TRANSFORM
from support import (
    TINY_CONFIG,
)

import mmgdv
from mmgdv.checkpoint.format import read_checkpoint

HALF_METER_TRANSFORM = UTM_TRANSFORM @ Affine.scale(0.5)
# The tolerances between float32 computations. COCO predictions are rounded to 0.01 px.
BOX_TOLERANCE_PX, SCORE_TOLERANCE = 0.02, 1e-4
LOADER, INT8 = "mmgdv.deploy.backends.loader", "mmgdv.deploy.calibration.int8"


def run_calibration(trained, data, directory, options):
    arguments = dict(epochs=0, weights=trained.checkpoint, gsd=0.5, cfg_options=options)
    return mmgdv.train(TINY_CONFIG, data, directory, **arguments).checkpoint


def detect_candidates(model, scene, runtime, **options):
    """Return the detections down to far below the model's threshold, by descending score."""
    return mmgdv.detect(model, scene.raster, runtime=runtime, score=0.05, **options).towers


def compute_match_rate(expected, actual, min_iou, score_tolerance=1.0):
    """Return the fraction of ``expected`` that has a match in ``actual`` within both bounds."""
    boxes, other_boxes = (
        np.array([t.box for t in towers], object) for towers in (expected, actual)
    )
    ious = shapely.area(boxes[:, None] & other_boxes) / shapely.area(boxes[:, None] | other_boxes)
    score_errors = np.subtract.outer([t.score for t in expected], [t.score for t in actual])
    return ((ious > min_iou) & (abs(score_errors) <= score_tolerance)).any(1).mean()


def assert_agreement(model, first, second, *, min_iou, score_tolerance, min_rate):
    """Match the detections above the threshold of ``model``, in both directions.

    Their matches may lie below it, so a score that merely crosses the threshold is no mismatch.
    """
    threshold = read_checkpoint(model).metadata.scene_threshold
    for expected, actual in (first, second), (second, first):
        reported = [tower for tower in expected if tower.score >= threshold]
        assert len(reported) >= 8
        assert compute_match_rate(reported, actual, min_iou, score_tolerance) >= min_rate


def assert_same_detections(model, first, second):
    bounds = dict(min_iou=0.995, score_tolerance=SCORE_TOLERANCE, min_rate=1)
    assert_agreement(model, first, second, **bounds)


def predict_best_boxes(checkpoint, data, directory):
    """Return the highest-scoring COCO prediction of ``mmgdv.test`` for each image ID."""
    mmgdv.test(checkpoint, data, predictions=directory / "predictions.json")
    predictions = json.loads((directory / "predictions.json").read_bytes())
    return {box["image_id"]: box for box in sorted(predictions, key=lambda box: box["score"])}
