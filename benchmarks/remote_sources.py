"""Scores ``detect`` on one scene as a file, a URL, a STAC search, a zip and an XYZ service.

The server runs on loopback, in this process. The scene must be 8-bit RGB.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
import shapely
from rasterio.warp import transform_bounds

import mmgdv
from mmgdv.vector.crs import LONLAT
from mmgdv.vector.layers import Layer
from mmgdv.vector.writers import write_layers

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from remote_support import build_stac_api, build_stac_item, serve_directory, write_xyz_tiles


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("scene", type=Path, metavar="SCENE")
    parser.add_argument("truth", type=Path, metavar="TRUTH")
    parser.add_argument("--zoom", type=int, default=20, help="the zoom level of the XYZ tiles")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_name, serve_directory(Path(temp_name)) as server:
        directory, aoi = server.directory, server.directory / "aoi.gpkg"
        shutil.copyfile(args.scene, directory / "scene.tif")
        with rasterio.open(args.scene) as scene:
            outline = np.array([shapely.box(*scene.bounds)])
            write_layers(aoi, [Layer("aoi", outline, {}, scene.crs.to_wkt(), "Polygon")])
            bounds_lonlat = transform_bounds(scene.crs, LONLAT, *scene.bounds)
        write_xyz_tiles(args.scene, directory, args.zoom)
        item = build_stac_item("scene", "/scene.tif", bounds_lonlat)
        server.intercept = build_stac_api(server.url, [item])
        sources = {
            "File": args.scene,
            "URL": f"{server.url}/scene.tif",
            "STAC search": f"{server.url}/stac/search",
            "Zip": shutil.make_archive(str(directory / "order"), "zip", directory, "scene.tif"),
            "XYZ": f"{server.url}/{{z}}/{{x}}/{{y}}.png",
        }
        print("| Source | Towers | Same as the file | F1 |\n|---|---|---|---|")
        file_towers = None
        for name, source in sources.items():
            result = mmgdv.detect(args.model, source, aoi=aoi, truth=args.truth)
            towers = [(tower.box, tower.score) for tower in result.towers]
            file_towers = towers if file_towers is None else file_towers
            row = min(result.truth, key=lambda row: abs(row.threshold - result.threshold))
            print(f"| {name} | {len(towers)} | {towers == file_towers} | {row.F1:.3f} |")


if __name__ == "__main__":
    main()
