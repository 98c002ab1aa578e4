"""The demo's synthetic GeoTIFF with two power lines, its ground truth and an outdated register."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import rasterio
import shapely
from affine import Affine

from mmgdv.datasets.synthetic import generate_synthetic_scene
from mmgdv.raster.georeference import make_point_transform
from mmgdv.utils.fileio import stage_file
from mmgdv.vector.crs import Points, bounds_to_polygons
from mmgdv.vector.layers import Layer
from mmgdv.vector.writers import write_layers

SIDE_PX, SPAN_PX = 2048, 150
CRS, TRANSFORM = "EPSG:32633", Affine(1, 0, 500_000, 0, -1, 5_300_000)
_POLYLINES_PX = (((90, 260), (1000, 560), (1950, 330)), ((260, 1950), (760, 1250), (1950, 1020)))
# The towers that `compare` should report as missing, moved, new and not covered.
_MISSING_INDEX, _MOVED_INDEX, _NEW_INDICES = 9, 3, [23, 24]
_NOT_COVERED_POSITION_PX = (2100, 294)
_MOVED_OFFSET_PX = (10, 45)


def write_demo_scene(scene_file: Path, truth_file: Path, register_file: Path, seed: int) -> None:
    """Write the scene, the boxes of its towers, and a register that differs from the scene."""
    rng = np.random.default_rng(seed)
    bases_px = np.concatenate([_sample_polyline(np.array(line, float)) for line in _POLYLINES_PX])
    bases_px += rng.normal(0, 2, bases_px.shape)
    _write_register(register_file, bases_px)
    bgr, boxes_px = generate_synthetic_scene(SIDE_PX, np.delete(bases_px, _MISSING_INDEX, 0), rng)
    profile = dict(
        width=SIDE_PX, height=SIDE_PX, count=3, dtype="uint8", tiled=True, compress="deflate"
    )
    with (
        stage_file(scene_file) as staged_file,
        rasterio.open(staged_file, "w", "GTiff", crs=CRS, transform=TRANSFORM, **profile) as raster,
    ):
        raster.write(bgr.transpose(2, 0, 1)[::-1])
    polygons = shapely.transform(bounds_to_polygons(boxes_px), make_point_transform(TRANSFORM))
    write_layers(truth_file, [Layer("boxes", polygons, {}, CRS, "Polygon")])


def _write_register(file: Path, bases_px: Points) -> None:
    """Write the tower bases, with two omitted, one displaced and one added outside the scene."""
    positions_px = np.vstack([bases_px, _NOT_COVERED_POSITION_PX])
    positions_px[_MOVED_INDEX] += _MOVED_OFFSET_PX
    positions_px = np.delete(positions_px, _NEW_INDICES, 0)
    points = shapely.points(make_point_transform(TRANSFORM)(positions_px))
    ids = np.array([f"T{index + 1:02}" for index in range(len(points))], object)
    write_layers(file, [Layer("register", points, dict(id=ids), CRS, "Point")])


def _sample_polyline(vertices: Points) -> Points:
    """Return points about `SPAN_PX` apart along a polyline, including each vertex."""
    segments = (
        np.linspace(start, end, round(np.hypot(*end - start) / SPAN_PX), endpoint=False)
        for start, end in pairwise(vertices)
    )
    return np.concatenate([*segments, vertices[-1:]])
