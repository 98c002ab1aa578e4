"""Spatial partitioning of a large set of towers, which bounds the memory for tracing."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from mmgdv.powerlines.array_types import Floats, Indices

MAX_BLOCK_TOWERS = 20_000
_MARGIN_FRACTION, _MARGIN_HOPS, _MARGIN_NEIGHBOURS = 0.1, 3, 12


def iterate_blocks(ecef: Floats) -> Iterator[tuple[Indices, int]]:
    """Yield each block's tower indices, followed by those of its margin, and the block's size."""
    if len(ecef) <= MAX_BLOCK_TOWERS:
        yield np.arange(len(ecef)), len(ecef)
        return
    tree = KDTree(ecef)
    for block in _split_at_medians(ecef, np.arange(len(ecef))):
        # The towers nearest to the bounding box cover long spans; the hops cover sparse regions.
        distances = abs(ecef - ecef.clip(ecef[block].min(0), ecef[block].max(0))).max(1)
        nearest_count = int(len(block) * (1 + _MARGIN_FRACTION))
        reached = frontier = block
        for _ in range(_MARGIN_HOPS):
            frontier = np.setdiff1d(tree.query(ecef[frontier], _MARGIN_NEIGHBOURS)[1], reached)
            reached = np.append(reached, frontier)
        reached = np.append(reached, np.argpartition(distances, nearest_count)[:nearest_count])
        yield np.append(block, np.setdiff1d(reached, block)), len(block)


def _split_at_medians(ecef: Floats, towers: Indices) -> Iterator[Indices]:
    if len(towers) <= MAX_BLOCK_TOWERS:
        yield towers
        return
    axis = np.ptp(ecef[towers], axis=0).argmax()
    for half in np.array_split(towers[np.argsort(ecef[towers, axis])], 2):
        yield from _split_at_medians(ecef, half)
