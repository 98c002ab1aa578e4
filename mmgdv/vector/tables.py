"""Reading of geometries and attributes from CSV files and spreadsheets."""

import csv
import io
import json
import math
import re
import zipfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyogrio
from numpy.typing import NDArray

from mmgdv.errors import VectorError
from mmgdv.vector.coordinate_parser import parse_coordinate, split_pair
from mmgdv.vector.crs import Geometries
from mmgdv.vector.geometry_columns import parse_table_columns
from mmgdv.vector.headings import find_axis_columns, find_pair_column, find_wkt_column
from mmgdv.vector.layers import Fields
from mmgdv.vector.read_checks import MAX_FEATURES, validate_feature_count, wrap_gdal_errors

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *_WORKBOOK_SUFFIXES)
MAX_BYTES, MAX_COLUMNS = 2**30, 1000
_HEADER_SEARCH_ROWS = 50
_NO_HEADER_MESSAGE = (
    f"{{}} has no coordinate headings in its first {_HEADER_SEARCH_ROWS} rows. Name two columns "
    "latitude and longitude, or x and y."
)

Rows = list[list[str]]


class GeometryTable(NamedTuple):
    """The data rows of a table, parsed.

    Attributes:
        shapes: The geometry of each row; None or NaN where the coordinates are invalid.
        row_numbers: The 1-based number of each row, as a spreadsheet application displays it.
    """

    shapes: Geometries
    fields: Fields
    row_numbers: NDArray[np.int64]


class _HeaderCandidate(NamedTuple):
    """A row that may be the header. The field order is the ranking: the greatest tuple wins.

    A title that mentions coordinates precedes the header and has no more valid rows, so the later
    row wins a tie. Two coordinate columns rank above one column of pairs.
    """

    valid_row_count: int
    row_index: int
    has_separate_columns: bool


def read_table(file: Path, worksheet: str = "") -> GeometryTable:
    """Read a CSV file or a worksheet, and skip titles, empty rows and repeated headers."""
    try:
        is_workbook = file.suffix.lower() in _WORKBOOK_SUFFIXES
        rows, header_index = _read_worksheet(file, worksheet) if is_workbook else _read_csv(file)
    except UnicodeError:
        raise VectorError(f"{file} is not UTF-8 text. Save it as CSV UTF-8, or as XLSX.") from None
    except (OSError, csv.Error, zipfile.BadZipFile) as error:
        raise VectorError(f"Cannot read {file} as a table: {error}. Save it again.") from error
    headings = rows[header_index]
    numbered_rows = enumerate(rows[header_index + 1 :], header_index + 2)
    body = {number: row for number, row in numbered_rows if row and row != headings}
    validate_feature_count(file, len(body))
    width = max(map(len, [headings, *body.values()]))
    if width > MAX_COLUMNS:
        raise VectorError(
            f"{file} has {width:,} columns; the limit is {MAX_COLUMNS:,}. Delete unused columns."
        )
    columns = [[row[i] if i < len(row) else "" for row in body.values()] for i in range(width)]
    row_numbers = np.array(list(body), np.int64)
    shapes, values = parse_table_columns(file, headings, columns, row_numbers)
    # In a two-row header, the name of a column may be in the upper row.
    upper_headings = rows[header_index - 1] if header_index else []
    fields: Fields = {}
    for index, column in values.items():
        name = " ".join((_get_cell(headings, index) or _get_cell(upper_headings, index)).split())
        if name or any(columns[index]):
            is_unique = name and name not in fields
            fields[name if is_unique else f"{name or 'field'}_{index + 1}"] = column
    return GeometryTable(shapes, fields, row_numbers)


def _get_cell(row: list[str], column: int) -> str:
    """Return the cell at index ``column``, or an empty string if ``row`` is shorter."""
    return "".join(row[column : column + 1])


def _read_csv(file: Path) -> tuple[Rows, int]:
    """Return all rows and the header's index, for the delimiter that gives the best header."""
    _validate_size(file, file.stat().st_size)
    data = file.read_bytes()
    text = io.StringIO(data.decode(json.detect_encoding(data)), newline="")  # UTF-8 or UTF-16

    def read_rows(delimiter: str, max_count: int) -> Rows:
        text.seek(0)
        reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
        return list(islice(_strip_cells(reader), max_count))

    headers = {
        delimiter: header
        for delimiter in ",;\t|"
        if (header := _find_header(read_rows(delimiter, 2 * _HEADER_SEARCH_ROWS)))
    }
    if not headers:
        raise VectorError(_NO_HEADER_MESSAGE.format(file))
    delimiter = max(headers, key=headers.__getitem__)
    rows, header_index = read_rows(delimiter, 2 * MAX_FEATURES), headers[delimiter].row_index
    if text.read(1):
        validate_feature_count(file, len(rows))
    _validate_csv_rows(file, rows, header_index, delimiter)
    return rows, header_index


