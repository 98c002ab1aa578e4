"""Queries and edits of the layer ``towers``. Nothing is cached, so edits from QGIS are visible."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mmgdv.errors import MMGDVError, VectorError
from mmgdv.review_app.geopackage import (
    BUSY_TIMEOUT_S,
    Bounds,
    decode_envelope,
    decode_point,
    encode_point,
    has_table,
    open_database,
    quote_identifier,
)
from mmgdv.utils.fileio import wrap_write_errors
from mmgdv.vector.editing import lock_for_editing
from mmgdv.vector.review_status import (
    STATUS_FIELD,
    STATUSES,
    UNREVIEWED,
    is_blank,
    resolve_review_status,
)

SUGGESTION_FIELD = "review_suggestion"
MAX_FEATURES_IN_VIEW = 2000
_INTERSECTS = "maxx >= ? AND maxy >= ? AND minx <= ? AND miny <= ?"


class EditConflictError(MMGDVError):
    """A tower is not in the state from which an edit starts."""


class TowerState(NamedTuple):
    """The editable part of a tower. ``stored_status`` is in `STATUSES`."""

    x: float
    y: float
    class_name: str | None
    stored_status: str


class Tower(NamedTuple):
    """One row. ``status`` is the effective status, and ``size_m`` the longer side of its box."""

    id: int
    x: float
    y: float
    class_name: str | None
    stored_status: str
    status: str
    score: float | None
    tower_id: int | None = None
    source: str | None = None
    size_m: float | None = None

    @property
    def state(self) -> TowerState:
        return TowerState(self.x, self.y, self.class_name, self.stored_status)


class Edit(NamedTuple):
    """A change of the row ``id``. A missing state makes it an insertion or a deletion.

    Attributes:
        source: The scene of an inserted tower.
        suggestion: The key of the suggestion that an inserted tower resolves.
    """

    id: int | None
    before: TowerState | None
    after: TowerState | None
    source: str | None = None
    suggestion: str | None = None


class TowerTable:
    """The layer ``towers`` on one connection. Create it with `open_towers` or `edit_towers`."""

    def __init__(self, db: sqlite3.Connection, file: Path) -> None:
        self._db = db
        row = db.execute(
            "SELECT column_name, srs_id FROM gpkg_geometry_columns "
            "WHERE lower(table_name) = 'towers' AND upper(geometry_type_name) = 'POINT'"
        ).fetchone()
        if row is None:
            raise VectorError(f"{file} has no point layer named towers. Pass an output of detect.")
        self._geometry_column, self._srs_id = row
        self._geometry = quote_identifier(self._geometry_column)
        self._columns = {row[1].lower() for row in db.execute("PRAGMA table_info(towers)")}

    def read_all(self) -> list[Tower]:
        """Return every tower by ascending score. For speed, the fields after ``score`` are None."""
        return self._select(f"1 ORDER BY {self._cast_column('score', 'REAL')}", has_details=False)

    def read_by_ids(self, ids: Sequence[int]) -> list[Tower]:
        return self._select(f"rowid IN ({','.join('?' * len(ids))})", ids)

    def read_in_bounds(self, bounds: Bounds) -> list[Tower]:
        if has_table(self._db, index := f"rtree_towers_{self._geometry_column}"):
            condition = f"rowid IN (SELECT id FROM {quote_identifier(index)} WHERE {_INTERSECTS})"
        else:
            x, y = f"ST_MinX({self._geometry})", f"ST_MinY({self._geometry})"
            condition = f"{x} >= ? AND {y} >= ? AND {x} <= ? AND {y} <= ?"
        return self._select(f"{condition} LIMIT {MAX_FEATURES_IN_VIEW}", bounds)

    def read_boxes(self, bounds: Bounds) -> dict[int | None, Bounds | None]:
        """Return the envelope of each box that intersects ``bounds``, by tower id."""
        if not has_table(self._db, "rtree_boxes_geom"):
            return {}
        query = (
            "SELECT tower_id, geom FROM boxes WHERE rowid IN "
            f"(SELECT id FROM rtree_boxes_geom WHERE {_INTERSECTS}) LIMIT {MAX_FEATURES_IN_VIEW}"
        )
        return {
            tower_id: decode_envelope(blob)
            for tower_id, blob in self._db.execute(query, bounds)
            if tower_id is not None
        }

    def read_min_score(self) -> float:
        query = f"SELECT ifnull(min({self._cast_column('score', 'REAL')}), 0) FROM towers"
        return self._db.execute(query).fetchone()[0]

    def read_suggestion_keys(self) -> set[str]:
        """Return the keys of the suggestions from which towers were created."""
        if SUGGESTION_FIELD not in self._columns:
            return set()
        query = f"SELECT {SUGGESTION_FIELD} FROM towers WHERE {SUGGESTION_FIELD} NOTNULL"
        return {key for (key,) in self._db.execute(query)}

    def apply_edit(self, edit: Edit) -> Tower | None:
        """Apply ``edit`` unless it is already applied, and return the tower that results.

        Raises:
            EditConflictError: If another tab or program has changed the tower.
        """
        if edit.id is None:
            assert edit.after is not None
            return self._insert(edit.after, edit.source, edit.suggestion)
        tower = next(iter(self.read_by_ids([edit.id])), None)
        if (state := tower and tower.state) == edit.after:
            return tower
        if tower is None or state != edit.before:
            raise EditConflictError("Another tab or program has changed this tower.")
        if edit.after is None:
            if tower.score is not None:
                raise EditConflictError("Only an added tower can be deleted.")
            self._db.execute("DELETE FROM towers WHERE rowid = ?", [edit.id])
            return None
        before = self._to_columns(tower.state)
        values = {k: v for k, v in self._to_columns(edit.after).items() if v != before[k]}
        self._add_text_columns(values)
        assignments = ", ".join(f"{quote_identifier(name)} = ?" for name in values)
        self._db.execute(
            f"UPDATE towers SET {assignments} WHERE rowid = ?", [*values.values(), edit.id]
        )
        self._update_contents(edit.after)
        return self.read_by_ids([edit.id])[0]

    def _insert(self, state: TowerState, source: str | None, suggestion: str | None) -> Tower:
        if suggestion and suggestion in self.read_suggestion_keys():
            raise EditConflictError("Another tab has decided this suggestion.")
        values = self._to_columns(state)
        if "tower_id" in self._columns:
            # The box of a deleted point keeps its id, and must not attach to the new point.
            tables = [name for name in ("towers", "boxes") if has_table(self._db, name)]
            query = "SELECT ifnull(max(CAST(tower_id AS INTEGER)), 0) FROM "
            values["tower_id"] = 1 + max(self._db.execute(query + t).fetchone()[0] for t in tables)
        if "source" in self._columns:
            values["source"] = source
        if suggestion:
            values[SUGGESTION_FIELD] = suggestion
        self._add_text_columns(values)
        names, placeholders = ", ".join(map(quote_identifier, values)), ",".join("?" * len(values))
        cursor = self._db.execute(
            f"INSERT INTO towers ({names}) VALUES ({placeholders})", list(values.values())
        )
        self._update_contents(state)
        return self.read_by_ids([cursor.lastrowid or 0])[0]

    def _to_columns(self, state: TowerState) -> dict[str, object]:
        values: dict[str, object] = {
            self._geometry_column: encode_point(state.x, state.y, self._srs_id),
            "class": state.class_name,
            STATUS_FIELD: state.stored_status or None,
        }
        if {"pixel_x", "pixel_y"} <= self._columns:
            values.update(pixel_x=round(state.x, 2), pixel_y=round(state.y, 2))
        return values

    def _add_text_columns(self, values: dict[str, object]) -> None:
        for name in [name for name in values if name.lower() not in self._columns]:
            self._db.execute(f"ALTER TABLE towers ADD COLUMN {quote_identifier(name)} TEXT")
            self._columns.add(name)

    def _update_contents(self, state: TowerState) -> None:
        """Update the layer's timestamp and extent, outside which GDAL may skip a spatial query."""
        self._db.execute(
            "UPDATE gpkg_contents SET last_change = strftime('%Y-%m-%dT%H:%M:%fZ', 'now'), "
            "min_x = min(min_x, :x), max_x = max(max_x, :x), min_y = min(min_y, :y), "
            "max_y = max(max_y, :y) WHERE lower(table_name) = 'towers'",
            state._asdict(),
        )

    def _cast_column(self, name: str, sql_type: str) -> str:
        """Return an SQL expression for a column, which is null if the column is absent or empty."""
        return f"CAST(nullif({name}, '') AS {sql_type})" if name in self._columns else "NULL"

    def _select(
        self, condition: str, parameters: Sequence[object] = (), has_details: bool = True
    ) -> list[Tower]:
        columns = [
            *(self._cast_column(name, "TEXT") for name in ("class", STATUS_FIELD)),
            self._cast_column("score", "REAL"),
        ]
        if has_details:
            width, height = (self._cast_column(name, "REAL") for name in ("width_m", "height_m"))
            columns += self._cast_column("tower_id", "INTEGER"), self._cast_column("source", "TEXT")
            columns.append(f"max({width}, {height})")
        query = (
            f"SELECT rowid, {self._geometry}, {', '.join(columns)} FROM towers WHERE {condition}"
        )
        rows = self._db.execute(query, parameters).fetchall()
        return [
            Tower(row_id, *point, name, *_parse_status(status, score is None), score, *properties)
            for row_id, blob, name, status, score, *properties in rows
            if (point := decode_point(blob))
        ]


@lru_cache(64)
def _parse_status(text: str | None, is_added: bool) -> tuple[str, str]:
    """Return the stored and the effective status. A mistyped status needs a new decision."""
    status = resolve_review_status(text, None if is_added else 1)
    status = status if status in STATUSES else UNREVIEWED
    return UNREVIEWED if is_blank(text) else status, status


@contextmanager
def open_towers(file: Path) -> Iterator[TowerTable]:
    with open_database(file) as db:
        yield TowerTable(db, file)


@contextmanager
def edit_towers(file: Path) -> Iterator[TowerTable]:
    """Yield the table in a transaction, which is on disk when the context exits without error."""
    with wrap_write_errors(file), lock_for_editing(file, BUSY_TIMEOUT_S), open_database(file) as db:
        db.execute("BEGIN IMMEDIATE")  # Closing the connection rolls it back.
        yield TowerTable(db, file)
        db.execute("COMMIT")
