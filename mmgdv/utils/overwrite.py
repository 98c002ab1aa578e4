"""An output option replaces only its own earlier result, unless ``--overwrite`` is passed."""

import mmap
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmgdv.errors import OutputError
from mmgdv.utils.fileio import StrPath
from mmgdv.utils.text_parsing import read_json

SAMPLE_GRID_TAG = "mmgdv:contact-sheet"
PREDICTIONS_FIGURE_TAG = "mmgdv:predictions"
"""Figures carry these in their metadata."""

IsResult = Callable[[Path], bool]


def validate_replacement(
    output: StrPath | None, is_result: IsResult, option: str, overwrite: bool
) -> None:
    if output is not None and not overwrite and not is_replaceable(Path(output), is_result):
        raise OutputError(
            f"{output} exists, and is not an earlier result of this command's {option}. "
            "Choose another name, or pass --overwrite."
        )


def is_replaceable(file: Path, is_result: IsResult) -> bool:
    """Return whether ``file`` is absent, empty (as a temporary file is) or an earlier result."""
    with suppress(OSError, ValueError):
        return not (file.is_file() and file.stat().st_size) or is_result(file)
    return False


def match_record(record_type: Any, *required_keys: str) -> IsResult:
    """Match a JSON object with ``required_keys`` and only fields of the dataclass."""
    allowed_keys = record_type.__dataclass_fields__
    return lambda file: has_keys(read_json(file), set(required_keys), set(allowed_keys))


def has_keys(value: object, required: set[str], allowed: set[str]) -> bool:
    return isinstance(value, Mapping) and required <= value.keys() <= allowed


def match_tag(tag: str) -> IsResult:
    """Match a file whose bytes contain ``tag``."""

    def contains_tag(file: Path) -> bool:
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as m:
            return m.find(tag.encode()) >= 0

    return contains_tag
