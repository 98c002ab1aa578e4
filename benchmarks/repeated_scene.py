"""Repeats a real scene until it has a given number of pixels, with no padding between the copies.

The result keeps the scene's resolution, tiling and compression. If the scene has ground truth in
``<name>.truth.geojson``, that is repeated too.
"""

import argparse
import math
from itertools import product
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import shapely
from rasterio.windows import Window
from scene_scores import get_truth_path

from mmgdv.vector.layers import Layer
from mmgdv.vector.readers import read_layer


def read_scene(scene: Path) -> tuple[np.ndarray, dict[str, object]]:
    """Return the (bands, height, width) pixels, and the options that write a file like it."""
    with rasterio.open(scene) as raster:
        profile = dict(raster.profile)
        if quality := raster.tags(ns="IMAGE_STRUCTURE").get("JPEG_QUALITY"):
            profile["jpeg_quality"] = quality
        return raster.read(), profile


def read_repeated(pixels: np.ndarray, window: Window) -> np.ndarray:
    """Return ``window`` of an endless repetition of ``pixels``."""
    rows, columns = (np.arange(*limits) for limits in window.toranges())
    return pixels.take(rows, 1, mode="wrap").take(columns, 2, mode="wrap")


def write_repeated_scene(scene: Path, out: Path, min_pixel_count: float) -> None:
    pixels, profile = read_scene(scene)
    height, width = pixels.shape[1:]
    row_count = math.ceil(min_pixel_count**0.5 / height)
    column_count = math.ceil(min_pixel_count / (row_count * height * width))
    profile.update(width=column_count * width, height=row_count * height, bigtiff="IF_SAFER")
    with rasterio.open(out, "w", **profile) as raster:
        step = raster.block_shapes[0][0]  # Each block is written whole, and so compressed once.
        for top in range(0, raster.height, step):
            window = Window(0, top, raster.width, min(step, raster.height - top))
            raster.write(read_repeated(pixels, window), window=window)
        corners = product(range(0, raster.width, width), range(0, raster.height, height))
        offsets = [np.subtract(raster.transform @ xy, raster.transform @ (0, 0)) for xy in corners]
        print(f"{out} has {len(offsets)} copies, in {raster.width:,} x {raster.height:,} px.")
    if (truth_file := get_truth_path(scene)).exists():
        truth = read_layer(truth_file)
        write_repeated_truth(get_truth_path(out), truth, offsets, profile["crs"].to_wkt())


def write_repeated_truth(file: Path, truth: Layer, offsets: list[np.ndarray], crs: str) -> None:
    shapes = truth.reproject_shapes(crs)
    copies = np.concatenate([shapely.transform(shapes, offset.__add__) for offset in offsets])
    columns = [np.tile(values, len(offsets)) for values in truth.fields.values()]
    wkb = shapely.to_wkb(copies)
    pyogrio.raw.write(file, wkb, columns, list(truth.fields), crs=crs, geometry_type="Unknown")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path, metavar="SCENE")
    parser.add_argument("out", type=Path, metavar="OUT.tif")
    parser.add_argument("--megapixels", type=float, default=400, help="the minimum size")
    args = parser.parse_args()
    write_repeated_scene(args.scene, args.out, args.megapixels * 1e6)


if __name__ == "__main__":
    main()
