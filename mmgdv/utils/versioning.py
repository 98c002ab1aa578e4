"""Format versions, stored field names and fingerprints of stored results."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mmgdv.errors import CheckpointError, MMGDVError


def to_record(instance: Any) -> dict[str, Any]:
    """Return a dataclass's values under the keys of its file format.

    The class attribute ``STORED_KEYS`` maps each field to its key, where the two differ.
    """
    keys = getattr(instance, "STORED_KEYS", {})
    return {keys.get(name, name): value for name, value in asdict(instance).items()}


def from_record[T](record_type: type[T], record: dict[str, Any]) -> T:
    """Build a dataclass from the result of `to_record`. An unknown key raises ``TypeError``."""
    names = {key: name for name, key in getattr(record_type, "STORED_KEYS", {}).items()}
    return record_type(**{names.get(key, key): value for key, value in record.items()})


def compute_fingerprint(*parts: object) -> str:
    """Return ten hexadecimal digits of the SHA-256 of ``parts`` as JSON."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def check_format_version(
    file: Path, version: object, max_version: int, error: type[MMGDVError] = CheckpointError
) -> None:
    if not isinstance(version, int) or version > max_version:
        raise error(
            f"{file} has format version {version}, and this mmgdv reads up to {max_version}. "
            "Upgrade mmgdv."
        )


@contextmanager
def wrap_metadata_errors(file: Path) -> Iterator[None]:
    """Convert a missing or mistyped metadata value to a `CheckpointError` that names ``file``."""
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise CheckpointError(f"The description in {file} is damaged: {error}.") from error
