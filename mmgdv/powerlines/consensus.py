"""Robust estimation, by voting, of the translation between found towers and a register."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from mmgdv.powerlines.array_types import Floats, Indices
from mmgdv.powerlines.duplicates import select_distinct_points
from mmgdv.powerlines.polylines import build_polylines
from mmgdv.powerlines.tolerances import MAX_MATCHED_M, compute_tolerances
from mmgdv.powerlines.tracing import trace_spans
from mmgdv.vector.crs import Points, compute_tangent_basis, lonlat_to_ecef

MAX_OFFSET_M, MIN_INLIERS, MAX_RESIDUAL_M = 150, 3, 15
_VOTES_PER_TOWER, _MAX_VOTERS = 16, 200
_MIN_CONCLUSIVE_INLIERS, _MAX_LINE_INLIERS = 10, 1000


class Consensus(NamedTuple):
    """A translation and its inliers.

    Attributes:
        shift: The vector from the register to the found towers, as ``east + 1j * north`` metres.
        towers: The indices of the found towers that agree with ``shift``.
        entries: The register entry of each of those towers.
    """

    shift: complex
    towers: Indices
    entries: Indices


class ConsensusFinder:
    """Estimates translations between subsets of the found towers and one register."""

    def __init__(
        self, found: Points, register: Points, spacing: Floats, max_shift_m: float = MAX_OFFSET_M
    ) -> None:
        self.found, self.basis = lonlat_to_ecef(found), compute_tangent_basis(found)
        self.register_lonlat, self.tree = register, KDTree(lonlat_to_ecef(register))
        self.spacing, self.max_shift_m = spacing, max_shift_m
        self.matched_m = compute_tolerances(spacing, 0).matched
        self.max_residual_m = np.minimum(spacing / 4, MAX_RESIDUAL_M)
        self.distances, self.nearest = self.tree.query(self.found, distance_upper_bound=max_shift_m)

    def find_consensus(self, towers: Indices) -> Consensus | None:
        """Return the shift that at least half of ``towers`` near the register agree with."""
        voters = towers[np.isfinite(self.distances[towers])]
        if len(voters) < MIN_INLIERS:
            return None
        shift = self._select_shift(voters[:: 1 + len(voters) // _MAX_VOTERS])
        for _ in range(3):
            inliers, entries = self._find_inliers(voters, shift)
            if not len(inliers):
                return None
            displacements = self._compute_displacements(inliers, entries)
            shift = complex(np.median(displacements.real), np.median(displacements.imag))
        possible_count = len(np.unique(self.nearest[voters]))
        if len(np.unique(entries)) < max(MIN_INLIERS, possible_count / 2):
            return None
        return Consensus(shift, inliers, entries)

    def is_negligible(self, consensus: Consensus) -> bool:
        """Return whether the towers are within the default ``matched`` limit despite the shift."""
        return bool(abs(consensus.shift) <= np.median(self.matched_m[consensus.entries]))

    def count_unshifted(self, consensus: Consensus, towers: Indices) -> int:
        """Count the ``towers`` that lie on an entry and are not inliers of ``consensus``."""
        length = abs(consensus.shift)
        towers = np.setdiff1d(towers[self.distances[towers] <= length / 3], consensus.towers)
        entries = self.nearest[towers]
        is_on_entry = self.distances[towers] <= self.max_residual_m[entries]
        return len(np.setdiff1d(entries[is_on_entry], consensus.entries))

    def excludes_moved_line(self, consensus: Consensus) -> bool:
        """Return whether the relocation of one line cannot explain the shift."""
        entries = np.unique(consensus.entries)
        entries = entries[select_distinct_points(self.tree.data[entries])]
        if not _MIN_CONCLUSIVE_INLIERS <= len(entries) <= _MAX_LINE_INLIERS:
            return len(entries) > _MAX_LINE_INLIERS
        ecef, spacing = self.tree.data[entries], np.median(self.spacing[entries])
        planar = (ecef - ecef.mean(0)) @ self.basis[consensus.towers[0]]
        direction = np.exp(0.5j * np.angle((planar**2).sum()))  # the principal axis
        if np.ptp((planar / direction).imag) < spacing / 2:
            # A short shift along a straight line leaves the line on its route.
            is_short = abs(consensus.shift) <= min(MAX_MATCHED_M, spacing / 2)
            return bool(is_short and abs((consensus.shift / direction).imag) <= spacing / 6)
        polylines = build_polylines(ecef, *trace_spans(self.register_lonlat[entries]))
        longest_line_count = np.bincount(polylines.line_indices).max(initial=0) + 1
        return bool(len(entries) - longest_line_count >= MIN_INLIERS)

    def are_adjacent(self, first: Consensus, second: Consensus) -> bool:
        """Return whether an entry of ``first`` is an entry of ``second`` or next to one."""
        tree = KDTree(self.tree.data[second.entries])
        distances = tree.query(self.tree.data[first.entries])[0]
        return bool((distances <= 1.5 * self.spacing[first.entries]).any())

    def _select_shift(self, voters: Indices) -> complex:
        """Return the best-supported displacement of ``voters`` from their nearest entries."""
        distances, entries = self.tree.query(
            self.found[voters], _VOTES_PER_TOWER, distance_upper_bound=self.max_shift_m
        )
        rows, columns = np.nonzero(np.isfinite(distances))
        votes = self._compute_displacements(voters[rows], entries[rows, columns])
        radius = np.median(self.max_residual_m[self.nearest[voters]])
        # A small radius separates the shift from its aliases, if the positions are precise.
        support, narrow_support = (_count_support(votes, rows, r) for r in (radius, radius / 3))
        support = narrow_support if narrow_support.max() >= support.max() / 2 else support
        # Evenly spaced poles also fit a shift by a whole span, so the shortest is selected.
        return complex(
            votes[np.where(support >= 0.75 * support.max(), abs(votes), np.inf).argmin()]
        )

    def _find_inliers(self, towers: Indices, shift: complex) -> tuple[Indices, Indices]:
        corrected = self.found[towers] - (np.conj(shift) * self.basis[towers]).real
        distances, entries = self.tree.query(corrected)
        is_inlier = distances <= self.max_residual_m[entries]
        return towers[is_inlier], entries[is_inlier]

    def _compute_displacements(self, towers: Indices, entries: Indices) -> np.ndarray:
        return ((self.found[towers] - self.tree.data[entries]) * self.basis[towers]).sum(1)


def _count_support(votes: np.ndarray, voters: Indices, radius: float) -> Indices:
    """Return for each vote how many distinct ``voters`` have a vote within ``radius`` of it."""
    tree = KDTree(np.column_stack([votes.real, votes.imag]))
    pairs = tree.sparse_distance_matrix(tree, radius, output_type="ndarray")
    is_supported = np.zeros((len(votes), voters.max() + 1), bool)
    is_supported[pairs["i"], voters[pairs["j"]]] = True
    return is_supported.sum(1)
