"""Ordering of spans into polylines, and detection of undetected towers along them."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mmgdv.powerlines.array_types import Floats, Indices
from mmgdv.powerlines.candidates import SpanGraph

_WINDOW_RADIUS = 3  # spans on each side
_MAX_GAPS_PER_SPAN, _GAP_PROBABILITY = 5, 0.1
_MIN_LOG_SIGMA, _DEFAULT_LOG_SIGMA = 0.05, 0.2


class Polylines(NamedTuple):
    """S directed spans, sorted by line and in order along each line.

    Attributes:
        spans: The start and end tower of each span, shape (S, 2).
        line_indices: The 0-based line of each span, shape (S,).
    """

    spans: Indices
    line_indices: Indices
    lengths_m: Floats
    confidences: Floats


class Gaps(NamedTuple):
    """The estimated positions of undetected towers.

    Attributes:
        span_indices: The span that passes over each gap.
        fractions: The position of each gap along its span, from 0 to 1.
    """

    span_indices: Indices
    fractions: Floats
    confidences: Floats


def build_polylines(ecef: Floats, spans: Indices, confidences: Floats) -> Polylines:
    """Chain (N, 2) ``spans`` into lines, and drop each span that touches no other.

    At a branch, the two spans with the smallest turn angle continue the line.
    """
    is_connected = (np.bincount(spans.ravel())[spans] > 1).any(1)
    spans, confidences = np.sort(spans[is_connected], 1), confidences[is_connected]
    graph, confidences = SpanGraph.from_pairs(ecef, spans), confidences[np.lexsort(spans.T[::-1])]
    partners = [-1] * len(graph.origins)
    for first, second in graph.edge_pairs.T[np.argsort(graph.turn_angles)].tolist():
        if partners[first] == partners[second] == -1:
            partners[first], partners[second] = second, first
    line_ends = [half_edge for half_edge, partner in enumerate(partners) if partner < 0]
    is_visited, half_edges, line_indices = [False] * len(confidences), [], []
    line_index = -1
    for half_edge in (*line_ends, *range(len(partners))):  # Spans that no end reaches form cycles.
        line_index += not is_visited[half_edge // 2]
        while half_edge >= 0 and not is_visited[half_edge // 2]:
            is_visited[half_edge // 2] = True
            half_edges.append(half_edge)
            line_indices.append(line_index)
            half_edge = partners[half_edge ^ 1]
    path = np.array(half_edges, np.intp)
    return Polylines(
        graph.origins[np.column_stack([path, path ^ 1])],
        np.array(line_indices, np.intp),
        graph.lengths_m[path],
        confidences[path // 2],
    )


def find_gaps(polylines: Polylines) -> Gaps:
    """Find the spans whose length is more probably a multiple of the adjacent spans' than equal.

    The log length has a Student's t distribution with the median and the scale of the adjacent
    spans. Irregular spans, as in mountains, therefore make a long span weaker evidence of a gap.
    """
    log_lengths = np.log(polylines.lengths_m)
    is_other_line = _get_windows(polylines.line_indices) != polylines.line_indices[:, None]
    adjacent = np.ma.array(_get_windows(log_lengths), mask=is_other_line)
    medians = np.ma.median(adjacent, 1).filled(np.nan)
    sigmas = 1.5 * np.ma.median(abs(adjacent - medians[:, None]), 1).filled(np.nan) + _MIN_LOG_SIGMA
    sigmas[adjacent.count(1) < 2] = _DEFAULT_LOG_SIGMA  # One span gives no estimate of the scale.
    log_ratios, hypotheses = log_lengths - medians, np.arange(_MAX_GAPS_PER_SPAN + 1)
    z_scores = (log_ratios[:, None] - np.log(hypotheses + 1)) / sigmas[:, None]
    weights = _GAP_PROBABILITY**hypotheses * (1 + z_scores**2 / 4) ** -2.5  # 4 degrees of freedom
    confidences = 1 - weights[:, 0] / weights.sum(1)
    counts = np.where(confidences > 0.5, np.rint(np.exp(log_ratios)).clip(2) - 1, 0).astype(int)
    counts[counts > _MAX_GAPS_PER_SPAN] = 0
    spans = np.arange(len(counts)).repeat(counts)
    ranks = np.arange(1, len(spans) + 1) - (counts.cumsum() - counts)[spans]
    return Gaps(spans, ranks / (counts[spans] + 1), confidences[spans])


def _get_windows(values: np.ndarray) -> np.ndarray:
    """Return the `_WINDOW_RADIUS` values before and after each value, padded with -1."""
    # One extra element keeps the window valid for an empty array.
    padded = np.pad(values, (_WINDOW_RADIUS, _WINDOW_RADIUS + 1), constant_values=-1)
    return np.delete(sliding_window_view(padded, 2 * _WINDOW_RADIUS + 1)[:-1], _WINDOW_RADIUS, 1)
