"""Merging of the results of an acquisition's blocks into detections and footprints on the map."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from mmgdv.inference.deduplicate import group_duplicates, merge_duplicates
from mmgdv.inference.detections import TRUNCATION_MARGIN_PX, Bounds, MapDetection
from mmgdv.inference.planning import AcquisitionPlan
from mmgdv.inference.sliding_window import FOOTPRINT_PRECISION_PX, BlockFailure, BlockResult
from mmgdv.raster.model_grid import MAX_SEGMENT_PX, ModelGrid
from mmgdv.vector.crs import Geometries, bounds_to_polygons


@dataclass(frozen=True)
class AcquisitionResult:
    """The detections of one acquisition, with all that is needed to merge and report them.

    All geometries are in the CRS of ``plan.grid``.

    Attributes:
        footprint: The searched area.
        scene_footprints: The part of ``footprint`` in each file, by the file's name.
        failures: The area that could not be searched in each file that has one, with the first
            error message.
        overview_uri: The image for the review page, or "" if nothing was to be searched.
        omitted_classes: Each class that is not reported, mapped to the reason.
    """

    plan: AcquisitionPlan
    detections: list[MapDetection]
    footprint: Geometries
    scene_footprints: dict[str, Geometries]
    failures: list[BlockFailure]
    overview_uri: str
    omitted_classes: dict[str, str]

    @property
    def grid(self) -> ModelGrid:
        return self.plan.grid

    @property
    def overview_bounds(self) -> Bounds:
        return self.grid.model_to_map(shapely.box(*self.plan.overview.bounds)).bounds


def merge_blocks(
    plan: AcquisitionPlan,
    results_by_key: Mapping[str, BlockResult],
    classes: Sequence[str],
    omitted_classes: dict[str, str],
) -> AcquisitionResult:
    """Merge the blocks in reading order, whatever the order in which they were searched."""
    grid, results = plan.grid, [results_by_key[block.key] for block in plan.blocks]
    failures = _merge_failures([failure for result in results for failure in result.failures])
    failed_area = shapely.union_all([failure.area for failure in failures])
    nodata_area = shapely.union_all([result.nodata_area for result in results])
    imagery = (shapely.box(0, 0, *grid.size_model_px) - nodata_area).simplify(
        FOOTPRINT_PRECISION_PX
    )
    imagery, search_area = imagery - failed_area, plan.search_area - failed_area
    footprint = (imagery & search_area).buffer(0)
    part_extents = grid.raster_to_model(grid.acquisition.mosaic.part_extents)
    extents = dict(zip(grid.acquisition.scene_names, shapely.make_valid(part_extents), strict=True))
    # Classes are filtered after merging. Otherwise an omitted object would be reported with the
    # class that another window predicted for it.
    detections = [
        detection
        for detection in _merge_windows(grid, results, imagery & grid.extent_model_px, search_area)
        if classes[detection.label] not in omitted_classes
    ]
    block_uris = [
        (block.window, result.overview_uri)
        for block, result in zip(plan.blocks, results, strict=True)
        if result.overview_uri
    ]
    scene_footprints = _convert_areas(grid, _clip_polygons(list(extents.values()), footprint))
    failed_areas = [area & extents[name] & plan.search_area for name, area, _ in failures]
    return AcquisitionResult(
        plan=plan,
        detections=detections,
        footprint=_convert_areas(grid, footprint),
        scene_footprints=dict(zip(extents, scene_footprints, strict=True)),
        failures=[
            failure._replace(area=_convert_areas(grid, area.buffer(0)))
            for failure, area in zip(failures, failed_areas, strict=True)
        ],
        overview_uri=plan.overview.assemble_blocks(block_uris) if block_uris else "",
        omitted_classes=omitted_classes,
    )


def _merge_failures(failures: Sequence[BlockFailure]) -> list[BlockFailure]:
    """Return one failure for each scene."""
    groups = defaultdict(list)
    for failure in failures:
        groups[failure.scene_name].append(failure)
    return [
        group[0]._replace(area=shapely.union_all([failure.area for failure in group]).buffer(0))
        for group in groups.values()
    ]


def _clip_polygons(polygons: Sequence[Geometries], area: Geometries) -> Geometries:
    """Return the intersection of each polygon with ``area``. Most are inside or outside it."""
    shapely.prepare(area)
    clipped = np.where(shapely.intersects(area, polygons), polygons, shapely.Polygon())
    is_crossing = ~(shapely.is_empty(clipped) | shapely.covers(area, clipped))
    clipped[is_crossing] = shapely.buffer(clipped[is_crossing] & area, 0)
    return clipped


def _convert_areas(grid: ModelGrid, areas_model_px: Geometries) -> Geometries:
    """Convert polygons to the map, with short edges if they will be reprojected."""
    if grid.crs != grid.acquisition.crs:
        areas_model_px = shapely.segmentize(areas_model_px, MAX_SEGMENT_PX)
    return grid.model_to_map(areas_model_px)


def _merge_windows(
    grid: ModelGrid, results: Sequence[BlockResult], imagery: Geometries, search_area: Geometries
) -> list[MapDetection]:
    """Merge the duplicates from overlapping windows, and convert them to map coordinates.

    A merged detection is truncated only if it is at the edge of ``imagery``.
    """
    windows = [window for result in results for window in result.detections_by_window]
    detections = [detection for window in windows for detection in window]
    window_indices = [index for index, window in enumerate(windows) for _ in window]
    boxes = [detection.box_model_px for detection in detections]
    merged = [
        merge_duplicates([detections[i] for i in group], [boxes[i] for i in group])
        for group in group_duplicates(detections, bounds_to_polygons(boxes), window_indices)
    ]
    bounds = np.reshape([box for _, box in merged], (-1, 4))
    margin = (TRUNCATION_MARGIN_PX + FOOTPRINT_PRECISION_PX) * np.array([-1, -1, 1, 1])
    shapely.prepare([imagery, search_area])
    is_complete = shapely.contains(imagery, bounds_to_polygons(bounds + margin)).tolist()
    is_searched = shapely.intersects_xy(search_area, (bounds[:, :2] + bounds[:, 2:]) / 2).tolist()
    boxes_map = shapely.bounds(grid.model_to_map(bounds_to_polygons(bounds))).tolist()
    return [
        MapDetection(
            box_map=tuple(boxes_map[index]),
            score=detection.score,
            label=detection.label,
            is_truncated=not is_complete[index],
            scene_name=detection.scene_name,
            thumbnail_uri=detection.thumbnail_uri,
        )
        for index, (detection, _) in enumerate(merged)
        if is_searched[index]
    ]
