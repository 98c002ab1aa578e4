"""Row-level access to a GeoPackage through SQLite, because pyogrio cannot update a row."""

import math
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from mmgdv.errors import VectorError
from mmgdv.vector.editing import FileBusyError

BUSY_TIMEOUT_S = 2.0
_HEADER_BYTES = 8
_ENVELOPE_BYTES = (0, 32, 48, 48, 64)  # by the envelope code in the header's flags

type Bounds = tuple[float, float, float, float]
"""The minimum x, minimum y, maximum x and maximum y of a rectangle."""


@contextmanager
def open_database(file: Path) -> Iterator[sqlite3.Connection]:
    """Open ``file`` for one operation, so that other programs can replace it in between.

    The journal mode stays as it is, because QGIS switches it to write-ahead logging while editing.
    """
    uri = f"{file.absolute().as_uri()}?mode=rw"
    try:
        with closing(sqlite3.connect(uri, timeout=BUSY_TIMEOUT_S, uri=True, autocommit=True)) as db:
            db.execute("PRAGMA synchronous = FULL")
            _register_index_functions(db)
            yield db
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:
            raise FileBusyError(
                f"Another program has locked {file}. If it is QGIS, save the edits there."
            ) from error
        raise VectorError(f"Cannot access {file} as a GeoPackage: {error}.") from error


def decode_point(blob: bytes | None) -> tuple[float, float] | None:
    """Return the coordinates in a GeoPackage geometry, or None unless it is a finite point."""
    if not isinstance(blob, bytes):
        return None
    try:
        offset = _HEADER_BYTES + _ENVELOPE_BYTES[blob[3] >> 1 & 7]
        wkb_type, x, y = struct.unpack_from("<Idd" if blob[offset] else ">Idd", blob, offset + 1)
    except IndexError, struct.error:
        return None
    return (x, y) if wkb_type % 1000 == 1 and math.isfinite(x + y) else None


def decode_envelope(blob: bytes) -> Bounds | None:
    """Return the envelope in the header of a GeoPackage geometry, if it has one."""
    if not blob[3] >> 1 & 7:
        return None
    byte_order = "<" if blob[3] & 1 else ">"
    min_x, max_x, min_y, max_y = struct.unpack_from(f"{byte_order}4d", blob, _HEADER_BYTES)
    return min_x, min_y, max_x, max_y


def encode_point(x: float, y: float, srs_id: int) -> bytes:
    return struct.pack("<2sBBiBIdd", b"GP", 0, 1, srs_id, 1, 1, x, y)


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def has_table(db: sqlite3.Connection, name: str) -> bool:
    query = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ? COLLATE NOCASE"
    return db.execute(query, [name]).fetchone() is not None


def _register_index_functions(db: sqlite3.Connection) -> None:
    """Define, for points, the SQL functions that the triggers of a GeoPackage's R-tree call."""

    def get_x(blob: bytes | None) -> float | None:
        return point[0] if (point := decode_point(blob)) else None

    def get_y(blob: bytes | None) -> float | None:
        return point[1] if (point := decode_point(blob)) else None

    db.create_function("ST_IsEmpty", 1, lambda blob: decode_point(blob) is None)
    for name, function in dict(MinX=get_x, MaxX=get_x, MinY=get_y, MaxY=get_y).items():
        db.create_function(f"ST_{name}", 1, function)
