"""Vector input formats: reading of a `Layer` from a GIS file, a zip archive or a table."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely
from numpy.typing import NDArray
from pyproj import CRS

from mmgdv.errors import VectorError
from mmgdv.utils.fileio import StrPath
from mmgdv.utils.logging import logger
from mmgdv.utils.text import format_count, format_list
from mmgdv.vector.archives import is_encoding_undeclared, list_archive_datasets
from mmgdv.vector.crs import LONLAT, PIXELS, Geometries, resolve_earth_crs
from mmgdv.vector.layers import Layer
from mmgdv.vector.osm import OSM_QUERY, OSM_SUFFIXES, read_deleted_node_ids
from mmgdv.vector.read_checks import MAX_FEATURES, validate_feature_count, wrap_gdal_errors
from mmgdv.vector.tables import TABLE_SUFFIXES, GeometryTable, read_table
from mmgdv.vector.zones import apply_row_crs

_LAYER_SEPARATOR = "|layername="  # the syntax of QGIS
_KML_STYLE_FIELDS = ("altitudeMode", "tessellate", "extrude", "visibility", "drawOrder", "icon")


def get_source_path(source: StrPath) -> Path:
    """Return the path in ``FILE`` or ``FILE|layername=NAME``."""
    return Path(str(source).partition(_LAYER_SEPARATOR)[0])


def _get_layer_name(source: StrPath) -> str:
    """Return the name in ``FILE|layername=NAME``, or an empty string."""
    return str(source).partition(_LAYER_SEPARATOR)[2]


def find_layer(source: StrPath, *default_layers: str) -> tuple[str, str]:
    """Return the name and geometry type of the layer that `read_layer` reads from a GeoPackage."""
    file = get_source_path(source)
    with wrap_gdal_errors(file, "a GeoPackage") as path:
        available = pyogrio.list_layers(path)
    name = _select_layer(file, available, _get_layer_name(source), default_layers)
    return name, dict(available)[name].removesuffix(" Z")


def read_layer(source: StrPath, *default_layers: str, crs: str | None = None) -> Layer:
    """Read ``FILE`` or ``FILE|layername=NAME``, and drop the features without coordinates.

    Args:
        default_layers: Layer names or geometry types, in order of preference. They select a layer
            if the file has several and ``source`` names none.
        crs: The CRS to assume if the file declares none.
    """
    file, layer_name = get_source_path(source), _get_layer_name(source)
    if not file.exists():
        raise VectorError(f"{file} does not exist. Pass a GIS file, such as a GeoPackage.")
    if file.suffix.lower() == ".xls":
        raise VectorError(f"{file} has Excel's legacy XLS format. Save it as XLSX or CSV UTF-8.")
    if file.suffix.lower() in TABLE_SUFFIXES:
        table = read_table(file, layer_name)
        layer, noun, numbers = _table_to_layer(str(source), table, crs), "row", table.row_numbers
    else:
        layer = _read_gis_file(str(source), layer_name, default_layers)
        noun, numbers = "feature", np.asarray(layer.feature_ids)
    vertices, indices = shapely.get_coordinates(layer.shapes, return_index=True)
    has_coordinates = shapely.get_num_coordinates(layer.shapes) > 0
    has_coordinates[indices[~np.isfinite(vertices).all(1)]] = False
    if dropped := numbers[~has_coordinates].tolist():
        logger.info(
            f"{source}: left out {format_count(len(dropped), noun)} without coordinates: "
            f"{format_list(dropped)}."
        )
    missing = replace(layer, feature_ids=numbers).select_rows(~has_coordinates)
    layer = _clear_invalid_geographic_crs(layer.select_rows(has_coordinates))
    layer = replace(layer, shapes=_drop_label_points(layer.shapes))
    if layer.crs is None:
        layer = apply_row_crs(layer, crs)
    return replace(layer, crs=layer.crs or crs, without_geometry=missing if dropped else None)


def has_layer(source: StrPath, name: str) -> bool:
    """Return whether the file of ``source`` has a layer whose case-folded name is ``name``."""
    if (file := get_source_path(source)).suffix.lower() in TABLE_SUFFIXES:
        return False
    if file.suffix.lower() == ".zip":
        return name in map(str.casefold, list_archive_datasets(file))
    with wrap_gdal_errors(file, "a GIS layer") as path:
        return name in (layer_name.casefold() for layer_name, _ in pyogrio.list_layers(path))


def _table_to_layer(source: str, table: GeometryTable, crs: str | None) -> Layer:
    """Interpret coordinates up to 360 as degrees, in ``crs`` if it is geographic or in WGS 84."""
    magnitudes = abs(shapely.bounds(table.shapes)).max(1, initial=0)
    table.shapes[magnitudes == 0] = None  # Spreadsheets often export an empty cell as 0.
    is_geographic = crs != PIXELS and (magnitudes <= 360).sum() >= (magnitudes > 360).sum()
    if is_geographic and not (crs and CRS(crs).is_geographic):
        crs = LONLAT
        table.shapes[magnitudes > 360] = None
    crs = crs if is_geographic else None  # `read_layer` resolves a projected CRS for each row.
    feature_ids = np.arange(1, len(magnitudes) + 1)
    return Layer(source, table.shapes, table.fields, crs, feature_ids=feature_ids)


def _read_gis_file(source: str, layer_name: str, default_layers: tuple[str, ...]) -> Layer:
    file = get_source_path(source)
    dataset: Path | zipfile.Path = file
    with wrap_gdal_errors(file, "a GIS layer") as path:
        if file.suffix.lower() == ".zip":
            member, layer_name = _select_archive_member(file, path, layer_name, default_layers)
            path, dataset = f"/vsizip/{path}/{member}", zipfile.Path(file, member)
        suffix = dataset.suffix.lower()
        if suffix in OSM_SUFFIXES:
            layer = _read_features(source, path, **OSM_QUERY)
            if suffix == ".osm" and (deleted_ids := read_deleted_node_ids(file)):
                is_deleted = np.isin(layer.fields["osm_id"].astype(str), [*deleted_ids])
                layer = layer.select_rows(~is_deleted)
        elif suffix in (".kml", ".kmz"):
            available = pyogrio.list_layers(path)
            keys: list[int | str] = list(range(len(available)))
            if layer_name or not keys:
                keys = [_select_layer(file, available, layer_name, default_layers)]
            layer = _merge_kml_layers([_read_features(source, path, layer=key) for key in keys])
        else:
            selected = _select_layer(file, pyogrio.list_layers(path), layer_name, default_layers)
            shapefile = file / f"{selected}.shp" if file.is_dir() else dataset
            if shapefile.suffix.lower() == ".shp" and is_encoding_undeclared(shapefile):
                layer = _read_as_utf8(source, path, selected)
            else:
                layer = _read_features(source, path, layer=selected)
            if suffix == ".gpkg":
                layer = _add_primary_key(layer, pyogrio.read_info(path, selected)["fid_column"])
    validate_feature_count(file, len(layer.shapes))
    return layer


def _add_primary_key(layer: Layer, column_name: str) -> Layer:
    """Expose a GeoPackage's primary key as a field, unless it has the default name."""
    if column_name.casefold() in ("", "fid"):
        return layer
    return replace(layer, fields={column_name: np.asarray(layer.feature_ids), **layer.fields})


