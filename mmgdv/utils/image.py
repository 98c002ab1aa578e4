"""Image constants and types that training and raster reading share."""

import math

import numpy as np
from numpy.typing import NDArray

PAD_VALUE = 114  # The grey value that pads images.

Pixels = NDArray[np.uint8]


MIN_INPUT_PX, MAX_INPUT_PX, STRIDE_PX = 64, 1024, 32


_ROUND_UP_MARGIN = 0.3  # A step this close below a whole number gets blocks of that side.


def get_block_size(step: float) -> int:
    """Return the side of the blocks to average before interpolating at ``step`` pixel intervals."""
    return max(1, math.floor(step + _ROUND_UP_MARGIN))
