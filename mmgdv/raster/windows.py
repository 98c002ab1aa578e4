"""Windows in model pixels, and the grid of windows that covers a raster."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple, Self

import numpy as np
import shapely

from mmgdv.raster.model_grid import ModelGrid
from mmgdv.utils.image import STRIDE_PX
from mmgdv.vector.crs import Geometries, Points


class ModelWindow(NamedTuple):
    """A rectangular region of a `ModelGrid`, in model pixels."""

    left: int
    top: int
    width: int
    height: int

    @classmethod
    def from_corner(cls, corner: Points, side: int) -> Self:
        """Create a square whose top left corner is ``corner`` (x, y), rounded to whole pixels."""
        return cls(round(corner[0]), round(corner[1]), side, side)

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def bounds(self) -> Points:
        """The array (left, top, right, bottom)."""
        return np.array(
            [self.left, self.top, self.left + self.width, self.top + self.height], float
        )


def get_window_step(side_px: int, overlap_px: int) -> int:
    """Return the distance between windows that overlap by at least ``overlap_px``.

    It is a multiple of the network's stride, because an object's score depends on its offset
    within a stride.
    """
    return max(STRIDE_PX, (side_px - overlap_px) // STRIDE_PX * STRIDE_PX)


def count_windows(length_px: int, side_px: int, overlap_px: int) -> int:
    """Return the number of windows in a row or a column of ``length_px``."""
    return -(-max(1, length_px - overlap_px) // get_window_step(side_px, overlap_px))


def plan_window_grid(grid: ModelGrid, search_area: Geometries, side_px: int) -> list[ModelWindow]:
    """Return the windows of `split_area`, without any overlap."""
    return list(split_area(grid, search_area, (side_px, side_px), 0))


def split_area(
    grid: ModelGrid, search_area: Geometries, size_px: tuple[int, int], overlap_px: int
) -> dict[ModelWindow, Geometries | None]:
    """Return the windows of a regular grid that overlap ``search_area``, in reading order.

    The windows are sorted by raster row, so that GDAL's block cache is also effective for rotated
    rasters. Each is mapped to its part of ``search_area``, or to None if it lies wholly inside.

    Args:
        grid: Defines the model pixel frame, to which all other arguments refer.
        search_area: The polygons to cover.
        size_px: The width and height of each window.
        overlap_px: The minimum overlap of adjacent windows.
    """
    steps_px = [get_window_step(side_px, overlap_px) for side_px in size_px]
    lefts, tops = (
        range(0, count_windows(length_px, side_px, overlap_px) * step_px, step_px)
        for length_px, side_px, step_px in zip(grid.size_model_px, size_px, steps_px, strict=True)
    )
    areas = dict(_clip_to_windows(search_area, lefts, tops, size_px))
    if not (windows := list(areas)):
        return {}
    corners = np.array(windows)[:, :2]
    raster_rows = grid.model_to_raster(corners + np.divide(size_px, 2))[:, 1].round(2)
    order = np.lexsort((*corners.T, raster_rows)).tolist()
    return {windows[index]: areas[windows[index]] for index in order}


def _clip_to_windows(
    area: Geometries, lefts: range, tops: range, size_px: tuple[int, int]
) -> Iterator[tuple[ModelWindow, Geometries | None]]:
    """Halve a rectangle of windows recursively, so that the time follows the size of ``area``."""
    box = shapely.box(lefts[0], tops[0], lefts[-1] + size_px[0], tops[-1] + size_px[1])
    area &= box
    if not area.area:
        return
    if box.area - area.area < 1:
        for top, left in product(tops, lefts):
            yield ModelWindow(left, top, *size_px), None
    elif len(lefts) == len(tops) == 1:
        yield ModelWindow(lefts[0], tops[0], *size_px), area
    elif len(lefts) > len(tops):
        for half in lefts[: len(lefts) // 2], lefts[len(lefts) // 2 :]:
            yield from _clip_to_windows(area, half, tops, size_px)
    else:
        for half in tops[: len(tops) // 2], tops[len(tops) // 2 :]:
            yield from _clip_to_windows(area, lefts, half, size_px)
