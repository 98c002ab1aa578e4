"""Parsing of table cells: coordinates in decimal or sexagesimal notation, and plain numbers."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PAIR_SEPARATORS = (r"[;/|]", r",\s", ",", r"\s+", r"(?<=[NSEWO])\s+", r"\s+(?=[NSEWO])")
_HOMOGLYPHS = str.maketrans("−–˚º度′’‘´分″”“秒", "--°°°" + "'" * 5 + '"' * 4)  # noqa: RUF001
_DECIMAL = r"\d+(?:\.\d+)?"
_SEXAGESIMAL = re.compile(
    rf"([NSEWOL+-]?)\s*({_DECIMAL})(?:[°:\s]+({_DECIMAL})(?:[':\s]+({_DECIMAL}))?)?"
    r"[°'\"\s]*([NSEWOL]?)"
)
_HYPHENATED = re.compile(r"(?<![\d.])(\d{1,3})-(\d\d?(?:[.,]\d+)?)(?:-(?=\d))?")
_UNIT_LETTERS = (  # The case of "s" distinguishes seconds from south.
    re.compile(r"(\d)\s*d(?:eg)?(?:\s*([\d.,]+)\s*m(?:in)?(?:\s*([\d.,]+)\s*s(?:ec)?)?)?"),
    re.compile(r"(\d)\s*D(?:EG)?(?:\s*([\d.,]+)\s*M(?:IN)?(?:\s*([\d.,]+)\s*S(?:EC)?)?)?"),
)
_ACCOUNTING_NEGATIVE = re.compile(r"^\(([\d.,]+)\)$")
_GROUPED_NUMBER = re.compile(r"-?\d{1,3}([.,' \xa0\u202f])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_CANONICAL_NUMBER = re.compile(r"0|-?[1-9]\d{0,14}|(-?(?:0|[1-9]\d{0,14})\.(?:0|\d*[1-9]))")


def parse_coordinate(text: str) -> float:
    """Parse ``-16.5``, ``(16,5)``, ``16°30'S`` or ``5 300 000,5``. Return NaN for invalid text."""
    text = unicodedata.normalize("NFKC", text[:80].translate(_HOMOGLYPHS)).lstrip("'")
    text = _ACCOUNTING_NEGATIVE.sub(r"-\1", text)
    with suppress(ValueError):
        return float(text.replace(",", "."))
    if grouped := _GROUPED_NUMBER.fullmatch(text):
        return float(text.replace(grouped[1], "").replace(",", "."))
    for pattern in _UNIT_LETTERS:
        text = pattern.sub(r"\1 \2 \3 ", text)
    text = _HYPHENATED.sub(r"\1 \2 ", text).upper()
    if not (angle := _SEXAGESIMAL.fullmatch(text.replace(",", "."))):
        return math.nan
    degrees, minutes, seconds = (float(part or 0) for part in angle.group(2, 3, 4))
    sign = -1 if {angle[1], angle[5]} & {"-", "S", "W", "O"} else 1
    magnitude = degrees + minutes / 60 + seconds / 3600
    return sign * magnitude if max(minutes, seconds) <= 60 else math.nan


def parse_coordinate_columns(*columns: Sequence[str]) -> NDArray[np.float64]:
    """Return the coordinates in ``columns``, shape (rows, columns).

    The thousands separator is inferred from all cells, so ``500,250`` is an integer in a table
    that also contains ``8,180,250``.
    """
    cells = [cell for column in columns for cell in column]
    values = np.array(list(map(parse_coordinate, cells)))
    projected = [cell for cell, value in zip(cells, values, strict=True) if abs(value) > 360]
    separator_counts = Counter(
        match[1]
        for cell in projected
        if (match := _GROUPED_NUMBER.fullmatch(cell)) and len(cell) > 8
    )
    if 4 * separator_counts.total() > len(cells):
        separator = separator_counts.most_common()[0][0]
        values = np.array([parse_coordinate(cell.replace(separator, "")) for cell in cells])
    return values.reshape(len(columns), -1).T


def split_pair(cell: str, is_x_first: bool) -> tuple[str, str]:
    """Return the x and y of a cell such as ``47.85, 15.01``, or two empty strings."""
    for separator in _PAIR_SEPARATORS:
        parts = [part.strip() for part in re.split(separator, cell[:200].strip("()[] "))]
        is_decimal_comma = separator == "," and all(part.strip("-").isdigit() for part in parts)
        is_pair = len(parts) == 2 and not is_decimal_comma
        if is_pair and math.isfinite(sum(map(parse_coordinate, parts))):
            if letters := re.findall("[NSEWO]", parts[0]):
                is_x_first = letters[-1] not in "NS"
            return (parts[0], parts[1]) if is_x_first else (parts[1], parts[0])
    return "", ""


def parse_column(cells: Sequence[str], decimal_separator: str = ".") -> NDArray[Any]:
    """Return ``cells`` as numbers if the conversion is lossless, and otherwise as text.

    For example, ``007`` and ``1.10`` remain text. An empty cell is null.
    """
    values: list[float] = []
    to_decimal_point = str.maketrans({".": decimal_separator, decimal_separator: "."})
    for cell in cells:
        if not (number := _CANONICAL_NUMBER.fullmatch(cell.translate(to_decimal_point) or "0")):
            return np.array([cell or None for cell in cells], object)
        values.append(float(number[0]) if number[1] else int(number[0]))
    return np.ma.array(values, mask=[not cell for cell in cells])
