"""Minimum-cost bipartite matching of found towers and register entries."""

from itertools import chain

import numpy as np
from scipy.sparse import coo_array, eye_array, hstack
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from mmgdv.powerlines.array_types import Floats, Indices
from mmgdv.powerlines.classes import Classes

MAX_PAIRS = 20_000_000
_BATCH_SIZE = 2000  # pairs; the solver's time is quadratic in the number of towers


class PairLimitError(Exception):
    """More than `MAX_PAIRS` candidate pairs are within the distance limit."""


def match_points(
    found: Floats,
    registered: Floats,
    max_distance_m: float | Floats,
    classes: tuple[Classes, Classes] | None = None,
) -> Indices:
    """Return the (2, N) pairs that minimize the sum of squared distance-to-limit ratios.

    Leaving two towers unpaired costs as much as a pair at the limit. A row of poles is
    therefore not shifted by one position in order to pair the poles at its ends.

    Args:
        max_distance_m: The distance limit, for all registered towers or for each.
        classes: The classes of both sets. Towers of different known classes are not paired.
    """
    tree, limits = KDTree(found), np.broadcast_to(max_distance_m, len(registered))
    counts = tree.query_ball_point(registered, limits, return_length=True)
    if counts.sum() > MAX_PAIRS:
        raise PairLimitError
    towers = np.fromiter(chain.from_iterable(tree.query_ball_point(registered, limits)), np.intp)
    pairs = np.stack([towers, np.arange(len(registered)).repeat(counts)])
    if classes:
        first, second = classes[0][pairs[0]], classes[1][pairs[1]]
        pairs = pairs[:, (first == second) | ~first.astype(bool) | ~second.astype(bool)]
    distance_ratios = (
        np.linalg.norm(found[pairs[0]] - registered[pairs[1]], axis=1) / limits[pairs[1]]
    )
    size = len(found) + len(registered)
    adjacency = coo_array(
        (np.ones(len(distance_ratios)), (pairs[0], pairs[1] + len(found))), (size, size)
    )
    components = connected_components(adjacency, directed=False)[1][pairs[0]]
    sizes = np.bincount(components)
    ambiguous = np.flatnonzero(sizes[components] > 1)
    ambiguous = ambiguous[np.argsort(components[ambiguous], kind="stable")]
    batches = (sizes * (sizes > 1)).cumsum()[components[ambiguous]] // _BATCH_SIZE
    solved = (
        _compute_assignment(pairs[:, batch], distance_ratios[batch])
        for batch in np.split(ambiguous, np.flatnonzero(np.diff(batches)) + 1)
        if len(batch)
    )
    return np.hstack([pairs[:, sizes[components] == 1], *solved])


def _compute_assignment(pairs: Indices, distance_ratios: Floats) -> Indices:
    """Solve one batch. Each found tower has a dummy column, which leaves it unpaired."""
    (found, rows), (registered, columns) = (np.unique(side, return_inverse=True) for side in pairs)
    costs = coo_array(
        (1 + np.rint(1e6 * distance_ratios**2), (rows, columns))
    )  # The solver skips zeros.
    cost_matrix = hstack([costs, (2 + 1e6) * eye_array(len(found))], "csr")
    rows, columns = min_weight_full_bipartite_matching(cost_matrix)
    paired = columns < len(registered)
    return np.stack([found[rows[paired]], registered[columns[paired]]])
