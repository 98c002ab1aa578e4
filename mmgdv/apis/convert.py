"""The public function behind ``mmgdv convert``."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mmgdv.errors import VectorError
from mmgdv.utils.fileio import StrPath
from mmgdv.vector.corrections import get_float_field
from mmgdv.vector.editing import is_geopackage
from mmgdv.vector.layers import Layer
from mmgdv.vector.readers import find_layer, get_source_path, has_layer, read_layer
from mmgdv.vector.review_status import drop_rejected
from mmgdv.vector.writers import validate_vector_output, write_layers


def convert(result: StrPath, out: StrPath, *, overwrite: bool = False) -> Path:
    """Write one layer of a result in another format, without the rejected towers.

    Args:
        result: A GeoPackage from `detect`, `lines` or `compare`. Its layer ``towers``, ``spans`` or
            ``changes`` is written, unless it names another as ``FILE|layername=NAME``.
        out: The output file, whose suffix selects the format.
        overwrite: Whether to replace ``out`` if it exists.
    """
    validate_vector_output(out, [result], overwrite)
    if not is_geopackage(file := get_source_path(result)):
        cause = "is not a GeoPackage" if file.exists() else "does not exist"
        raise VectorError(f"{file} {cause}. Pass a GeoPackage from detect, lines or compare.")
    layer = _read_for_writing(result, "towers", "spans", "changes")
    if layer.name == "boxes" and has_layer(file, "towers"):  # Only the points have a status.
        ids = get_float_field(layer, "tower_id")
        kept_ids = get_float_field(drop_rejected(read_layer(file, "towers")), "tower_id")
        layer = layer.select_rows(
            np.isin(ids, kept_ids) | np.isnan(get_float_field(layer, "score"))
        )
    layers = [layer]
    if layer.name == "towers" and has_layer(file, "footprint"):
        layers.append(_read_for_writing(file, "footprint"))
    write_layers(Path(out), layers)
    return Path(out)


def _read_for_writing(source: StrPath, *default_layers: str) -> Layer:
    name, geometry_type = find_layer(source, *default_layers)
    layer = drop_rejected(read_layer(source, name))
    return replace(layer, name=name.casefold(), geometry_type=geometry_type)
