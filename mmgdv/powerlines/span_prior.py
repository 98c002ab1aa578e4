"""The prior distribution of span lengths and turn angles in a region.

The distributions are smoothed histograms over logarithmic bins. They start from a scale-free
default for any power line, and are refitted to the marginals after each round of tracing.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter

from mmgdv.powerlines.array_types import Floats, Indices
from mmgdv.powerlines.belief_propagation import Marginals
from mmgdv.powerlines.candidates import MAX_SPAN_M, SpanGraph

_LENGTH_BIN, _TURN_BIN = 0.05, 0.1  # bin widths, in natural logarithms
_LOG_LENGTHS = np.arange(0, np.log(MAX_SPAN_M) + _LENGTH_BIN, _LENGTH_BIN)
_TURN_EDGES = np.append(0, np.exp(np.arange(np.log(0.002), np.log(np.pi), _TURN_BIN)))
_HISTOGRAM_PSEUDOCOUNT, _FRACTION_PSEUDOCOUNT = 300, 20  # the weight of the defaults, in towers
_DEFAULT_UNCONNECTED_FRACTION, _DEFAULT_END_FRACTION = 0.1, 0.1
_DISCOUNTED_PAIR_COUNT = 2
_TEMPERING_EXPONENT = 0.85  # below 1, because the edge pairs of a line are correlated


@dataclass(frozen=True)
class SpanPrior:
    """Histograms over L length bins and T angle bins, and the frequencies of tower degrees.

    Attributes:
        lengths: The joint probability of the lengths of a tower's two spans, shape (L, L).
        turns: The probability of each turn angle, conditional on the length, shape (L, T).
        unconnected_fraction: The fraction of towers that are on no line.
        end_fraction: The fraction of towers that end a line.
    """

    lengths: Floats
    turns: Floats
    unconnected_fraction: float
    end_fraction: float

    @classmethod
    def from_distances(cls, neighbour_distances_m: Floats) -> Self:
        """Build the default prior at the scale of the towers' nearest-neighbour distances."""
        lengths = _build_default_lengths(_count_lengths(neighbour_distances_m), 0.5)
        turns = np.tile(_build_default_turns(), (len(_LOG_LENGTHS), 1))
        return cls(lengths, turns, _DEFAULT_UNCONNECTED_FRACTION, _DEFAULT_END_FRACTION)

    @classmethod
    def from_marginals(
        cls, graph: SpanGraph, marginals: Marginals, unconnected_distances_m: Floats
    ) -> Self:
        """Fit the prior to the edge pairs of ``graph``, weighted by their probabilities.

        Args:
            unconnected_distances_m: The nearest-neighbour distances among unconnected towers. They
                keep a nonzero probability for lines with another span length.
        """
        first, second, mean_length, turn = _get_pair_bins(graph)
        lengths = _build_histogram(first, second, marginals.edge_pairs, len(_LOG_LENGTHS))
        unsmoothed = (lengths + lengths.T) / 2
        lengths = _apply_smoothing(unsmoothed, 0.16 / _LENGTH_BIN, 0.16 / _LENGTH_BIN)
        # Smoothing discards isolated edge pairs, and a small scene has no others.
        counts = (lengths if lengths.sum() > unsmoothed.sum() / 4 else unsmoothed).sum(1)
        counts += _count_lengths(unconnected_distances_m)
        lengths += _HISTOGRAM_PSEUDOCOUNT * _build_default_lengths(counts, 0.4)
        turns = _build_histogram(mean_length, turn, marginals.edge_pairs, len(_TURN_EDGES) - 1)
        turns = _apply_smoothing(turns, 0.3 / _LENGTH_BIN, 0.3 / _TURN_BIN)
        pooled_turns = turns.sum(0) + _HISTOGRAM_PSEUDOCOUNT * _build_default_turns()
        turns += 3 * pooled_turns / pooled_turns.sum()
        return cls(
            lengths / lengths.sum(),
            turns / turns.sum(1, keepdims=True),
            _estimate_fraction(marginals.unconnected, _DEFAULT_UNCONNECTED_FRACTION),
            _estimate_fraction(marginals.ends, _DEFAULT_END_FRACTION),
        )

    def compute_span_densities(self, graph: SpanGraph) -> Floats:
        """Return the probability density per m² of a next tower at the end of each half-edge."""
        probabilities = self.lengths.sum(1)[_get_length_bins(graph.lengths_m)]
        return probabilities / (_LENGTH_BIN * 2 * np.pi * graph.lengths_m**2)

    def compute_pair_potentials(self, graph: SpanGraph) -> Floats:
        """Return the tempered likelihood ratio of each edge pair against two independent spans."""
        first, second, mean_length, turn = _get_pair_bins(graph)
        marginal = self.lengths.sum(1)
        length_ratios = (self.lengths / np.outer(marginal, marginal)) ** _TEMPERING_EXPONENT
        turn_ratios = (np.pi * self.turns / np.diff(_TURN_EDGES)) ** _TEMPERING_EXPONENT
        return length_ratios[first, second] * turn_ratios[mean_length, turn]


