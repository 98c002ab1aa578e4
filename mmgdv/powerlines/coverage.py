"""Coverage of the register: which entries were in the searched area and of a searched class."""

from collections.abc import Collection, Sequence

import numpy as np
import shapely
from scipy.spatial import KDTree

from mmgdv.errors import VectorError
from mmgdv.powerlines.array_types import Floats, Indices, Mask
from mmgdv.powerlines.classes import (
    POLE,
    TRANSMISSION_TOWER,
    Classes,
    normalize_class,
    to_optional_strings,
)
from mmgdv.powerlines.coregistration import Offset
from mmgdv.powerlines.tower_points import TowerPoints
from mmgdv.utils.fileio import StrPath
from mmgdv.vector.crs import (
    LONLAT,
    Points,
    compute_tangent_basis,
    lonlat_to_ecef,
    reproject_outline,
    translate_lonlat,
)
from mmgdv.vector.readers import get_source_path, has_layer, read_layer
from mmgdv.vector.sidecar import get_footprint_path

_NEIGHBOUR_COUNT, _MAX_NEIGHBOUR_SPANS, _MAX_CORNER_SPANS = 16, 4.5, 1.6
_MAX_ANGULAR_GAP, _MIN_CORNER_ANGLE = np.radians(195), np.radians(85)


class Footprint:
    """The searched area: one or more polygons for each scene, in longitude and latitude.

    Attributes:
        acquisitions: The acquisition of each scene, or None if the layer does not specify it.
        excluded_classes: The classes that were not searched for, in each polygon.
    """

    def __init__(self, source: StrPath, crs: str | None) -> None:
        layer = read_layer(source, "footprint", "Polygon", crs=crs)
        if (shapely.get_dimensions(layer.shapes) < 2).any():
            raise VectorError(f"The footprint {source} has points or lines. Pass only polygons.")
        source_crs = layer.resolve_crs(LONLAT)
        outlines = (
            reproject_outline(part, source_crs, LONLAT) for part in shapely.make_valid(layer.shapes)
        )
        self.shapes = np.array(list(outlines), object)
        self.sources, acquisitions, exclusions = (
            to_optional_strings(layer.get_field(name), len(self.shapes)).tolist()
            for name in ("source", "acquisition", "classes_not_searched")
        )
        self.acquisitions = dict(zip(self.sources, acquisitions, strict=True))
        self.excluded_classes = [
            frozenset(_get_class_key(name) for name in (text or "").split(",") if name.strip())
            for text in exclusions
        ]
        shapely.prepare(self.shapes)

    def contains_points(
        self, lonlat: Points, offsets: Sequence[Offset] = (), polygons: Indices | None = None
    ) -> Mask:
        """Return whether an acquisition contains each point, both with and without its offset.

        Args:
            polygons: The indices of the polygons to consider; by default all.
        """
        polygons = np.arange(len(self.shapes)) if polygons is None else polygons
        by_source = {offset.source: complex(offset.east_m, offset.north_m) for offset in offsets}
        shifts = np.array(
            [by_source.get(self.sources[index], by_source.get(None, 0)) for index in polygons],
            complex,
        )
        hits, points = self._query_points(lonlat, polygons)
        shifted_hits, rows = self._query_points(
            translate_lonlat(lonlat[points], shifts[hits]), polygons
        )
        is_covered = np.zeros(len(lonlat), bool)
        is_covered[points[rows[shifts[shifted_hits] == shifts[hits[rows]]]]] = True
        return is_covered

    def find_excluded(
        self, register: TowerPoints, found: TowerPoints, offsets: list[Offset]
    ) -> Mask:
        """Return whether each entry lies only in scenes that may have excluded its class."""
        if not any(self.excluded_classes):
            return np.zeros(len(register), bool)
        keys = _get_class_keys(register)
        found_keys = set(_get_class_keys(found).tolist())
        is_searched = np.zeros(len(register), bool)
        for excluded in set(self.excluded_classes):
            polygons = np.flatnonzero([names == excluded for names in self.excluded_classes])
            is_covered = self.contains_points(register.lonlat, offsets, polygons)
            if excluded:
                standard = {POLE, TRANSMISSION_TOWER}
                searched = (found_keys | standard if excluded <= standard else found_keys) - {None}
                is_covered &= _select_classes(keys, searched - excluded)
            is_searched |= is_covered
        return ~is_searched & self.contains_points(register.lonlat, offsets)

    def _query_points(self, lonlat: Points, polygons: Indices) -> Indices:
        """Return (2, N) pairs of an index into ``polygons`` and of a point that it contains."""
        shapes, pairs = self.shapes[polygons], []
        west, _, east, _ = shapely.bounds(shapes).T
        for wrap_degrees in (-360, 0, 360):  # A polygon or a point may lie beyond the antimeridian.
            longitudes = lonlat[:, 0] + wrap_degrees
            near = np.flatnonzero(
                (longitudes >= west.min(initial=np.inf)) & (longitudes <= east.max(initial=-np.inf))
            )
            tree = shapely.STRtree(shapely.points(longitudes[near], lonlat[near, 1]))
            hits, points = tree.query(shapes, "intersects")
            pairs.append(np.stack([hits, near[points]]))
        return np.hstack(pairs)


