"""Compares ``detect`` on a corridor across a COG, as a local file and over HTTP with latency.

The server runs on loopback, in this process. MODEL must accept pixels of 1 m, as the model of
``mmgdv demo`` does.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import rasterio.shutil
import shapely
from measure import MMGDV, describe_machine, measure_command
from synthetic_inputs import write_scene

from mmgdv.datasets.synthetic_scene import CRS, TRANSFORM
from mmgdv.vector.layers import Layer
from mmgdv.vector.readers import read_layer
from mmgdv.vector.writers import write_layers

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from remote_support import serve_directory

SIDE_PX, BLOCK_PX, BUFFER_M = 12_000, 512, 100
CORRIDORS_PX = {
    "West to east": [(0, 6000), (SIDE_PX, 6000)],
    "North to south": [(6000, 0), (6000, SIDE_PX)],
    "Corner to corner": [(0, 0), (SIDE_PX, SIDE_PX)],
}


def write_cog(file: Path) -> None:
    with tempfile.TemporaryDirectory() as directory:
        write_scene(scene := Path(directory, "scene.tif"), Path(directory, "a.gpkg"), SIDE_PX, 0)
        rasterio.shutil.copy(scene, file, driver="COG", blocksize=BLOCK_PX, compress="jpeg")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--cog", type=Path, help="where to keep the generated COG between runs")
    parser.add_argument("--latency", type=float, default=0.05, metavar="SECONDS")
    parser.add_argument("--repeats", type=int, default=3, help="the median is reported")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_name:
        directory = Path(temp_name)
        if not (cog := (args.cog or directory / "scene.tif").absolute()).exists():
            write_cog(cog)
        aoi, out, log = directory / "line.gpkg", directory / "out.gpkg", directory / "log"
        command = (*MMGDV, "detect", args.model, "--aoi", aoi, "--buffer", BUFFER_M, "--out", out)

        def run_detect(source: object) -> tuple[float, list[str]]:
            seconds = measure_command(*command, "--overwrite", source, log=log).seconds
            return seconds, sorted(shapely.to_wkt(read_layer(out, "towers").shapes))

        print(f"{describe_machine()}; a COG of {cog.stat().st_size / 1e6:,.0f} MB\n")
        print("| Corridor | Towers | Requests | Bytes fetched | Local s | Remote s | Ratio |")
        print("|---" * 7 + "|")
        for index, (name, points_px) in enumerate(CORRIDORS_PX.items()):
            line = shapely.LineString([TRANSFORM @ point for point in points_px])
            write_layers(aoi, [Layer("line", np.array([line]), {}, CRS, "LineString")])
            if not index:
                run_detect(cog)  # fills the cache of compiled models
            with serve_directory(cog.parent, args.latency) as server:
                sources = (cog, f"{server.url}/{cog.name}") * args.repeats
                seconds, towers = zip(*map(run_detect, sources), strict=True)
            if any(other != towers[0] for other in towers):
                raise SystemExit(f"{name}: the local and remote runs found different towers.")
            local_seconds, remote_seconds = median(seconds[::2]), median(seconds[1::2])
            fraction = server.sent_bytes / args.repeats / cog.stat().st_size
            print(
                f"| {name} | {len(towers[0])} | {len(server.requests) // args.repeats} | "
                f"{fraction:.1%} | {local_seconds:.1f} | {remote_seconds:.1f} | "
                f"{remote_seconds / local_seconds:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
