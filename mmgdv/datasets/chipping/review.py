"""The role of each tower of a reviewed result in training."""

from enum import IntEnum

import numpy as np
import shapely
from numpy.typing import NDArray

from mmgdv.errors import VectorError
from mmgdv.utils.fileio import StrPath
from mmgdv.utils.logging import logger
from mmgdv.vector.crs import LONLAT
from mmgdv.vector.layers import Layer
from mmgdv.vector.readers import read_layer
from mmgdv.vector.review_status import (
    ACCEPTED,
    REJECTED,
    UNREVIEWED,
    get_review_statuses,
    has_review_status,
)

_SAME_POSITION_DEGREES = 5e-6  # About 0.5 m, which allows for rounding in a text format.


class Role(IntEnum):
    """What a labelled feature is in training."""

    OBJECT = 0
    HARD_NEGATIVE = 1
    IGNORED = 2


def assign_roles(towers: Layer, changes: StrPath | None) -> NDArray[np.int64] | None:
    """Return the `Role` of each feature, or None if nothing has been reviewed.

    Args:
        changes: A result of ``compare``. An unreviewed tower that it matched counts as accepted.
    """
    if changes is None and not has_review_status(towers):
        return None
    statuses = get_review_statuses(towers)
    if changes is not None:
        statuses[(statuses == UNREVIEWED) & _find_matched_towers(towers, changes)] = ACCEPTED
    conditions = [statuses == ACCEPTED, statuses == REJECTED]
    roles = np.select(conditions, [Role.OBJECT, Role.HARD_NEGATIVE], Role.IGNORED)
    accepted_count, rejected_count, ignored_count = np.bincount(roles, minlength=len(Role))
    if not accepted_count:
        raise VectorError(
            f"{towers.name} has no accepted tower, and training needs objects. Accept some with "
            "`mmgdv review`, or pass a result of `mmgdv compare` as --changes."
        )
    logger.info(
        f"{towers.name}: {accepted_count:,} accepted, {rejected_count:,} rejected, and "
        f"{ignored_count:,} unreviewed and therefore ignored."
    )
    if not rejected_count:
        logger.warning(
            "No detection is rejected, so training cannot measure false positives or recalibrate "
            "the threshold. Reject some with `mmgdv review`."
        )
    return roles


def _find_matched_towers(towers: Layer, source: StrPath) -> NDArray[np.bool_]:
    """Return whether a ``matched`` change lies at each tower. Ids can change between searches."""
    changes = read_layer(source, "changes")
    if (statuses := changes.get_field("status")) is None:
        raise VectorError(f"{source} has no field status. Pass the output of `mmgdv compare`.")
    matched = changes.select_rows(statuses == "matched").reproject_shapes(LONLAT)
    tree = shapely.STRtree(shapely.centroid(towers.reproject_shapes(LONLAT)))
    is_matched = np.zeros(len(towers.shapes), bool)
    is_matched[tree.query(matched, "dwithin", _SAME_POSITION_DEGREES)[1]] = True
    if not is_matched.any():
        raise VectorError(
            f"{source} has no matched change at a tower of {towers.name}. Run `mmgdv compare` on "
            "those towers, or omit --changes."
        )
    return is_matched
