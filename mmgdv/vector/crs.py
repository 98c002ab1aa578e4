"""Coordinate transformations, and geodesic distances and areas on the WGS 84 ellipsoid."""

from functools import lru_cache
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import Geod, Transformer
from pyproj.exceptions import ProjError

from mmgdv.errors import VectorError

LONLAT = "EPSG:4326"
PIXELS = (
    'ENGCRS["Pixel coordinates",EDATUM["Top left corner of the image"],CS[Cartesian,2],'
    'AXIS["column (X)",east],AXIS["row (Y)",south],LENGTHUNIT["pixel",1]]'
)
"""The CRS of an image without a georeference."""
EARTH = Geod(ellps="WGS84")

Points = NDArray[np.float64]
"""Coordinates of shape (N, 2), with x or the longitude first."""
Geometries = Any
"""A Shapely geometry, or an array of them."""


@lru_cache(64)
def get_transformer(source: str, target: str) -> Transformer:
    return Transformer.from_crs(source, target, always_xy=True)


def transform_points(points: Points, source: str, target: str) -> Points:
    """Transform ``points`` between two CRSs. A point outside their domain becomes infinite."""
    if source == target:
        return points
    return np.column_stack(get_transformer(source, target).transform(*points.T))


def reproject_geometries(geometries: Geometries, source: str, target: str) -> Geometries:
    """Transform the vertices of ``geometries`` between two CRSs.

    In a geographic ``target``, a geometry that crosses the antimeridian stays contiguous, with
    longitudes above 180°.
    """
    if source == target:
        return geometries
    result = np.array(
        shapely.transform(geometries, lambda xy: transform_points(xy, source, target)), object
    )
    if (crs := get_transformer(source, target).target_crs) and crs.is_geographic:
        west, _, east, _ = np.moveaxis(shapely.bounds(result), -1, 0)
        is_wrapped = east - west > 180
        result[is_wrapped] = shapely.transform(
            result[is_wrapped], lambda xy: xy + (xy < (0, -np.inf)) * 360
        )
    return result[()]


def reproject_outline(outline: Geometries, source: str, target: str) -> Geometries:
    """Reproject one large geometry, densified so that its straight edges can become curves."""
    if source == target or outline.is_empty:
        return outline
    extent = np.ptp(np.reshape(outline.bounds, (2, 2)), axis=0).max()
    densified = outline.segmentize(extent / 100 or 1)
    return shapely.make_valid(reproject_geometries(densified, source, target))


def bounds_to_polygons(bounds: Any) -> Geometries:
    """Return a rectangle for each row ``(min_x, min_y, max_x, max_y)`` of ``bounds``."""
    return shapely.box(*np.reshape(bounds, (-1, 4)).T)


def create_local_crs(longitude: float, latitude: float) -> str:
    """Return a north-up transverse Mercator CRS in metres, with unit scale at the point."""
    return f"+proj=tmerc +lon_0={longitude:.9f} +lat_0={latitude:.9f} +datum=WGS84 +type=crs"


def compute_geodesic_distances(first: Points, second: Points) -> NDArray[np.float64]:
    """Return the distance in metres between corresponding longitude-latitude points, shape (N,)."""
    return np.asarray(EARTH.inv(*first.T, *second.T)[2])


def lonlat_to_ecef(lonlat: Points) -> NDArray[np.float64]:
    """Return Earth-centred, Earth-fixed (ECEF) coordinates in metres, shape (N, 3).

    Over a few kilometres, Euclidean distances in this frame equal geodesic distances, so one
    KD-tree serves any region of the Earth.
    """
    geocentric = get_transformer(LONLAT, "EPSG:4978")
    return np.column_stack(geocentric.transform(lonlat[:, 0], lonlat[:, 1], np.zeros(len(lonlat))))


def compute_tangent_basis(lonlat: Points) -> NDArray[np.complex128]:
    """Return (N, 3) ECEF unit vectors at each point: east is the real part, north the imaginary."""
    longitude, latitude = np.radians(lonlat).T
    east = [-np.sin(longitude), np.cos(longitude), np.zeros(len(lonlat))]
    north = [-np.sin(latitude) * east[1], np.sin(latitude) * east[0], np.cos(latitude)]
    return np.column_stack(east) + 1j * np.column_stack(north)


def translate_lonlat(lonlat: Points, offsets_m: NDArray[np.complex128]) -> Points:
    """Translate each point by its offset, whose real part is east and imaginary part north."""
    azimuth = 90 - np.angle(offsets_m, deg=True)
    return np.column_stack(EARTH.fwd(lonlat[:, 0], lonlat[:, 1], azimuth, abs(offsets_m))[:2])


def compute_area_km2(lonlat: Geometries) -> float:
    """Return the total geodesic area of polygons in longitude and latitude."""
    parts = shapely.get_parts(shapely.orient_polygons(lonlat))
    return sum(EARTH.geometry_area_perimeter(part)[0] for part in parts if part.area) / 1e6


def resolve_earth_crs(crs: str | None) -> str | None:
    """Return ``crs`` if it can be transformed to WGS 84, and None otherwise, as for a site grid."""
    try:
        return crs if crs and get_transformer(crs, LONLAT) else None
    except ProjError:
        return None


def parse_crs_option(value: str) -> str:
    """Return the CRS that the option ``--crs`` names. A bare number is an EPSG code."""
    if crs := resolve_earth_crs(f"EPSG:{value}" if value.isdigit() else value):
        return crs
    raise VectorError(f"--crs {value} is not a known CRS. Pass a code such as EPSG:32633.")
