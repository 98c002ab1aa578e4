"""Merging of the detections of one object from several sources: windows, or scenes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from mmgdv.inference.detections import BaseDetection, Bounds
from mmgdv.vector.crs import Geometries

_MIN_INTERSECTION_OVER_SMALLER = 0.5


class RegistrationTolerance(NamedTuple):
    """Enlarged boxes, which are compared instead where the footprints of two sources overlap.

    Attributes:
        enlarged_boxes: The polygon of each detection, shape (N,).
        footprints: The polygon of each source, in the same CRS.
    """

    enlarged_boxes: Geometries
    footprints: Geometries


def group_duplicates(
    detections: Sequence[BaseDetection],
    boxes: Geometries,
    source_indices: Sequence[int],
    tolerance: RegistrationTolerance | None = None,
) -> list[list[int]]:
    """Return the indices of each object's detections.

    A group has at most one detection from each source, so adjacent objects stay separate. Its first
    index is the highest-scoring complete detection or, without one, the highest-scoring fragment.

    Args:
        boxes: The polygons of ``detections`` in one coordinate frame, shape (N,). The fragments of
            an object on either side of a seam must intersect.
        source_indices: The window or scene of each detection.
    """
    is_truncated = np.array([detection.is_truncated for detection in detections], bool)
    scores = np.array([detection.score for detection in detections])
    sources = np.asarray(source_indices, int)
    duplicates = _find_duplicates(boxes, is_truncated, sources, tolerance)
    groups, assigned = [], set[int]()
    for anchor in np.lexsort((-scores, is_truncated)).tolist():
        if anchor in assigned:
            continue
        members, queue = {sources[anchor]: anchor}, list(duplicates[anchor])
        for index in queue:
            if index not in assigned and sources[index] not in members:
                members[sources[index]] = int(index)
                if is_truncated[anchor]:  # The object may span a chain of fragments.
                    queue += duplicates[index]
        assigned.update(members.values())
        groups.append(list(members.values()))
    return groups


def merge_duplicates[Detection: BaseDetection](
    group: Sequence[Detection], boxes: Sequence[Bounds]
) -> tuple[Detection, Bounds]:
    """Return the highest-scoring detection of a group from `group_duplicates`, and a merged box.

    That is the first of ``boxes`` or, if all are truncated, the box that encloses them all.
    """
    if len(group) == 1:
        return group[0], boxes[0]
    best, box = max(group, key=lambda detection: detection.score), boxes[0]
    if group[0].is_truncated:
        corners = np.array(boxes)
        box = (*corners[:, :2].min(0).tolist(), *corners[:, 2:].max(0).tolist())
    return replace(best, is_truncated=group[0].is_truncated), box


def _find_duplicates(
    boxes: Geometries,
    is_truncated: NDArray[np.bool_],
    sources: NDArray[np.int_],
    tolerance: RegistrationTolerance | None,
) -> defaultdict[int, list[int]]:
    """Map each detection's index to its duplicates from other sources, by descending IoU."""
    enlarged_boxes = tolerance.enlarged_boxes if tolerance else boxes
    pairs = shapely.STRtree(enlarged_boxes).query(enlarged_boxes, "intersects")
    first, second = pairs = pairs[:, sources[pairs[0]] != sources[pairs[1]]]
    paired_boxes = boxes[pairs]  # (2, P)
    if tolerance:
        shapely.prepare(tolerance.footprints)
        other_footprints = tolerance.footprints[sources[pairs[::-1]]]
        is_in_overlap = shapely.intersects(other_footprints, shapely.centroid(paired_boxes)).any(0)
        paired_boxes = np.where(is_in_overlap, enlarged_boxes[pairs], paired_boxes)
    intersections = shapely.area(paired_boxes[0] & paired_boxes[1])
    areas = shapely.area(paired_boxes)
    are_fragments = is_truncated[first] & is_truncated[second] & shapely.intersects(*paired_boxes)
    is_duplicate = (intersections >= _MIN_INTERSECTION_OVER_SMALLER * areas.min(0)) | are_fragments
    ious = intersections / (areas.sum(0) - intersections)
    duplicates = defaultdict(list)
    for pair in np.flatnonzero(is_duplicate)[np.argsort(-ious[is_duplicate], kind="stable")]:
        duplicates[first[pair]].append(second[pair])
    return duplicates
