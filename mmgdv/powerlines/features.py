"""Selection of the features of a layer that represent a tower, as one point each."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import shapely

from mmgdv.errors import VectorError
from mmgdv.powerlines.array_types import Mask
from mmgdv.utils.logging import logger
from mmgdv.utils.text import format_count
from mmgdv.vector.crs import LONLAT, compute_geodesic_distances, transform_points
from mmgdv.vector.headings import split_words
from mmgdv.vector.layers import Layer
from mmgdv.vector.osm import OSM_ID_FIELDS, OSM_SUFFIXES, expand_tags, is_line_support
from mmgdv.vector.readers import get_source_path
from mmgdv.vector.review_status import REJECTED, get_review_statuses

_REMOVED = ("deleted", "demolished", "destroyed", "dismantled", "razed", "removed")
_ABSENT = (*_REMOVED, "planned", "proposed")
_EQUIPMENT = ("substation", "generator", "plant", "cabinet", "manhole")
_EXCLUDED_VALUES: list[tuple[Collection[str], Collection[str]]] = [  # (fields, values)
    ((*_ABSENT, *(f"is {word}" for word in _ABSENT)), ("yes", "y", "true", "1")),
    (("status", "state", "lifecycle", "lifecycle status", "asset status"), _ABSENT),
    (("action",), ("delete",)),
    (("review status",), ("rejected",)),
    (("power",), (*_EQUIPMENT, "transformer", "switch", "line", "minor_line", "cable")),
    (("type", "class", "kind", "category", "asset type", "feature type"), _EQUIPMENT),
]
_MAX_DIAGONAL_M, _MAX_DIAGONAL_AMONG_POINTS_M = 300, 60


def select_tower_points(layer: Layer) -> Layer:
    """Return a point for each tower of ``layer``, and report the other features."""
    is_rejected = get_review_statuses(layer) == REJECTED
    layer = _select_osm_supports(_drop_features(layer, is_rejected, "tower", "rejected in review"))
    for name in list(layer.fields):
        for names, values in _EXCLUDED_VALUES:
            if " ".join(split_words(name)) in names:
                cells = [str(cell).strip().casefold() for cell in layer.fields[name].tolist()]
                reason = f"whose {name} is {' or '.join(sorted({*cells} & {*values}))}"
                layer = _drop_features(layer, np.isin(cells, list(values)), "feature", reason)
    is_line = shapely.get_dimensions(layer.shapes) == 1
    if len(is_line) and is_line.all():
        raise VectorError(f"{layer.name} contains only lines. Pass a layer of tower points.")
    layer = _drop_features(layer, is_line, "line", "because towers are points")
    is_large = _find_large_polygons(layer)
    if len(is_large) and is_large.all():
        raise VectorError(
            f"{layer.name} contains only polygons over {_MAX_DIAGONAL_M} m across. Pass a layer "
            "of towers."
        )
    return _convert_to_points(_drop_features(layer, is_large, "polygon", "larger than a tower"))


def _drop_features(layer: Layer, is_dropped: Mask, noun: str, reason: str) -> Layer:
    if not is_dropped.any():
        return layer
    logger.info(f"{layer.name}: left out {format_count(int(is_dropped.sum()), noun)} {reason}.")
    return layer.select_rows(~is_dropped)


def _find_large_polygons(layer: Layer) -> Mask:
    """Flag polygons that are too large for a tower, such as substations and districts."""
    is_polygon = np.asarray(shapely.get_dimensions(layer.shapes) == 2)
    is_large = np.zeros_like(is_polygon)
    if layer.crs and is_polygon.any():
        corners = np.hsplit(shapely.bounds(layer.shapes[is_polygon]), 2)
        diagonals = compute_geodesic_distances(
            *(transform_points(corner, layer.crs, LONLAT) for corner in corners)
        )
        limit = _MAX_DIAGONAL_M if is_polygon.mean() >= 0.5 else _MAX_DIAGONAL_AMONG_POINTS_M
        is_large[is_polygon] = diagonals > limit
    return is_large


def _select_osm_supports(layer: Layer) -> Layer:
    """Keep only the towers, poles and portals if ``layer`` contains OpenStreetMap data."""
    layer = replace(layer, fields=expand_tags(layer.fields))
    power, is_extract = (
        layer.get_field("power"),
        get_source_path(layer.name).suffix.lower() in OSM_SUFFIXES,
    )
    has_osm_ids = any(layer.get_field(name) is not None for name in OSM_ID_FIELDS)
    if not (is_extract or (power is not None and has_osm_ids)):
        return layer
    if power is None or not (is_support := is_line_support(power)).any():
        raise VectorError(
            f"{layer.name} has no node tagged power=tower, pole or portal. Extract them with tags."
        )
    return layer.select_rows(is_support)


def _convert_to_points(layer: Layer) -> Layer:
    """Replace each polygon with its centroid, and each multipoint with its points."""
    shapes, is_polygon = layer.shapes.copy(), shapely.get_dimensions(layer.shapes) == 2
    shapes[is_polygon] = shapely.centroid(shapes[is_polygon])
    if (shapely.get_num_coordinates(shapes) == 1).all():
        return replace(layer, shapes=shapes)
    xy, rows = shapely.get_coordinates(shapes, return_index=True)
    return replace(layer.select_rows(rows), shapes=shapely.points(xy), feature_ids=None)
