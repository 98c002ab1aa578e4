"""Encoders of CSV files and Excel workbooks. A spreadsheet evaluates none of their text."""

import csv
import io
import re
from collections.abc import Iterator

import shapely

from mmgdv.vector.crs import LONLAT
from mmgdv.vector.layers import Layer

MAX_WORKSHEET_ROWS = 2**20 - 1  # Excel's limit, without the header
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_COLUMN_WIDTH, _MAX_NAME_LENGTH = 16, 31


def encode_csv(layer: Layer) -> bytes:
    rows = (map(_escape_formula, row) for row in _iter_rows(layer))
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode("utf-8-sig")  # Excel needs the byte order mark to read UTF-8.


def encode_xlsx(layer: Layer) -> bytes:
    """Encode one worksheet, with a fixed header row and filters."""
    from xlsxwriter import Workbook

    options = dict(constant_memory=True, nan_inf_to_errors=True)
    with Workbook(content := io.BytesIO(), options) as workbook:
        worksheet = workbook.add_worksheet(re.sub(r"\W", "_", layer.name)[:_MAX_NAME_LENGTH])
        # By default, XlsxWriter would convert some strings to formulas or links.
        worksheet.add_write_handler(str, type(worksheet).write_string)
        for index, row in enumerate(_iter_rows(layer)):
            worksheet.write_row(index, 0, row)
        worksheet.set_column(0, len(row) - 1, _COLUMN_WIDTH)
        worksheet.autofilter(0, 0, index, len(row) - 1)
        worksheet.freeze_panes(1, 0)
    return content.getvalue()


def _iter_rows(layer: Layer) -> Iterator[list[object]]:
    """Yield the header and each feature. GDAL and QGIS recognize the geometry column ``WKT``."""
    columns = dict(layer.fields)
    if layer.geometry_type == "Point" and layer.crs == LONLAT:
        longitude, latitude = shapely.get_coordinates(layer.shapes).round(8).T
        columns.update(longitude=longitude, latitude=latitude)
    columns["WKT"] = shapely.to_wkt(layer.shapes, rounding_precision=8)
    yield list(columns)
    for row in zip(*(column.tolist() for column in columns.values()), strict=True):
        yield [None if value != value else value for value in row]


def _escape_formula(value: object) -> object:
    is_formula = isinstance(value, str) and value.startswith(_FORMULA_PREFIXES)
    return f"'{value}" if is_formula else value
