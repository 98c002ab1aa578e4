"""Construction of the output layers of ``compare``."""

import re
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from mmgdv.powerlines.array_types import Floats, Indices, Mask
from mmgdv.powerlines.coregistration import Offset
from mmgdv.powerlines.tower_points import TowerPoints
from mmgdv.vector.crs import LONLAT, compute_geodesic_distances, transform_points
from mmgdv.vector.layers import Layer

STATUSES = ("matched", "moved", "new", "missing", "not_covered")
_RESERVED_FIELD_NAMES = ("fid", "geom", "geometry", "longitude", "latitude", "wkt")


class Pairing(NamedTuple):
    """The assignment of found towers to register entries.

    Attributes:
        pairs: The indices of a found tower and of its entry, shape (2, N).
        distances_m: The distance within each pair, after the offset is removed.
        is_matched: Whether each pair is within the ``matched`` limit.
        is_covered: Whether each entry was searched for.
    """

    pairs: Indices
    distances_m: Floats
    is_matched: Mask
    is_covered: Mask


def build_change_layers(
    found: TowerPoints, register: TowerPoints, pairing: Pairing, offsets: list[Offset]
) -> list[Layer]:
    """Return the layers, with the changes in the order of the found towers, then of the entries."""
    paired, paired_entries = pairing.pairs
    new = np.delete(np.arange(len(found)), paired)
    unpaired_entries = np.delete(np.arange(len(register)), paired_entries)
    towers = np.concatenate([paired, new, np.full(len(unpaired_entries), -1)])
    entries = np.concatenate([paired_entries, np.full(len(new), -1), unpaired_entries])
    status = np.concatenate(
        [
            np.where(pairing.is_matched, "matched", "moved"),
            np.full(len(new), "new"),
            np.where(pairing.is_covered[unpaired_entries], "missing", "not_covered"),
        ]
    ).astype(object)
    distances = np.full((2, len(towers)), np.nan)
    uncorrected = compute_geodesic_distances(found.lonlat[paired], register.lonlat[paired_entries])
    distances[:, : len(paired)] = pairing.distances_m, uncorrected
    order = np.lexsort((entries, towers, towers < 0))
    towers, entries, status = towers[order], entries[order], status[order]

    fields = dict(
        tower_id=_gather_rows(found.ids, towers),
        register_id=_gather_rows(register.ids, entries),
        distance_m=distances[0, order].round(2),
        status=status,
        uncorrected_distance_m=distances[1, order].round(2),
    )
    if any(labels := found.class_labels):
        entry_classes = _gather_rows(register.classes, entries)
        fields["class"] = np.where(towers < 0, entry_classes, _gather_rows(labels, towers))
    result_fields, used_names = dict(fields), {*fields, *_RESERVED_FIELD_NAMES}
    for name, values in register.fields.items():
        if not name == register.id_field == "register_id":
            name = re.sub(r"[\x00-\x1f]", " ", name)
            while name.casefold() in used_names:
                name = f"register_{name}"
            used_names.add(name.casefold())
            fields[name] = _gather_rows(values, entries)

    crs, found_xy, register_xy = _transform_to_common_crs(found, register)
    points = shapely.points(
        np.concatenate([found_xy[towers[towers >= 0]], register_xy[unpaired_entries]])
    )
    moved = np.flatnonzero(status == "moved")
    move_lines = shapely.linestrings(
        np.stack([register_xy[entries[moved]], found_xy[towers[moved]]], 1)
    )
    move_fields = {
        name: values[moved] for name, values in result_fields.items() if name != "status"
    }
    return [
        Layer("changes", points, fields, crs, "Point"),
        Layer("moves", move_lines, move_fields, crs, "LineString"),
        _build_offset_layer(offsets, crs),
    ]


def _gather_rows(values: NDArray[Any], rows: Indices) -> NDArray[Any]:
    """Return ``values[rows]``, with a null where the index is -1."""
    if values.dtype == object:
        return np.append(values, np.array([None]))[rows]
    return np.ma.concatenate([values, np.ma.array(np.zeros(1, values.dtype), mask=True)])[rows]


def _transform_to_common_crs(
    found: TowerPoints, register: TowerPoints
) -> tuple[str, Floats, Floats]:
    """Return a common CRS, and the coordinates of the found towers and of the entries in it.

    It is the CRS of ``found``, or WGS 84 if the register is outside the domain of that CRS.
    """
    register_xy = transform_points(register.xy, register.crs, found.crs)
    if len(found) and np.allclose(
        transform_points(register_xy, found.crs, LONLAT), register.lonlat, 0, 1e-6
    ):
        return found.crs, found.xy, register_xy
    return LONLAT, found.lonlat, register.lonlat


def _build_offset_layer(offsets: list[Offset], crs: str) -> Layer:
    """Return the offsets as a table without geometry."""
    fields = dict(
        source=np.array([offset.source for offset in offsets], object),
        east_m=np.round([offset.east_m for offset in offsets], 2),
        north_m=np.round([offset.north_m for offset in offsets], 2),
        towers=np.array([offset.towers for offset in offsets], int),
        acquisition=np.array([offset.acquisition for offset in offsets], object),
    )
    return Layer("offsets", None, fields, crs)
