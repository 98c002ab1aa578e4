"""Scoring of the merged detections against a ground-truth layer, for ``--truth``."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from mmgdv.errors import VectorError
from mmgdv.evaluation.matching import (
    LOCATION_RADIUS_M,
    Matches,
    Pairs,
    find_location_pairs,
    match_pairs,
)
from mmgdv.inference.merge_scenes import MergedScenes
from mmgdv.vector.crs import (
    LONLAT,
    PIXELS,
    Geometries,
    Points,
    compute_geodesic_distances,
    transform_points,
    translate_lonlat,
)
from mmgdv.vector.layers import Layer

THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


@dataclass(frozen=True)
class TruthRow:
    """The scores against the ground truth at one threshold.

    Attributes:
        found: The number of true positives.
        missed: The number of false negatives.
        false_alarms: The number of false positives.
        false_alarms_per_km2: False positives per searched km², or None in pixel coordinates.
        recall_by_class: The recall for each value of the ground truth's field ``class``. The
            predicted class is ignored.
        position_error_m: The median distance from a true positive to its object's center, or None
            if there is no true positive or the resolution is unknown.
    """

    threshold: float
    found: int
    missed: int
    false_alarms: int
    recall: float
    precision: float
    F1: float
    false_alarms_per_km2: float | None
    recall_by_class: dict[str, float]
    position_error_m: float | None


class TruthComparison(NamedTuple):
    """The scores at each threshold. ``is_true_positive`` is in the order of the candidates."""

    rows: list[TruthRow]
    is_true_positive: list[bool]
    false_negatives: Layer


def compare_with_truth(merged: MergedScenes, truth: Layer, threshold: float) -> TruthComparison:
    """Match the candidates by location to the objects of searched classes in the searched area."""
    if merged.crs == PIXELS and len(merged.scenes) > 1:
        raise VectorError(
            f"--truth {truth.name} is in pixel coordinates, so it applies to one image; got "
            f"{len(merged.scenes)} images without a georeference. Pass one at a time."
        )
    truth = replace(truth, shapes=truth.reproject_shapes(merged.crs), crs=merged.crs)
    centers, classes = shapely.centroid(truth.shapes), _get_class_names(truth, merged.classes)
    is_searched = _is_searched(merged, centers, classes)
    truth = truth.select_rows(is_searched)
    centers, classes = centers[is_searched], classes[is_searched]
    points = np.reshape([tower.point for tower, _ in merged.candidates], (-1, 2))
    scores = np.array([tower.score for tower, _ in merged.candidates])
    all_false = np.zeros(len(centers), bool)  # No object is ignored or a crowd.
    matches = match_pairs(_find_pairs(merged, points, truth.shapes), scores, all_false, all_false)
    is_match, errors_m = matches.is_true_positive, np.full(len(points), np.nan)
    matched_centers = shapely.get_coordinates(centers[matches.gt_indices[is_match]])
    errors_m[is_match] = _compute_distances_m(merged, points[is_match], matched_centers)
    rows = [
        _build_row(min_score, scores, matches, classes, errors_m, merged.area_km2)
        for min_score in sorted({*THRESHOLDS, threshold})
    ]
    false_negatives = _build_false_negative_layer(truth.select_rows(matches.gt_scores < threshold))
    return TruthComparison(rows, is_match.tolist(), false_negatives)


def format_truth_table(rows: Sequence[TruthRow], threshold: float) -> list[list[str]]:
    """Return a header and a list of cells for each row. An asterisk marks ``threshold``."""
    if not rows:
        return []
    header = ["threshold", "found", "missed", "recall", "false alarms", "per km²", "F1"]
    header += ["position error (m)", *(f"recall {name}" for name in rows[0].recall_by_class)]
    cells = [
        [
            f"{row.threshold:.2f}{'*' if row.threshold == threshold else ''}",
            *(f"{row.found:,}", f"{row.missed:,}", f"{row.recall:.3f}", f"{row.false_alarms:,}"),
            "" if row.false_alarms_per_km2 is None else f"{row.false_alarms_per_km2:.3f}",
            f"{row.F1:.3f}",
            "" if row.position_error_m is None else f"{row.position_error_m:.1f}",
            *(f"{recall:.3f}" for recall in row.recall_by_class.values()),
        ]
        for row in rows
    ]
    return [header, *cells]


def _get_class_names(truth: Layer, model_classes: Sequence[str]) -> NDArray[Any]:
    """Return each object's class in the model's letter case, or "" if it is unknown."""
    values = truth.get_field("class")
    if values is None:
        return np.full(len(truth.shapes), model_classes[0] if len(model_classes) == 1 else "")
    canonical_names = {name.casefold(): name for name in model_classes}
    names = ("" if value is None else str(value).strip() for value in values.tolist())
    return np.array([canonical_names.setdefault(name.casefold(), name) for name in names], str)


def _is_searched(
    merged: MergedScenes, centers: Geometries, classes: NDArray[Any]
) -> NDArray[np.bool_]:
    """Return whether each object lies in a footprint whose scene does not omit its class."""
    is_searched, tree = np.zeros(len(centers), bool), shapely.STRtree(centers)
    for footprint, scene in zip(merged.footprints, merged.scenes.values(), strict=True):
        indices = tree.query(footprint, "intersects")
        is_searched[indices] |= ~np.isin(classes[indices], list(scene.omitted_classes))
    return is_searched


def _find_pairs(merged: MergedScenes, points: Points, gt_shapes: Geometries) -> Pairs:
    """Pair the detections' ``points`` with ``gt_shapes`` by location.

    A ground-truth point has no extent, so it is also paired with each box that contains it.
    """
    boxes = np.array([tower.box for tower, _ in merged.candidates], object)
    gt_centers = shapely.centroid(gt_shapes)
    gt_point_indices = np.flatnonzero(shapely.area(gt_shapes) == 0)
    box_pairs = shapely.STRtree(gt_centers[gt_point_indices]).query(boxes, "intersects")
    box_pairs[1] = gt_point_indices[box_pairs[1]]
    radius = _compute_search_radius(merged, points)
    nearby_pairs = np.array(find_location_pairs(points, gt_shapes, radius)[:2])
    inside_pairs = np.array(find_location_pairs(points, gt_shapes, 0)[:2])
    gt_xy = shapely.get_coordinates(gt_centers)
    distances_m = _compute_distances_m(merged, points[nearby_pairs[0]], gt_xy[nearby_pairs[1]])
    nearby_pairs = nearby_pairs[:, distances_m <= LOCATION_RADIUS_M]
    detection_indices, gt_indices = np.hstack([box_pairs, nearby_pairs, inside_pairs])
    distances = np.hypot(*(points[detection_indices] - gt_xy[gt_indices]).T)
    return Pairs(detection_indices, gt_indices, -distances)


def _get_image_gsd_m(merged: MergedScenes) -> float | None:
    """Return the resolution of the only scene of a run in pixel coordinates."""
    return merged.acquisitions[0].grid.source_gsd_m


def _compute_search_radius(merged: MergedScenes, points: Points) -> float:
    """Return an upper bound on `LOCATION_RADIUS_M` at all ``points``, in the CRS's units."""
    if merged.crs == PIXELS:
        return 1.01 * LOCATION_RADIUS_M / (_get_image_gsd_m(merged) or np.inf)
    lonlat = transform_points(points, merged.crs, LONLAT)
    offsets_m = (np.full(len(points), axis * LOCATION_RADIUS_M + 0j) for axis in (1, 1j))
    translated = [
        transform_points(translate_lonlat(lonlat, offset_m), LONLAT, merged.crs)
        for offset_m in offsets_m
    ]
    return 1.5 * float(np.linalg.norm(np.subtract(translated, points), axis=2).max(initial=0))


