"""Reading of the output that ``detect --overwrite`` replaces, as a user may have saved it."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from mmgdv.errors import OutputError, VectorError
from mmgdv.utils.text import format_list
from mmgdv.vector.crs import PIXELS
from mmgdv.vector.editing import is_geopackage
from mmgdv.vector.headings import find_axis_columns
from mmgdv.vector.layers import Layer
from mmgdv.vector.readers import has_layer, read_layer
from mmgdv.vector.review_status import (
    SHAPEFILE_NAME_LENGTH,
    STATUS_FIELD,
    get_field_values,
    has_review_status,
    has_value,
)
from mmgdv.vector.tables import TABLE_SUFFIXES

_OPAQUE_SUFFIXES = (".xlsx", ".kmz", ".shp")  # Their field names are compressed, or in the .dbf.
_KEY_FIELDS = ("tower_id", "score")
_STALE_FIELDS = ("fid", "is_true_positive", "is_true_po")  # The last is a shapefile's name.
_KML_FIELDS = ("id", "name", "description")


def read_previous_layers(file: Path, new_towers: Layer) -> tuple[Layer, Layer] | None:
    """Return the towers and boxes in ``file``, or None if it is not an output of ``detect``.

    Raises:
        OutputError: If ``file`` may have review decisions that cannot be read.
    """
    if not file.is_file():
        return None
    crs = (
        PIXELS if new_towers.crs == PIXELS else None
    )  # Small coordinates would be read as degrees.
    try:
        towers = read_layer(file, "towers", "Point", crs=crs)
    except VectorError as error:
        if file.suffix.lower() in _OPAQUE_SUFFIXES or _contains_status_field(file):
            raise _build_error(str(error)) from error
        return None
    towers = _restore_field_names(towers, new_towers.fields)
    if missing_fields := [name for name in _KEY_FIELDS if towers.get_field(name) is None]:
        if has_review_status(towers):
            raise _build_error(f"{file} has no field {missing_fields[0]}. Restore that field.")
        return None
    if towers.without_geometry:
        _validate_unlocated_towers(_restore_field_names(towers.without_geometry, new_towers.fields))
    towers = _drop_generated_fields(_convert_copies(towers), file)
    has_boxes = is_geopackage(file) and has_layer(file, "boxes")
    boxes = read_layer(file, "boxes") if has_boxes else towers.select_rows(slice(0))
    towers = replace(towers, shapes=shapely.centroid(towers.shapes))
    return towers, _drop_generated_fields(boxes, file)


def _build_error(cause: str) -> OutputError:
    return OutputError(
        f"{cause} The file is not replaced, because review decisions could be lost. To discard "
        "them, delete it."
    )


def _contains_status_field(file: Path) -> bool:
    """Search the bytes of ``file``, which may be UTF-16, for the name of the status field."""
    return bool(re.search(b"(?i)review[ _]status", file.read_bytes().replace(b"\0", b"")))


def _validate_unlocated_towers(towers: Layer) -> None:
    """Reject reviewed or added towers, which cannot be kept without coordinates."""
    is_added = has_value(towers, "class") & ~has_value(towers, "score")
    if numbers := np.asarray(towers.feature_ids)[
        has_value(towers, STATUS_FIELD) | is_added
    ].tolist():
        raise _build_error(
            f"{towers.name} has invalid coordinates in the reviewed rows {format_list(numbers)}. "
            "Correct them."
        )


def _restore_field_names(layer: Layer, names: Collection[str]) -> Layer:
    """Rename a heading such as ``Review Status``, or a name that a shapefile shortened."""
    lookup = {alias: name for name in names for alias in (name, name[:SHAPEFILE_NAME_LENGTH])}
    fields = {
        lookup.get(name.casefold().replace(" ", "_"), name): values
        for name, values in layer.fields.items()
    }
    return replace(layer, fields=fields)


def _convert_copies(towers: Layer) -> Layer:
    """Make each point that was copied from a detection an added point, without id or score."""
    columns = {name: get_field_values(towers, name) for name in _KEY_FIELDS}
    first_rows: dict[tuple[object, ...], int] = {}
    keys = zip(*columns.values(), strict=True)
    is_copy = [first_rows.setdefault(key, row) != row for row, key in enumerate(keys)]
    for values in columns.values():
        values[is_copy] = None
    return replace(towers, fields=towers.fields | columns)


def _drop_generated_fields(layer: Layer, file: Path) -> Layer:
    """Drop the fields that a run or a file format generates, so that they are not kept as notes."""
    names, dropped = [name.casefold() for name in layer.fields], {*_STALE_FIELDS}
    if file.suffix.lower() in TABLE_SUFFIXES:
        dropped |= {names[i] for x, y in find_axis_columns(names) for i in x + y}
        dropped -= {"pixel_x", "pixel_y"}
    elif file.suffix.lower() in (".kml", ".kmz"):
        dropped |= {*_KML_FIELDS}
    fields = {
        name: values for name, values in layer.fields.items() if name.casefold() not in dropped
    }
    return replace(layer, fields=fields)
