"""Removal of points that denote the same tower."""

import numpy as np
from scipy.spatial import KDTree

from mmgdv.powerlines.array_types import Floats, Indices

DUPLICATE_RADIUS_M = 2


def select_distinct_points(ecef: Floats) -> Indices:
    """Return the indices of the points with no earlier point within `DUPLICATE_RADIUS_M`."""
    indices = np.sort(np.unique(ecef.round(), axis=0, return_index=True)[1])
    close_pairs = KDTree(ecef[indices]).query_pairs(DUPLICATE_RADIUS_M, output_type="ndarray")
    return np.delete(indices, close_pairs[:, 1])
