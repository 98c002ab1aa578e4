"""Scores a layer of boxes against the ground truth at IoU 0.5, independently of mmgdv."""

from pathlib import Path

import numpy as np
import pyogrio
import shapely
from pyproj import Transformer


def get_truth_path(scene: Path) -> Path:
    return scene.with_suffix(".truth.geojson")


def score_boxes(detection_file: Path, truth: Path, min_score: float = 0.0) -> dict[str, float]:
    meta, _, wkb, (scores,) = pyogrio.raw.read(detection_file, "boxes", columns=["score"])
    true_meta, _, true_wkb, _ = pyogrio.raw.read(truth)
    reproject = Transformer.from_crs(meta["crs"], true_meta["crs"], always_xy=True).transform
    order = [n for n in np.argsort(-scores) if scores[n] >= min_score]
    boxes = shapely.transform(shapely.from_wkb(wkb[order]), reproject, interleaved=False)
    tree, matched = shapely.STRtree(true_boxes := shapely.from_wkb(true_wkb)), set()
    for box in boxes:
        unmatched = [n for n in tree.query(box) if n not in matched]
        overlaps = shapely.area(true_boxes[unmatched] & box) / shapely.area(
            true_boxes[unmatched] | box
        )
        if overlaps.max(initial=0) >= 0.5:
            matched.add(unmatched[overlaps.argmax()])
    return dict(
        objects=len(true_boxes),
        false_positives=len(boxes) - len(matched),
        recall=round(len(matched) / len(true_boxes), 3),
        F1=round(2 * len(matched) / (len(boxes) + len(true_boxes)), 3),
    )
