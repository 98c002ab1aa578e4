"""Times ``mmgdv detect`` and takes its peak memory, on each scene in turn, with a warm cache."""

import argparse
import tempfile
from pathlib import Path

import pyogrio
import shapely
from measure import MMGDV, describe_machine, measure_command


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("scenes", type=Path, nargs="+", metavar="SCENE", help="in a CRS of metres")
    args = parser.parse_args()
    print(
        f"{describe_machine()}\n\n| Scene | km² | Seconds | For 100 km² | Peak MB |\n|{'---|' * 5}"
    )
    with tempfile.TemporaryDirectory() as temp_directory:
        out, log = Path(temp_directory, "out.gpkg"), Path(temp_directory, "log")
        command = (*MMGDV, "detect", "--out", out, "--overwrite", args.model)
        measure_command(*command, args.scenes[0], log=log)
        for scene in args.scenes:
            seconds, peak = measure_command(*command, scene, log=log)
            km2 = shapely.area(shapely.from_wkb(pyogrio.raw.read(out, "footprint")[2])).sum() / 1e6
            row = f"{km2:,.0f} | {seconds:.1f} | {100 * seconds / km2:.1f} | {peak:,}"
            print(f"| {scene.name} | {row} |", flush=True)


if __name__ == "__main__":
    main()
