"""The pipeline of ``compare``: offset removal, pairing, coverage and the summary."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from mmgdv.errors import VectorError
from mmgdv.powerlines.array_types import Floats, Indices, Mask
from mmgdv.powerlines.changes import STATUSES, Pairing, build_change_layers
from mmgdv.powerlines.classes import to_optional_strings
from mmgdv.powerlines.consensus import ConsensusFinder
from mmgdv.powerlines.coregistration import Offset, OffsetEstimate, estimate_offsets
from mmgdv.powerlines.coverage import Footprint, infer_coverage
from mmgdv.powerlines.crs_checks import validate_datum, validate_register_location
from mmgdv.powerlines.duplicates import DUPLICATE_RADIUS_M, select_distinct_points
from mmgdv.powerlines.entry_spans import estimate_entry_spans
from mmgdv.powerlines.matching import MAX_PAIRS, PairLimitError
from mmgdv.powerlines.pairing import assign_towers, find_duplicate_detections
from mmgdv.powerlines.tolerances import (
    Tolerances,
    compute_tolerances,
    estimate_noise,
    estimate_spacing,
)
from mmgdv.powerlines.tower_points import TowerPoints
from mmgdv.utils.text import format_count, format_list
from mmgdv.vector.crs import Points, lonlat_to_ecef, translate_lonlat
from mmgdv.vector.layers import Layer


class Comparison(NamedTuple):
    """The output layers (``changes``, ``moves``, ``offsets``) and the values that describe them."""

    layers: list[Layer]
    counts: dict[str, int]
    offsets: list[Offset]
    summary: str
    notes: list[str]


def compare_towers(
    found: TowerPoints,
    register: TowerPoints,
    footprints: list[Footprint],
    matched_m: float | None,
    moved_m: float | None,
    remove_offsets: bool | None,
) -> Comparison:
    """Assign a status to each found tower and each register entry.

    Args:
        footprints: The first defines the searched area. Each may also declare acquisitions and
            excluded classes. If there is none, the area is inferred from ``found``.
        matched_m: The distance limit for ``matched``, or None to derive it from the spacing.
        moved_m: The distance limit for ``moved``, or None to derive it from the spacing.
        remove_offsets: True removes every common shift, False none, and None those that a moved
            line cannot explain.
    """
    if set(found.class_labels.tolist()) == {"tower"}:  # the default class, which includes poles
        found = replace(found, classes=np.full(len(found), None))
    register, notes = validate_register_location(found, register, next(iter(footprints), None))
    notes += [*_describe_duplicates(found), *_describe_duplicates(register)]

    register_ecef = lonlat_to_ecef(register.lonlat)
    spacing = estimate_spacing(register_ecef, register.classes)
    estimate, corrected_lonlat = OffsetEstimate(), found.lonlat
    if remove_offsets is not False:
        estimate, corrected_lonlat = _remove_offsets(
            found, register, spacing, footprints, force=bool(remove_offsets)
        )
    notes += estimate.notes
    found_ecef = lonlat_to_ecef(corrected_lonlat)
    tree = KDTree(register_ecef)
    noise_m = estimate_noise(found_ecef, tree, spacing)
    spans_m = estimate_entry_spans(found_ecef, register, tree, spacing, noise_m)
    tolerances = compute_tolerances(spacing, noise_m, matched_m, moved_m, spans_m)

    is_covered, is_excluded = _compute_coverage(found, register, footprints, estimate.offsets)
    try:
        is_duplicate = find_duplicate_detections(
            lonlat_to_ecef(found.lonlat), found_ecef, register_ecef, tolerances.matched
        )
        ecef, classes = (found_ecef, register_ecef), (found.classes, register.classes)
        pairs = assign_towers(
            ecef, classes, tolerances, is_covered, estimate.rejected, is_duplicate
        )
    except PairLimitError:
        raise VectorError(
            f"{found.name} and {register.name} have over {MAX_PAIRS:,} pairs of towers within "
            f"{tolerances.moved.max():.0f} m. Remove duplicate points, or lower --moved."
        ) from None
    distances_m = np.linalg.norm(found_ecef[pairs[0]] - register_ecef[pairs[1]], axis=1)
    is_matched = distances_m <= tolerances.matched[pairs[1]]
    if remove_offsets is not False and is_matched.sum() < min(len(found), len(register)) / 4:
        validate_datum(found, register, spacing)

    unpaired = np.delete(np.arange(len(register)), pairs[1])
    if not footprints:
        snapped_lonlat = corrected_lonlat.copy()
        snapped_lonlat[pairs[0]] = register.lonlat[pairs[1]]
        is_covered[unpaired] = infer_coverage(snapped_lonlat, found, register, unpaired, spacing)
    if is_duplicate.any():
        duplicate_ids = format_list(found.ids[is_duplicate].tolist())
        notes.append(f"Left out as duplicates of a tower in another scene: {duplicate_ids}.")
        found = found.select_rows(~is_duplicate)
        pairs[0] -= is_duplicate.cumsum()[pairs[0]]

    pairing = Pairing(pairs, distances_m, is_matched, is_covered)
    layers = build_change_layers(found, register, pairing, estimate.offsets)
    counts = {status: int((layers[0].fields["status"] == status).sum()) for status in STATUSES}
    sentences = [
        f"Compared {format_count(len(found), 'found tower')} with {len(register):,} in the "
        f"register. register_id is its {register.id_field or 'feature number'}.",
        *_describe_tolerances(tolerances, pairs[1]),
        *_describe_coverage(register.select_rows(unpaired[is_excluded[unpaired]]), footprints),
    ]
    return Comparison(layers, counts, estimate.offsets, " ".join(sentences), notes)


def _remove_offsets(
    found: TowerPoints,
    register: TowerPoints,
    spacing: Floats,
    footprints: list[Footprint],
    force: bool,
) -> tuple[OffsetEstimate, Points]:
    """Return the offsets, and the corrected longitude and latitude of each found tower."""
    sources = to_optional_strings(found.fields.get("source"), len(found)).tolist()
    acquisitions = {}
    for footprint in footprints:
        if not (sources and footprint.acquisitions.keys().isdisjoint(sources)):
            acquisitions = footprint.acquisitions
    finder = ConsensusFinder(found.lonlat, register.lonlat, spacing)
    estimate = estimate_offsets(finder, sources, acquisitions, force)
    shifts = {offset.source: complex(offset.east_m, offset.north_m) for offset in estimate.offsets}
    tower_shifts = np.array([shifts[source] for source in sources], complex)
    return estimate, translate_lonlat(found.lonlat, -tower_shifts)


def _compute_coverage(
    found: TowerPoints, register: TowerPoints, footprints: list[Footprint], offsets: list[Offset]
) -> tuple[Mask, Mask]:
    """Return whether each entry was searched for, and whether only its class prevented that."""
    is_inside, is_excluded = np.ones(len(register), bool), np.zeros(len(register), bool)
    if footprints:
        is_inside = footprints[0].contains_points(register.lonlat, offsets)
    for footprint in footprints:
        is_excluded |= is_inside & footprint.find_excluded(register, found, offsets)
    return is_inside & ~is_excluded, is_excluded


def _describe_duplicates(towers: TowerPoints) -> list[str]:
    duplicate_count = len(towers) - len(select_distinct_points(lonlat_to_ecef(towers.lonlat)))
    message = (
        f"{towers.name} has {format_count(duplicate_count, 'duplicate point')}, within "
        f"{DUPLICATE_RADIUS_M} m of another. Duplicates may be paired with the same tower."
    )
    return [message] if duplicate_count else []


def _describe_tolerances(tolerances: Tolerances, entries: Indices) -> list[str]:
    if not len(entries):
        return []
    matched, moved = (
        " to ".join(dict.fromkeys(f"{bound:.0f}" for bound in (limits.min(), limits.max())))
        for limits in (tolerances.matched[entries], tolerances.moved[entries])
    )
    return [f"The limits are {matched} m for matched and {moved} m for moved."]


def _describe_coverage(excluded: TowerPoints, footprints: list[Footprint]) -> list[str]:
    if not footprints:
        return [
            "The towers have no footprint, so only entries between found towers can be missing. "
            "Others are not_covered. Pass the searched area as --footprint."
        ]
    if not len(excluded):
        return []
    names = {name for area in footprints for names in area.excluded_classes for name in names}
    sentences = [
        f"{format_count(len(excluded), 'registered tower')} in the footprint count as not_covered, "
        f"because {', '.join(sorted(names))} was not searched for there."
    ]
    if unknown_count := excluded.classes.tolist().count(None):
        sentences.append(
            f"The register does not say whether {unknown_count:,} of them are poles or "
            "transmission towers: add a column class with the values pole and tower."
        )
    return sentences
