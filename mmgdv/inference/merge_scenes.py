"""Merging of the results of all acquisitions into one list of towers in one CRS."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely
from pyproj import CRS

from mmgdv.inference.deduplicate import RegistrationTolerance, group_duplicates, merge_duplicates
from mmgdv.inference.detections import TRUNCATION_MARGIN_PX, MapDetection, Tower
from mmgdv.inference.merge_blocks import AcquisitionResult
from mmgdv.raster.model_grid import ModelGrid
from mmgdv.vector.crs import (
    LONLAT,
    PIXELS,
    Geometries,
    bounds_to_polygons,
    compute_area_km2,
    compute_geodesic_distances,
    reproject_geometries,
    reproject_outline,
    transform_points,
)

# The georeferences of overlapping scenes differ by several metres, so smaller boxes are enlarged.
_MIN_BOX_SIDE_M = 40
_METRES_PER_DEGREE = 111_200


class Candidate(NamedTuple):
    """A tower, and the detection in its acquisition's CRS from which it was converted."""

    tower: Tower
    detection: MapDetection


@dataclass(frozen=True)
class MergedScenes:
    """The results of all acquisitions that were searched, wholly or in part.

    Attributes:
        classes: The model's class names.
        crs: The rasters' CRS if they all have the same one, and otherwise WGS 84.
        area_km2: The searched area, or None in pixel coordinates.
        candidates: One for each object by descending score, including some below the threshold.
    """

    acquisitions: Sequence[AcquisitionResult]
    classes: Sequence[str]
    crs: str
    area_km2: float | None
    candidates: list[Candidate]

    @cached_property
    def scenes(self) -> dict[str, AcquisitionResult]:
        """The result that contains each file, by the file's name."""
        return {
            name: acquisition
            for acquisition in self.acquisitions
            for name in sorted(acquisition.scene_footprints)
        }

    @cached_property
    def footprints(self) -> Geometries:
        """The searched area of each of `scenes`, in ``crs``."""
        footprints = [
            reproject_outline(result.scene_footprints[name], result.grid.crs, self.crs)
            for name, result in self.scenes.items()
        ]
        return np.array(footprints, object)


def merge_scenes(results: Sequence[AcquisitionResult], classes: Sequence[str]) -> MergedScenes:
    first_crs, *other_crss = dict.fromkeys(result.grid.acquisition.crs for result in results)
    crs = first_crs if all(CRS(first_crs).equals(other, True) for other in other_crss) else LONLAT
    area_km2, detections = None, [result.detections for result in results]
    if crs != PIXELS:
        outlines = [reproject_outline(item.footprint, item.grid.crs, LONLAT) for item in results]
        area_km2 = compute_area_km2(shapely.union_all(outlines))
        if len(results) > 1:
            detections = _deduplicate_acquisitions(results, np.array(outlines, object))
    candidates = [
        candidate
        for result, kept in zip(results, detections, strict=True)
        for candidate in _build_candidates(result.grid, kept, classes, crs)
    ]
    candidates.sort(key=lambda candidate: (-candidate.tower.score, candidate.tower.point))
    candidates = [
        Candidate(replace(tower, tower_id=tower_id), detection)
        for tower_id, (tower, detection) in enumerate(candidates, 1)
    ]
    return MergedScenes(results, classes, crs, area_km2, candidates)


def _build_candidates(
    grid: ModelGrid, detections: Sequence[MapDetection], classes: Sequence[str], crs: str
) -> list[Candidate]:
    """Convert ``detections`` from the CRS of ``grid`` to towers in ``crs``, each with the id 0."""
    boxes = bounds_to_polygons([detection.box_map for detection in detections])
    west, south, east, north = shapely.bounds(boxes).T
    x, y = (west + east) / 2, (south + north) / 2
    sizes_m = [[None] * len(boxes)] * 2
    if grid.crs != PIXELS:
        side_midpoints = [
            transform_points(np.column_stack(midpoint), grid.crs, LONLAT)
            for midpoint in ((west, y), (east, y), (x, south), (x, north))
        ]
        sizes_m = [
            compute_geodesic_distances(*side_midpoints[:2]).tolist(),
            compute_geodesic_distances(*side_midpoints[2:]).tolist(),
        ]
    elif gsd_m := grid.source_gsd_m:
        sizes_m = [((east - west) * gsd_m).tolist(), ((north - south) * gsd_m).tolist()]
    points = map(tuple, transform_points(np.column_stack([x, y]), grid.crs, crs).tolist())
    polygons = reproject_geometries(boxes, grid.crs, crs)
    rows = zip(detections, *sizes_m, points, polygons, strict=True)
    candidates = []
    for detection, width_m, height_m, point, box in rows:
        class_name, scene_name = classes[detection.label], detection.scene_name
        tower = Tower(0, class_name, detection.score, width_m, height_m, scene_name, point, box)
        candidates.append(Candidate(tower, detection))
    return candidates


def _deduplicate_acquisitions(
    results: Sequence[AcquisitionResult], footprints_lonlat: Geometries
) -> list[list[MapDetection]]:
    """Assign each object to the acquisition of its highest-scoring complete detection."""
    detections = [detection for result in results for detection in result.detections]
    result_indices = [index for index, result in enumerate(results) for _ in result.detections]
    crss = [results[index].grid.crs for index in result_indices]
    boxes_lonlat = np.concatenate([_compute_lonlat_boxes(result) for result in results])
    tolerance = RegistrationTolerance(_expand_small_boxes(boxes_lonlat), footprints_lonlat)
    kept: list[list[MapDetection]] = [[] for _ in results]
    for first, *others in group_duplicates(detections, boxes_lonlat, result_indices, tolerance):
        detection = anchor = detections[first]
        if others:
            boxes = [
                reproject_geometries(shapely.box(*detections[i].box_map), crss[i], crss[first])
                for i in (first, *others)
            ]
            group = [anchor, *(detections[index] for index in others)]
            best, box = merge_duplicates(group, [box.bounds for box in boxes])
            detection = replace(best, box_map=box, scene_name=anchor.scene_name)
        kept[result_indices[first]].append(detection)
    return kept


def _compute_lonlat_boxes(result: AcquisitionResult) -> Geometries:
    """Return the boxes in degrees. Truncated ones are padded, to intersect their other fragment."""
    is_truncated = np.array([detection.is_truncated for detection in result.detections])
    boxes = bounds_to_polygons([detection.box_map for detection in result.detections])
    margins = is_truncated * TRUNCATION_MARGIN_PX * abs(result.grid.transform.a)
    padded_boxes = shapely.buffer(boxes, margins, join_style="mitre")
    return shapely.envelope(reproject_geometries(padded_boxes, result.grid.crs, LONLAT))


def _expand_small_boxes(boxes_lonlat: Geometries) -> Geometries:
    """Enlarge each box about its center, until both sides are at least `_MIN_BOX_SIDE_M`."""
    starts, ends = np.split(shapely.bounds(boxes_lonlat), 2, 1)
    centers = (starts + ends) / 2
    degree_scales = np.cos(np.radians(centers * (0, 1))[:, ::-1])  # (cos(latitude), 1)
    half_sides = _MIN_BOX_SIDE_M / 2 / _METRES_PER_DEGREE / degree_scales
    starts, ends = np.minimum(starts, centers - half_sides), np.maximum(ends, centers + half_sides)
    return shapely.box(*starts.T, *ends.T)
