"""The feature limit and the GDAL error handling that all vector readers use."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmgdv.errors import VectorError
from mmgdv.utils.text import replace_surrogates

MAX_FEATURES = 5_000_000


@contextmanager
def wrap_gdal_errors(file: Path, file_description: str) -> Iterator[str]:
    """Yield the path of ``file`` for pyogrio, and convert GDAL's errors to `VectorError`.

    Args:
        file_description: The expected content for the message, such as ``"a GIS layer"``.
    """
    path = replace_surrogates(str(file.absolute()))
    if "!" in path:  # pyogrio parses "!" as the start of a path inside an archive.
        raise VectorError(f"Cannot read {file}: its path contains an exclamation mark. Rename it.")
    try:
        with warnings.catch_warnings(action="ignore"):
            yield path
    except (RuntimeError, UnicodeError, ValueError) as error:
        cause = str(error).partition(";")[0].rstrip(".")
        raise VectorError(
            f"Cannot read {file} as {file_description}: {cause}. Export it again."
        ) from error


def validate_feature_count(file: Path, feature_count: int) -> None:
    if feature_count > MAX_FEATURES:
        raise VectorError(f"{file} exceeds the limit of {MAX_FEATURES:,} features. Split the file.")
