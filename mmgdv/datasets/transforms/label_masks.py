"""Masks that tell the loss which pixels of a training crop are labelled."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

Corners = NDArray[np.float64]
"""The top left and the bottom right corner of each box, shape (N, 2, 2)."""

_MARGIN_PX = 4  # Half of the finest stride, so that a small box covers the center of a cell.


class LabelState(IntEnum):
    """The values of a label mask."""

    BACKGROUND = 0  # outside every box of a fully labelled image
    UNLABELLED = 1  # outside every box of a partially labelled image, which may lack objects
    LABELLED = 2  # inside an object's box or a hard negative
    IGNORED = 3  # inside a crowd or difficult box, such as a detection that was not reviewed


def draw_label_mask(
    side_px: int, objects: Corners, hard_negatives: Corners, ignored: Corners, is_partial: bool
) -> NDArray[np.uint8]:
    """Return the `LabelState` of each pixel of a square. Where boxes overlap, the smallest wins."""
    default_state = LabelState.UNLABELLED if is_partial else LabelState.BACKGROUND
    mask = np.full((side_px, side_px), default_state, np.uint8)
    corners = np.concatenate([ignored, objects, hard_negatives])
    bounds = (corners + np.array([[-_MARGIN_PX], [_MARGIN_PX]])).round().clip(0).astype(int)
    for index in np.argsort(-(corners[:, 1] - corners[:, 0]).prod(1), kind="stable"):
        (left, top), (right, bottom) = bounds[index]
        is_ignored = index < len(ignored)
        mask[top:bottom, left:right] = LabelState.IGNORED if is_ignored else LabelState.LABELLED
    return mask
