"""Times ``mmgdv detect`` on a directory of small files, on their VRT, and after a kill.

The files are cut from a repetition of SCENE, an 8-bit RGB GeoTIFF. The script fails unless all
three runs give exactly the same towers.
"""

import argparse
import math
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median
from xml.sax.saxutils import escape

import pyogrio
import rasterio
from measure import MMGDV, describe_machine, measure_command
from rasterio.windows import Window
from repeated_scene import read_repeated, read_scene


def write_mosaic(scene: Path, directory: Path, file_count: int, side_px: int) -> Path:
    """Write the files to ``directory``, and return a VRT of them as gdalbuildvrt writes it."""
    pixels, profile = read_scene(scene)
    transform, column_count = profile["transform"], math.ceil(math.sqrt(1.25 * file_count))
    directory.mkdir(parents=True)
    windows = {}
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN=True):
        for index in range(file_count):
            row, column = divmod(index, column_count)
            file = directory / f"{row:03}_{column:03}.tif"
            window = windows[file] = Window(column * side_px, row * side_px, side_px, side_px)
            file_transform = rasterio.windows.transform(window, transform)
            profile.update(width=side_px, height=side_px, transform=file_transform)
            with rasterio.open(file, "w", **profile) as raster:
                raster.write(read_repeated(pixels, window))
    size = f'xSize="{side_px}" ySize="{side_px}"'
    properties = (
        f'<SourceProperties RasterXSize="{side_px}" RasterYSize="{side_px}" DataType="Byte" '
        f'BlockXSize="{profile["blockxsize"]}" BlockYSize="{profile["blockysize"]}"/>'
    )
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}"><ColorInterp>{color}</ColorInterp>'
        + "".join(
            f"<SimpleSource><SourceFilename>{escape(str(file))}</SourceFilename>"
            f'<SourceBand>{band}</SourceBand>{properties}<SrcRect xOff="0" yOff="0" {size}/>'
            f'<DstRect xOff="{window.col_off}" yOff="{window.row_off}" {size}/></SimpleSource>'
            for file, window in windows.items()
        )
        + "</VRTRasterBand>"
        for band, color in enumerate(("Red", "Green", "Blue"), 1)
    )
    total = rasterio.windows.union(*windows.values())
    vrt = directory.with_suffix(".vrt")
    vrt.write_text(
        f'<VRTDataset rasterXSize="{total.width}" rasterYSize="{total.height}">'
        f"<SRS>{escape(profile['crs'].to_wkt())}</SRS>"
        f"<GeoTransform>{str(transform.to_gdal())[1:-1]}</GeoTransform>{bands}</VRTDataset>",
        "utf-8",
    )
    return vrt


def read_towers(file: Path) -> list[tuple[object, ...]]:
    """Return the id, class, score and exact box of each tower."""
    _, _, boxes, columns = pyogrio.raw.read(file, "boxes", columns=["tower_id", "class", "score"])
    return list(zip(*columns, boxes, strict=True))


def kill_detection(command: tuple[object, ...], out: Path, fraction: float) -> None:
    """Kill ``command`` when it has saved more than ``fraction`` of its blocks."""
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as process:
        matches = (re.match(r"Searching ([\d,]+) block", line) for line in process.stderr)
        block_count = int(next(filter(None, matches))[1].replace(",", ""))
        journals = f".{out.name}.progress/*.blocks.jsonl"
        while (
            sum(file.read_bytes().count(b"\n") for file in out.parent.glob(journals))
            <= fraction * block_count
        ):
            if process.poll() is not None:
                raise SystemExit("The command ended before it could be killed. Use more files.")
            time.sleep(0.2)
        process.kill()


def get_child_cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("scene", type=Path, metavar="SCENE")
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--side", type=int, default=256, help="the side of a file, in pixels")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        files, out, log = (Path(temp_directory, name) for name in ("files", "out.gpkg", "log"))
        vrt = write_mosaic(args.scene, files, args.files, args.side)
        command = (*MMGDV, "detect", args.model, "--out", out, "--overwrite")
        costs, towers = {"VRT": [], "Files": [], "Files, after a kill half-way": []}, []
        kill_detection((*command, vrt), out, 0)  # fills the cache of compiled models
        shutil.rmtree(out.with_name(f".{out.name}.progress"))
        for name in list(costs) * args.repeats:
            out.unlink(missing_ok=True)
            if "kill" in name:
                kill_detection((*command, files), out, 0.5)
            start_cpu_seconds = get_child_cpu_seconds()
            cost = measure_command(*command, vrt if name == "VRT" else files, log=log)
            costs[name].append((*cost, get_child_cpu_seconds() - start_cpu_seconds))
            towers.append(read_towers(out))
            if towers[-1] != towers[0]:
                raise SystemExit(f"The run '{name}' found other towers than the first run.")
    print(f"{describe_machine()}\n\nEvery run found the same {len(towers[0]):,} towers.\n")
    print(f"| {args.files:,} files of {args.side} px | Seconds | Ratio | CPU seconds | Peak MB |")
    print(f"|{'---|' * 5}")
    vrt_seconds = median(seconds for seconds, _, _ in costs["VRT"])
    for name, runs in costs.items():
        seconds, peak_mb, cpu_seconds = map(median, zip(*runs, strict=True))
        ratio = seconds / vrt_seconds
        print(f"| {name} | {seconds:.1f} | {ratio:.2f} | {cpu_seconds:.1f} | {peak_mb:,.0f} |")


if __name__ == "__main__":
    main()
