"""Reassembles SRSPTD tiles into georeferenced scenes, for ``review_gain.py``."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.windows import Window
from scipy.sparse.csgraph import connected_components

from mmgdv.datasets.images import read_image
from mmgdv.raster.georeference import make_point_transform
from mmgdv.vector.layers import Layer
from mmgdv.vector.writers import write_layers

CRS, TILE_PX = "EPSG:32612", 512
_SCENE_SPACING_M, _SEAM_TOLERANCE_PX = 5000, 4


class Tile(NamedTuple):
    """A tile at ``left`` and ``top`` of its scene, with (class, polygon) pairs in scene pixels."""

    file: Path
    left: int
    top: int
    gsd_m: float
    objects: list[tuple[str, Any]]


def read_tiles(data: Path, *splits: str) -> dict[str, list[Tile]]:
    """Return the tiles of each scene. A file name ends in the tile's 1-based row and column."""
    scenes = defaultdict(list)
    for split in splits:
        coco = json.loads((data / f"{split}.json").read_bytes())
        names, tiles = {entry["id"]: entry["name"] for entry in coco["categories"]}, {}
        for image in coco["images"]:
            cell = re.findall(r"(\d\d)x(\d\d)\.\w+$", image["file_name"])[0]
            top, left = (TILE_PX * (int(number) - 1) for number in cell)
            tile = Tile(data / "images" / image["file_name"], left, top, image["gsd_m"], [])
            scenes[image["scene"]].append(tiles.setdefault(image["id"], tile))
        for annotation in coco["annotations"]:
            tile, (x, y, width, height) = tiles[annotation["image_id"]], annotation["bbox"]
            x, y = x + tile.left, y + tile.top
            box = shapely.box(x, y, x + width, y + height)
            tile.objects.append((names[annotation["category_id"]], box))
    return dict(scenes)


def write_scenes(
    scenes: dict[str, list[Tile]],
    directory: Path,
    transform_pixels: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> None:
    """Write ``scenes/NAME.tif``, with nodata for absent tiles, and ``truth.gpkg``.

    The georeference is made up. ``transform_pixels`` is applied to each tile's BGR pixels.
    """
    (directory / "scenes").mkdir(parents=True)
    objects = []
    for index, (name, tiles) in enumerate(scenes.items()):
        west, gsd_m = 450_000 + index * _SCENE_SPACING_M, tiles[0].gsd_m
        transform = Affine(gsd_m, 0, west, 0, -gsd_m, 3_560_000)
        width, height = np.max([(tile.left, tile.top) for tile in tiles], 0) + TILE_PX
        profile = dict(width=width, height=height, count=3, dtype="uint8", nodata=0, crs=CRS)
        options = dict(tiled=True, compress="zstd", zstd_level=1, sparse_ok=True)
        file = directory / "scenes" / f"{name}.tif"
        with rasterio.open(file, "w", transform=transform, **profile, **options) as raster:
            for tile in tiles:
                rgb = transform_pixels(read_image(tile.file))[..., ::-1].clip(1)
                window = Window(tile.left, tile.top, rgb.shape[1], rgb.shape[0])
                raster.write(rgb.transpose(2, 0, 1), window=window)
        to_map = make_point_transform(transform)
        objects += [(name, shapely.transform(box, to_map)) for name, box in _join_objects(tiles)]
    names, boxes = np.array(objects, object).T
    write_layers(
        directory / "truth.gpkg", [Layer("boxes", boxes, {"class": names}, CRS, "Polygon")]
    )


def _join_objects(tiles: list[Tile]) -> list[tuple[str, Any]]:
    """Return a scene's objects, with one box for an object that is labelled in adjacent tiles."""
    rows = [(index, *item) for index, tile in enumerate(tiles) for item in tile.objects]
    indices, names, boxes = np.array(rows, object).T
    is_same = (indices[:, None] != indices) & (names[:, None] == names)
    is_same &= shapely.dwithin(boxes[:, None], boxes, _SEAM_TOLERANCE_PX)
    count, groups = connected_components(is_same)
    return [
        (names[groups == group][0], shapely.union_all(boxes[groups == group]).envelope)
        for group in range(count)
    ]
