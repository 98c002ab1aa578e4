"""The ground size of a CRS's units."""

import numpy as np
from pyproj import CRS

from mmgdv.vector.crs import LONLAT, PIXELS, Points, compute_geodesic_distances, transform_points


def compute_unit_lengths_m(points: Points, crs: str) -> Points:
    """Return the length of one x unit and one y unit at each point, shape (N, 2); 1 for pixels."""
    if crs == PIXELS:
        return np.ones_like(points)
    step = 1e-5 if CRS(crs).is_geographic else 1.0
    start, *ends = (
        transform_points(points + offset, crs, LONLAT) for offset in ((0, 0), (step, 0), (0, step))
    )
    return np.column_stack([compute_geodesic_distances(start, end) for end in ends]) / step
