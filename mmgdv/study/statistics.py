"""Confidence intervals of paired differences over rounds whose splits overlap."""

import math
from collections.abc import Sequence
from statistics import fmean, variance
from typing import NamedTuple

from scipy.special import stdtrit

CONFIDENCE_LEVEL = 0.95


class ConfidenceInterval(NamedTuple):
    """A mean and its bounds, which are infinite if the variance cannot be estimated."""

    mean: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        """1 if the interval is above zero, -1 if it is below, and 0 if it contains zero."""
        return (self.low > 0) - (self.high < 0)


def compute_paired_interval(
    differences: Sequence[float], test_train_ratio: float, comparison_count: int = 1
) -> ConfidenceInterval:
    """Return Student's t interval of the mean of ``differences``, with two corrections.

    Rounds have most training images in common, so their variance underestimates that of new data.
    Nadeau and Bengio (2003) therefore scale it by ``1 / rounds + test_train_ratio`` instead of
    ``1 / rounds``. The Bonferroni correction makes the confidence level apply to all comparisons
    simultaneously.

    Args:
        differences: One detector's score minus another's, for each round.
        test_train_ratio: The number of test images divided by the number of training images.
        comparison_count: The number of intervals that are reported together.
    """
    round_count, mean = len(differences), fmean(differences)
    if round_count < 2 or (mean and not variance(differences)):
        return ConfidenceInterval(mean, -math.inf, math.inf)
    probability = 1 - (1 - CONFIDENCE_LEVEL) / (2 * comparison_count)
    standard_error = math.sqrt(variance(differences) * (1 / round_count + test_train_ratio))
    half_width = float(stdtrit(round_count - 1, probability)) * standard_error
    return ConfidenceInterval(mean, mean - half_width, mean + half_width)
