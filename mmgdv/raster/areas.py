"""Areas of interest (AOIs), and the part of a raster that is searched."""

from dataclasses import replace

import numpy as np
import shapely

from mmgdv.errors import ConfigError, RasterError, VectorError
from mmgdv.raster.acquisitions import Acquisition
from mmgdv.raster.corridors import buffer_layer
from mmgdv.raster.files import get_superseded_area
from mmgdv.raster.model_grid import MAX_SEGMENT_PX, ModelGrid
from mmgdv.utils.fileio import StrPath
from mmgdv.vector.crs import LONLAT, PIXELS, Geometries, transform_points
from mmgdv.vector.layers import Layer
from mmgdv.vector.readers import read_layer

MAX_SEARCH_AREA_PX = 4e12
_MAX_UNCROPPED_SIDE_PX = 2_000_000
_CROP_ALIGNMENT_PX = 4096  # a multiple of the usual tile sizes and overview factors


def read_aoi(source: StrPath | None, buffer_m: float | None = None) -> Layer | None:
    """Read the polygons of ``--aoi``, if it is provided, and repair the invalid ones.

    With ``buffer_m``, return the area within that distance of the lines, points or polygons.
    """
    if source is None:
        if buffer_m is not None:
            raise ConfigError("--buffer requires --aoi, a layer of lines, points or polygons.")
        return None
    default_layers = ["footprint"] if buffer_m is None else ["lines", "LineString", "towers"]
    aoi = read_layer(source, "aoi", *default_layers)
    aoi = replace(aoi, shapes=shapely.make_valid(aoi.shapes))
    if not len(aoi.shapes):
        raise VectorError(f"{source} has no features, so it is not an area of interest.")
    if buffer_m is not None:
        return buffer_layer(aoi, buffer_m)
    if (polygon_count := np.count_nonzero(shapely.area(aoi.shapes))) < len(aoi.shapes):
        raise VectorError(
            f"{source} must contain only polygons to be an area of interest; got "
            f"{polygon_count:,} among {len(aoi.shapes):,} features. For lines and points, pass the "
            "distance to search on each side, as in --buffer 100."
        )
    return aoi


def crop_to_aoi(acquisition: Acquisition, aoi: Layer | None) -> Acquisition:
    """Crop a continental raster, so that its resolution and its north are measured at ``aoi``."""
    size = acquisition.mosaic.size_px
    is_affine = acquisition.transform is not None and acquisition.crs != PIXELS
    if aoi is None or not is_affine or max(size) <= _MAX_UNCROPPED_SIDE_PX:
        return acquisition
    segment_length = np.hypot(*np.ptp(shapely.total_bounds(aoi.shapes).reshape(2, 2), axis=0)) / 500
    points = shapely.get_coordinates(shapely.segmentize(aoi.shapes, segment_length))
    points = transform_points(points, aoi.resolve_crs(acquisition.crs), acquisition.crs)
    points = acquisition.georeference.map_to_raster(points[np.isfinite(points).all(1)])
    if not len(points):
        return acquisition
    cells = points.clip(0, size) // _CROP_ALIGNMENT_PX
    bounds = np.r_[cells.min(0) - 1, cells.max(0) + 2] * _CROP_ALIGNMENT_PX
    return acquisition.crop(tuple(bounds.clip(0, size * 2).astype(int).tolist()))


def compute_search_area(grid: ModelGrid, aoi: Layer | None) -> Geometries:
    """Return the acquisition's extent within ``aoi``, in model pixels.

    It excludes the area in which a catalog has a newer or clearer acquisition.
    """
    area, acquisition = grid.extent_model_px.buffer(0), grid.acquisition
    if aoi is not None:
        area &= _project_polygons(aoi, grid)
    superseded = [get_superseded_area(header.file) for header, _ in acquisition.mosaic.parts]
    if superseded := list(filter(None, superseded)):
        area -= _project_polygons(Layer("superseded", np.array(superseded), {}, LONLAT), grid)
    if area.area > MAX_SEARCH_AREA_PX:
        raise RasterError(
            f"The area to search in {acquisition.file} has {area.area:,.0f} pixels, over the limit "
            f"of {MAX_SEARCH_AREA_PX:,.0f}. Restrict it with --aoi."
        )
    return area.buffer(0)


def compute_padded_outline(layer: Layer, grid: ModelGrid) -> Geometries:
    """Return the outline of ``grid`` with a 5% margin, in the CRS of ``layer``."""
    outline_map = grid.compute_map_outline(layer.resolve_crs(grid.crs))
    if not np.isfinite(outline_map.bounds).all():  # The raster is outside the domain of the CRS.
        return shapely.box(0, 0, 1e-9, 1e-9)
    padded = outline_map.buffer(np.sqrt(outline_map.area) / 20)
    if padded.bounds[0] < 180 < padded.bounds[2] < 360:  # It crosses the antimeridian.
        padded |= shapely.transform(padded, lambda xy: xy - (360, 0))
    shapely.prepare(padded)
    return padded


def _project_polygons(layer: Layer, grid: ModelGrid) -> Geometries:
    """Return the union of the polygons of ``layer`` on and near ``grid``, in model pixels."""
    outline_map = compute_padded_outline(layer, grid)
    polygons = layer.shapes[shapely.intersects(outline_map, layer.shapes)]
    is_crossing = ~shapely.contains(outline_map, polygons)
    polygons[is_crossing] &= outline_map
    # Reprojection bends straight edges, so they need intermediate vertices.
    segment_count = max(200, np.sqrt(np.prod(grid.size_model_px, dtype=float)) / MAX_SEGMENT_PX)
    union = shapely.union_all(polygons).segmentize(np.sqrt(outline_map.area) / segment_count)
    return shapely.make_valid(grid.map_to_model(union, layer.resolve_crs(grid.crs)))
