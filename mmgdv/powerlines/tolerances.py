"""Distance limits for ``matched`` and ``moved``, derived from the register's local spacing."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from mmgdv.powerlines.array_types import Floats, Indices
from mmgdv.powerlines.classes import Classes
from mmgdv.powerlines.duplicates import select_distinct_points

MAX_MATCHED_M = 30
_MIN_MATCHED_M = 3.5
_MIN_SPACING_M, _MAX_SPACING_M = 12, 550
_NEIGHBOUR_COUNT, _MEDIAN_WINDOW = 6, 7
_MAX_CORRIDOR_WIDTH_M, _MAX_SCATTERED_SPAN_M = 120, 220
_NOISE_SIGMAS = 4
_RAYLEIGH_MEDIAN = np.sqrt(2 * np.log(2))


class Tolerances(NamedTuple):
    """Distances in metres, one for each register entry."""

    matched: Floats
    moved: Floats


def compute_tolerances(
    spacing: Floats,
    noise_m: float,
    matched_m: float | None = None,
    moved_m: float | None = None,
    spans_m: Floats | None = None,
) -> Tolerances:
    """Return the limits for each entry. ``matched_m`` and ``moved_m`` override the defaults.

    Args:
        spacing: The median span length near each entry, in metres.
        noise_m: The standard deviation of the position errors per axis.
        spans_m: The shortest span of each entry; by default ``spacing``.
    """
    spans_m = spacing if spans_m is None else spans_m.clip(max=_MAX_SPACING_M)
    margin = _NOISE_SIGMAS * noise_m
    matched = np.clip(margin, np.minimum(spacing / 8, spans_m / 5), spacing / 4)
    matched = matched.clip(_MIN_MATCHED_M, MAX_MATCHED_M)
    # The lower bound exceeds a third, because the spacing is an estimate.
    scale = np.maximum(spacing, spans_m)
    moved = np.clip(scale / 3 + margin, 0.4 * scale, 0.6 * scale)
    if matched_m is not None:
        matched = np.full_like(spacing, matched_m)
    if moved_m is not None:
        moved = np.full_like(spacing, moved_m)
        matched = np.minimum(matched, moved)
    return Tolerances(matched, np.maximum(moved, matched))


def estimate_spacing(ecef: Floats, classes: Classes) -> Floats:
    """Return the median span length in metres near each entry, among the entries of its class."""
    spacing = np.zeros(len(ecef))
    for name in set(classes.tolist()):
        members = np.array([value == name for value in classes.tolist()])
        use_all = name is None or members.sum() < 3
        points = ecef if use_all else ecef[members]
        points = points[select_distinct_points(points)]
        tree = KDTree(points)
        window = range(1, min(_MEDIAN_WINDOW, len(points)) + 1)
        distances, neighbours = tree.query(ecef[members], window)
        spans = _estimate_spans(tree)[neighbours]
        # An isolated entry does not inherit the short spans of a distant line.
        spans = np.where(distances <= 8 * spans, spans, spans[:, :1])
        spacing[members] = np.median(spans, 1)
    return spacing.clip(_MIN_SPACING_M, _MAX_SPACING_M)


def _estimate_spans(tree: KDTree) -> Floats:
    """Return each point's mean distance to its neighbours along the line."""
    points = tree.data
    distances, neighbours = tree.query(points, range(2, _NEIGHBOUR_COUNT + 2))
    first, second, third = distances[:, :3].T

    def compute_cosines(rows: Indices, columns: Indices | int) -> Floats:
        """Return the absolute cosine between the nearest neighbour and that in ``columns``."""
        one, other = (points[neighbours[rows, column]] - points[rows] for column in (0, columns))
        return abs((one * other).sum(1)) / (first[rows] * distances[rows, columns])

    spans = np.where(second < 1.7 * first, (first + second) / 2, first)
    # If the two nearest neighbours are not collinear, at least one belongs to another line.
    rows = np.flatnonzero(third < 4 * first)
    rows = rows[compute_cosines(rows, 1) < 0.9]
    spans[rows] = np.maximum(spans[rows], np.minimum(third[rows], _MAX_SCATTERED_SPAN_M))
    # Towers of parallel lines form a cluster, and the next cluster lies perpendicular to it.
    is_jump = (distances[:, 1:] > 3 * distances[:, :-1]) & (distances[:, 1:] < 2 * _MAX_SPACING_M)
    is_jump &= distances[:, :-1] < _MAX_CORRIDOR_WIDTH_M
    rows = np.flatnonzero(is_jump.any(1))
    columns = is_jump[rows].argmax(1) + 1
    is_perpendicular = compute_cosines(rows, columns) < 0.7
    spans[rows[is_perpendicular]] = distances[rows, columns][is_perpendicular]
    return spans


def estimate_noise(found: Floats, register: KDTree, spacing: Floats) -> float:
    """Return the standard deviation per axis, in metres, of the towers' position errors.

    It is the smaller of two robust estimates. The residuals tolerate isolated moves, and the
    differences between adjacent towers' residuals tolerate a displacement of a whole line.
    """
    if not len(spacing):
        return 0.0
    distances, entries = register.query(found)
    is_near = distances < spacing[entries] / 2
    if is_near.sum() < 3:
        return 0.0
    found, distances = found[is_near], distances[is_near]
    residuals = found - register.data[entries[is_near]]
    adjacent = KDTree(found).query(found, [2])[1][:, 0]
    differences = np.linalg.norm(residuals - residuals[adjacent], axis=1) / np.sqrt(2)
    return float(min(np.median(distances), np.median(differences)) / _RAYLEIGH_MEDIAN)
