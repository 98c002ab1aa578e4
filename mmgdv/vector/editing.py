"""Coordination of ``review``, which edits a GeoPackage, with ``detect``, which replaces it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmgdv.errors import OutputError

_SQLITE_HEADER = b"SQLite format 3\0"


class FileBusyError(OutputError):
    """Another process is writing the file. The same operation can succeed later."""


def is_geopackage(file: Path) -> bool:
    """Return whether ``file`` exists and is an SQLite database."""
    if not file.is_file():
        return False
    with file.open("rb") as content:
        return content.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


@contextmanager
def lock_for_editing(file: Path, timeout_s: float) -> Iterator[None]:
    """Hold a lock on a hidden file beside ``file``. SQLite's locks do not cover a rename."""
    from filelock import FileLock, Timeout

    resolved = file.resolve()
    try:
        lock = FileLock(resolved.with_name(f".{resolved.name}.lock")).acquire(timeout_s)
    except Timeout:
        raise FileBusyError(f"Another mmgdv command is writing {file}.") from None
    with lock:
        yield
