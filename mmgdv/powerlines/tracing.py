"""Inference of the spans between towers, from the towers' coordinates."""

import numpy as np
from scipy.spatial import KDTree

from mmgdv.powerlines.array_types import Floats, Indices, Mask
from mmgdv.powerlines.belief_propagation import Marginals, Potentials, compute_marginals
from mmgdv.powerlines.blocks import iterate_blocks
from mmgdv.powerlines.candidates import MAX_SPAN_M, SpanGraph, find_neighbour_pairs
from mmgdv.powerlines.classes import POLE, TRANSMISSION_TOWER
from mmgdv.powerlines.parallel_lines import (
    MAX_PARALLEL_LINES,
    find_clusters,
    find_transverse_rows,
    select_corridor_pairs,
)
from mmgdv.powerlines.span_prior import SpanPrior
from mmgdv.vector.crs import Points, lonlat_to_ecef

_ROUND_COUNT = 4
_INITIAL_NEIGHBOURS, _UNRESOLVED_NEIGHBOURS, _END_NEIGHBOURS, _DENSITY_NEIGHBOURS = 12, 8, 4, 32
_CONFIDENT_PROBABILITY, _SHARP_TURN_ANGLE = 0.9, np.radians(45)
_MIN_TOWER_AREA_M2 = 1e6  # Unconnected transmission towers are rare, even near other towers.
_NO_CROSSINGS = np.zeros((2, 0), np.intp), np.zeros(0)


def trace_spans(lonlat: Points, class_name: str | None = None) -> tuple[Indices, Floats]:
    """Return the (N, 2) tower pairs with a span probability above 0.5, and those probabilities.

    Args:
        lonlat: The towers, without duplicates.
        class_name: ``DT`` or ``TT``, if all towers are known to have that class.
    """
    spans, probabilities = [], []
    for towers, block_size in iterate_blocks(lonlat_to_ecef(lonlat)):
        pairs, block_probabilities = _trace_block(lonlat[towers], class_name)
        # A span across a boundary belongs to the block of its tower with the lower index.
        is_owned = np.isin(towers[pairs].min(1), towers[:block_size])
        spans.append(towers[pairs[is_owned]])
        probabilities.append(block_probabilities[is_owned])
    return np.concatenate(spans), np.concatenate(probabilities)


def _trace_block(lonlat: Points, class_name: str | None) -> tuple[Indices, Floats]:
    """Alternate between scoring the candidates, refitting the prior and proposing candidates."""
    if len(lonlat) < 3:
        return np.zeros((0, 2), np.intp), np.zeros(0)
    order = KDTree(ecef := lonlat_to_ecef(lonlat)).indices  # This order improves cache locality.
    lonlat, ecef, towers = lonlat[order], ecef[order], np.arange(len(order))
    distances = KDTree(ecef).query(ecef, (2, 3, min(_DENSITY_NEIGHBOURS + 1, len(ecef))))[0]
    # Towers with the same row label belong to parallel lines, so no span may join them.
    row_labels, clusters, areas_m2 = towers.copy(), towers, _estimate_tower_areas(distances[:, 2])
    if class_name == TRANSMISSION_TOWER:
        clusters, areas_m2 = find_clusters(ecef), areas_m2.clip(_MIN_TOWER_AREA_M2)
        if len(centres := np.unique(clusters)) < len(towers):  # Spans join clusters.
            distances[:, :2] = KDTree(ecef[centres]).query(ecef[clusters], (2, 3))[0]
    prior = SpanPrior.from_distances(distances[:, :2].ravel())
    proposals = [find_neighbour_pairs(ecef, towers, _INITIAL_NEIGHBOURS)]
    for round_index in range(_ROUND_COUNT):
        if class_name == TRANSMISSION_TOWER:
            proposals = [select_corridor_pairs(ecef, clusters, pairs) for pairs in proposals]
        proposals = [pairs[np.not_equal(*row_labels[pairs].T)] for pairs in proposals]
        graph = SpanGraph.from_pairs(ecef, *proposals)
        crossings = graph.find_crossings(lonlat) if round_index else _NO_CROSSINGS
        potentials = _build_potentials(graph, prior, areas_m2, *crossings)
        marginals = compute_marginals(graph, potentials, len(ecef))
        unconnected = ecef[find_neighbour_pairs(ecef, towers[marginals.unconnected > 0.5], 1)]
        prior = SpanPrior.from_marginals(
            graph, marginals, np.linalg.norm(unconnected[:, 0] - unconnected[:, 1], axis=1)
        )
        proposals = _generate_proposals(ecef, graph, marginals)
        if class_name == POLE:  # Short parallel rows of poles are side streets, not a corridor.
            continue
        members, labels, row_gaps_m = find_transverse_rows(ecef, graph.spans[marginals.spans > 0.5])
        row_labels[members] = labels + (round_index + 1) * len(ecef)
        all_members = np.flatnonzero(row_labels != towers)
        proposals.append(find_neighbour_pairs(ecef, all_members, 3 * MAX_PARALLEL_LINES))
        if len(members) > len(ecef) / 4:  # The prior was fitted to the rows, so it is reset.
            other_distances = np.delete(distances[:, 0], members)
            prior = SpanPrior.from_distances(np.append(row_gaps_m, other_distances))
    is_kept = marginals.spans > 0.5
    is_kept &= (marginals.spans > _CONFIDENT_PROBABILITY) | ~_find_sharp_ends(graph, is_kept)
    return order[graph.spans[is_kept]], marginals.spans[is_kept]


