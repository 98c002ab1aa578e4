"""Recognition of a table's coordinate columns from their headings, in several languages."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

# Each tuple has the space-separated names of the x axis and of the y axis.
_GEOGRAPHIC_AXES = (
    "lon long lng longitude longitud longitudine langengrad 经度 долгота",
    "lat latitude latitud latitudine breitengrad 纬度 широта",
)
_PROJECTED_AXES = (
    "x easting eastings east este leste rechtswert",
    "y northing northings north norte hochwert",
)
_LETTER_AXES = ("e", "n")
# These have the lowest priority: "Est." also means estimated, and "Länge" and "Breite" sizes.
_AMBIGUOUS_AXES = (("est ost", "nord"), ("lange", "breite"))
_AFFIX = (
    "(?:coord(?:s|inates?|enadas?)?|koord|coor|cord|pos|loc|point|dd|dms|dec(?:imal)?|deg(?:rees)?"
    "|gps|utm|wgs|nad|etrs|mga|nztm)"
)
_AXIS_NAME = "|".join(" ".join([*_GEOGRAPHIC_AXES, *_PROJECTED_AXES, *_LETTER_AXES]).split())
_JOINED_NAMES = re.compile(rf"{_AFFIX}*({_AXIS_NAME})({_AXIS_NAME})?{_AFFIX}*")
_PAIR_HEADING = re.compile(
    rf"{_AFFIX}+|(?:geo)?location|position|koordinaten|coordonnees|坐标|经纬度"
)
_AMBIGUOUS_PAIR_WORDS = {"location", "loc", "position", "pos"}
_WKT_HEADINGS = ("wkt", "geometry", "geom", "the_geom")


class AxisColumns(NamedTuple):
    """The indices of the candidate columns for each axis. Several candidates are ambiguous."""

    x: list[int]
    y: list[int]


def split_words(heading: str) -> list[str]:
    """Return the lower-case words without accents: ``GpsLat (°)`` gives ``gps`` and ``lat``."""
    spaced = unicodedata.normalize("NFKD", re.sub("(?<=[a-z])(?=[A-Z])", " ", heading))
    return re.findall(r"[^\W\d_]+", re.sub("[\u0300-\u036f]", "", spaced).casefold())


def find_axis_columns(headings: Sequence[str]) -> list[AxisColumns]:
    """Return the columns of each naming convention in ``headings``, in order of priority."""
    heading_words, matches = list(map(_split_heading, headings)), []
    for axis_names in (_GEOGRAPHIC_AXES, _PROJECTED_AXES, _LETTER_AXES, *_AMBIGUOUS_AXES):
        x, y = (_find_named_columns(heading_words, names.split()) for names in axis_names)
        if x and y and not {*x} & {*y}:
            matches.append(AxisColumns(x, y))
    return matches


def find_pair_column(headings: Sequence[str]) -> tuple[int, bool] | None:
    """Return the index of a column that contains both coordinates, and whether x comes first."""
    # A delimiter in a heading means that the row was split with the wrong one.
    split = [[] if re.search(r"[;\t|]", text) else _split_heading(text) for text in headings]
    for (index, words), axes in product(enumerate(split), (_GEOGRAPHIC_AXES, _PROJECTED_AXES)):
        x, y = ([i for i, word in enumerate(words) if word in names.split()] for names in axes)
        if x and y:
            return index, x[0] < y[0]
    generic = (i for i, words in enumerate(split) if any(map(_PAIR_HEADING.fullmatch, words)))
    ranked = sorted(generic, key=lambda index: not _AMBIGUOUS_PAIR_WORDS.isdisjoint(split[index]))
    return (ranked[0], False) if ranked else None  # ISO 6709 puts the latitude first.


def find_wkt_column(headings: Sequence[str]) -> int | None:
    """Return the index of the column of well-known text (WKT) geometries."""
    return next((i for i, text in enumerate(headings) if text.casefold() in _WKT_HEADINGS), None)


def _split_heading(heading: str) -> list[str]:
    """Return the words of ``heading``, with ``XCOORD`` as ``x`` and ``LATLON`` as two words."""
    parts: list[str] = []
    for word in split_words(heading[:200]):
        joined = _JOINED_NAMES.fullmatch(word)
        names = [name for name in joined.groups() if name] if joined else [word]
        is_pair = len(names) == 2 and not {*names} & {*_LETTER_AXES}
        parts += names if is_pair or len(names) == 1 else [word]
    # In "E-mail", "N°" and "Lat (°N)" the letter does not name the column's axis.
    is_letter_only = sum(not re.fullmatch(f"{_AFFIX}|m", part) for part in parts) == 1
    if not is_letter_only or re.match(r"\W*[Nn]\s*[°.#]\W*$", heading):
        return [part if part not in _LETTER_AXES else "" for part in parts]
    return parts


def _find_named_columns(heading_words: list[list[str]], names: list[str]) -> list[int]:
    """Return the columns whose heading contains one of ``names``, preferring one-word headings."""
    matches = [i for i, words in enumerate(heading_words) if any(word in names for word in words)]
    return [index for index in matches if len(heading_words[index]) == 1] or matches