def _select_archive_member(
    file: Path, path: str, layer_name: str, default_layers: tuple[str, ...]
) -> tuple[str, str]:
    """Return the dataset to read in the zip ``file``, and the layer to select within it."""
    members = list_archive_datasets(file)
    if len(members) == 1:
        return members.popitem()[1], layer_name
    available = [
        (name, geometry_type)
        for name, member in members.items()
        for _, geometry_type in pyogrio.list_layers(f"/vsizip/{path}/{member}")[:1]
    ]
    return members[_select_layer(file, available, layer_name, default_layers)], ""


def _select_layer(
    file: Path, available: Any, layer_name: str, default_layers: tuple[str, ...]
) -> str:
    """Return the name of the layer to read, from ``available`` rows of name and geometry type.

    Names match case-insensitively. A geometry type selects a layer if no other layer has it.
    """
    names = [name for name, geometry_type in available if geometry_type]
    if not names:
        raise VectorError(f"{file} has no geometry layer. Export one as a GeoPackage or GeoJSON.")
    types = [str(text).removeprefix("Multi").removesuffix(" Z") for _, text in available if text]
    lookup = {
        geometry_type.casefold(): name
        for geometry_type, name in zip(types, names, strict=True)
        if types.count(geometry_type) == 1
    }
    lookup |= {name.casefold(): name for name in names}
    keys = [layer_name] if layer_name else names if len(names) == 1 else default_layers
    if selected := next(filter(None, (lookup.get(key.casefold()) for key in keys)), None):
        return selected
    raise VectorError(
        f"{file} has the layers {', '.join(names)}. Select one, as in "
        f"'{file}{_LAYER_SEPARATOR}{names[0]}'."
    )


