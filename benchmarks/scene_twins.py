"""Scores ``mmgdv detect`` on a scene in other encodings, and on hazy and darkened copies.

SCENE is an 8-bit GeoTIFF in metres, with its boxes beside it in ``<name>.truth.geojson``.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rasterio
from affine import Affine
from measure import MMGDV, measure_command
from rasterio import warp
from scene_scores import get_truth_path, score_boxes

from mmgdv.datasets.corruptions import Degradation

Variant = tuple[np.ndarray, dict[str, Any]]


def add_nodata_border(bands: np.ndarray, profile: dict[str, Any]) -> Variant:
    """Convert to float reflectance of up to 0.4, with a nodata border of 500 px."""
    values = np.pad(
        bands * np.float32(0.4 / 255), ((0, 0), (500, 500), (500, 500)), constant_values=-9999
    )
    return values, dict(
        profile, nodata=-9999, transform=profile["transform"] @ Affine.translation(-500, -500)
    )


def upsample_bands(bands: np.ndarray, profile: dict[str, Any]) -> Variant:
    upsampled = [
        cv2.resize(band, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC) for band in bands
    ]
    return np.stack(upsampled), dict(profile, transform=profile["transform"] @ Affine.scale(0.5))


def make_reprojection(crs: str) -> Callable[..., Variant]:
    def convert(bands: np.ndarray, profile: dict[str, Any]) -> Variant:
        source = dict(src_transform=profile["transform"], src_crs=profile["crs"])
        warped, transform = warp.reproject(
            bands, dst_crs=crs, resampling=warp.Resampling.cubic, **source
        )
        return warped, dict(crs=crs, transform=transform, nodata=0)

    return convert


def make_degradation(**options: float) -> Callable[..., Variant]:
    def convert(bands: np.ndarray, profile: dict[str, Any]) -> Variant:
        return Degradation(**options)(bands.transpose(1, 2, 0)).transpose(2, 0, 1), profile

    return convert


ENCODINGS = {
    "11-bit": lambda bands, profile: (bands * np.uint16(8), profile),
    "raw, with per-band scales and offsets": lambda bands, profile: (
        np.stack(
            [
                band * np.uint16(scale_factor) + offset
                for band, scale_factor, offset in zip(bands, (2, 3, 2), (80, 260, 240), strict=True)
            ]
        ),
        profile,
    ),
    "float, with a nodata border": add_nodata_border,
    "half the pixel size": upsample_bands,
    "Web Mercator": make_reprojection("EPSG:3857"),
    "degrees": make_reprojection("EPSG:4326"),
}
LIGHTING = {
    "as it is": lambda *same: same,
    "hazy": make_degradation(haze=0.7, depth=1, airlight=0.8),
    "darkened by 50": make_degradation(light=-50),
    "half as bright": make_degradation(haze=0.7, depth=1, airlight=0),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("scene", type=Path, metavar="SCENE")
    args = parser.parse_args()
    with rasterio.open(args.scene) as raster:
        original = raster.read(), dict(crs=raster.crs, transform=raster.transform)
    print(f"| Variant | Recall | F1 | Recall without the screener |\n|{'---|' * 4}")
    with tempfile.TemporaryDirectory() as temp_directory:
        file, out, log = (Path(temp_directory, name) for name in ("variant.tif", "out.gpkg", "log"))

        def detect_and_score(*options: str) -> dict[str, float]:
            measure_command(
                *MMGDV, "detect", args.model, file, "--out", out, "--overwrite", *options, log=log
            )
            return score_boxes(out, get_truth_path(args.scene))

        for name, convert in {**LIGHTING, **ENCODINGS}.items():
            bands, profile = convert(*original)
            shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
            with rasterio.open(
                file, "w", dtype=bands.dtype, tiled=True, **shape, **profile
            ) as raster:
                raster.write(bands)
            scores = detect_and_score()
            unscreened = detect_and_score("--no-screener")["recall"] if name in LIGHTING else ""
            print(f"| {name} | {scores['recall']} | {scores['F1']} | {unscreened} |", flush=True)


if __name__ == "__main__":
    main()
