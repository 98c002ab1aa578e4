"""Synthetic power lines and registers, in local metres east and north of `ORIGIN`."""

from itertools import pairwise

import numpy as np
import pyogrio
import shapely
from pyproj import Transformer

import mmgdv

UTM, ORIGIN = "EPSG:32633", np.array([500_000, 5_300_000])
UTM_SCALE_FACTOR = 0.9996  # on the central meridian


def make_straight_line(start, step, tower_count):
    return np.add(start, np.outer(range(tower_count), step)).astype(float)


def make_polyline(corners, span_m):
    segments = (
        np.linspace(a, b, round(np.hypot(*np.subtract(b, a)) / span_m), endpoint=False)
        for a, b in pairwise(corners)
    )
    return np.concatenate([*segments, corners[-1:]])


def local_to_crs(local_xy, crs=UTM):
    east, north = (np.reshape(local_xy, (-1, 2)) + ORIGIN).T
    return np.column_stack(Transformer.from_crs(UTM, crs, always_xy=True).transform(east, north))


def write_features(file, shapes, crs=UTM, layer=None, geometry_type="Unknown", **fields):
    columns = [
        np.array(values, object if isinstance(values, list) else None) for values in fields.values()
    ]
    options = dict(layer=layer, crs=crs, geometry_type=geometry_type)
    pyogrio.raw.write(file, shapely.to_wkb(shapes), columns, list(fields), **options)
    return file


def write_towers(file, local_xy, crs=UTM, **fields):
    """Write a layer ``towers`` whose ``tower_id`` starts at 100."""
    points = shapely.points(local_to_crs(local_xy, crs))
    fields = dict(tower_id=np.arange(len(points), dtype=np.int32) + 100) | fields
    return write_features(file, points, crs, "towers", "Point", **fields)


def write_footprint(file, *boxes, **fields):
    shapes = [shapely.box(*local_to_crs(box).ravel()) for box in boxes]
    return write_features(file, shapes, layer="footprint", geometry_type="Polygon", **fields)


def get_records(layer, *names):
    rows = zip(*(layer.fields[name].tolist() for name in names), strict=True)
    return [tuple(None if value != value else value for value in row) for row in rows]


def compare_points(directory, found, register, fields=None, register_fields=None, **options):
    """Compare two sets of local points. The register's ids are R0, R1 and so on."""
    towers = write_towers(directory / "found.gpkg", found, **fields or {})
    columns = dict(id=[f"R{index}" for index in range(len(register))]) | (register_fields or {})
    file = write_features(
        directory / "r.gpkg",
        shapely.points(local_to_crs(register)),
        geometry_type="Point",
        **columns,
    )
    return mmgdv.compare(towers, file, **options)


def get_changes(result):
    """Return the status, tower_id and register_id of each row that is not matched."""
    rows = get_records(result.changes, "status", "tower_id", "register_id")
    return {row for row in rows if row[0] != "matched"}


def get_counts(result):
    return {status: count for status, count in result.counts.items() if count}
