"""The shortest span of individual register entries, for the distance limits of ``compare``.

The median spacing misjudges an entry whose spans differ from its neighbours', and the nearest entry
may belong to a parallel line. Tracing gives the actual spans, but takes longer than the rest of the
comparison, so it is limited to the entries whose status can depend on the result.
"""

import numpy as np
from scipy.spatial import KDTree

from mmgdv.powerlines.array_types import Floats, Indices, Mask
from mmgdv.powerlines.duplicates import select_distinct_points
from mmgdv.powerlines.networks import trace_networks
from mmgdv.powerlines.parallel_lines import MAX_PARALLEL_LINES
from mmgdv.powerlines.tolerances import compute_tolerances
from mmgdv.powerlines.tower_points import TowerPoints

_CONTEXT_NEIGHBOURS = 24
_MAX_STRAIGHT_COSINE = np.cos(np.radians(175))


def estimate_entry_spans(
    found_ecef: Floats, register: TowerPoints, tree: KDTree, spacing: Floats, noise_m: float
) -> Floats:
    """Return the length in metres of each entry's shortest span, shape (len(register),).

    An entry that is not traced gets its ``spacing``, or the distance to the nearest entry if that
    is larger.

    Args:
        tree: The KD-tree of the register's ECEF coordinates.
    """
    nearest_entry_m = tree.query(tree.data, 2)[0][:, 1]
    spans_m = np.maximum(spacing, nearest_entry_m)
    if tree.n >= 3 and len(found_ecef):
        entries = _find_undecided_entries(found_ecef, tree, spacing, noise_m, nearest_entry_m)
        if len(entries):
            spans_m[entries] = _trace_shortest_spans(register, tree, entries)
    return spans_m


def _find_undecided_entries(
    found_ecef: Floats, tree: KDTree, spacing: Floats, noise_m: float, nearest_entry_m: Floats
) -> Indices:
    """Return the entries whose status differs between the bounds of their shortest span."""
    lower = compute_tolerances(spacing, noise_m, spans_m=nearest_entry_m)
    distances, nearest = tree.query(found_ecef)
    is_matched = distances <= lower.matched[nearest]
    entries = np.delete(np.arange(tree.n), nearest[is_matched])
    distances = KDTree(found_ecef[~is_matched]).query(tree.data[entries])[0]
    # At least one of these neighbours is not in the entry's own row of parallel towers.
    max_spans_m = tree.query(tree.data[entries], MAX_PARALLEL_LINES + 1)[0][:, -1]
    upper = compute_tolerances(spacing[entries], noise_m, spans_m=max_spans_m)
    may_match = (lower.matched[entries] < distances) & (distances <= upper.matched)
    may_move = (lower.moved[entries] < distances) & (distances <= upper.moved)
    entries = entries[may_match | may_move]
    return entries[~_is_on_regular_line(tree, entries, spacing[entries])]


def _is_on_regular_line(tree: KDTree, entries: Indices, spacing: Floats) -> Mask:
    """Return whether each entry is between its two nearest neighbours, at about its spacing."""
    distances, neighbours = tree.query(tree.data[entries], (2, 3))
    first, second = (tree.data[column] - tree.data[entries] for column in neighbours.T)
    is_between = (first * second).sum(1) < _MAX_STRAIGHT_COSINE * distances.prod(1)
    return is_between & (distances[:, 0] > 0.7 * spacing)


def _trace_shortest_spans(register: TowerPoints, tree: KDTree, entries: Indices) -> Floats:
    """Trace the neighbourhood of ``entries``. One on no line gets its nearest entry's distance."""
    context = np.unique(tree.query(tree.data[entries], min(_CONTEXT_NEIGHBOURS, tree.n))[1])
    context = context[select_distinct_points(tree.data[context])]
    polylines = trace_networks(register.lonlat[context], register.classes[context])
    shortest_m = np.full(len(context), np.inf)
    np.minimum.at(shortest_m, polylines.spans, polylines.lengths_m[:, None])
    distances, rows = KDTree(tree.data[context]).query(tree.data[entries], 2)
    return np.where(np.isfinite(shortest_m[rows[:, 0]]), shortest_m[rows[:, 0]], distances[:, 1])
