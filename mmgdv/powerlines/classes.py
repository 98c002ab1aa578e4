"""Classification of towers as poles or transmission towers, from a layer's fields."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgdv.vector.headings import split_words

POLE, TRANSMISSION_TOWER = "DT", "TT"
_CLASS_WORDS = {
    POLE: "dt pole poles distribution poste postes poteau palo holzmast 杆 电杆 水泥杆 木杆",
    TRANSMISSION_TOWER: (
        "tt tower towers transmission pylon pylone lattice portal torre traliccio gittermast "
        "塔 铁塔"
    ),
}
_CLASS_BY_WORD = {word: name for name, text in _CLASS_WORDS.items() for word in text.split()}
_FIELD_WORDS = (  # in order of precedence
    "power class clase classe klasse type typ tipo masttyp mastart 类型 杆塔类型 kind category "
    "structure support asset label"
)

Classes = NDArray[np.object_]
"""A class name for each tower, or None where it is unknown."""


def normalize_class(value: object) -> str | None:
    """Return ``DT`` or ``TT`` if the words of ``value`` indicate exactly one of them."""
    matches = {_CLASS_BY_WORD[word] for word in split_words(str(value)) if word in _CLASS_BY_WORD}
    return matches.pop() if len(matches) == 1 else None


def infer_classes(fields: Mapping[str, NDArray[Any]], tower_count: int) -> Classes:
    """Return ``DT``, ``TT`` or None for each tower, from the first field that indicates it."""
    classes = np.full(tower_count, None, object)
    names = (name for word in _FIELD_WORDS.split() for name in fields if word in split_words(name))
    for name in dict.fromkeys(names):
        values = list(map(str, fields[name].tolist()))
        lookup = {value: normalize_class(value) for value in set(values)}
        inferred = np.array([lookup[value] for value in values], object)
        classes = np.where(classes.astype(bool), classes, inferred)
    return classes


def get_class_labels(fields: Mapping[str, NDArray[Any]], classes: Classes) -> Classes:
    """Return the field ``class`` as text, with the inferred ``classes`` where it is empty."""
    values = next((fields[name] for name in fields if name.casefold() == "class"), classes)
    labels = to_optional_strings(values, len(classes))
    return np.where(labels.astype(bool), labels, classes)


def to_optional_strings(values: NDArray[Any] | None, row_count: int) -> NDArray[np.object_]:
    """Return ``values`` as text. Nulls, empty strings and an absent field give None."""
    cells = [None] * row_count if values is None else values.tolist()
    return np.array([None if v in (None, "") or v != v else str(v) for v in cells], object)