def _build_potentials(
    graph: SpanGraph,
    prior: SpanPrior,
    areas_m2: Floats,
    crossing_spans: Indices,
    squared_sines: Floats,
) -> Potentials:
    span_areas_m2 = np.sqrt(areas_m2[graph.spans].prod(1))
    return Potentials(
        half_edges=prior.compute_span_densities(graph) * span_areas_m2.repeat(2),
        edge_pairs=prior.compute_pair_potentials(graph),
        unconnected=prior.unconnected_fraction,
        end=prior.end_fraction / 2,
        crossing_spans=crossing_spans,
        crossings=0.02 + 0.2 * squared_sines,  # Lines in one corridor rarely change sides.
    )


def _generate_proposals(ecef: Floats, graph: SpanGraph, marginals: Marginals) -> list[Indices]:
    """Keep the plausible spans, and add candidates for towers without two confident spans."""
    confident_spans = graph.spans[marginals.spans > _CONFIDENT_PROBABILITY]
    is_unresolved = np.bincount(confident_spans.ravel(), minlength=len(ecef)) < 2
    line_ends = np.flatnonzero(is_unresolved & (marginals.unconnected < 0.5))
    return [
        graph.spans[marginals.spans > 1e-4],
        find_neighbour_pairs(ecef, np.flatnonzero(is_unresolved), _UNRESOLVED_NEIGHBOURS),
        find_neighbour_pairs(ecef, line_ends, _END_NEIGHBOURS),
    ]


def _find_sharp_ends(graph: SpanGraph, is_selected: Mask) -> Mask:
    """Flag the last span of a line if it turns sharply, as a span to a false positive does."""
    span_pairs = graph.edge_pairs // 2
    is_sharp_pair = is_selected[span_pairs].all(0) & (graph.turn_angles > _SHARP_TURN_ANGLE)
    is_sharp = np.zeros_like(is_selected)
    is_sharp[span_pairs[:, is_sharp_pair]] = True
    degrees = np.bincount(graph.origins, is_selected.repeat(2))
    return is_sharp & (degrees[graph.spans] == 1).any(1)


def _estimate_tower_areas(radii_m: Floats) -> Floats:
    """Return the local area per tower in m², from the radii that contain `_DENSITY_NEIGHBOURS`."""
    neighbour_count = min(_DENSITY_NEIGHBOURS, len(radii_m) - 1)
    return np.pi * np.minimum(radii_m, 2 * MAX_SPAN_M) ** 2 / neighbour_count
