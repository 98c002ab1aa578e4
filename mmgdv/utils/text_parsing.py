"""Parsing of text files and of the values in them.

Invalid input raises ``ValueError`` with a clause that the caller prefixes with the file's name.
"""

import json
import math
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

MAX_JSON_BYTES = 2 << 30
MAX_TEXT_BYTES = 128 << 20


def _read_bytes(file: Path, max_bytes: int) -> bytes:
    if file.stat().st_size > max_bytes:
        raise ValueError(f"the file exceeds the limit of {max_bytes >> 20:,} MB; split it")
    return file.read_bytes()


def read_json(file: Path) -> Any:
    try:
        return json.loads(_read_bytes(file, MAX_JSON_BYTES))
    except RecursionError:
        raise ValueError("the file is nested too deeply to be parsed") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"the file is not valid JSON ({error})") from None
    except UnicodeDecodeError:
        raise ValueError("the file is not UTF-8; save it as UTF-8") from None


def read_text(file: Path) -> str:
    """Read a UTF-8 file. Invalid bytes are replaced, since they usually occur in unused paths."""
    text = _read_bytes(file, MAX_TEXT_BYTES).decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError("the file is not UTF-8; save it as UTF-8")
    return text


def read_lines(file: Path) -> list[str]:
    """Return the non-empty lines, without surrounding whitespace."""
    return [line.strip() for line in read_text(file).splitlines() if line.strip()]


def parse_class_name(value: object) -> str:
    if not isinstance(value, str | int) or not (name := str(value).strip()):
        raise ValueError("a class has no name")
    if "\ufffd" in name:
        raise ValueError(f"the class {name!r} is not UTF-8; save the file as UTF-8")
    if any(unicodedata.category(character) == "Cc" for character in name):
        raise ValueError(f"the class {name!r} contains a control character; remove it")
    return unicodedata.normalize("NFC", name)


def parse_number(value: Any) -> float:
    """Return a finite float. A string may have a decimal comma."""
    try:
        result = float(value.replace(",", ".") if isinstance(value, str) else value)
    except TypeError, ValueError:
        result = math.nan
    if not math.isfinite(result):
        raise ValueError(f"{value!r:.40} is not a number")
    return result


def parse_flag(value: object) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")


def parse_image_size(width: Any, height: Any) -> tuple[int, int]:
    """Return (width, height) in pixels, or (0, 0) if either is missing or zero."""
    size = round(parse_number(width or 0)), round(parse_number(height or 0))
    return size if all(size) else (0, 0)


def enclose_points(points: Iterable[Iterable[Any]]) -> tuple[float, float, float, float]:
    """Return the xyxy bounding box of (x, y) pairs."""
    pairs = [[parse_number(value) for value in point] for point in points]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise ValueError("the points must be pairs of x and y")
    xs, ys = zip(*pairs, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def enclose_rotated(
    xyxy: tuple[float, float, float, float], radians: float
) -> tuple[float, float, float, float]:
    """Return the box that encloses ``xyxy`` after its rotation about its centre."""
    x1, y1, x2, y2 = xyxy
    if not radians or x2 <= x1 or y2 <= y1:  # An invalid box stays invalid, and is reported.
        return xyxy
    cos, sin = abs(math.cos(radians)), abs(math.sin(radians))
    x, y, half_width, half_height = (x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1) / 2, (y2 - y1) / 2
    extent_x, extent_y = half_width * cos + half_height * sin, half_width * sin + half_height * cos
    return x - extent_x, y - extent_y, x + extent_x, y + extent_y
