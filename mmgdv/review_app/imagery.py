"""Rendering of the scenes as map tiles, whose axes are those of the towers' CRS."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from affine import Affine

from mmgdv.errors import RasterError
from mmgdv.raster.acquisitions import read_acquisition
from mmgdv.raster.dataset_pool import MAX_OPEN_DATASETS, DatasetPool, create_reader_threads
from mmgdv.raster.decoding import LandSampler
from mmgdv.raster.model_grid import plan_model_grid
from mmgdv.raster.nodata import MaskedImage
from mmgdv.raster.vrt import validate_if_vrt
from mmgdv.raster.warped_reader import WarpedReader
from mmgdv.review_app.scale import compute_unit_lengths_m
from mmgdv.review_app.scenes import Scene
from mmgdv.vector.crs import PIXELS, transform_points

TILE_PX = 256
MAX_LEVEL = 3  # A coarser tile would decode too much of a raster that has no overviews.
_THREAD_COUNT = 3  # as many as the page has concurrent tile requests
_MAX_SCENES_PER_TILE = 9
_BACKGROUND_VALUE = 24
_JPEG_QUALITY = 92


class TileGrid(NamedTuple):
    """The pixels of level 0, which have the scene's own resolution. Each level doubles their size.

    Attributes:
        origin: The map coordinates of pixel (0, 0).
        step: The change of x for each column, and of y for each row.
        gsd_m: The side of a pixel, or None if it is unknown.
    """

    origin: tuple[float, float]
    step: tuple[float, float]
    gsd_m: float | None


class Imagery:
    """The scenes of one review.

    Attributes:
        executor: The threads on which to call `get_grid` and `render_tile`.
    """

    def __init__(self, scenes: Sequence[Scene], crs: str) -> None:
        self.scenes, self._crs, self._pool = scenes, crs, DatasetPool()
        self._get_scene = lru_cache(MAX_OPEN_DATASETS)(self._open_scene)
        self._index_by_name = {scene.name: index for index, scene in enumerate(scenes)}
        outlines = [
            self._get_scene(index)[0].compute_map_outline(crs)
            if scene.is_extra
            else scene.footprint
            for index, scene in enumerate(scenes)
        ]
        self._tree = shapely.STRtree(outlines)
        self._stack = ExitStack()
        self._stack.callback(self._pool.close)
        self.executor = self._stack.enter_context(create_reader_threads(_THREAD_COUNT))

    def close(self) -> None:
        self._stack.close()

    def find_scene(self, name: str | None, x: float, y: float) -> int | None:
        """Return the index of the scene ``name``, or else of the one that is nearest to a point."""
        if name in self._index_by_name:
            return self._index_by_name[name]
        if self._crs == PIXELS and len(self.scenes) > 1:  # Each image has its own coordinates.
            return None
        return int(self._tree.nearest(shapely.Point(x, y)) or 0)

    def get_grid(self, scene_index: int) -> TileGrid:
        return self._get_scene(scene_index)[1]

    def render_tile(self, scene_index: int, level: int, column: int, row: int) -> bytes:
        """Return a JPEG of one scene, in which other scenes fill the pixels that it lacks."""
        grid = self.get_grid(scene_index)
        transform = (
            Affine.translation(*grid.origin)
            @ Affine.scale(*np.multiply(grid.step, 2**level))
            @ Affine.translation(column * TILE_PX, row * TILE_PX)
        )
        rgb, valid_mask = self._read_tile(scene_index, transform)
        if valid_mask is not None:
            is_empty = valid_mask == 0
            rgb[is_empty] = _BACKGROUND_VALUE
            area = shapely.box(*transform @ (0, 0), *transform @ (TILE_PX, TILE_PX))
            others = [] if self._crs == PIXELS else self._tree.query(area, "intersects").tolist()
            for index in [index for index in others if index != scene_index][:_MAX_SCENES_PER_TILE]:
                with suppress(RasterError):  # It is reported with the candidates of that scene.
                    other_rgb, other_mask = self._read_tile(index, transform)
                    is_filled = is_empty & (True if other_mask is None else other_mask > 0)
                    rgb[is_filled], is_empty[is_filled] = other_rgb[is_filled], False
        quality = (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY)
        return cv2.imencode(".jpg", rgb[..., ::-1], quality)[1].tobytes()

    def _read_tile(self, scene_index: int, transform: Affine) -> MaskedImage:
        reader = replace(self._get_scene(scene_index)[0], crs=self._crs, transform=transform)
        return reader.read_window(0, 0, TILE_PX)

    def _open_scene(self, index: int) -> tuple[WarpedReader, TileGrid]:
        name, file, record, _, _ = self.scenes[index]
        acquisition = read_acquisition(name, validate_if_vrt(file), record.read_options.crs)
        if (acquisition.crs == PIXELS) != (self._crs == PIXELS):
            raise RasterError(
                f"{file} does not belong to these towers: only one of the two is georeferenced. "
                "Pass the searched rasters with --scenes."
            )
        # Any resolution is valid, because each tile replaces the reader's transform.
        options = replace(record.read_options, gsd_m=1.0, max_gsd_m=math.inf)
        decoding = options.resolve_decoding(LandSampler(acquisition.mosaic, self._pool))
        reader = WarpedReader.from_grid(plan_model_grid(acquisition, options), decoding, self._pool)
        return reader, _plan_tile_grid(reader, self._crs)


def _plan_tile_grid(reader: WarpedReader, crs: str) -> TileGrid:
    """Return a grid of square pixels, which are the raster's own if it is north up in ``crs``."""
    gsd_m, georeference = reader.source_gsd_m, reader.georeference
    if crs == PIXELS:
        return TileGrid((0, 0), (1, 1), gsd_m)
    points_raster_px = np.array([(0, 0), np.divide(georeference.size_raster_px, 2)])
    points = transform_points(georeference.raster_to_map(points_raster_px), georeference.crs, crs)
    width, height = (georeference.gsd_m / compute_unit_lengths_m(points, crs)[1]).tolist()
    return TileGrid(tuple(points[0].tolist()), (width, -height), gsd_m)
