"""The graph of candidate spans, with its turn angles and crossings."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
from scipy.spatial import KDTree

from mmgdv.powerlines.array_types import Floats, Indices
from mmgdv.vector.crs import Points

MAX_SPAN_M = 6000
_CROSSING_BATCH_SIZE = 4096  # spans per query; most pairs with overlapping bounds do not cross
_MAX_TURN_ANGLE = np.radians(125)


@dataclass(frozen=True)
class SpanGraph:
    """S spans as directed half-edges. Span ``i`` has the half-edges ``2 * i`` and ``2 * i + 1``.

    The opposite of half-edge ``h`` is therefore ``h ^ 1``.

    Attributes:
        origins: The tower at which each half-edge starts, shape (2S,).
        lengths_m: The length of each half-edge, shape (2S,).
        directions: The ECEF unit vector of each half-edge, shape (2S, 3).
        edge_pairs: The pairs of half-edges on which a line can pass through a tower, shape (2, P).
        turn_angles: The deflection of each edge pair in radians, shape (P,); 0 is straight.
    """

    origins: Indices
    lengths_m: Floats
    directions: Floats
    edge_pairs: Indices
    turn_angles: Floats

    @classmethod
    def from_pairs(cls, ecef: Floats, *tower_pairs: Indices) -> Self:
        """Build the graph from (N, 2) arrays of indices into ``ecef``, and drop duplicate pairs."""
        first, second = np.sort(np.concatenate(tower_pairs), 1).T
        keys = np.sort(first * len(ecef) + second)
        spans = np.column_stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], len(ecef)))
        vectors = ecef[spans[:, 1]] - ecef[spans[:, 0]]
        lengths = np.linalg.norm(vectors, axis=1)
        is_valid = lengths <= MAX_SPAN_M
        origins, vectors = spans[is_valid].ravel(), vectors[is_valid]
        lengths = lengths[is_valid].repeat(2)
        directions = np.hstack([vectors, -vectors]).reshape(-1, 3) / lengths[:, None]
        edge_pairs = _find_equal_pairs(origins)
        cosines = -sum(axis[edge_pairs[0]] * axis[edge_pairs[1]] for axis in directions.T.copy())
        is_passable = cosines > np.cos(_MAX_TURN_ANGLE)
        turn_angles = np.arccos(np.minimum(cosines, 1)[is_passable])
        return cls(origins, lengths, directions, edge_pairs[:, is_passable], turn_angles)

    @property
    def spans(self) -> Indices:
        """The two towers of each span, shape (S, 2)."""
        return self.origins.reshape(-1, 2)

    def find_crossings(self, lonlat: Points) -> tuple[Indices, Floats]:
        """Return the (2, C) pairs of spans that cross, and the squared sine of each angle."""
        endpoints = lonlat[self.spans]
        endpoints[:, 1, 0] = np.unwrap(endpoints[..., 0], period=360)[:, 1]
        segments = shapely.linestrings(endpoints)
        tree, (start, end), batches = shapely.STRtree(segments), (endpoints @ (1, 1j)).T, []
        for offset in range(0, len(segments) or 1, _CROSSING_BATCH_SIZE):
            pairs = tree.query(segments[offset : offset + _CROSSING_BATCH_SIZE])
            pairs[0] += offset
            pairs = pairs[:, pairs[0] < pairs[1]]
            for _ in range(2):  # Each segment's endpoints must be on opposite sides of the other.
                first, second = pairs = pairs[::-1]
                axis = np.conj(end[first] - start[first])
                sides = [(axis * (point[second] - start[first])).imag for point in (start, end)]
                is_disjoint = (start[second] != end[first]) & (end[second] != end[first])
                pairs = pairs[:, is_disjoint & (sides[0] * sides[1] < 0)]
            batches.append(pairs)
        pairs = np.hstack(batches)
        return pairs, 1 - np.prod(self.directions[2 * pairs], 0).sum(1) ** 2


def find_neighbour_pairs(ecef: Floats, towers: Indices, neighbour_count: int) -> Indices:
    """Return (N, 2) pairs of each of ``towers`` with its nearest neighbours among ``towers``."""
    if len(towers) < 2:
        return np.zeros((0, 2), np.intp)
    ranks = range(2, min(neighbour_count + 1, len(towers)) + 1)
    neighbours = KDTree(ecef[towers]).query(ecef[towers], ranks)[1]
    return np.column_stack([towers.repeat(len(ranks)), towers[neighbours.ravel()]])


def _find_equal_pairs(values: Indices) -> Indices:
    """Return all index pairs ``i < j`` with ``values[i] == values[j]``, shape (2, N)."""
    order = np.argsort(values, kind="stable")
    ranks = np.arange(len(order))
    pair_counts = np.bincount(values).cumsum()[values[order]] - ranks - 1
    first = ranks.repeat(pair_counts)
    offsets = ranks + 1 - pair_counts.cumsum() + pair_counts
    return order[np.stack([first, np.arange(len(first)) + offsets.repeat(pair_counts)])]
