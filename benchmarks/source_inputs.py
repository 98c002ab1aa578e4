"""One scene as each kind of input that ``detect`` accepts."""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from rasterio.warp import transform_bounds
from rasterio.windows import Window, subdivide

from mmgdv.vector.crs import LONLAT
from mmgdv.vector.layers import Layer
from mmgdv.vector.writers import write_layers

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from remote_support import build_stac_item, serve_directory, write_xyz_tiles

__all__ = ["list_sources", "serve_directory", "write_sources"]

_FILE_PX, _DELIVERY_FILE_PX, _ZOOM = 512, 4096, 17
_MAXAR_STEM = "24JUN07104719-S2AS{}-052560775010_01_P001"


def write_sources(scene: Path) -> None:
    """Write the inputs of `list_sources`, an outline and a diagonal beside ``scene``, of 1 m."""
    directory = scene.parent
    if not (directory / "item.json").exists():
        with rasterio.open(scene) as raster:
            crs, bounds = raster.crs.to_wkt(), raster.bounds
        outline, diagonal = shapely.box(*bounds), shapely.LineString([bounds[:2], bounds[2:]])
        for name, shape in dict(aoi=outline, diagonal=diagonal).items():
            layer = Layer(name, np.array([shape]), {}, crs, shape.geom_type)
            write_layers(directory / f"{name}.gpkg", [layer])
        for index, (rgb, profile) in enumerate(_iter_parts(scene, _FILE_PX)):
            _write_raster(directory / "files" / f"{index}.tif", rgb, profile)
        shutil.make_archive(str(directory / "order"), "zip", directory, scene.name)
        write_xyz_tiles(scene, directory, _ZOOM)
        (directory / "item.json").write_text(json.dumps(_build_item(scene, directory)))
    if not (search := directory / "search").exists():  # The server ignores a search's query.
        items = [_build_item(file, directory) for file in sorted(directory.glob("files/*.tif"))]
        search.write_text(json.dumps(dict(type="FeatureCollection", features=items)))
    if not (metadata := directory / "maxar" / f"{_MAXAR_STEM.format('')}.IMD").exists():
        for number, (rgb, profile) in enumerate(_iter_parts(scene, _DELIVERY_FILE_PX), 1):
            bgrn = rgb[[2, 1, 0, 1]] * np.uint16(8)
            file = metadata.with_name(f"{_MAXAR_STEM.format(f'_R1C{number}')}.TIF")
            _write_raster(file, bgrn, profile | dict(count=4, dtype="uint16", compress=None))
        metadata.write_text("".join(f"BEGIN_GROUP = BAND_{band}\n" for band in "BGRN"))


def list_sources(directory: Path, url: str) -> dict[str, str | Path]:
    """Return each input by its kind. ``url`` serves the parent of ``directory``, also as S3."""
    directory_url = f"{url}/{directory.name}"
    return {
        "small files": directory / "files",
        "a 16-bit Maxar delivery": directory / "maxar",
        "a zip": directory / "order.zip",
        "a URL": f"{directory_url}/scene.tif",
        "S3": f"s3://{directory.name}/scene.tif",
        "a STAC item": f"{directory_url}/item.json",
        "a STAC search of small files": f"{directory_url}/search",
        "XYZ": f"{directory_url}/{{z}}/{{x}}/{{y}}.png",
    }


def _iter_parts(scene: Path, side_px: int) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
    """Yield the pixels and the profile of each square of ``scene``."""
    with rasterio.open(scene) as raster:
        for window in subdivide(Window(0, 0, raster.width, raster.height), side_px, side_px):
            layout = dict(width=window.width, height=window.height)
            transform = raster.window_transform(window)
            yield raster.read(window=window), dict(raster.profile, **layout, transform=transform)


def _write_raster(file: Path, bands: np.ndarray, profile: dict[str, Any]) -> None:
    file.parent.mkdir(exist_ok=True)
    with rasterio.open(file, "w", **profile) as raster:
        raster.write(bands)


def _build_item(file: Path, directory: Path) -> dict[str, Any]:
    with rasterio.open(file) as raster:
        bounds_lonlat = transform_bounds(raster.crs, LONLAT, *raster.bounds)
    return build_stac_item(file.stem, file.relative_to(directory).as_posix(), bounds_lonlat)
