"""Confidence intervals, against values that were computed by hand."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmgdv.study.statistics import compute_paired_interval

# The mean is 0.03, and the variance is 0.001 / 4. With four degrees of freedom, the tabulated
# quantiles of t are 2.776 at 0.975 and 4.604 at 0.995.
DIFFERENCES = [0.01, 0.02, 0.03, 0.04, 0.05]


def test_interval_without_overlap_is_students_t_interval():
    # 2.776 * sqrt(0.00025 / 5) = 0.01963
    interval = compute_paired_interval(DIFFERENCES, 0)
    assert interval == pytest.approx((0.03, 0.01037, 0.04963), abs=1e-5)


def test_overlap_correction_widens_interval():
    # 2.776 * sqrt(0.00025 * (1 / 5 + 1 / 8)) = 0.02503
    interval = compute_paired_interval(DIFFERENCES, 1 / 8)
    assert interval == pytest.approx((0.03, 0.00497, 0.05503), abs=1e-5)
    assert interval.sign == 1


def test_bonferroni_correction_widens_interval_to_include_zero():
    # 4.604 * 0.009014 = 0.04150
    interval = compute_paired_interval(DIFFERENCES, 1 / 8, comparison_count=5)
    assert interval == pytest.approx((0.03, -0.0115, 0.0715), abs=1e-5)
    assert interval.sign == 0


def test_single_round_or_zero_variance_is_not_significant():
    assert compute_paired_interval([0.5], 1 / 8) == (0.5, -math.inf, math.inf)
    assert compute_paired_interval([0.1, 0.1], 1 / 8).sign == 0
    assert compute_paired_interval([0, 0, 0], 1 / 8).sign == 0


@given(st.lists(st.floats(-1, 1), min_size=2, max_size=10), st.integers(1, 120))
def test_negated_differences_negate_interval(differences, comparison_count):
    interval = compute_paired_interval(differences, 1 / 8, comparison_count)
    negated = compute_paired_interval([-value for value in differences], 1 / 8, comparison_count)
    expected = -negated.high, -negated.low, -negated.sign
    assert (interval.low, interval.high, interval.sign) == pytest.approx(expected)
