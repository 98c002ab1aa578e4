"""The outputs of ``lines`` and ``compare``, in the CRS of the towers under review."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from mmgdv.errors import VectorError
from mmgdv.review_app.geopackage import Bounds
from mmgdv.review_app.scale import compute_unit_lengths_m
from mmgdv.review_app.tower_table import MAX_FEATURES_IN_VIEW, Tower, TowerTable
from mmgdv.utils.fileio import StrPath
from mmgdv.vector.crs import LONLAT, bounds_to_polygons, transform_points
from mmgdv.vector.layers import Layer
from mmgdv.vector.readers import get_source_path, has_layer, read_layer
from mmgdv.vector.review_status import ACCEPTED, get_field_values

_RESOLVING_DISTANCE_M = 10


class Suggestion(NamedTuple):
    """A position without a detection, at which a tower is expected.

    Attributes:
        id: A negative number, which distinguishes it from the id of a tower.
        reason: ``gap`` for a gap in a line, or ``missing`` for an entry of the register.
        key: The text that identifies it in the GeoPackage, once it is decided.
        bounds: The rectangle within which an accepted tower resolves it.
    """

    id: int
    reason: str
    key: str
    x: float
    y: float
    class_name: str | None
    register_id: str | None
    bounds: Bounds


class ContextLayers:
    """The optional files ``lines`` and ``changes``.

    Attributes:
        suggestions: The gaps by descending confidence, and then the missing entries.
        unconnected_points: The coordinates of the towers on no line. Unlike their ids, these stay
            valid when ``detect`` runs again.
    """

    def __init__(self, lines: StrPath | None, changes: StrPath | None, crs: str) -> None:
        self._crs = crs
        self._lines = None if lines is None else get_source_path(lines)
        self.suggestions: list[Suggestion] = []
        self.unconnected_points: set[tuple[float, ...]] = set()
        if self._lines:
            if self._lines.exists() and not has_layer(self._lines, "gaps"):
                raise VectorError(
                    f"--lines {lines} has no layer gaps. Pass a GeoPackage that mmgdv lines wrote."
                )
            gaps = self._read_lines_layer("gaps")
            order = np.argsort(-gaps.fields.get("confidence", np.zeros(len(gaps.shapes))))
            self._add_suggestions("gap", gaps.select_rows(order))
            unconnected = self._read_lines_layer("unconnected").reproject_shapes(crs)
            self.unconnected_points = set(map(tuple, shapely.get_coordinates(unconnected).tolist()))
        if changes is not None:
            layer = read_layer(changes, "changes")
            if (statuses := layer.get_field("status")) is None:
                raise VectorError(
                    f"--changes {changes} has no field status. Pass an output of mmgdv compare."
                )
            self._add_suggestions("missing", layer.select_rows(statuses == "missing"))
        points = np.reshape([(item.x, item.y) for item in self.suggestions], (-1, 2))
        self._suggestion_tree = shapely.STRtree(shapely.points(points))

    def find_suggestions(self, bounds: Bounds) -> list[Suggestion]:
        indices = self._suggestion_tree.query(shapely.box(*bounds))[:MAX_FEATURES_IN_VIEW]
        return [self.suggestions[index] for index in indices]

    def find_spans(self, bounds: Bounds) -> list[list[list[float]]]:
        """Return the vertices of each span near ``bounds``."""
        indices = self._span_tree.query(shapely.box(*bounds))[:MAX_FEATURES_IN_VIEW]
        return [shapely.get_coordinates(s).tolist() for s in self._span_tree.geometries[indices]]

    @cached_property
    def _span_tree(self) -> shapely.STRtree:
        """Read on first use, because the first candidate can show without it."""
        spans = self._read_lines_layer("spans").reproject_shapes(self._crs) if self._lines else []
        return shapely.STRtree(spans)

    def _read_lines_layer(self, name: str) -> Layer:
        return read_layer(f"{self._lines}|layername={name}")

    def _add_suggestions(self, reason: str, layer: Layer) -> None:
        points = shapely.get_coordinates(shapely.centroid(layer.reproject_shapes(self._crs)))
        margins = _RESOLVING_DISTANCE_M / compute_unit_lengths_m(points, self._crs)
        rows = zip(
            points.tolist(),
            transform_points(points, self._crs, LONLAT).tolist(),
            _get_texts(layer, "class"),
            _get_texts(layer, "register_id"),
            np.hstack([points - margins, points + margins]).tolist(),
            strict=True,
        )
        for (x, y), (longitude, latitude), class_name, register_id, bounds in rows:
            key = f"{reason} at {latitude:.6f}, {longitude:.6f}"
            suggestion_id = -1 - len(self.suggestions)
            self.suggestions.append(
                Suggestion(suggestion_id, reason, key, x, y, class_name, register_id, tuple(bounds))
            )


def select_unresolved(
    suggestions: list[Suggestion], table: TowerTable, towers: list[Tower] | None = None
) -> list[Suggestion]:
    """Return the suggestions that have no decision, and no accepted tower within 10 m.

    Args:
        towers: All towers of ``table``, if they have been read already.
    """
    if not suggestions:
        return []
    if towers is None:
        towers = [tower for item in suggestions for tower in table.read_in_bounds(item.bounds)]
    points = np.reshape([(t.x, t.y) for t in towers if t.status == ACCEPTED], (-1, 2))
    areas = bounds_to_polygons([item.bounds for item in suggestions])
    resolved_indices = set(shapely.STRtree(shapely.points(points)).query(areas)[0].tolist())
    keys = table.read_suggestion_keys()
    return [
        item
        for index, item in enumerate(suggestions)
        if index not in resolved_indices and item.key not in keys
    ]


def _get_texts(layer: Layer, field: str) -> list[str | None]:
    return [None if value is None else str(value) for value in get_field_values(layer, field)]
