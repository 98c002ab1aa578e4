"""The public function behind ``mmgdv lines``."""

from dataclasses import dataclass
from pathlib import Path

from mmgdv.powerlines.line_layers import trace_line_layers
from mmgdv.powerlines.tower_points import read_tower_points
from mmgdv.utils.fileio import StrPath
from mmgdv.vector.crs import parse_crs_option
from mmgdv.vector.layers import Layer
from mmgdv.vector.writers import validate_vector_output, write_layers


@dataclass(frozen=True)
class LinesResult:
    """The traced network. Each layer has Shapely ``shapes`` and NumPy ``fields``, in the input CRS.

    Attributes:
        spans: A line segment between each two adjacent towers.
        lines: The spans, chained into polylines.
        gaps: The points at which a tower probably exists but was not detected.
        unconnected: The towers that are on no line.
        summary: The text that the command prints.
        out: The output file, if one was written.
    """

    spans: Layer
    lines: Layer
    gaps: Layer
    unconnected: Layer
    summary: str
    out: Path | None


def lines(
    towers: StrPath,
    out: StrPath | None = None,
    *,
    crs: str | None = None,
    id_field: str | None = None,
    overwrite: bool = False,
) -> LinesResult:
    """Connect towers into spans and lines.

    Args:
        towers: A layer or table of points, such as the output of `detect`.
        out: A ``.gpkg`` file for all layers, or a file of another GIS format for the spans.
        crs: The CRS of ``towers``, if its file declares none.
        id_field: The field that provides ``from_id`` and ``to_id``. By default it is ``tower_id``
            or a field with a similar name.
        overwrite: Whether to replace ``out`` if it exists.
    """
    file = validate_vector_output(out, [towers], overwrite)
    points = read_tower_points(towers, crs and parse_crs_option(crs), id_field, "tower_id")
    layers, summary = trace_line_layers(points, require_unique_ids=bool(id_field))
    if file:
        write_layers(file, layers)
    return LinesResult(*layers, summary, file)