def read_result_footprint(towers: StrPath, found: TowerPoints, crs: str | None) -> Footprint | None:
    """Return the footprint in the file of ``towers``, or in its sidecar, if there is one."""
    if has_layer(towers, "footprint"):
        return Footprint(f"{get_source_path(towers)}|layername=footprint", crs)
    if not (sidecar := get_footprint_path(get_source_path(towers))).is_file():
        return None
    footprint = Footprint(sidecar, crs)
    is_stale = len(found) and not footprint.contains_points(found.lonlat).any()
    return None if is_stale else footprint


def infer_coverage(
    found_lonlat: Points,
    found: TowerPoints,
    register: TowerPoints,
    entries: Indices,
    spacing: Floats,
) -> Mask:
    """Without a footprint, return whether each of the unpaired ``entries`` was searched for.

    An entry counts as searched if found towers surround it, or if it is a corner between two found
    towers. An entry beyond the found towers does not, because the search may have ended there. If
    both layers have classes, a tower of the entry's class must also have been found.

    Args:
        found_lonlat: The found towers without offsets; a paired tower is at its entry's position.
    """
    if len(found_lonlat) < 2 or not len(entries):
        return np.zeros(len(entries), bool)
    tree, lonlat = KDTree(lonlat_to_ecef(found_lonlat)), register.lonlat[entries]
    ecef = lonlat_to_ecef(lonlat)
    distances, neighbours = tree.query(ecef, min(_NEIGHBOUR_COUNT, tree.n))
    spans = distances / spacing[entries, None]
    basis = compute_tangent_basis(lonlat)
    vectors = np.column_stack(
        [((tree.data[column] - ecef) * basis).sum(1) for column in neighbours.T]
    )
    angles = np.sort(np.angle(np.where(spans <= _MAX_NEIGHBOUR_SPANS, vectors, vectors[:, :1])))
    is_inside = np.diff(angles, append=angles[:, :1] + 2 * np.pi).max(1) <= _MAX_ANGULAR_GAP
    corner_angles = abs(np.angle(vectors[:, 0] * np.conj(vectors[:, 1])))
    is_corner = (spans[:, 1] <= _MAX_CORNER_SPANS) & (corner_angles >= _MIN_CORNER_ANGLE)
    # At the edge of a searched lattice, entries resemble corners, but adjoin other outside entries.
    next_outside_m = KDTree(ecef[~is_inside]).query(ecef, 2)[0][:, 1]
    is_covered = is_inside | (is_corner & (next_outside_m > _MAX_CORNER_SPANS * spacing[entries]))
    if found_classes := set(found.classes.tolist()) - {None}:
        is_covered &= _select_classes(register.classes[entries], found_classes | {None})
    return is_covered


def _get_class_key(name: str) -> str:
    return normalize_class(name) or name.strip().casefold()


def _get_class_keys(towers: TowerPoints) -> Classes:
    pairs = zip(towers.classes.tolist(), towers.class_labels.tolist(), strict=True)
    return np.array([name or (label and label.strip().casefold()) for name, label in pairs], object)


def _select_classes(classes: Classes, selected: Collection[str | None]) -> Mask:
    return np.array([name in selected for name in classes.tolist()], bool)
