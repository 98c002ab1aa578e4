"""The pipeline of ``lines``: from tower points to the output layers and their summary."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely
from pyproj import CRS
from scipy.spatial import KDTree

from mmgdv.errors import VectorError
from mmgdv.powerlines.array_types import Floats, Indices
from mmgdv.powerlines.classes import Classes
from mmgdv.powerlines.duplicates import DUPLICATE_RADIUS_M, select_distinct_points
from mmgdv.powerlines.networks import trace_networks
from mmgdv.powerlines.polylines import Polylines, find_gaps
from mmgdv.powerlines.tower_points import TowerPoints, count_distinct
from mmgdv.utils.logging import logger
from mmgdv.utils.text import format_count
from mmgdv.vector.crs import LONLAT, Points, lonlat_to_ecef, transform_points
from mmgdv.vector.layers import Fields, Layer

MAX_TOWERS = 2_000_000
_MIN_GAP_CLEARANCE_M = 10


class LineLayers(NamedTuple):
    """The output layers, in the order in which they are written."""

    spans: Layer
    lines: Layer
    gaps: Layer
    unconnected: Layer


def trace_line_layers(towers: TowerPoints, require_unique_ids: bool) -> tuple[LineLayers, str]:
    """Trace the lines through ``towers``, and return the layers and a summary.

    Args:
        require_unique_ids: Whether duplicate or null ids are an error. Otherwise they are replaced
            with row numbers.
    """
    if len(towers) > MAX_TOWERS:
        raise VectorError(
            f"{towers.name} has {len(towers):,} towers; the limit is {MAX_TOWERS:,}. Split it."
        )
    towers = _deduplicate_towers(towers, require_unique_ids)
    polylines = trace_networks(towers.lonlat, towers.classes)
    layers = _build_layers(towers, polylines)
    return layers, _summarize_lines(layers, len(towers), polylines.lengths_m)


def _deduplicate_towers(towers: TowerPoints, require_unique_ids: bool) -> TowerPoints:
    """Return towers with distinct positions and unique ids."""
    rows = select_distinct_points(lonlat_to_ecef(towers.lonlat))
    if duplicate_count := len(towers) - len(rows):
        logger.info(
            f"{towers.name}: left out {format_count(duplicate_count, 'point')} within "
            f"{DUPLICATE_RADIUS_M} m of an earlier point."
        )
    towers = towers.select_rows(rows)
    if count_distinct(towers.ids) == len(towers):
        return towers
    message = f"In {towers.name}, the field {towers.id_field} has duplicate or empty values"
    if require_unique_ids:
        raise VectorError(f"{message}. Choose another --id-field.")
    logger.info(f"{message}, so the towers are numbered from 1 in file order.")
    return replace(towers, ids=rows + 1)


def _build_layers(towers: TowerPoints, polylines: Polylines) -> LineLayers:
    spans, line_indices, lengths_m, confidences = polylines
    lines, span_counts = np.unique(line_indices, return_counts=True)
    first_spans, vertex_counts = span_counts.cumsum() - span_counts, span_counts + 1
    vertex_towers = np.insert(spans[:, 1], first_spans, spans[first_spans, 0])
    vertices, endpoints = towers.xy[vertex_towers], towers.xy[spans]
    if CRS(towers.crs).is_geographic:  # A line across the antimeridian stays contiguous.
        endpoints[..., 0] = np.unwrap(endpoints[..., 0], period=360)
        for line in np.split(vertices, vertex_counts.cumsum()[:-1]):
            line[:, 0] = np.unwrap(line[:, 0], period=360)
    gap_spans, gap_xy, gap_confidences = _locate_gaps(towers, polylines, endpoints)
    unconnected = towers.select_rows(np.bincount(spans.ravel(), minlength=len(towers)) == 0)

    id_fields: Fields = dict(
        from_id=towers.ids[spans[:, 0]], to_id=towers.ids[spans[:, 1]], line_id=line_indices + 1
    )
    span_fields = id_fields | dict(length_m=lengths_m.round(2), confidence=confidences.round(3))
    line_fields: Fields = dict(
        line_id=lines + 1,
        spans=span_counts,
        length_m=np.bincount(line_indices, lengths_m).astype(float).round(2),
        confidence=(np.bincount(line_indices, confidences) / span_counts).round(3),
    )
    gap_fields = {name: values[gap_spans] for name, values in id_fields.items()}
    gap_fields["confidence"] = (gap_confidences * confidences[gap_spans]).round(3)
    unconnected_fields = dict(tower_id=unconnected.ids)
    if any(labels := towers.class_labels):
        line_fields["class"] = _select_majority_labels(labels[vertex_towers], vertex_counts)
        span_fields["class"] = line_fields["class"][line_indices]
        gap_fields["class"] = span_fields["class"][gap_spans]
        unconnected_fields["class"] = unconnected.class_labels
    crs = towers.crs
    line_shapes = shapely.linestrings(vertices, indices=lines.repeat(vertex_counts))
    return LineLayers(
        Layer("spans", shapely.linestrings(endpoints), span_fields, crs, "LineString"),
        Layer("lines", line_shapes, line_fields, crs, "LineString"),
        Layer("gaps", shapely.points(gap_xy), gap_fields, crs, "Point"),
        Layer("unconnected", shapely.points(unconnected.xy), unconnected_fields, crs, "Point"),
    )


def _locate_gaps(
    towers: TowerPoints, polylines: Polylines, endpoints: Floats
) -> tuple[Indices, Points, Floats]:
    """Return the span, coordinates and confidence of each gap that is not at an existing tower.

    Args:
        endpoints: The coordinates of each span in the CRS of ``towers``, shape (S, 2, 2).
    """
    spans, fractions, confidences = find_gaps(polylines)
    xy = endpoints[spans, 0] + fractions[:, None] * (endpoints[spans, 1] - endpoints[spans, 0])
    ecef = lonlat_to_ecef(transform_points(xy, towers.crs, LONLAT))
    is_vacant = KDTree(lonlat_to_ecef(towers.lonlat)).query(ecef)[0] > _MIN_GAP_CLEARANCE_M
    return spans[is_vacant], xy[is_vacant], confidences[is_vacant]


def _select_majority_labels(labels: Classes, group_sizes: Indices) -> Classes:
    """Return the most frequent non-null label in each consecutive group of ``labels``."""
    counters = (
        Counter(filter(None, group)) for group in np.split(labels, group_sizes.cumsum())[:-1]
    )
    return np.array(
        [max(counter, key=counter.__getitem__, default=None) for counter in counters], object
    )


def _summarize_lines(layers: LineLayers, tower_count: int, lengths_m: Floats) -> str:
    span_count, line_count, gap_count, unconnected_count = (len(layer.shapes) for layer in layers)
    towers = format_count(tower_count, "tower")
    if not span_count:
        return f"Found no line among {towers}. A line needs at least three aligned towers."
    return (
        f"Joined {tower_count - unconnected_count:,} of {towers} into "
        f"{format_count(span_count, 'span')} and {format_count(line_count, 'line')}, "
        f"{lengths_m.sum() / 1000:,.1f} km in total. The median span is "
        f"{np.median(lengths_m):,.0f} m. Gaps (probably undetected towers): {gap_count:,}."
    )
