"""The screener's training targets."""

import numpy as np

from mmgdv.deploy.calibration.screener import build_targets


def test_targets_mark_centers_and_ignore_the_rest_of_each_box():
    """The cell centers are at 8, 24, 40, 56 and 72 px, and the box's center is (32, 8)."""
    targets = build_targets([np.zeros((0, 4)), np.array([[2.0, 2, 62, 14]])], cell_count=5)
    assert not targets[0].any()
    assert targets[1].tolist() == [[-1, 1, 1, -1, 0], *[[0] * 5] * 4]
