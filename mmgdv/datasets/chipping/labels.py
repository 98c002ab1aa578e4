"""Conversion of a vector layer of objects to class-labelled boxes in model pixels."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from mmgdv.datasets.chipping.point_boxes import convert_points_to_boxes
from mmgdv.datasets.chipping.review import Role, assign_roles
from mmgdv.errors import VectorError
from mmgdv.raster.areas import compute_padded_outline
from mmgdv.raster.dataset_pool import create_reader_threads
from mmgdv.raster.warped_reader import WarpedReader
from mmgdv.raster.windows import ModelWindow
from mmgdv.utils.fileio import StrPath
from mmgdv.utils.logging import logger
from mmgdv.utils.text import format_count
from mmgdv.utils.text_parsing import parse_class_name
from mmgdv.vector.corrections import read_corrected_features
from mmgdv.vector.crs import Geometries
from mmgdv.vector.layers import Layer

DEFAULT_CLASS = "tower"
_PROBE_SIDE_PX = 64  # large enough to distinguish nodata from a shadow


def read_objects(
    source: StrPath, class_field: str | None, box_m: float | None, changes: StrPath | None
) -> tuple[Layer, bool]:
    """Return one feature per polygon or point, and whether ``source`` has been reviewed.

    The features have the fields ``class``, ``role`` and ``index``.

    Args:
        source: The vector layer. Multipart features are split, and lines are skipped.
        class_field: The field that holds the class names. None selects ``class``, if it exists.
        box_m: The side of the box around each point. If it is None, the points become boxes here.
        changes: A result of ``compare``, whose matched towers count as accepted.
    """
    layer = read_corrected_features(source)
    parts, feature_indices = shapely.get_parts(layer.shapes, return_index=True)
    if (is_line := shapely.get_dimensions(parts) == 1).any():
        line_count = format_count(int(is_line.sum()), "line")
        logger.info(f"{source}: skipped {line_count}. Objects must be polygons or points.")
    layer = replace(layer.select_rows(feature_indices[~is_line]), shapes=parts[~is_line])
    class_names, roles = _read_class_names(layer, class_field), assign_roles(layer, changes)
    is_reviewed = roles is not None
    roles = np.full(len(class_names), Role.OBJECT) if roles is None else roles
    shapes = layer.shapes if box_m else convert_points_to_boxes(layer, class_names, roles)
    fields = {"class": class_names, "role": roles, "index": np.arange(len(class_names))}
    return replace(layer, shapes=shapes, fields=fields, feature_ids=None), is_reviewed


def is_label(objects: Layer) -> NDArray[np.bool_]:
    """Return whether each of ``objects`` is an object or a hard negative, rather than ignored."""
    return objects.fields["role"] != Role.IGNORED


def project_objects(
    objects_map: Layer, reader: WarpedReader, search_area: Geometries, box_model_px: float
) -> Layer:
    """Return the objects whose centers lie on valid imagery, as boxes in model pixels.

    Args:
        objects_map: The result of `read_objects`.
        reader: The raster onto which the objects are projected.
        search_area: The region that must contain an object's center, in model pixels.
        box_model_px: The side of the box around each point.
    """
    outline_map = compute_padded_outline(objects_map, reader)
    nearby = objects_map.select_rows(shapely.intersects(outline_map, objects_map.shapes))
    bounds = shapely.bounds(reader.map_to_model(nearby.shapes, objects_map.resolve_crs(reader.crs)))
    is_point = shapely.get_dimensions(nearby.shapes) == 0
    bounds += is_point[:, None] * np.array([-1, -1, 1, 1]) * box_model_px / 2
    objects_model_px = replace(nearby, shapes=shapely.box(*bounds.T))
    is_kept = shapely.intersects(search_area, shapely.centroid(objects_model_px.shapes))
    centers = (bounds[:, :2] + bounds[:, 2:]) / 2
    indices = sorted(np.flatnonzero(is_kept & is_label(nearby)), key=lambda i: centers[i, 1])
    with create_reader_threads() as threads:
        is_kept[indices] = list(threads.map(partial(_is_on_imagery, reader), centers[indices]))
    is_thin = (bounds[:, 2:] - bounds[:, :2] < 1).any(1)
    if thin_count := int((is_thin & is_kept & (nearby.fields["role"] == Role.OBJECT)).sum()):
        raise VectorError(
            f"{thin_count:,} of the objects in {objects_map.name} are less than one pixel wide on "
            f"{reader.georeference.file}. Correct their geometry, or pass a smaller --gsd."
        )
    return objects_model_px.select_rows(is_kept)


def _is_on_imagery(reader: WarpedReader, point_model_px: NDArray[np.float64]) -> bool:
    radius_px = _PROBE_SIDE_PX // 2
    window = ModelWindow.from_corner(point_model_px - radius_px, _PROBE_SIDE_PX)
    valid_mask = reader.read_window(window.left, window.top, _PROBE_SIDE_PX).valid_mask
    return valid_mask is None or bool(valid_mask[radius_px, radius_px])


def _read_class_names(layer: Layer, class_field: str | None) -> NDArray[Any]:
    """Return each feature's class. Names that differ only in case get the first spelling."""
    values = layer.get_field(class_field or "class")
    if values is None and class_field:
        raise VectorError(
            f"{layer.name} has no field {class_field}. Pass one of its fields as --class-field: "
            f"{', '.join(layer.fields)}."
        )
    if values is None:
        return np.full(len(layer.shapes), DEFAULT_CLASS, object)
    distinct_values = set(values.tolist()) - {None}
    # In a single-class result of `detect`, points that a user added in QGIS inherit that class.
    if layer.get_field("tower_id") is not None and len(distinct_values) == 1:
        values = np.full(len(values), distinct_values.pop(), object)
    normalized = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values.tolist())
    try:
        names = list(map(parse_class_name, normalized))
    except ValueError as error:
        raise VectorError(
            f"In the field {class_field or 'class'} of {layer.name}, {error}. Assign a class to "
            "every feature."
        ) from None
    spellings: dict[str, str] = {}
    return np.array([spellings.setdefault(name.casefold(), name) for name in names], object)
