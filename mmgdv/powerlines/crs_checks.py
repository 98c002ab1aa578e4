"""Detection of registers with swapped axes, negated coordinates or a wrong datum."""

from dataclasses import replace

import numpy as np
import shapely
from pyproj import CRS
from scipy.spatial import KDTree

from mmgdv.errors import VectorError
from mmgdv.powerlines.array_types import Floats, Mask
from mmgdv.powerlines.consensus import MAX_OFFSET_M, MIN_INLIERS, ConsensusFinder
from mmgdv.powerlines.coverage import Footprint
from mmgdv.powerlines.tower_points import TowerPoints
from mmgdv.utils.text import format_list
from mmgdv.vector.crs import LONLAT, Points, lonlat_to_ecef, transform_points

_MAX_DISTANCE_KM = 50
_CORRECTION_RADIUS_M = 30
_MAX_DATUM_SHIFT_M = 1000


def validate_register_location(
    found: TowerPoints, register: TowerPoints, footprint: Footprint | None
) -> tuple[TowerPoints, list[str]]:
    """Return ``register`` with individual swapped or negated rows corrected, and warnings.

    Raises:
        VectorError: If the register as a whole is swapped, negated or far from ``found``.
    """
    reference_points = found.lonlat
    if footprint and not len(found):
        reference_points = shapely.get_coordinates(footprint.shapes)
    if not (len(reference_points) and len(register)):
        return register, []
    tree = KDTree(lonlat_to_ecef(reference_points))

    def is_near(xy: Points, radius_m: float = MAX_OFFSET_M) -> Mask:
        lonlat = transform_points(xy, register.crs, LONLAT)
        is_valid = abs(lonlat[:, 1]) <= 90
        if footprint and not len(found):
            is_valid[is_valid] = footprint.contains_points(lonlat[is_valid])
        else:
            is_valid[is_valid] = np.isfinite(
                tree.query(lonlat_to_ecef(lonlat[is_valid]), 1, 0, 2, radius_m)[0]
            )
        return is_valid

    x, y = ("longitude", "latitude") if CRS(register.crs).is_geographic else ("x", "y")
    is_fitting = is_near(register.xy)
    if is_fitting.all():
        return register, []
    corrections = {
        f"{y} and {x} are swapped": register.xy[:, ::-1],
        f"{y} has the wrong sign": register.xy * (1, -1),
        f"{x} has the wrong sign": register.xy * (-1, 1),
        f"{y} and {x} have the wrong sign": -register.xy,
    }
    distance_km = 0.0
    if not is_fitting.any():
        distance_km = tree.query(lonlat_to_ecef(register.lonlat), eps=0.01)[0].min() / 1000
    is_distant = distance_km > _MAX_DISTANCE_KM and not (
        footprint and footprint.contains_points(register.lonlat).any()
    )
    for cause, xy in corrections.items():
        corrected_count = is_near(xy).sum()
        if corrected_count > 4 * is_fitting.sum() and (
            is_distant or (len(found) and corrected_count >= MIN_INLIERS)
        ):
            raise VectorError(
                f"In {register.name} or in {found.name}, {cause}: {corrected_count:,} entries are "
                f"near a found tower with that correction, and {is_fitting.sum():,} without it. "
                "Correct the file."
            )
    if not is_fitting.any():
        message = (
            f"{register.name} does not overlap {found.name}: the nearest towers are "
            f"{distance_km:,.1f} km apart. Check the register's file name, CRS and axis order."
        )
        if is_distant:
            raise VectorError(message)
        return register, [message] if len(found) else []
    notes, corrected = [], register.xy.copy()
    is_remote = ~is_near(register.xy, 1000 * _MAX_DISTANCE_KM) & bool(len(found))
    if footprint:
        is_remote[is_remote] = ~footprint.contains_points(register.lonlat[is_remote])
    for cause, xy in corrections.items():
        rows = np.flatnonzero(is_remote)
        if len(rows := rows[is_near(xy[rows], _CORRECTION_RADIUS_M)]):
            corrected[rows], is_remote[rows] = xy[rows], False
            notes.append(
                f"In {register.name}, {cause} for {format_list(register.ids[rows].tolist())}. The "
                "corrected coordinates lie on found towers, and are used."
            )
    if notes:
        register = replace(
            register, xy=corrected, lonlat=transform_points(corrected, register.crs, LONLAT)
        )
    if is_fitting.sum() < 0.05 * min(len(found), len(register)):
        notes.append(
            f"Few entries of {register.name} are near a tower of {found.name}. Check the CRS."
        )
    return register, notes


def validate_datum(found: TowerPoints, register: TowerPoints, spacing: Floats) -> None:
    """Raise `VectorError` if several lines fit only with a shift too large for an offset."""
    finder = ConsensusFinder(found.lonlat, register.lonlat, spacing, _MAX_DATUM_SHIFT_M)
    consensus = finder.find_consensus(np.arange(len(found)))
    if consensus and abs(consensus.shift) > MAX_OFFSET_M and finder.excludes_moved_line(consensus):
        raise VectorError(
            f"{len(consensus.towers):,} towers of {found.name} fit {register.name} only with a "
            f"shift of {abs(consensus.shift):,.0f} m, as when a CRS has the wrong datum. Correct "
            "the CRS, or pass --no-offsets to compare the coordinates as they are."
        )