def _compute_distances_m(
    merged: MergedScenes, first: Points, second: Points
) -> NDArray[np.float64]:
    """Return the ground distances between points in ``merged.crs``, or NaN if they are unknown."""
    if merged.crs == PIXELS:
        return np.hypot(*(first - second).T) * (_get_image_gsd_m(merged) or np.nan)
    return compute_geodesic_distances(
        transform_points(first, merged.crs, LONLAT), transform_points(second, merged.crs, LONLAT)
    )


def _build_false_negative_layer(objects: Layer) -> Layer:
    # A GeoPackage's field names are case-insensitive, and it reserves "fid" and "geom".
    names = {name.casefold(): name for name in objects.fields}
    fields = {
        name: objects.fields[name] for key, name in names.items() if key not in ("fid", "geom")
    }
    return Layer("false_negatives", shapely.centroid(objects.shapes), fields, objects.crs, "Point")


def _build_row(
    threshold: float,
    scores: NDArray[np.float64],
    matches: Matches,
    classes: NDArray[Any],
    errors_m: NDArray[np.float64],
    area_km2: float | None,
) -> TruthRow:
    is_detected, is_kept = matches.gt_scores >= threshold, scores >= threshold
    tp_count, kept_count, gt_count = int(is_detected.sum()), int(is_kept.sum()), len(is_detected)
    known_errors_m = errors_m[is_kept & np.isfinite(errors_m)]
    return TruthRow(
        threshold,
        found=tp_count,
        missed=gt_count - tp_count,
        false_alarms=kept_count - tp_count,
        recall=tp_count / max(gt_count, 1),
        precision=tp_count / max(kept_count, 1),
        F1=2 * tp_count / max(kept_count + gt_count, 1),
        false_alarms_per_km2=(kept_count - tp_count) / area_km2 if area_km2 else None,
        recall_by_class={
            name: float(is_detected[classes == name].mean())
            for name in sorted(set(classes.tolist()) - {""})
        },
        position_error_m=float(np.median(known_errors_m)) if len(known_errors_m) else None,
    )
