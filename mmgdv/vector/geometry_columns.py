"""Conversion of a table's coordinate and WKT columns to geometries."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from mmgdv.errors import VectorError
from mmgdv.vector.coordinate_parser import parse_column, parse_coordinate_columns, split_pair
from mmgdv.vector.crs import Geometries, Points
from mmgdv.vector.headings import (
    AxisColumns,
    find_axis_columns,
    find_pair_column,
    find_wkt_column,
    split_words,
)

_COORDINATE_TOLERANCE = 2e-4  # about 20 m if the coordinates are degrees
_MAX_DECIMALS = 8
_GERMAN_WORDS = {"lange", "langengrad", "koordinaten"}


def parse_table_columns(
    file: Path, headings: list[str], columns: list[list[str]], row_numbers: NDArray[np.int64]
) -> tuple[Geometries, dict[int, NDArray[Any]]]:
    """Return the geometry of each row, and the attribute values by column index.

    A table may contain its coordinates twice, as an export from QGIS does. Each set of columns
    then fills the empty cells of the other.
    """
    axes, wkt_index = find_axis_columns(headings), find_wkt_column(headings)
    xy_indices = _select_xy_columns(file, headings, axes[0]) if axes else []
    xy_cells = (cell for index in xy_indices for cell in columns[index])
    decimal_separator = "," if any("," in cell and "." not in cell for cell in xy_cells) else "."
    values = {
        index: parse_column(cells, decimal_separator)
        for index, cells in enumerate(columns)
        if index not in xy_indices
    }
    shapes = np.full(len(row_numbers), None)
    if wkt_index is not None:
        wkt = np.array(columns[wkt_index], object)
        shapes = shapely.force_2d(shapely.from_wkt(wkt, on_invalid="ignore"))
        if shapely.is_geometry(shapes).any():
            del values[wkt_index]
    if xy_indices:
        xy = _parse_xy(columns[xy_indices[0]], columns[xy_indices[1]], headings)
        values = dict(sorted((values | dict(zip(xy_indices, xy.T, strict=True))).items()))
        if (shapely.get_dimensions(shapes) < 1).all():
            others = [parse_coordinate_columns(columns[x[0]], columns[y[0]]) for x, y in axes[1:]]
            for other_xy in (shapely.bounds(shapes)[:, :2], *others):
                xy = _merge_coordinates(file, row_numbers, xy, other_xy)
            shapes = shapely.points(xy)
    elif wkt_index is None and (pair_column := find_pair_column(headings)):
        pair_index, is_x_first = pair_column
        pairs = [split_pair(cell, is_x_first) for cell in columns[pair_index]]
        shapes = shapely.points(_parse_xy([x for x, _ in pairs], [y for _, y in pairs], headings))
    return shapes, values


def _parse_xy(x_cells: list[str], y_cells: list[str], headings: list[str]) -> Points:
    # "O" means west (oeste, ouest), but east (Ost, oost) with a German heading or a "W" cell.
    is_german = any(_GERMAN_WORDS.intersection(split_words(heading)) for heading in headings)
    if is_german or any("W" in cell for cell in x_cells):
        x_cells = [cell.upper().replace("O", "E") if "O" in cell else cell for cell in x_cells]
    return parse_coordinate_columns(x_cells, y_cells)


def _select_xy_columns(file: Path, headings: list[str], axes: AxisColumns) -> list[int]:
    """Return the indices of the x and y columns, or raise `VectorError` if they are ambiguous."""
    if len(candidates := max(axes.x, axes.y, key=len)) > 1:
        raise VectorError(
            f"{file} has the columns {' and '.join(headings[index] for index in candidates)} for "
            "one axis. Rename the columns that do not contain the coordinates to use."
        )
    next_headings = ("".join(headings[i + 1 : i + 2]).casefold() for i in axes.x + axes.y)
    if all(heading.startswith("min") for heading in next_headings):
        raise VectorError(
            f"{file} has degrees and minutes in separate columns. Join them, as in 16°30'15\"S."
        )
    return axes.x + axes.y


def _merge_coordinates(
    file: Path, row_numbers: NDArray[np.int64], xy: Points, other_xy: Points
) -> Points:
    """Fill the NaN rows of ``xy`` from ``other_xy``.

    Unless a majority of the rows agree, ``other_xy`` is assumed to have another CRS and is ignored.
    """
    xy = np.where(_is_rounded_copy(xy, other_xy), other_xy, xy)
    differences = abs(xy - other_xy).max(1, initial=0)
    conflicting_rows = row_numbers[differences > _COORDINATE_TOLERANCE]
    if (differences <= _COORDINATE_TOLERANCE).sum() <= len(conflicting_rows):
        return xy
    if len(conflicting_rows):
        raise VectorError(
            f"Row {conflicting_rows[0]} of {file} has two different coordinate pairs. Delete the "
            "outdated coordinate or WKT columns."
        )
    return np.where(np.isfinite(xy).all(1, keepdims=True), xy, other_xy)


def _is_rounded_copy(xy: Points, other_xy: Points) -> NDArray[np.bool_]:
    """Return whether each row is ``other_xy`` with the rounding of a spreadsheet, shape (N, 1)."""
    is_rounded = [
        (xy == xy.round(decimals)) & (abs(xy - other_xy) < 0.501 * 0.1**decimals)
        for decimals in range(_MAX_DECIMALS)
    ]
    return np.any(is_rounded, 0).all(1, keepdims=True)
