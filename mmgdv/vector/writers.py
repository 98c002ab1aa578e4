"""Vector output formats of ``detect``, ``lines``, ``compare`` and ``convert``.

To add a format that GDAL writes, add its suffix to `_DRIVER_BY_SUFFIX`, and any creation options to
`_DRIVER_OPTIONS`. Another format also needs an entry in `_ENCODERS`.
"""

import html
import shutil
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyogrio
import shapely

from mmgdv.errors import OutputError
from mmgdv.utils.fileio import (
    StrPath,
    open_atomic,
    reject_existing,
    stage_file,
    validate_output_paths,
    wrap_write_errors,
)
from mmgdv.vector.crs import LONLAT, PIXELS, reproject_outline
from mmgdv.vector.layers import Layer
from mmgdv.vector.qgis_styles import build_style_table
from mmgdv.vector.readers import get_source_path
from mmgdv.vector.sidecar import DESCRIPTION, get_footprint_path, validate_footprint_path
from mmgdv.vector.table_encoders import MAX_WORKSHEET_ROWS, encode_csv, encode_xlsx
from mmgdv.vector.xml_encoders import encode_kmz, encode_osm

_DRIVER_BY_SUFFIX = {
    ".gpkg": "GPKG",
    ".geojson": "GeoJSON",
    ".json": "GeoJSON",
    ".kml": "KML",
    ".kmz": "KMZ",
    ".csv": "CSV",
    ".xlsx": "XLSX",
    ".shp": "ESRI Shapefile",
    ".fgb": "FlatGeobuf",
    ".osm": "OSM",
}
_GEOGRAPHIC_DRIVERS = ("KML", "KMZ", "OSM")
_SHAPEFILE_PARTS, _SHAPEFILE_INDEXES = (".dbf", ".shx", ".prj", ".cpg"), (".qix", ".sbn", ".sbx")
_ENCODERS = dict(CSV=encode_csv, XLSX=encode_xlsx, KMZ=encode_kmz, OSM=encode_osm)
_DRIVER_OPTIONS: dict[str, dict[str, Any]] = {
    "GPKG": dict(dataset_options=dict(VERSION="1.2")),  # Older QGIS warns about later versions.
    "GeoJSON": dict(COORDINATE_PRECISION=8),
    "ESRI Shapefile": dict(encoding="UTF-8"),
}


def validate_output_format(file: Path, crs: str = LONLAT) -> str:
    """Return the GDAL driver name for ``file``.

    Raises:
        OutputError: If the suffix is unknown, the format does not support ``crs``, another program
            has the file open, or an unrelated file has the path of the footprint sidecar.
    """
    driver = _DRIVER_BY_SUFFIX.get(file.suffix.lower())
    if driver is None:
        raise OutputError(f"{file} must end in one of {', '.join(_DRIVER_BY_SUFFIX)}.")
    if driver in _GEOGRAPHIC_DRIVERS and crs == PIXELS:
        raise OutputError(f"{file} cannot hold pixel coordinates. Use .gpkg, .geojson or .csv.")
    for journal in (Path(f"{file}-wal"), Path(f"{file}-journal")):
        if journal.exists():
            raise OutputError(
                f"{file} is open in another program, such as QGIS: its SQLite journal "
                f"{journal.name} exists. Close the file there, or choose another --out."
            )
    if driver != "GPKG":
        validate_footprint_path(file)
    if driver == "ESRI Shapefile" and not file.exists():
        for part in map(file.with_suffix, _SHAPEFILE_PARTS):
            if part.exists():
                raise OutputError(
                    f"{part} exists, and {file.name} would replace it. Choose another --out."
                )
    return driver


def validate_vector_output(
    out: StrPath | None, input_sources: Sequence[StrPath | None], overwrite: bool
) -> Path | None:
    """Return ``out`` as a path, after checking that it is writable and is not an input file."""
    if out is None:
        return None
    validate_output_format(file := Path(out))
    input_files = [get_source_path(source) for source in input_sources if source is not None]
    validate_output_paths(input_files, file)
    reject_existing(file, overwrite=overwrite)
    return file


