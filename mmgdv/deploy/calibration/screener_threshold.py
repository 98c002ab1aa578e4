"""Selecting the screener's threshold, and measuring how much background passes it."""

import math
import timeit
from collections.abc import Sequence
from statistics import median

import numpy as np

from mmgdv.checkpoint.metadata import SCREENER_CELL_PX
from mmgdv.datasets.corruptions import Degradation
from mmgdv.deploy.backends.openvino import Screener
from mmgdv.deploy.calibration.screener import ScreenerNetwork, build_targets, mask_cells_near
from mmgdv.deploy.calibration.tiles import CalibrationTile
from mmgdv.deploy.onnx_export import trace_to_onnx

_MARGIN_LOGITS, _MAX_THRESHOLD = 2.0, 0.0
_DEGRADATIONS = (Degradation(), Degradation(haze=1.2, depth=1), Degradation(light=-70))
_TIME_SAFETY_FACTOR = 1.2

Tiles = Sequence[CalibrationTile]


def select_threshold(screener: Screener, val: Tiles, train: Tiles) -> float:
    """Return a logit that 99% of each split's objects exceed in clear, hazy and dark images.

    It lies ``_MARGIN_LOGITS`` below the lowest of these percentiles, and is at most 0.
    """
    percentiles = (
        _compute_first_percentile(screener, tiles, degradation)
        for tiles in (val, train)
        for degradation in _DEGRADATIONS
    )
    return min(_MAX_THRESHOLD, min(percentiles) - _MARGIN_LOGITS)


def compute_pass_rate(screener: Screener, tiles: Tiles, threshold: float) -> float:
    """Return the fraction of the background cells whose logit is at least ``threshold``."""
    background = []
    for tile in tiles:
        logits = screener.compute_logits(tile.rgb)
        background.append(logits[build_targets([tile.boxes_xyxy], len(logits))[0] == 0])
    passed = np.concatenate(background) >= threshold
    return float(passed.sum() / max(1, len(passed)))


def estimate_selection_seconds(downscale: int, val: Tiles, train: Tiles) -> float:
    """Estimate the time of the two functions above, by timing an untrained network on one tile."""
    image = val[0].rgb
    screener = Screener(trace_to_onnx(ScreenerNetwork(downscale), len(image)), downscale)
    tile_seconds = median(timeit.repeat(lambda: screener.compute_logits(image), number=1, repeat=5))
    call_count = len(_DEGRADATIONS) * (len(val) + len(train)) + len(val)
    return _TIME_SAFETY_FACTOR * tile_seconds * call_count


def _compute_first_percentile(screener: Screener, tiles: Tiles, degradation: Degradation) -> float:
    """Return the 1st percentile of the logits of the required, untruncated objects.

    An object's logit is the maximum within 1.5 cells of its center.
    """
    object_logits = []
    for tile in tiles:
        boxes = tile.boxes_xyxy[tile.required]
        boxes = boxes[(boxes[:, :2] > 1).all(1) & (boxes[:, 2:] < np.subtract(tile.size, 1)).all(1)]
        if len(boxes):
            logits = screener.compute_logits(degradation(tile.rgb))
            masks = mask_cells_near(boxes, 1.5 * SCREENER_CELL_PX, len(logits))
            object_logits += [logits[mask].max() for mask in masks]
    return float(np.percentile(object_logits, 1, method="lower")) if object_logits else math.inf
