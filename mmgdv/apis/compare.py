"""The public function behind ``mmgdv compare``."""

import math
from dataclasses import dataclass
from pathlib import Path

from mmgdv.errors import ConfigError
from mmgdv.powerlines.comparison import compare_towers
from mmgdv.powerlines.coregistration import Offset
from mmgdv.powerlines.coverage import Footprint, read_result_footprint
from mmgdv.powerlines.tower_points import read_tower_points
from mmgdv.utils.fileio import StrPath
from mmgdv.vector.crs import parse_crs_option
from mmgdv.vector.layers import Layer
from mmgdv.vector.writers import validate_vector_output, write_layers


@dataclass(frozen=True)
class CompareResult:
    """The differences between the found towers and a register.

    Attributes:
        changes: A layer with Shapely ``shapes`` and NumPy ``fields``. It has a row for each pair,
            each unpaired tower and each unpaired register entry.
        counts: The number of rows with each status.
        offsets: The georeferencing offset of each scene.
        summary: The text that the command prints.
        notes: Warnings about the inputs.
        out: The output file, if one was written.
    """

    changes: Layer
    counts: dict[str, int]
    offsets: list[Offset]
    summary: str
    notes: list[str]
    out: Path | None


def compare(
    towers: StrPath,
    register: StrPath,
    out: StrPath | None = None,
    *,
    matched: float | None = None,
    moved: float | None = None,
    footprint: StrPath | None = None,
    offsets: bool | None = None,
    crs: str | None = None,
    id_field: str | None = None,
    overwrite: bool = False,
) -> CompareResult:
    """Pair found towers one to one with the entries of a register, and report the changes.

    Args:
        towers: A layer or table of points, such as the output of `detect`.
        register: A GIS layer, an OpenStreetMap extract, a CSV file or a spreadsheet.
        out: A ``.gpkg`` file for all layers, or a file of another GIS format for the changes.
        matched: The maximum distance in metres between a tower and its entry for the status
            ``matched``. By default it depends on the register's local spacing.
        moved: The corresponding maximum distance for the status ``moved``.
        footprint: Polygons of the searched area, which replace those that `detect` wrote.
        offsets: True attributes any common shift of the towers to the imagery, and False none.
            By default only a shift that a moved line cannot explain is removed.
        crs: The CRS of any input whose file declares none.
        id_field: The register's field that provides ``register_id``. By default it is inferred.
        overwrite: Whether to replace ``out`` if it exists.
    """
    limits = [limit for limit in (matched, moved) if limit is not None]
    if not all(0 < limit < math.inf for limit in limits) or limits != sorted(limits):
        raise ConfigError(
            "--matched and --moved must be positive and finite, and --matched must not exceed "
            f"--moved; got {matched} and {moved}."
        )
    file = validate_vector_output(out, [towers, register, footprint], overwrite)
    crs = crs and parse_crs_option(crs)
    found = read_tower_points(towers, crs, None, "tower_id")
    entries = read_tower_points(register, crs, id_field, "register_id")
    footprints = [read_result_footprint(towers, found, crs)]
    if footprint is not None:
        footprints.insert(0, Footprint(footprint, crs))
    result = compare_towers(found, entries, list(filter(None, footprints)), matched, moved, offsets)
    if file:
        write_layers(file, result.layers)
    return CompareResult(
        result.layers[0], result.counts, result.offsets, result.summary, result.notes, file
    )