def _read_as_utf8(source: str, path: str, layer_name: str) -> Layer:
    try:
        return _read_features(source, path, layer=layer_name, encoding="UTF-8")
    except UnicodeError:
        raise VectorError(
            f"{source} declares no text encoding, and its text is not UTF-8. Write the encoding, "
            f"such as GBK or 1252, to the file {layer_name}.cpg next to {layer_name}.shp."
        ) from None


def _read_features(source: str, path: str, **query: Any) -> Layer:
    # pyogrio allocates `max_features` rows for each field, so a known count lowers it.
    feature_count = -1 if "sql" in query else pyogrio.read_info(path, **query)["features"]
    options = dict(query, force_2d=True, return_fids=True, datetime_as_string=True)
    for limit in [feature_count] * (0 <= feature_count < MAX_FEATURES) + [MAX_FEATURES]:
        metadata, ids, wkb, columns = pyogrio.raw.read(path, **options, max_features=limit + 1)
        if len(ids) <= limit:  # The count that a GeoPackage caches may be too low.
            break
    columns = map(_restore_dtype, columns, metadata["dtypes"], strict=True)
    fields = dict(zip(metadata["fields"], columns, strict=True))
    shapes = shapely.from_wkb(wkb, on_invalid="fix")
    return Layer(source, shapes, fields, resolve_earth_crs(metadata["crs"]), feature_ids=ids)


def _restore_dtype(column: NDArray[Any], dtype: str) -> NDArray[Any]:
    """Convert nullable integers, which pyogrio returns as floats, back, and lists to JSON text."""
    if column.dtype.kind == "f" and not str(dtype).startswith("float"):
        return np.ma.array(np.nan_to_num(column).astype(dtype), mask=np.isnan(column))
    if str(dtype).startswith("list"):
        texts = [
            None if cell is None else json.dumps(cell.tolist(), ensure_ascii=False)
            for cell in column
        ]
        return np.array(texts, object)
    return column


def _merge_kml_layers(layers: list[Layer]) -> Layer:
    """Concatenate the layers of a KML file, without the style and empty fields that GDAL adds."""
    layers = [_drop_overlays(layer) for layer in layers]
    fields = {}
    for name in dict.fromkeys(name for layer in layers for name in layer.fields):
        parts = [layer.fields.get(name, np.full(len(layer.shapes), None)) for layer in layers]
        if len({part.dtype for part in parts}) > 1 or parts[0].dtype == object:
            values = np.array([value for part in parts for value in part.tolist()], object)
        else:
            values = np.ma.concatenate(parts)
        if name not in _KML_STYLE_FIELDS and {*values.tolist()} - {None}:
            fields[name] = values
    shapes = np.concatenate([layer.shapes for layer in layers])
    return replace(layers[0], shapes=shapes, fields=fields, feature_ids=np.arange(len(shapes)) + 1)


def _drop_overlays(layer: Layer) -> Layer:
    """Drop each KML GroundOverlay, which GDAL reads as a polygon with an ``icon``."""
    icons = layer.fields.get("icon", np.full(len(layer.shapes), None))
    return layer.select_rows(~icons.astype(bool) | (shapely.get_dimensions(layer.shapes) < 2))


def _drop_label_points(shapes: Geometries) -> Geometries:
    """Reduce each collection to its parts of the highest dimension, which the others annotate.

    A vertical line, with which KML draws a tower's mast, has no horizontal length and is ignored.
    """
    is_collection = shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION
    shapes = shapes.copy()
    for index in np.flatnonzero(is_collection & (shapely.get_dimensions(shapes) > 0)):
        parts = shapely.get_parts(shapely.get_parts(shapes[index]))
        dimensions = shapely.get_dimensions(parts)
        dimensions[(dimensions == 1) & (shapely.length(parts) == 0)] = -1
        parts = parts[dimensions == dimensions.max()]
        shapes[index] = parts[0] if len(parts) == 1 else shapely.geometrycollections(parts)
    return shapes


def _clear_invalid_geographic_crs(layer: Layer) -> Layer:
    """Clear a geographic CRS if coordinates exceed 360. GDAL assumes WGS 84 for any GeoJSON."""
    is_geographic = layer.crs and len(layer.shapes) and CRS(layer.crs).is_geographic
    if is_geographic and (abs(shapely.total_bounds(layer.shapes)) > 360).any():
        return replace(layer, crs=None)
    return layer