def _get_length_bins(lengths_m: Floats) -> Indices:
    return (np.log(lengths_m) / _LENGTH_BIN).astype(np.intp).clip(0, len(_LOG_LENGTHS) - 1)


def _count_lengths(lengths_m: Floats) -> Floats:
    return np.bincount(_get_length_bins(lengths_m), minlength=len(_LOG_LENGTHS)).astype(float)


def _get_pair_bins(graph: SpanGraph) -> tuple[Indices, Indices, Indices, Indices]:
    """Return the bins of each edge pair's two lengths, of their mean and of the turn angle."""
    first, second = _get_length_bins(graph.lengths_m)[graph.edge_pairs]
    turn = np.log(np.maximum(graph.turn_angles, 1e-9) / _TURN_EDGES[1]) / _TURN_BIN + 1
    return first, second, (first + second) // 2, turn.astype(np.intp).clip(0)


def _build_histogram(rows: Indices, columns: Indices, weights: Floats, width: int) -> Floats:
    counts = np.bincount(rows * width + columns, weights, len(_LOG_LENGTHS) * width)
    return counts.reshape(-1, width).astype(float)


def _apply_smoothing(counts: Floats, *sigmas: float) -> Floats:
    """Blur ``counts`` and subtract a few samples' peak, so that no span reinforces itself."""
    discount = _DISCOUNTED_PAIR_COUNT / (2 * np.pi * np.prod(sigmas))
    return np.maximum(gaussian_filter(counts, sigmas) - discount, 0)


def _estimate_fraction(probabilities: Floats, default: float) -> float:
    expected_count = probabilities.sum() + _FRACTION_PSEUDOCOUNT * default
    return expected_count / (len(probabilities) + _FRACTION_PSEUDOCOUNT)


def _build_default_lengths(counts: Floats, log_sigma: float) -> Floats:
    """Return an (L, L) joint distribution around the lengths in the histogram ``counts``.

    The log ratio of adjacent spans is an equal mixture of two Laplace distributions, whose scales
    correspond to differences of about 15% and 80%.
    """
    marginal = gaussian_filter(counts, log_sigma / _LENGTH_BIN) + 1e-6
    log_ratios = abs(_LOG_LENGTHS[:, None] - _LOG_LENGTHS)
    mixture = sum(np.exp(-log_ratios / scale) / scale for scale in (0.15, 0.6))
    joint = np.sqrt(np.outer(marginal, marginal)) * mixture
    return joint / joint.sum()


def _build_default_turns() -> Floats:
    """Return (T,) probabilities: 70% of towers turn by about 1°, and 29% by 17° on average."""
    cumulative = 0.7 * np.arctan(_TURN_EDGES / 0.015) / (np.pi / 2)
    cumulative += 0.29 * (1 - np.exp(-_TURN_EDGES / 0.3)) + 0.01 * _TURN_EDGES / np.pi
    return np.diff(cumulative) / cumulative[-1]
