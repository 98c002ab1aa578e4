"""Assignment of found towers to register entries, in stages of decreasing certainty."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from mmgdv.powerlines.array_types import Floats, Indices, Mask
from mmgdv.powerlines.classes import Classes
from mmgdv.powerlines.consensus import MAX_RESIDUAL_M, MIN_INLIERS, Consensus
from mmgdv.powerlines.duplicates import DUPLICATE_RADIUS_M
from mmgdv.powerlines.matching import match_points
from mmgdv.powerlines.tolerances import Tolerances


def assign_towers(
    ecef: tuple[Floats, Floats],
    classes: tuple[Classes, Classes],
    tolerances: Tolerances,
    is_covered: Mask,
    moved_lines: Sequence[Consensus],
    is_ignored: Mask,
) -> Indices:
    """Return (2, N) pairs of a found tower and an entry. They are 1:1, except for duplicates.

    Args:
        ecef: The coordinates of the found towers and of the entries.
        classes: The classes of the found towers and of the entries.
        is_covered: Whether each entry was searched for. Other entries are never paired as moved.
        moved_lines: Rigid displacements, whose pairs may exceed ``tolerances.moved``.
        is_ignored: Whether to leave each found tower unpaired.
    """
    found, register = ecef
    is_free = ~is_ignored, np.ones(len(register), bool)
    stages = []

    def add_pairs(pairs: Indices) -> None:
        stages.append(pairs)
        is_free[0][pairs[0]] = is_free[1][pairs[1]] = False

    def add_nearest(limits: Floats, same_class: bool) -> None:
        towers, entries = map(np.flatnonzero, is_free)
        required = (classes[0][towers], classes[1][entries]) if same_class else None
        rows, columns = match_points(found[towers], register[entries], limits[entries], required)
        add_pairs(np.stack([towers[rows], entries[columns]]))

    def add_duplicates() -> None:
        for side, points in enumerate(ecef):
            pairs, free = np.hstack(stages), np.flatnonzero(is_free[side])
            tree = KDTree(points[pairs[side]])
            distances, originals = tree.query(points[free], distance_upper_bound=DUPLICATE_RADIUS_M)
            pairs = pairs[:, originals[np.isfinite(distances)]]
            pairs[side] = free[np.isfinite(distances)]
            add_pairs(pairs)

    add_nearest(tolerances.matched, same_class=True)
    add_nearest(tolerances.matched, same_class=False)  # The detector may misclassify a tower.
    add_duplicates()
    is_free[1][~is_covered] = False
    for line in moved_lines:
        pairs = np.stack([line.towers, line.entries])
        pairs = pairs[:, is_free[0][line.towers] & is_free[1][line.entries]]
        if pairs.shape[1] >= max(MIN_INLIERS, len(line.towers) / 2):
            add_pairs(pairs[:, np.unique(pairs[1], return_index=True)[1]])
    add_nearest(tolerances.moved, same_class=True)
    add_duplicates()
    return np.hstack(stages)


def find_duplicate_detections(
    uncorrected: Floats, corrected: Floats, register: Floats, matched_m: Floats
) -> Mask:
    """Flag unmatched towers that coincide with a matched tower after offset correction."""
    is_duplicate = np.zeros(len(corrected), bool)
    pairs = KDTree(corrected).query_pairs(MAX_RESIDUAL_M, output_type="ndarray").T
    before, after = (
        np.linalg.norm(ecef[pairs[0]] - ecef[pairs[1]], axis=1) for ecef in (uncorrected, corrected)
    )
    is_closer = before > after + DUPLICATE_RADIUS_M
    if is_closer.any():
        pairs, after = pairs[:, is_closer], after[is_closer]
        towers, entries = match_points(corrected, register, matched_m)
        limits = np.full(len(corrected), -1.0)
        limits[towers] = matched_m[entries]
        is_duplicate[pairs[(limits[pairs] < 0) & (after <= limits[pairs[::-1]])]] = True
    return is_duplicate
