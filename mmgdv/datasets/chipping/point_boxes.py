"""Boxes for labels that are points."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from mmgdv.datasets.chipping.review import Role
from mmgdv.errors import VectorError
from mmgdv.utils.logging import logger
from mmgdv.utils.text import format_count
from mmgdv.vector.corrections import get_float_field
from mmgdv.vector.crs import LONLAT, Geometries, transform_points, translate_lonlat
from mmgdv.vector.layers import Layer

# The median side of the boxes that `towers_v1` was trained on.
_TYPICAL_SIDES_M = {"dt": 3.2, "tt": 10.5}


def convert_points_to_boxes(
    layer: Layer, class_names: NDArray[Any], roles: NDArray[np.int64]
) -> Geometries:
    """Return the shapes of ``layer``, with a box in place of each point.

    The size is the first known one of: the size that ``detect`` recorded for the point, the median
    box of its class, the typical size of a `towers_v1` class, and, in a result of ``detect``, the
    median of all boxes. The medians exclude rejected boxes.
    """
    shapes, is_result = layer.shapes.copy(), layer.get_field("tower_id") is not None
    if is_result and layer.crs:
        sizes_m = get_float_field(layer, "width_m") + 1j * get_float_field(layer, "height_m")
        has_size = _is_point(shapes) & (sizes_m.real > 0) & (sizes_m.imag > 0)
        shapes[has_size] = _build_boxes(shapes[has_size], sizes_m[has_size], layer.crs)
    is_point, bounds = _is_point(shapes), shapely.bounds(shapes)
    is_example, sizes = ~is_point & (roles != Role.HARD_NEGATIVE), bounds[:, 2:] - bounds[:, :2]
    for name in dict.fromkeys(class_names[is_point].tolist()):
        rows, examples = is_point & (class_names == name), is_example & (class_names == name)
        side_m = _TYPICAL_SIDES_M.get(name.casefold())
        if side_m and layer.crs and not examples.any():
            sizes_m = np.full(rows.sum(), complex(side_m, side_m))
            shapes[rows] = _build_boxes(shapes[rows], sizes_m, layer.crs)
            logger.info(f"{format_count(int(rows.sum()), f'{name} point')} got a {side_m} m box.")
            continue
        if not examples.any() and is_result:
            examples = is_example
        if not examples.any():
            raise VectorError(
                f"{layer.name} contains points, but training needs boxes. Pass the side in metres "
                "of a box that encloses each object and its shadow, as in --box 50."
            )
        centers, half_size = bounds[rows, :2], np.median(sizes[examples], 0) / 2
        shapes[rows] = shapely.box(*(centers - half_size).T, *(centers + half_size).T)
    return shapes


def _is_point(shapes: Geometries) -> NDArray[np.bool_]:
    return shapely.get_dimensions(shapes) == 0


def _build_boxes(points: Geometries, sizes_m: NDArray[np.complex128], crs: str) -> Geometries:
    """Return a box around each point. A size's real part is its width, and the other its height."""
    lonlat = transform_points(shapely.get_coordinates(points), crs, LONLAT)
    offsets_m = sizes_m / 2, -sizes_m.conj() / 2, -sizes_m / 2, sizes_m.conj() / 2
    corners = [transform_points(translate_lonlat(lonlat, m), LONLAT, crs) for m in offsets_m]
    return shapely.polygons(np.stack(corners, 1))
