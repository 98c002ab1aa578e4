"""Tracing of poles and of transmission towers as separate networks."""

import numpy as np
from scipy.spatial import KDTree

from mmgdv.powerlines.array_types import Floats
from mmgdv.powerlines.classes import Classes
from mmgdv.powerlines.polylines import Polylines, build_polylines, find_gaps
from mmgdv.powerlines.tracing import trace_spans
from mmgdv.vector.crs import Points, lonlat_to_ecef

_MAX_LATERAL_M, _MAX_LATERAL_FRACTION, _MAX_GAP_FRACTION = 3, 0.01, 0.15


def trace_networks(lonlat: Points, classes: Classes) -> Polylines:
    """Return the lines of each class. A tower of unknown class inherits its nearest neighbour's."""
    ecef, is_known = lonlat_to_ecef(lonlat), classes.astype(bool)
    if not is_known.any():
        return build_polylines(ecef, *trace_spans(lonlat))
    classes = classes[is_known][KDTree(ecef[is_known]).query(ecef)[1]]
    spans, confidences = [], []
    for name in sorted(set(classes.tolist())):
        towers = np.flatnonzero(classes == name)
        pairs, probabilities = trace_spans(lonlat[towers], name)
        spans.append(towers[pairs])
        confidences.append(probabilities)
    polylines = build_polylines(ecef, np.concatenate(spans), np.concatenate(confidences))
    return _fill_gaps(ecef, classes, polylines)


def _fill_gaps(ecef: Floats, classes: Classes, polylines: Polylines) -> Polylines:
    """Insert each unconnected tower in a gap of another class's line as a misclassification."""
    unconnected = np.setdiff1d(np.arange(len(ecef)), polylines.spans)
    gaps = find_gaps(polylines)
    if not (len(unconnected) and len(gaps.span_indices)):
        return polylines
    starts, ends = polylines.spans[gaps.span_indices].T
    vectors, lengths = ecef[ends] - ecef[starts], polylines.lengths_m[gaps.span_indices]
    distances, nearest = KDTree(ecef[unconnected]).query(
        ecef[starts] + gaps.fractions[:, None] * vectors
    )
    towers = unconnected[nearest]
    lateral = np.linalg.norm(np.cross(ecef[towers] - ecef[starts], vectors), axis=1) / lengths
    is_filled = (classes[towers] != classes[starts]) & (distances <= _MAX_GAP_FRACTION * lengths)
    is_filled &= lateral <= _MAX_LATERAL_M + _MAX_LATERAL_FRACTION * lengths
    filled = np.flatnonzero(is_filled)
    filled = filled[np.sort(np.unique(towers[filled], return_index=True)[1])]
    # Each tower splits the remainder of its span; the gaps of a span are in order along it.
    spans, leading_spans = polylines.spans.copy(), np.zeros((len(filled), 2), np.intp)
    for row, gap in enumerate(filled):
        leading_spans[row] = spans[gaps.span_indices[gap], 0], towers[gap]
        spans[gaps.span_indices[gap], 0] = towers[gap]
    confidences = np.append(polylines.confidences, polylines.confidences[gaps.span_indices[filled]])
    return build_polylines(ecef, np.vstack([spans, leading_spans]), confidences)
