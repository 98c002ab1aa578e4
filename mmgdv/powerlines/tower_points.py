"""Reading of towers from any layer or table, as points with ids and classes."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS

from mmgdv.errors import VectorError
from mmgdv.powerlines.classes import Classes, get_class_labels, infer_classes
from mmgdv.powerlines.features import select_tower_points
from mmgdv.utils.fileio import StrPath
from mmgdv.utils.text import format_count, format_list
from mmgdv.vector.crs import LONLAT, Points, transform_points
from mmgdv.vector.headings import split_words
from mmgdv.vector.layers import Fields, Layer
from mmgdv.vector.readers import read_layer

_ID_NAMES = ("towerid", "id", "osmid")
_ID_WORDS = ("id", "no", "nr", "num", "number", "nummer", "numero", "code", "codigo", "ref")
_FALLBACK_ID_NAMES = ("objectid", "fid", "name")
_TOWER_WORDS = ("tower", "mast", "pole", "pylon", "torre")


@dataclass(frozen=True)
class TowerPoints:
    """N towers from one source.

    Attributes:
        name: The source, for messages.
        xy: The coordinates in ``crs`` as they were read, shape (N, 2).
        id_field: The field that provides ``ids``, or None if they are the feature ids.
        classes: ``DT``, ``TT`` or None for each tower, as inferred from the fields.
    """

    name: str
    crs: str
    xy: Points
    lonlat: Points
    ids: NDArray[Any]
    id_field: str | None
    fields: Fields
    classes: Classes

    @property
    def class_labels(self) -> Classes:
        """The class of each tower as written in the source."""
        return get_class_labels(self.fields, self.classes)

    def __len__(self) -> int:
        return len(self.xy)

    def select_rows(self, rows: Any) -> Self:
        """Return the towers that ``rows``, a boolean mask or an index array, selects."""
        return replace(
            self,
            xy=self.xy[rows],
            lonlat=self.lonlat[rows],
            ids=self.ids[rows],
            fields={name: values[rows] for name, values in self.fields.items()},
            classes=self.classes[rows],
        )


def read_tower_points(
    source: StrPath, crs: str | None, id_field: str | None, preferred_id_field: str
) -> TowerPoints:
    """Read the features of ``source`` that represent towers.

    Args:
        crs: The CRS to assume if the file declares none.
        id_field: The field that contains the ids. If it is None, the field is inferred.
        preferred_id_field: The field name that ranks first in that inference.
    """
    layer = select_tower_points(
        read_layer(source, "towers", "points", "waypoints", "Point", crs=crs)
    )
    if layer.without_geometry and not len(layer.shapes):
        raise VectorError(
            f"{source} has no valid coordinates. Use a notation such as -16.5, -16,5 or 16°30'S."
        )
    if layer.crs is None and len(layer.shapes):
        raise VectorError(
            f"{source} has no CRS, which distances require. Pass one, as in --crs EPSG:32633."
        )
    xy, crs = shapely.get_coordinates(layer.shapes), layer.crs or LONLAT
    id_field, ids = (
        _get_requested_ids(layer, id_field) if id_field else _infer_ids(layer, preferred_id_field)
    )
    if id_field == "tower_id" and np.ma.is_masked(ids) and ids.dtype.kind == "i":
        # A point that was added in a GIS has no id, and the other towers must keep theirs.
        is_null = np.ma.getmaskarray(ids)
        ids = np.where(is_null, np.ma.filled(ids, 0).max() + is_null.cumsum(), ids)
    lonlat, classes = transform_points(xy, crs, LONLAT), infer_classes(layer.fields, len(xy))
    towers = TowerPoints(str(source), crs, xy, lonlat, ids, id_field, layer.fields, classes)
    _validate_latitudes(towers)
    return towers


def count_distinct(values: NDArray[Any]) -> int:
    """Return the number of distinct non-null values."""
    return len({str(value) for value in values.tolist() if value is not None and value == value})


def _get_requested_ids(layer: Layer, id_field: str) -> tuple[str, NDArray[Any]]:
    if (values := layer.get_field(id_field)) is None:
        names = ", ".join(layer.fields) or "none"
        raise VectorError(f"{layer.name} has no field {id_field}. Its fields are: {names}.")
    return next(name for name in layer.fields if layer.fields[name] is values), values


def _infer_ids(layer: Layer, preferred_field: str) -> tuple[str | None, NDArray[Any]]:
    """Return the best-ranked field whose values are largely distinct, or else the feature ids."""
    row_count = len(layer.shapes)
    ranks = {
        name: rank
        for name in layer.fields
        if (rank := _rank_id_field(name, preferred_field)) is not None
    }
    for min_fraction, name in product((0.9, 0.5), sorted(ranks, key=ranks.__getitem__)):
        if count_distinct(layer.fields[name]) >= min_fraction * row_count:
            return name, layer.fields[name]
    return None, np.arange(1, row_count + 1) if layer.feature_ids is None else layer.feature_ids


def _rank_id_field(name: str, preferred_field: str) -> int | None:
    """Return the rank of ``name`` as an id field, where 0 is best, or None if it is not one."""
    words = split_words(name)
    exact_names = ("".join(split_words(preferred_field)), *_ID_NAMES)
    if (joined := "".join(words)) in exact_names:
        return exact_names.index(joined)
    if {*words} & {*_ID_WORDS}:
        return 4 if {*words} & {*_TOWER_WORDS} else 5
    return 6 if joined in (*_FALLBACK_ID_NAMES, *_TOWER_WORDS) else None


def _validate_latitudes(towers: TowerPoints) -> None:
    invalid_ids = towers.ids[~(abs(towers.lonlat[:, 1]) <= 90)].tolist()
    if not invalid_ids:
        return
    points = f"{format_count(len(invalid_ids), 'point')} ({format_list(invalid_ids)})"
    if CRS(towers.crs).is_geographic:
        raise VectorError(
            f"{towers.name} has {points} with a latitude beyond 90°. Check whether latitude and "
            "longitude are swapped."
        )
    raise VectorError(f"{towers.name} has {points} outside the domain of its CRS. Check the CRS.")
