"""Selection of the windows of one scene that become training tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from itertools import compress, islice

import numpy as np
import shapely

from mmgdv.datasets.chipping.labels import is_label
from mmgdv.datasets.chipping.review import Role
from mmgdv.datasets.labels import Box, Xyxy
from mmgdv.raster.dataset_pool import create_reader_threads
from mmgdv.raster.warped_reader import WarpedReader
from mmgdv.raster.windows import ModelWindow, plan_window_grid
from mmgdv.vector.crs import LONLAT, PIXELS, Geometries, bounds_to_polygons, reproject_geometries
from mmgdv.vector.layers import Layer

# A box with less of its object inside the tile is marked `iscrowd`, so that evaluation ignores it.
_MIN_VISIBLE_FRACTION = 0.4
_MIN_IMAGERY_FRACTION = 0.25  # of a background tile
_CANDIDATES_PER_BACKGROUND_TILE = 20


class TileKind(IntEnum):
    """Why a tile is selected. If tiles of two splits overlap, the lower value is kept."""

    GRID = 0  # a grid window that intersects an object or a hard negative
    OBJECT = 1  # an additional window around an object that the grid truncates
    BACKGROUND = 2  # a grid window without objects


@dataclass
class Tile:
    """A planned training tile. `assign_splits` sets ``group`` and ``split``.

    Attributes:
        scene: The name of the raster.
        window: The tile's position, in model pixels.
        boxes: The objects, in pixels from the tile's top left corner.
        hard_negatives: The rejected detections, in the same frame.
        footprint_lonlat: The tile's polygon in degrees, or in raster pixels without a georeference.
        group: The name that the tile shares with all tiles that must be in the same split.
    """

    scene: str
    window: ModelWindow
    boxes: list[Box]
    hard_negatives: list[Xyxy]
    footprint_lonlat: Geometries
    kind: TileKind
    group: str = ""
    split: str = "train"

    @property
    def has_object(self) -> bool:
        return not all(box.crowd for box in self.boxes)


def plan_tiles(
    scene: str,
    reader: WarpedReader,
    search_area: Geometries,
    objects: Layer,
    side_px: int,
    background_fraction: float,
    rng: np.random.Generator,
) -> list[Tile]:
    """Return a scene's tiles of each `TileKind`.

    Args:
        scene: The name of the raster.
        reader: Defines the model pixel frame of ``search_area``, ``objects`` and ``side_px``.
        search_area: The region to cover.
        objects: The result of `project_objects`.
        side_px: The side of a tile.
        background_fraction: The target fraction of tiles without objects.
        rng: Draws the offsets of object tiles and the order of background candidates.
    """
    tree = shapely.STRtree(objects.shapes[is_label(objects)])
    grid = plan_window_grid(reader, search_area, side_px)
    occupied_indices = set(tree.query(_windows_to_polygons(grid), "intersects")[0].tolist())
    grid_windows = [grid[index] for index in sorted(occupied_indices)]
    object_windows = _plan_object_windows(tree, grid_windows, reader.size_model_px, side_px, rng)

    foreground_count = len(grid_windows) + len(object_windows)
    background_count = round(foreground_count * background_fraction / (1 - background_fraction))
    candidate_count = len(grid_windows) + _CANDIDATES_PER_BACKGROUND_TILE * background_count
    indices = rng.permutation(len(grid))[:candidate_count].tolist()
    candidates = [grid[index] for index in indices if index not in occupied_indices]
    with create_reader_threads() as threads:
        has_imagery = threads.map(partial(_has_enough_imagery, reader, search_area), candidates)
        background_windows = list(islice(compress(candidates, has_imagery), background_count))

    windows_by_kind = zip(TileKind, (grid_windows, object_windows, background_windows), strict=True)
    selected = [(kind, window) for kind, windows in windows_by_kind for window in windows]
    footprints = reader.model_to_map(_windows_to_polygons([window for _, window in selected]))
    if reader.crs != PIXELS:
        footprints = reproject_geometries(footprints, reader.crs, LONLAT)
    full_tree = shapely.STRtree(objects.shapes)
    return [
        Tile(scene, window, *_crop_boxes(window, objects, full_tree), footprint, kind)
        for (kind, window), footprint in zip(selected, footprints, strict=True)
    ]


def _plan_object_windows(
    tree: shapely.STRtree,
    grid_windows: list[ModelWindow],
    scene_size: tuple[int, int],
    side_px: int,
    rng: np.random.Generator,
) -> list[ModelWindow]:
    """Return a randomly offset window around each object in ``tree`` that no window contains."""
    contained_indices = set(tree.query(_windows_to_polygons(grid_windows), "contains")[1].tolist())
    max_corner = np.subtract(scene_size, side_px).clip(min=0)
    windows = []
    for index, bounds in enumerate(shapely.bounds(tree.geometries)):
        free_px = side_px - (bounds[2:] - bounds[:2])
        if index not in contained_indices and free_px.min() >= 0:
            corner = (bounds[:2] - rng.uniform(0.2, 0.8, 2) * free_px).clip(0, max_corner)
            if (window := ModelWindow.from_corner(corner, side_px)) not in windows:
                windows.append(window)
                polygon = shapely.box(*window.bounds)
                contained_indices.update(tree.query(polygon, "contains").tolist())
    return windows


def _windows_to_polygons(windows: Sequence[ModelWindow]) -> Geometries:
    return bounds_to_polygons([window.bounds for window in windows])


def _has_enough_imagery(reader: WarpedReader, search_area: Geometries, window: ModelWindow) -> bool:
    min_area = _MIN_IMAGERY_FRACTION * window.width * window.height
    if (search_area & shapely.box(*window.bounds)).area < min_area:
        return False
    valid_mask = reader.read_window(window.left, window.top, window.width).valid_mask
    return valid_mask is None or int(np.count_nonzero(valid_mask)) >= min_area


def _crop_boxes(
    window: ModelWindow, objects: Layer, tree: shapely.STRtree
) -> tuple[list[Box], list[Xyxy]]:
    """Return the boxes and hard negatives in ``window``, clipped and relative to its corner."""
    boxes, hard_negatives = [], []
    for index in sorted(tree.query(shapely.box(*window.bounds), "intersects")):
        polygon, role = objects.shapes[index], objects.fields["role"][index]
        xyxy = (polygon.bounds - np.tile(window.bounds[:2], 2)).clip(0, window.size * 2).round(2)
        if (size := xyxy[2:] - xyxy[:2]).min() < 1:
            continue
        is_truncated = size.prod() < _MIN_VISIBLE_FRACTION * polygon.area
        if role != Role.HARD_NEGATIVE:
            is_crowd = bool(is_truncated or role == Role.IGNORED)
            boxes.append(Box(objects.fields["class"][index], tuple(xyxy.tolist()), crowd=is_crowd))
        elif not is_truncated:
            hard_negatives.append(tuple(xyxy.tolist()))
    return boxes, hard_negatives
