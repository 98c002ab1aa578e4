"""Buffering of lines, points and polygons by a distance on the ground, anywhere on Earth."""

import math

import numpy as np
import shapely

from mmgdv.errors import ConfigError, VectorError
from mmgdv.vector.crs import LONLAT, create_local_crs, reproject_geometries
from mmgdv.vector.layers import Layer

MAX_BUFFER_M = 100_000
_ZONE_WIDTH_DEGREES = 3  # The scale error of a transverse Mercator zone is then below 0.04%.
_SEGMENT_M, _SEGMENT_DEGREES = 1000, 0.01
# It equals `LONLAT`. Reprojecting to it makes a line across the antimeridian contiguous.
_CRS84 = "OGC:CRS84"


def buffer_layer(layer: Layer, buffer_m: float) -> Layer:
    """Return polygons in longitude and latitude that cover all points within ``buffer_m``.

    Each feature is split into narrow zones of longitude, and each part is buffered in its zone's
    projection, so the width is accurate along a line of any length.
    """
    if not 0 < buffer_m <= MAX_BUFFER_M:
        raise ConfigError(f"--buffer must be in (0, {MAX_BUFFER_M:,}] metres; got {buffer_m:g}.")
    crs = layer.resolve_crs(LONLAT)
    bounds = shapely.bounds(reproject_geometries(layer.shapes, crs, _CRS84))
    if not (abs(bounds) <= (360, 90, 360, 90)).all():
        raise VectorError(f"{layer.name} has coordinates outside its CRS. Assign the correct CRS.")
    shapes = reproject_geometries(shapely.segmentize(layer.shapes, _SEGMENT_M), crs, _CRS84)
    shapes = shapely.make_valid(shapely.segmentize(shapes, _SEGMENT_DEGREES))
    tree, polygons = shapely.STRtree(shapes), []
    west, _, east, _ = shapely.total_bounds(shapes) / _ZONE_WIDTH_DEGREES
    for zone_west in np.arange(math.floor(west), math.floor(east) + 1) * _ZONE_WIDTH_DEGREES:
        zone = shapely.box(zone_west, -90, zone_west + _ZONE_WIDTH_DEGREES, 90)
        if len(parts := shapes[tree.query(zone, "intersects")] & zone):
            zone_crs = create_local_crs(zone_west + _ZONE_WIDTH_DEGREES / 2, 0)
            buffered = shapely.buffer(reproject_geometries(parts, LONLAT, zone_crs), buffer_m)
            buffered = shapely.segmentize(shapely.get_parts(buffered), _SEGMENT_M)
            polygons.append(reproject_geometries(buffered, zone_crs, LONLAT))
    shapes = np.concatenate(polygons)
    # A polygon that extends beyond 180° also covers the rasters at -180°.
    wrapped = shapely.transform(
        shapes[shapely.bounds(shapes)[:, 2] > 180], lambda xy: xy - (360, 0)
    )
    return Layer(layer.name, shapely.make_valid(np.concatenate([shapes, wrapped])), {}, LONLAT)
