"""The table ``scenes`` of a result of ``detect``: where each raster is, and how it was read."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio

from mmgdv.errors import VectorError
from mmgdv.raster.read_options import ReadOptions
from mmgdv.raster.rescale import Decoding, LinearScaling
from mmgdv.utils.redaction import redact_urls
from mmgdv.utils.text import replace_surrogates
from mmgdv.vector.layers import Layer
from mmgdv.vector.read_checks import wrap_gdal_errors
from mmgdv.vector.readers import has_layer

_TABLE_NAME = "scenes"
_COLUMNS = ("source", "location", "relative_path", "classes", "read_options")
_STORED_OPTIONS = (
    "gsd_m",
    "bands",
    "crs",
    "image_gsd_m",
    "band_percentiles",
    "band_order_invariant",
)


@dataclass(frozen=True)
class SceneRecord:
    """One searched raster.

    Attributes:
        name: The value of the field ``source`` in the other layers.
        location: The absolute path or the URL of the raster. Credentials are never stored.
        classes: The class names of the model that searched it.
        read_options: Only those that determine its resolution, georeference and colors are stored.
    """

    name: str
    location: str
    classes: Sequence[str]
    read_options: ReadOptions


def build_scene_table(records: Sequence[SceneRecord], out: Path) -> Layer:
    """Return ``records`` as a table for the GeoPackage ``out``."""
    rows = [
        (
            record.name,
            replace_surrogates(redact_urls(record.location)),
            _get_relative_path(record.location, out),
            json.dumps(record.classes, ensure_ascii=False),
            json.dumps(_encode_read_options(record.read_options)),
        )
        for record in records
    ]
    columns = np.array(rows, object).reshape(-1, len(_COLUMNS)).T.copy()
    return Layer(_TABLE_NAME, None, dict(zip(_COLUMNS, columns, strict=True)), None)


def read_scene_records(file: Path) -> list[SceneRecord]:
    """Return the records in the GeoPackage ``file``, or none if it lacks the table.

    A raster that is no longer at its absolute path is looked up relative to ``file``.
    """
    if not has_layer(file, _TABLE_NAME):
        return []
    with wrap_gdal_errors(file, "a GeoPackage") as path:
        metadata, _, _, columns = pyogrio.raw.read(path, _TABLE_NAME)
    try:
        fields = dict(zip(metadata["fields"], columns, strict=True))
        return [
            SceneRecord(
                name,
                _resolve_location(location, relative_path, file),
                [str(class_name) for class_name in json.loads(classes)],
                _decode_read_options(json.loads(read_options)),
            )
            for name, location, relative_path, classes, read_options in zip(
                *(fields[column] for column in _COLUMNS), strict=True
            )
        ]
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise VectorError(
            f"The table {_TABLE_NAME} in {file} is invalid: {error!r}. Delete that table."
        ) from error


def _get_relative_path(location: str, out: Path) -> str | None:
    if Path(location).is_file():
        with suppress(ValueError):  # On Windows, paths on different drives have none.
            return replace_surrogates(Path(os.path.relpath(location, out.parent)).as_posix())
    return None


def _resolve_location(location: str, relative_path: str | None, file: Path) -> str:
    if relative_path and not Path(location).exists() and (file.parent / relative_path).exists():
        return str((file.parent / relative_path).resolve())
    return location


def _encode_read_options(options: ReadOptions) -> dict[str, Any]:
    values = {name: getattr(options, name) for name in _STORED_OPTIONS}
    if isinstance(decoding := options.decoding, Decoding):
        values["decoding"] = dict(
            bands=decoding.bands, scaling=decoding.scaling and decoding.scaling._asdict()
        )
    return values


def _decode_read_options(values: dict[str, Any]) -> ReadOptions:
    options = {name: values[name] for name in _STORED_OPTIONS if name in values}
    if decoding := values.get("decoding"):
        scaling = decoding["scaling"] and LinearScaling(**decoding["scaling"])
        options["decoding"] = Decoding(tuple(decoding["bands"]), scaling)
    return ReadOptions(**options)
