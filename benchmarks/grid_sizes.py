"""Times ``mmgdv lines`` and ``mmgdv compare`` on a grid's towers, and on ten times as many.

GRID is as for ``span_scores.py``. Its copies lie side by side, and the found towers are its noisy
ones. Whole commands are timed, and the median of three is given. Then ``lines`` runs once on each
of two synthetic layouts of 200,000 poles.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from measure import MMGDV, describe_machine, measure_command
from span_scores import add_detection_noise, read_towers, write_towers
from synthetic_inputs import write_workbook

from mmgdv.vector.crs import LONLAT, transform_points
from mmgdv.vector.readers import read_layer
from mmgdv.vector.writers import write_layers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grid", type=Path, metavar="GRID")
    towers = read_towers(parser.parse_args().grid)
    print(f"{describe_machine()}\n\n| Towers | Command | Seconds | Peak MB |\n|{'---|' * 4}")
    for copy_count in (1, 10):
        copy_offset = np.array([np.ptp(towers[:, 0]) + 1, 0])
        lonlat = np.concatenate([towers + copy * copy_offset for copy in range(copy_count)])
        with tempfile.TemporaryDirectory() as temp_directory:
            coordinates, detected_ids, _ = add_detection_noise(lonlat, set(), seed=0)
            found = write_towers(
                Path(temp_directory, "found.gpkg"), coordinates[detected_ids], detected_ids
            )
            register = write_towers(
                Path(temp_directory, "register.gpkg"), lonlat, np.arange(len(lonlat))
            )
            write_layers(register.with_suffix(".csv"), [read_layer(register)])
            write_workbook(register.with_suffix(".xlsx"), lonlat)
            commands = {"lines, clean": ("lines", register), "lines, noisy": ("lines", found)}
            for suffix in (".gpkg", ".csv", ".xlsx"):
                commands[f"compare, {suffix}"] = "compare", found, register.with_suffix(suffix)
            out, log = (
                ("--out", Path(temp_directory, "out.gpkg"), "--overwrite"),
                Path(temp_directory, "log"),
            )
            for name, command in commands.items():
                costs = [measure_command(*MMGDV, *command, *out, log=log) for _ in range(3)]
                seconds, peak = map(median, zip(*costs, strict=True))
                print(f"| {len(lonlat):,} | {name} | {seconds:.1f} | {peak:,} |", flush=True)
    measure_poles()


def measure_poles(pole_count: int = 200_000) -> None:
    """Print the cost of ``lines`` on poles 35 m apart: along streets, and in a square lattice."""
    indices = np.arange(pole_count)
    for name, row_gap_m in (("streets", 100), ("lattice", 35)):
        rows, columns = np.divmod(indices, round((pole_count * row_gap_m / 35) ** 0.5))
        xy = np.column_stack([500_000 + 35 * columns, 5_300_000 + row_gap_m * rows])
        lonlat = transform_points(np.random.default_rng(0).normal(xy, 1), "EPSG:32633", LONLAT)
        with tempfile.TemporaryDirectory() as temp_directory:
            poles = write_towers(Path(temp_directory, "poles.gpkg"), lonlat, indices)
            command = "lines", poles, "--out", Path(temp_directory, "out.gpkg")
            seconds, peak = measure_command(*MMGDV, *command, log=Path(temp_directory, "log"))
        print(f"| {pole_count:,} | lines, poles, {name} | {seconds:.1f} | {peak:,} |", flush=True)


if __name__ == "__main__":
    main()