def _validate_csv_rows(file: Path, rows: Rows, header_index: int, delimiter: str) -> None:
    """Reject unquoted decimal commas, which shift cells, and open quotes, which hide rows."""
    column_count = len(rows[header_index])
    for number, row in enumerate(rows[header_index + 1 :], header_index + 2):
        if delimiter == "," and any(cell.isdigit() for cell in row[column_count:]):
            raise VectorError(
                f"Row {number} of {file} has {len(row)} cells for {column_count} headings, as if "
                "commas were both delimiters and decimal marks. Save it with semicolons or as XLSX."
            )
        quoted_lines = (line for cell in row if "\n" in cell for line in cell.splitlines()[1:])
        if any(line.count(delimiter) >= max(2, column_count - 1) for line in quoted_lines):
            raise VectorError(
                f"Row {number} of {file} has an unclosed quotation mark. Close or remove it."
            )


def _read_worksheet(file: Path, requested_name: str) -> tuple[Rows, int]:
    """Return the rows and header index of the requested worksheet, or the one with coordinates."""
    with zipfile.ZipFile(file) as archive:
        _validate_size(file, sum(member.file_size for member in archive.infolist()))
    worksheets = {}
    with wrap_gdal_errors(file, "a spreadsheet") as path:
        names = [name for name, _ in pyogrio.list_layers(path)]
        for name in (name for name in names if requested_name.casefold() in ("", name.casefold())):
            metadata, _, _, columns = pyogrio.raw.read(path, name, FIELD_TYPES="STRING")
            # GDAL may consume the first row as field names, regardless of its option HEADERS.
            first_row = [re.sub(r"^Field\d+$", "", heading) for heading in metadata["fields"]]
            rows = list(_strip_cells([*[first_row] * any(first_row), *zip(*columns, strict=True)]))
            if header := _find_header(rows[: 2 * _HEADER_SEARCH_ROWS]):
                worksheets[name] = rows, header.row_index
    if len(worksheets) > 1 or (requested_name and not worksheets):
        options = list(worksheets or names)
        raise VectorError(
            f"{file} has the worksheets {', '.join(options)}. Select one that contains "
            f"coordinates, as in '{file}|layername={next(iter(options), '')}'."
        )
    if not worksheets:
        raise VectorError(_NO_HEADER_MESSAGE.format(file))
    return worksheets.popitem()[1]


def _strip_cells(rows: Iterable[Iterable[str | None]]) -> Iterator[list[str]]:
    """Yield each row without whitespace around its cells and without trailing empty cells."""
    for row in rows:
        cells = [(cell or "").strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        yield cells


def _find_header(rows: Rows) -> _HeaderCandidate | None:
    """Return the row of coordinate headings with the largest number of valid rows below it."""
    candidates = []
    for index, headings in enumerate(rows[:_HEADER_SEARCH_ROWS]):
        if axes := find_axis_columns(headings[:MAX_COLUMNS]):
            x, y = axes[0].x[0], axes[0].y[0]
            body = (row for row in rows[index + 1 :] if len(row) > max(x, y))
            sums = (parse_coordinate(row[x]) + parse_coordinate(row[y]) for row in body)
            candidates.append(_HeaderCandidate(sum(map(math.isfinite, sums)), index, True))
        elif find_wkt_column(headings) is not None:
            candidates.append(_HeaderCandidate(0, index, True))
        elif pair_column := find_pair_column(headings[:MAX_COLUMNS]):
            pair_index, is_x_first = pair_column
            cells = (_get_cell(row, pair_index) for row in rows[index + 1 :])
            if pair_count := sum(all(split_pair(cell, is_x_first)) for cell in cells):
                candidates.append(_HeaderCandidate(pair_count, index, False))
    return max(candidates, default=None)


def _validate_size(file: Path, byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise VectorError(
            f"{file} has {byte_count / 2**30:.1f} GB of text; the limit is {MAX_BYTES >> 30} GB. "
            "Split the file."
        )
