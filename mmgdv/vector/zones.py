"""Reprojection of tables that have a projection zone or an EPSG code in each row."""

import re
from dataclasses import replace

import numpy as np
from pyproj import CRS
from pyproj.crs import ProjectedCRS
from pyproj.crs.coordinate_operation import UTMConversion
from pyproj.exceptions import CRSError

from mmgdv.errors import VectorError
from mmgdv.vector.crs import LONLAT, reproject_geometries, resolve_earth_crs
from mmgdv.vector.headings import split_words
from mmgdv.vector.layers import Layer

_ZONE_WORDS = {"zone", "zona", "sone", "huso", "fuso", "fuseau", "utm", "utmz", "utmzone"}
_CODE_WORDS = {"epsg", "srid", "crs"}
_ZONE = re.compile(r"(?:UTM)?\W*(?:ZONE)?\W*(\d{1,2})(?:\.0)?\s*([C-X]?)(?:ORTH|OUTH)?")
_ZONE_IN_NAME = re.compile(r"(?<=zone )\d+")
_MAX_ZONE_DISTANCE = 10


def apply_row_crs(layer: Layer, crs: str | None) -> Layer:
    """Reproject ``layer`` to WGS 84 if a zone or EPSG column specifies the CRS of its rows.

    Args:
        crs: A zone of the projection to which a zone column refers.
    """
    for name, values in layer.fields.items():
        heading = set(split_words(name))
        if not heading & (_ZONE_WORDS | _CODE_WORDS):
            continue
        cells = np.array([str(value or "").strip().upper() for value in values.tolist()], str)
        distinct_cells = sorted(set(cells.tolist()) - {""})
        if heading & _CODE_WORDS:
            crs_by_cell = _resolve_codes(distinct_cells)
        else:
            crs_by_cell = _resolve_zones(cells.tolist(), crs) if crs else {}
        if not any(crs_by_cell.values()):
            continue
        if len(set(crs_by_cell.values())) == 1:
            crs_by_cell[""] = crs_by_cell[distinct_cells[0]]
        shapes = layer.shapes.copy()
        for cell in np.unique(cells).tolist():
            if not (row_crs := crs_by_cell.get(cell)):
                raise VectorError(
                    f"In {layer.name}, the column {name} specifies each row's CRS, but {cell!r} "
                    "is invalid. Correct it, or rename the column if it has another meaning."
                )
            shapes[cells == cell] = reproject_geometries(shapes[cells == cell], row_crs, LONLAT)
        return replace(layer, shapes=shapes, crs=LONLAT)
    return layer


def _resolve_codes(cells: list[str]) -> dict[str, str | None]:
    codes = {cell: re.fullmatch(r"(?:EPSG:? ?)?(\d{4,6})", cell) for cell in cells}
    return {cell: resolve_earth_crs(code and f"EPSG:{code[1]}") for cell, code in codes.items()}


def _resolve_zones(cells: list[str], crs: str) -> dict[str, str | None]:
    """Return the CRS of each cell, or an empty dict if the cells are not zones near ``crs``."""
    base = CRS(crs)
    base_zone = re.search(r"\d+", base.utm_zone or "") or _ZONE_IN_NAME.search(base.name)
    if not base_zone:
        return {}
    matches = {cell: match for cell in set(cells) if (match := _ZONE.fullmatch(cell))}
    distances = {cell: abs(int(match[1]) - int(base_zone[0])) for cell, match in matches.items()}
    zones = {cell: matches[cell] for cell in matches if distances[cell] <= _MAX_ZONE_DISTANCE}
    near_count, filled_count = sum(cell in zones for cell in cells), sum(map(bool, cells))
    # Maintenance zones, for example, are not numbered around the zone of `crs`.
    if not zones or min(distances.values()) > 1 or near_count < 2 / 3 * filled_count:
        return {}
    letters = {match[2] for match in zones.values()} - {""}
    crs_by_cell: dict[str, str | None] = dict.fromkeys(filter(None, cells))
    for cell, match in zones.items():
        number, letter = int(match[1]), match[2]
        if not base.utm_zone:
            crs_by_cell[cell] = _find_crs_by_name(_ZONE_IN_NAME.sub(str(number), base.name))
        elif 1 <= number <= 60:
            hemisphere = base.utm_zone[-1]
            if letter and letters == {"N", "S"}:
                hemisphere = letter
            elif letter and letters != {"S"}:  # S alone may be the south or a northern band.
                hemisphere = "N" if letter >= "N" else "S"
            conversion = UTMConversion(str(number), hemisphere)
            crs_by_cell[cell] = ProjectedCRS(conversion, geodetic_crs=base.geodetic_crs).to_wkt()
    return crs_by_cell


def _find_crs_by_name(name: str) -> str | None:
    try:
        crs = CRS(name)
    except CRSError:
        return None
    return crs.to_wkt() if crs.name == name else None  # PROJ also accepts similar names.