def write_layers(file: Path, layers: Sequence[Layer]) -> None:
    """Write ``layers`` atomically, in the format that the suffix of ``file`` selects.

    A GeoPackage receives all layers, each in its own CRS and with a QGIS style. Other formats
    receive the first layer in WGS 84, and a layer named ``footprint`` is written to a sidecar file.
    """
    driver = validate_output_format(file, layers[0].crs or PIXELS)
    if driver == "GPKG":
        _write_files(file, [*layers, build_style_table(layers)], driver)
        return
    crs = PIXELS if layers[0].crs == PIXELS else LONLAT
    layer = replace(layers[0], shapes=layers[0].reproject_shapes(crs), crs=crs)
    if driver in ("KMZ", "OSM") and layer.geometry_type not in ("Point", "LineString"):
        raise OutputError(f"{file} can hold only points or lines, not {layer.name}. Use .kml.")
    if driver == "XLSX" and len(layer.shapes) > MAX_WORKSHEET_ROWS:
        raise OutputError(
            f"{file} would have {len(layer.shapes):,} rows, and a worksheet holds "
            f"{MAX_WORKSHEET_ROWS:,}. Use .gpkg or .csv."
        )
    footprint = next((layer for layer in layers[1:] if layer.name == "footprint"), None)
    if footprint and crs != PIXELS:
        _write_footprint(get_footprint_path(file), footprint)
    if driver in _ENCODERS:
        with open_atomic(file) as stream:
            stream.write(_ENCODERS[driver](layer))
    else:
        _write_files(file, [layer], driver)


def _write_footprint(file: Path, footprint: Layer) -> None:
    crs = footprint.resolve_crs(LONLAT)
    shapes = np.array([reproject_outline(shape, crs, LONLAT) for shape in footprint.shapes], object)
    layer = replace(footprint, shapes=shapes, crs=LONLAT)
    _write_files(file, [layer], "GeoJSON", DESCRIPTION=DESCRIPTION)


def _write_files(file: Path, layers: Sequence[Layer], driver: str, **options: str) -> None:
    """Write ``file`` and a shapefile's other parts. None is replaced until all are staged."""
    # GDAL writes to a local directory, because a network drive may lack SQLite's file locks.
    with wrap_write_errors(file), TemporaryDirectory() as directory, ExitStack() as stack:
        source = Path(directory, f"layers{file.suffix.lower()}")
        try:
            for layer in layers:
                _write_with_gdal(source, layer, driver, **options)
        except RuntimeError as error:
            raise OSError(str(error)) from error
        shutil.copyfile(source, stack.enter_context(stage_file(file)))
        for suffix in _SHAPEFILE_PARTS + _SHAPEFILE_INDEXES if driver == "ESRI Shapefile" else ():
            if (part := source.with_suffix(suffix)).exists():
                shutil.copyfile(part, stack.enter_context(stage_file(file.with_suffix(suffix))))
            else:  # An earlier index or CRS would not describe the new features.
                stack.callback(file.with_suffix(suffix).unlink, missing_ok=True)


def _write_with_gdal(file: Path, layer: Layer, driver: str, **options: str) -> None:
    omit_crs = layer.crs == PIXELS and driver != "GPKG"
    with warnings.catch_warnings(action="ignore"):
        pyogrio.raw.write(
            file,
            None if layer.shapes is None else shapely.to_wkb(layer.shapes),
            list(map(np.ma.getdata, layer.fields.values())),
            # GDAL escapes the values of KML fields, but not their names.
            [html.escape(name) if driver == "KML" else name for name in layer.fields],
            list(map(np.ma.getmaskarray, layer.fields.values())),
            layer=layer.name,
            driver=driver,
            geometry_type=None if layer.shapes is None else layer.geometry_type,
            promote_to_multi=layer.geometry_type.startswith("Multi"),
            crs=None if omit_crs else layer.crs,
            **_DRIVER_OPTIONS.get(driver, {}),
            **options,
        )
