"""The mapping between raster pixels and map coordinates."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from affine import Affine
from rasterio.transform import GCPTransformer, RPCTransformer

from mmgdv.errors import RasterError
from mmgdv.raster.files import RasterFile
from mmgdv.raster.io import Dataset
from mmgdv.raster.sidecars import describe_missing_georeference, read_sidecar_crs
from mmgdv.vector.crs import (
    LONLAT,
    PIXELS,
    Points,
    create_local_crs,
    resolve_earth_crs,
    transform_points,
)

PointTransform = Callable[[Points], Points]

_MAX_CONDITION_NUMBER = 100  # of the quadratic fit to control points; a regular grid gives about 5
# The center and the four corners, as fractions of the raster's size
_PROBE_POINTS = np.array([(0.5, 0.5), (0, 0), (1, 0), (0, 1), (1, 1)])
# The allowed deviation of the normalized Jacobian: 3% in pixel size, and 0.1 rad in direction
_NORTH_UP_TOLERANCE = np.array([(0.03, 0.1), (0.1, 0.03)])


def make_point_transform(transform: Affine) -> PointTransform:
    """Return a function that applies ``transform`` to (N, 2) points."""
    return lambda points: np.column_stack(transform @ tuple(points.T))


@dataclass(frozen=True)
class Georeference:
    """Converts (N, 2) points between a file's raster pixels and map coordinates in ``crs``.

    Raster pixels are (column, row), measured from the top left corner of the first pixel.

    Attributes:
        crs: The map CRS, or `PIXELS` if the file has no georeference.
        size_raster_px: The raster's (width, height).
        transform: The affine form of ``raster_to_map``, or None for ground control points (GCPs)
            and rational polynomial coefficients (RPCs).
        notes: Messages for the user that explain a missing georeference.
    """

    file: RasterFile
    crs: str
    size_raster_px: tuple[int, int]
    raster_to_map: PointTransform
    map_to_raster: PointTransform
    transform: Affine | None
    notes: tuple[str, ...] = ()

    @cached_property
    def local_crs(self) -> str:
        """A north-up CRS in ground metres, centered on the raster."""
        center_map = self.raster_to_map(_PROBE_POINTS[:1] * self.size_raster_px)
        center_lonlat = transform_points(center_map, self.crs, LONLAT)[0]
        if not (abs(center_lonlat) <= (360, 90)).all():
            raise self.make_crs_error()
        return create_local_crs(*center_lonlat)

    def raster_to_local(self, points_raster_px: Points) -> Points:
        return transform_points(self.raster_to_map(points_raster_px), self.crs, self.local_crs)

    @cached_property
    def _jacobians_m(self) -> Points:
        """The (east, north) metres per (column, row) step at each probe point, shape (5, 2, 2)."""
        probes_raster_px = _PROBE_POINTS * self.size_raster_px
        probes_m, *shifted_m = (
            self.raster_to_local(probes_raster_px + step) for step in ((0, 0), (1, 0), (0, 1))
        )
        with np.errstate(invalid="ignore"):
            return np.stack(shifted_m, 1) - probes_m[:, None]

    @property
    def pixel_size_m(self) -> Points:
        """The ground (width, height) of the pixel at the raster's center."""
        size_m = np.hypot(*self._jacobians_m[0].T)
        if not (size_m > 0).all():
            raise self.make_crs_error()
        return size_m

    @property
    def gsd_m(self) -> float:
        """The ground sample distance (GSD): the geometric mean of `pixel_size_m`."""
        return math.sqrt(self.pixel_size_m.prod())

    @property
    def is_north_up(self) -> bool:
        """Whether north is up and the pixel size is uniform, within `_NORTH_UP_TOLERANCE`."""
        if self.transform is None or self.transform.b or self.transform.d:
            return False
        normalized = self._jacobians_m / self.pixel_size_m[:, None]
        return bool((abs(normalized - np.diag([1, -1])) <= _NORTH_UP_TOLERANCE).all())

    def make_crs_error(self) -> RasterError:
        return RasterError(
            f"The coordinates of {self.file} are out of range for its CRS, or span too large an "
            "area. Pass the correct CRS with --crs, or split the raster."
        )


def read_georeference(file: RasterFile, dataset: Dataset, crs: str | None) -> Georeference:
    """Read the affine transform, else the GCPs, else the RPCs, else fall back to `PIXELS`.

    ``crs`` overrides the CRS of the transform or of the GCPs.
    """
    size, (gcps, gcp_crs) = (dataset.width, dataset.height), dataset.gcps
    transform = dataset.transform
    has_transform = not (transform.is_identity or transform.is_degenerate)
    if has_transform and (map_crs := crs or _crs_to_wkt(dataset.crs) or read_sidecar_crs(file)):
        return Georeference(file, map_crs, size, *_wrap_affine(transform), transform)
    if gcps and (map_crs := crs or _crs_to_wkt(gcp_crs) or read_sidecar_crs(file)):
        if np.linalg.matrix_rank([(gcp.col, gcp.row, 1) for gcp in gcps]) < 3:
            raise RasterError(
                f"{file} needs at least three ground control points that are not collinear; it "
                f"has {len(gcps)} on one line. Add a control point away from that line."
            )
        transformer = GCPTransformer(gcps, tps=_should_use_spline(gcps, size))
        return Georeference(file, map_crs, size, *_wrap_gdal_transformer(transformer), None)
    if dataset.rpcs:  # Without an elevation model, all terrain is assumed to be at the mean height.
        transformer = RPCTransformer(dataset.rpcs, rpc_height=dataset.rpcs.height_off)
        return Georeference(file, LONLAT, size, *_wrap_gdal_transformer(transformer), None)
    identity, note = Affine.identity(), describe_missing_georeference(file, has_transform)
    return Georeference(file, PIXELS, size, *_wrap_affine(identity), identity, (note,))


def _should_use_spline(gcps: Sequence[Any], size_raster_px: tuple[int, int]) -> bool:
    """Return whether GDAL's quadratic fit to six or more ``gcps`` would be ill-conditioned.

    This happens, for example, when all the points lie in two rows.
    """
    x, y = (np.array([(gcp.col, gcp.row) for gcp in gcps]) / size_raster_px * 2 - 1).T
    design_matrix = np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y])
    return len(gcps) >= 6 and bool(np.linalg.cond(design_matrix) > _MAX_CONDITION_NUMBER)


def _crs_to_wkt(crs: Any) -> str | None:
    """Return a rasterio CRS as WKT, or None if it is missing or not referenced to the Earth."""
    return resolve_earth_crs(crs.to_wkt(version="WKT2_2019")) if crs else None


def _wrap_affine(transform: Affine) -> tuple[PointTransform, PointTransform]:
    """Return the raster-to-map and the map-to-raster function of ``transform``."""
    return make_point_transform(transform), make_point_transform(~transform)


def _wrap_gdal_transformer(transformer: Any) -> tuple[PointTransform, PointTransform]:
    """Return the raster-to-map and the map-to-raster function of a GCP or RPC ``transformer``."""
    return (
        lambda pixels: np.column_stack(transformer.xy(pixels[:, 1], pixels[:, 0], offset="ul")),
        lambda points: np.column_stack(transformer.rowcol(*points.T, op=np.positive)[::-1]),
    )
