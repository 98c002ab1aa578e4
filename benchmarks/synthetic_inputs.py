"""Synthetic scenes and power grids of any size."""

from pathlib import Path

import numpy as np
import openpyxl
import rasterio
import shapely
from rasterio.windows import Window

from mmgdv.datasets.synthetic import generate_synthetic_scene
from mmgdv.datasets.synthetic_scene import CRS, TRANSFORM
from mmgdv.raster.georeference import make_point_transform
from mmgdv.vector.crs import LONLAT, bounds_to_polygons, transform_points
from mmgdv.vector.layers import Layer
from mmgdv.vector.writers import write_layers

_PATCH_PX, _PATCH_COUNT = 768, 6


def write_scene(scene: Path, label_file: Path, side: int, seed: int) -> None:
    """Write a tiled GeoTIFF that repeats a few patches of two towers, and a layer of its boxes."""
    rng, scene_boxes = np.random.default_rng(seed), []
    patches = [
        generate_synthetic_scene(_PATCH_PX, rng.uniform(60, _PATCH_PX - 60, (2, 2)), rng)
        for _ in range(_PATCH_COUNT)
    ]
    layout = dict(width=side, height=side, count=3, dtype="uint8", tiled=True, compress="deflate")
    with rasterio.open(scene, "w", "GTiff", crs=CRS, transform=TRANSFORM, **layout) as raster:
        for top in range(0, side, _PATCH_PX):
            for left in range(0, side, _PATCH_PX):
                bgr, boxes = patches[rng.integers(_PATCH_COUNT)]
                part = bgr[: side - top, : side - left, ::-1].transpose(2, 0, 1)
                raster.write(part, window=Window(left, top, *part.shape[:0:-1]))
                scene_boxes += [np.add(box, (left, top) * 2) for box in boxes]
    shapes = shapely.transform(
        bounds_to_polygons([b for b in scene_boxes if max(b) < side]),
        make_point_transform(TRANSFORM),
    )
    write_layers(label_file, [Layer("boxes", shapes, {}, CRS, "Polygon")])


def write_grid(towers: Path, register: Path, tower_count: int, seed: int) -> None:
    """Write lines of 100 towers, and a register with 8 m of Gaussian position noise."""
    rng, shape = np.random.default_rng(seed), (tower_count // 100, 100)
    bends = rng.normal(0, 0.4, shape) * (rng.random(shape) < 0.15)
    headings = rng.uniform(0, 2 * np.pi, (shape[0], 1)) + bends.cumsum(1)
    steps = rng.normal(350, 40, shape) * np.exp(1j * headings)
    starts = rng.uniform(0, 15_000 * shape[0] ** 0.5, (shape[0], 1, 2)) @ (1, 1j)
    xy = (starts + steps.cumsum(1)).ravel().view(float).reshape(-1, 2) + TRANSFORM @ (0, 0)
    write_layers(towers, [Layer("towers", shapely.points(xy), {}, CRS, "Point")])
    write_workbook(register, transform_points(xy + rng.normal(0, 8, xy.shape), CRS, LONLAT))


def write_workbook(file: Path, lonlat: np.ndarray) -> None:
    workbook = openpyxl.Workbook(write_only=True)
    worksheet = workbook.create_sheet()
    for row in [("id", "longitude", "latitude"), *((n, *xy) for n, xy in enumerate(lonlat))]:
        worksheet.append(row)
    workbook.save(file)
