"""The region of a raster that can contain imagery, and sample patches within it."""

from itertools import count
from typing import Any

import numpy as np
import shapely
from defusedxml import ElementTree
from numpy.typing import NDArray

from mmgdv.raster.io import Dataset
from mmgdv.raster.land_mask import PATCH_PX

Extent = Any
"""A Shapely polygon or multipolygon in raster pixels."""


def get_extent(dataset: Dataset) -> Extent:
    """Return the raster's rectangle or, for a VRT, which may be sparse, its sources' union."""
    full_extent = shapely.box(0, 0, dataset.width, dataset.height)
    sources = dataset.tags(1, ns="vrt_sources").values() if dataset.driver == "VRT" else ()
    rects = [ElementTree.fromstring(source).find("DstRect") for source in sources]
    if not rects or None in rects:
        return full_extent
    keys = ("xOff", "yOff", "xSize", "ySize")
    x, y, width, height = np.array([[rect.get(key) for key in keys] for rect in rects], float).T
    return shapely.union_all(shapely.box(x, y, x + width, y + height)) & full_extent


def plan_patches(extent: Extent, max_count: int) -> NDArray[np.int64]:
    """Return the (N, 2) top left corners of up to about ``max_count`` patches, in row-major order.

    The grid starts at the top left corner of each polygon of ``extent``, and its step is a power
    of two. Extending the raster to the right or downwards therefore moves no patch.
    """
    step = _choose_step(extent, max_count)
    corners_by_polygon = [np.empty((0, 2), np.int64)]
    for polygon in shapely.get_parts(extent):
        if polygon.area:
            left, top, right, bottom = map(int, polygon.bounds)
            x, y = np.meshgrid(np.arange(left, right, step), np.arange(top, bottom, step))
            shapely.prepare(polygon)
            is_inside = shapely.contains_xy(polygon, x + 0.5, y + 0.5)
            corners_by_polygon.append(np.column_stack([x[is_inside], y[is_inside]]))
    corners = np.concatenate(corners_by_polygon)
    return corners[np.lexsort(corners.T)]


def plan_aoi_patches(area: Extent, max_count: int) -> NDArray[np.int64]:
    """Return patches as `plan_patches` does, or on the outline if its grid could miss ``area``."""
    mean_width = 2 * area.area / (area.length or 1)
    if mean_width >= _choose_step(area, max_count):
        return plan_patches(area, max_count)
    outline = shapely.get_coordinates(area.segmentize(max(PATCH_PX, area.length / max_count)))
    centers = outline[:: 1 + len(outline) // max_count].astype(np.int64)
    return centers[np.lexsort(centers.T)] - PATCH_PX // 2


def _choose_step(extent: Extent, max_count: int) -> int:
    steps = (PATCH_PX << power for power in count())
    return next(step for step in steps if extent.area <= max_count * step**2)
