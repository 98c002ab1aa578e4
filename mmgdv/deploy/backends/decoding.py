"""Conversion of an exported graph's output to boxes."""

import numpy as np
from numpy.typing import NDArray

from mmgdv.evaluation.boxes import Boxes
from mmgdv.evaluation.nms import apply_nms


def decode_output(output: NDArray[np.float32], min_score: float) -> Boxes:
    """Return the boxes that score at least ``min_score``, after NMS.

    Args:
        output: The output for one image, shape (4 + classes, anchors): center x, center y, width
            and height, then the score of each class.
    """
    rows = output[:, output[4:].max(0) >= min_score].T.astype(float)
    centers, half_sizes, scores = rows[:, :2], rows[:, 2:4] / 2, rows[:, 4:]
    columns = [centers - half_sizes, centers + half_sizes, scores.max(1), scores.argmax(1)]
    return apply_nms(np.column_stack(columns))
