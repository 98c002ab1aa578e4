"""The pixel grid in which a model sees an acquisition: north up, at the model's resolution.

There are three coordinate frames. *Raster pixels* index the file, or the mosaic of several files.
*Map coordinates* are in a CRS. *Model pixels* index the grid.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from affine import Affine

from mmgdv.raster.acquisitions import Acquisition
from mmgdv.raster.georeference import Georeference, make_point_transform
from mmgdv.raster.read_options import GSD_TOLERANCE, ReadOptions
from mmgdv.vector.crs import PIXELS, Geometries, Points, reproject_outline, transform_points

MAX_SEGMENT_PX = 2000
"""Edges are divided into segments of this length before they are reprojected, which bends them."""
_MAX_LOCAL_CRS_WIDTH_M = 5e6  # The scale error is 8% at the edges.


@dataclass
class ModelGrid:
    """The model pixels of one acquisition. Create it with `plan_model_grid`.

    Attributes:
        crs: The raster's CRS if the raster is north up, and otherwise a local CRS in metres.
        transform: The affine transform from model pixels to map coordinates in ``crs``.
        size_model_px: The (width, height) of the grid.
        source_gsd_m: The raster's own resolution in metres per pixel, or None if it is unknown.
        notes: Messages for the user that describe how the raster is read.
    """

    acquisition: Acquisition
    crs: str
    transform: Affine
    size_model_px: tuple[int, int]
    source_gsd_m: float | None
    notes: tuple[str, ...]

    @property
    def georeference(self) -> Georeference:
        return self.acquisition.georeference

    @cached_property
    def extent_model_px(self) -> Geometries:
        """The region in which the acquisition can contain imagery."""
        return self.raster_to_model(self.acquisition.mosaic.extent)

    def model_to_map(self, shapes_model_px: Geometries) -> Geometries:
        """Convert geometries to map coordinates in `crs`."""
        return shapely.transform(shapes_model_px, make_point_transform(self.transform))

    def map_to_model(self, shapes_map: Geometries, crs: str) -> Geometries:
        """Convert geometries from map coordinates in ``crs`` to model pixels."""
        to_model = make_point_transform(~self.transform)
        return shapely.transform(
            shapes_map, lambda xy: to_model(transform_points(xy, crs, self.crs))
        )

    def model_to_raster(self, points_model_px: Points) -> Points:
        """Convert (N, 2) points to raster pixels."""
        points_map = make_point_transform(self.transform)(points_model_px)
        raster_crs = self.acquisition.crs
        return self.georeference.map_to_raster(transform_points(points_map, self.crs, raster_crs))

    def raster_to_model(self, shapes_raster_px: Geometries) -> Geometries:
        """Convert geometries from raster pixels to model pixels."""
        georeference = self.georeference
        if self.crs != georeference.crs:
            segment_px = min(MAX_SEGMENT_PX, max(georeference.size_raster_px) / 100)
            shapes_raster_px = shapely.segmentize(shapes_raster_px, segment_px)
        shapes_map = shapely.transform(shapes_raster_px, georeference.raster_to_map)
        # Rounding removes floating-point error, which depends on the first file of a mosaic.
        return shapely.transform(
            self.map_to_model(shapes_map, georeference.crs), lambda xy: xy.round(4)
        )

    def compute_map_outline(self, crs: str) -> Geometries:
        """Return the outline of the grid as a polygon in ``crs``."""
        outline_map = self.model_to_map(shapely.box(0, 0, *self.size_model_px))
        return reproject_outline(outline_map, self.crs, crs)


def plan_model_grid(acquisition: Acquisition, options: ReadOptions) -> ModelGrid:
    """Return the grid of ``acquisition``; raise `RasterError` if its resolution is unsuitable."""
    georeference = acquisition.georeference
    source_gsd_m = _get_source_gsd_m(georeference, options)
    notes = (*acquisition.notes, *options.check_resolution(acquisition.file, source_gsd_m))
    crs, raster_size = georeference.crs, georeference.size_raster_px
    if crs == PIXELS or georeference.is_north_up:
        assert georeference.transform is not None
        scale = options.scale_factor * _compute_resampling_factors(georeference, options)
        transform, size = georeference.transform @ Affine.scale(*1 / scale), raster_size * scale
    else:
        pixel_m = (options.gsd_m or georeference.gsd_m) / options.scale_factor
        outline = shapely.box(0, 0, *raster_size).segmentize(max(raster_size) / 20)
        west, south, east, north = shapely.transform(outline, georeference.raster_to_local).bounds
        if not east - west <= _MAX_LOCAL_CRS_WIDTH_M:
            raise georeference.make_crs_error()
        crs, transform = georeference.local_crs, Affine(pixel_m, 0, west, 0, -pixel_m, north)
        size = np.array([east - west, north - south]) / pixel_m
    if not np.isfinite(size).all():
        raise georeference.make_crs_error()
    return ModelGrid(acquisition, crs, transform, _round_size_up(size.clip(1)), source_gsd_m, notes)


def _round_size_up(size: Points) -> tuple[int, int]:
    """Round (width, height) up to whole pixels, ignoring floating-point error."""
    return tuple(np.ceil(size - 1e-3).astype(int).tolist())


def _get_source_gsd_m(georeference: Georeference, options: ReadOptions) -> float | None:
    return options.image_gsd_m if georeference.crs == PIXELS else georeference.gsd_m


def _compute_resampling_factors(georeference: Georeference, options: ReadOptions) -> Points:
    """Return the (x, y) number of pixels of size ``options.gsd_m`` per raster pixel."""
    if not (options.gsd_m and (source_gsd_m := _get_source_gsd_m(georeference, options))):
        return np.ones(2)
    size_m = np.full(2, source_gsd_m) if georeference.crs == PIXELS else georeference.pixel_size_m
    factors = size_m / options.gsd_m
    return np.where(abs(factors - 1) <= GSD_TOLERANCE, 1, factors)
