"""Reading of labelled objects, including manual corrections to a result of ``detect``."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from mmgdv.errors import VectorError
from mmgdv.utils.fileio import StrPath
from mmgdv.utils.text_parsing import parse_number
from mmgdv.vector.crs import LONLAT, Geometries, compute_area_km2
from mmgdv.vector.layers import Fields, Layer
from mmgdv.vector.readers import get_source_path, has_layer, read_layer
from mmgdv.vector.review_status import drop_rejected, get_stored_statuses, is_blank

_EDGE_TOLERANCE = 0.05  # A point this fraction of a box's perimeter outside it is still in the box.


def read_corrected_objects(source: StrPath) -> Layer:
    """Return the features of `read_corrected_features` that a review has not rejected."""
    return drop_rejected(read_corrected_features(source))


def read_corrected_features(source: StrPath) -> Layer:
    """Read the features in ``source``, and apply the edits if it is a result of ``detect``.

    In such a result, the layer ``towers`` determines which objects exist. Each point receives the
    box with the same ``tower_id``, translated if the point was moved. Manually drawn boxes, which
    have no score, are also kept.
    """
    layer = read_layer(source, "boxes", "towers")
    has_layer_name = get_source_path(source) != Path(source)
    if has_layer_name or layer.get_field("tower_id") is None or layer.get_field("score") is None:
        return layer
    if not all(has_layer(source, name) for name in ("boxes", "towers")):
        return layer
    towers = replace(read_layer(source, "towers"), name=layer.name)
    is_drawn = np.isnan(get_float_field(layer, "score"))
    drawn, points = layer.select_rows(is_drawn), shapely.centroid(towers.shapes)
    towers = replace(towers, shapes=_attach_boxes(towers, points, layer.select_rows(~is_drawn)))
    # An object that was added to both layers is kept once, as its box.
    is_kept = shapely.area(towers.shapes) > 0
    is_kept |= ~shapely.intersects(shapely.union_all(drawn.shapes), points)
    towers = towers.select_rows(is_kept)
    fields: Fields = {
        name: np.ma.concatenate([values, drawn.fields.get(name, np.full(is_drawn.sum(), None))])
        for name, values in towers.fields.items()
    }
    shapes = np.concatenate([towers.shapes, drawn.shapes])
    return replace(towers, shapes=shapes, fields=fields, feature_ids=None)


def get_float_field(layer: Layer, field: str) -> NDArray[np.float64]:
    """Return ``field`` as floats, with NaN for a null and for every row if it is absent."""
    values = layer.get_field(field)
    if values is None:
        return np.full(len(layer.shapes), np.nan)
    try:
        return np.array([np.nan if is_blank(v) else parse_number(v) for v in values.tolist()])
    except ValueError as error:
        raise VectorError(f"In the field {field} of {layer.name}, {error}.") from None


def _attach_boxes(towers: Layer, points: Geometries, boxes: Layer) -> Geometries:
    """Centre each box on its point, unless it contains the point and was resized or reviewed.

    A reviewer moves a point to the tower's base, which lies within the box but not at its centre.
    """
    box_by_id = dict(zip(get_float_field(boxes, "tower_id").tolist(), boxes.shapes, strict=True))
    resized_ids = set(get_float_field(boxes, "tower_id")[_is_resized(boxes)].tolist())
    shapes, statuses = points.copy(), get_stored_statuses(towers)
    for index, tower_id in enumerate(get_float_field(towers, "tower_id").tolist()):
        if (box := box_by_id.get(tower_id)) is not None:
            is_confirmed = tower_id in resized_ids or not is_blank(statuses[index])
            is_fixed = is_confirmed and box.dwithin(points[index], _EDGE_TOLERANCE * box.length)
            shapes[index] = box if is_fixed else _translate_to_point(box, points[index])
    return shapes


def _is_resized(boxes: Layer) -> NDArray[np.bool_]:
    """Return whether each box's area differs from the ``width_m * height_m`` of its fields."""
    if boxes.crs is None:
        return np.ones(len(boxes.shapes), bool)
    recorded_m2 = get_float_field(boxes, "width_m") * get_float_field(boxes, "height_m")
    actual_m2 = np.array(
        [compute_area_km2(shape) * 1e6 for shape in boxes.reproject_shapes(LONLAT)]
    )
    return ~np.isclose(actual_m2, recorded_m2, rtol=0.02)


def _translate_to_point(box: Geometries, point: Geometries) -> Geometries:
    offset = np.subtract(point.coords[0], box.centroid.coords[0])
    return shapely.affinity.translate(box, *offset)
