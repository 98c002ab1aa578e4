"""Detection of parallel lines whose towers stand side by side in one corridor.

With three or more lines, each transverse row of towers resembles a short, straight and evenly
spaced line, which scores higher than the real lines. A row is recognized by the next row, which is
parallel to it.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from mmgdv.powerlines.array_types import Floats, Indices

MAX_PARALLEL_LINES = 10
_MIN_SPAN_M, _MAX_CLUSTER_LINK_M, _MAX_CLUSTER_WIDTH_M = 20, 60, 150
_MAX_LINE_SEPARATION_M = 120


def find_transverse_rows(ecef: Floats, spans: Indices) -> tuple[Indices, Indices, Floats]:
    """Find the connected components of ``spans`` that are transverse rows instead of lines.

    Returns:
        The towers in such rows, the row label of each, and its distance in metres to the next row.
    """
    lengths = np.linalg.norm(ecef[spans[:, 0]] - ecef[spans[:, 1]], axis=1)
    is_short = lengths < _MAX_LINE_SEPARATION_M
    spans, lengths = spans[is_short], lengths[is_short]
    adjacency = coo_array((np.ones(len(spans)), tuple(spans.T)), (len(ecef),) * 2)
    label_count, labels = connected_components(adjacency, directed=False)
    sizes, widths = np.bincount(labels), np.bincount(labels[spans[:, 0]], lengths, label_count)
    is_candidate = (sizes >= 3) & (sizes <= MAX_PARALLEL_LINES)
    towers = np.flatnonzero(is_candidate[labels])
    rows = labels[towers]
    distances, neighbours = KDTree(ecef).query(ecef[towers], min(MAX_PARALLEL_LINES + 1, len(ecef)))
    nearest_outside = np.arange(len(towers)), (labels[neighbours] != rows[:, None]).argmax(1)
    distances, next_rows = distances[nearest_outside], labels[neighbours[nearest_outside]]
    mean_distances = np.bincount(rows, distances, label_count) / sizes
    is_parallel = is_candidate[next_rows] & (distances > 0.7 * widths[rows])
    is_parallel &= abs(distances - mean_distances[rows]) < 0.3 * widths[rows]
    is_in_row = np.bincount(rows, is_parallel, label_count)[rows] == sizes[rows]
    return towers[is_in_row], rows[is_in_row], distances[is_in_row]


def find_clusters(ecef: Floats) -> Indices:
    """Return for each transmission tower the index of a representative of its cluster.

    A cluster consists of the adjacent towers of parallel lines, which are too close for a span.
    """
    towers = np.arange(len(ecef))
    neighbours = KDTree(ecef).query(ecef, 4, distance_upper_bound=_MAX_CLUSTER_LINK_M)[1]
    rows, columns = np.nonzero(neighbours < len(ecef))
    adjacency = coo_array((np.ones(len(rows)), (rows, neighbours[rows, columns])), (len(ecef),) * 2)
    labels = connected_components(adjacency, directed=False)[1]
    representatives = np.unique(labels, return_index=True)[1][labels]
    # Without three clusters there is no corridor, and the towers may be one line of short spans.
    if len(centres := np.unique(representatives)) < 3:
        return towers
    sizes, widths = np.bincount(representatives, minlength=len(ecef)), np.zeros(len(ecef))
    np.maximum.at(widths, representatives, np.linalg.norm(ecef - ecef[representatives], axis=1))
    adjacent = centres[KDTree(ecef[centres]).query(ecef[representatives], (2, 3))[1]]
    # Between single towers, a close pair is more often a short span, as at a substation.
    is_cluster = (sizes[adjacent] > 1).any(1) | (widths[representatives] < _MIN_SPAN_M)
    is_cluster &= (widths[representatives] <= _MAX_CLUSTER_WIDTH_M) & (
        sizes[representatives] <= MAX_PARALLEL_LINES
    )
    return np.where(is_cluster, representatives, towers)


def select_corridor_pairs(ecef: Floats, clusters: Indices, pairs: Indices) -> Indices:
    """Drop the ``pairs`` within a cluster, and those that cross between equal-size clusters.

    Args:
        clusters: A non-negative label for each tower.
    """
    pairs = pairs[clusters[pairs[:, 0]] != clusters[pairs[:, 1]]]
    sizes = np.bincount(clusters)
    first_size, second_size = sizes[clusters[pairs]].T
    rows = np.flatnonzero((first_size == second_size) & (first_size > 1))
    order, starts = np.argsort(clusters), sizes.cumsum() - sizes
    ends = ecef[pairs[rows]]
    lateral = np.cross(ends[:, 1] - ends[:, 0], ends[:, 0])[:, None]
    ranks = np.zeros((len(rows), 2), int)
    for member in range(first_size[rows].max(initial=0)):
        is_member = member < first_size[rows, None]
        others = order[starts[clusters[pairs[rows]]] + member * is_member]
        ranks += is_member & (((ecef[others] - ends) * lateral).sum(2) > 0)
    return np.delete(pairs, rows[ranks[:, 0] != ranks[:, 1]], 0)
