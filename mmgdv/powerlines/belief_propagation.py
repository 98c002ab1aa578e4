"""Marginal probabilities of candidate spans, by loopy belief propagation (sum-product).

The probability of a set of spans is proportional to a product of potentials: one for each span,
each crossing and each tower. A tower's potential depends on its degree: 0 (a false positive),
1 (the end of a line), 2 (within a line) or 3 (a branch).
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mmgdv.powerlines.array_types import Floats, Indices
from mmgdv.powerlines.candidates import SpanGraph

_BRANCH_POTENTIAL = 0.002
_ITERATION_COUNT, _DAMPING = 15, 0.3


class Potentials(NamedTuple):
    """The factors of the model, for a graph with S spans, P edge pairs and C crossings.

    Attributes:
        half_edges: The potential of each half-edge's span, shape (2S,).
        edge_pairs: The potential of a tower of degree 2 with each edge pair, shape (P,).
        unconnected: The potential of a tower of degree 0.
        end: The potential of a tower of degree 1.
        crossing_spans: The indices of the spans that cross, shape (2, C).
        crossings: The potential that applies if both of those spans exist, shape (C,).
    """

    half_edges: Floats
    edge_pairs: Floats
    unconnected: float
    end: float
    crossing_spans: Indices
    crossings: Floats


class Marginals(NamedTuple):
    """The probability of each span, of each edge pair, and of degree 0 and 1 for each tower."""

    spans: Floats
    edge_pairs: Floats
    unconnected: Floats
    ends: Floats


def compute_marginals(graph: SpanGraph, potentials: Potentials, tower_count: int) -> Marginals:
    origins, size = graph.origins, len(graph.origins)
    pair_matrix = csr_array((potentials.edge_pairs, tuple(graph.edge_pairs)), (size, size))
    pair_matrix, twins = pair_matrix + pair_matrix.T, np.arange(size) ^ 1
    senders, receivers = np.hstack([potentials.crossing_spans, potentials.crossing_spans[::-1]])
    penalties = np.tile(potentials.crossings, 2)

    def sum_by_tower(values: Floats) -> Floats:
        return np.bincount(origins, values, tower_count).astype(float, copy=False)

    # Each message is the factor by which its sender multiplies the odds of a span.
    tower_messages, crossing_messages = np.ones(size), np.ones(len(senders))
    edge_odds = potentials.half_edges
    for _ in range(_ITERATION_COUNT):
        incoming = edge_odds * tower_messages[twins]
        paired, paired_squares = pair_matrix @ incoming, pair_matrix @ incoming**2
        # Each tower's partition function sums over its sets of up to three half-edges.
        degree1, degree2 = sum_by_tower(incoming), sum_by_tower(incoming * paired) / 2
        degree3 = np.maximum(degree2 * degree1 - sum_by_tower(incoming**2 * paired), 0)
        partition = (
            potentials.unconnected
            + potentials.end * degree1
            + degree2
            + _BRANCH_POTENTIAL * degree3
        )
        branching = paired * (degree1[origins] - 2 * incoming) - paired_squares + degree2[origins]
        with_edge = potentials.end + paired + _BRANCH_POTENTIAL * np.maximum(branching, 0)
        without_edge = np.maximum(partition[origins] - incoming * with_edge, potentials.unconnected)
        undamped = with_edge / without_edge
        tower_messages = undamped * (tower_messages / undamped) ** _DAMPING

        span_odds = (edge_odds * tower_messages * tower_messages[twins])[::2]
        sender_odds = span_odds[senders] / np.roll(crossing_messages, len(senders) // 2)
        crossing_messages = np.sqrt(
            crossing_messages * (1 + penalties * sender_odds) / (1 + sender_odds)
        )
        log_penalties = np.bincount(receivers, np.log(crossing_messages), size // 2)
        edge_odds = potentials.half_edges * np.exp(log_penalties).repeat(2)
    first, second = graph.edge_pairs
    return Marginals(
        span_odds / (1 + span_odds),
        potentials.edge_pairs * incoming[first] * incoming[second] / partition[origins[first]],
        potentials.unconnected / partition,
        potentials.end * degree1 / partition,
    )
