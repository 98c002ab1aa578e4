"""The HTTP endpoints: parsing of requests, and mapping of errors to status codes."""

import asyncio
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route

from mmgdv.errors import MMGDVError
from mmgdv.review_app.imagery import MAX_LEVEL, TILE_PX
from mmgdv.review_app.session import ReviewSession
from mmgdv.review_app.tower_table import Edit, EditConflictError, TowerState
from mmgdv.vector.editing import FileBusyError
from mmgdv.vector.review_status import STATUSES

MAX_BODY_BYTES = 1 << 20
MAX_BATCH_SIZE = 500
_MAX_TEXT_LENGTH = 1000
_MAX_TILE_INDEX = 1 << 24
_STATIC_DIRECTORY = Path(__file__).with_name("static")
# The registry of Windows, which `mimetypes` reads, may map .js to a type that browsers refuse.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_STATUS_CODES: dict[type, int] = {EditConflictError: 409, FileBusyError: 503}


def create_app(session: ReviewSession, token: str) -> Starlette:
    """Return the app, with every route below ``/token/``."""
    static_files = {file.name: file for file in _STATIC_DIRECTORY.iterdir()}
    imagery = session.imagery

    async def get_static_file(request: Request) -> Response:
        if not (file := static_files.get(request.path_params.get("name", "index.html"))):
            raise HTTPException(404)
        return FileResponse(file, media_type=_MEDIA_TYPES[file.suffix])

    def get_queue(request: Request) -> Response:
        filters = map(request.query_params.get, ("status", "class", "reason"))
        return JSONResponse(session.build_queue(*filters))

    def get_candidates(request: Request) -> Response:
        with _wrap_request_errors():
            texts = _validate_batch(request.query_params["ids"].split(","))
            ids = [_validate_id(int(text)) for text in texts]
        return JSONResponse(session.read_candidates(ids))

    def get_surroundings(request: Request) -> Response:
        with _wrap_request_errors():
            values = map(float, request.query_params["bounds"].split(","))
            min_x, min_y, max_x, max_y = map(_validate_coordinate, values)
        return JSONResponse(session.read_surroundings((min_x, min_y, max_x, max_y)))

    async def post_edits(request: Request) -> Response:
        body = await request.body()
        with _wrap_request_errors():
            edits = list(map(_parse_edit, _validate_batch(json.loads(body))))
        return JSONResponse(await run_in_threadpool(session.apply_edits, edits))

    def get_scene_index(request: Request) -> int:
        if (index := request.path_params["scene"]) >= len(imagery.scenes):
            raise HTTPException(404)
        return index

    async def get_scene(request: Request) -> Response:
        index = get_scene_index(request)
        grid = await asyncio.wrap_future(imagery.executor.submit(imagery.get_grid, index))
        properties = dict(index=index, name=imagery.scenes[index].name)
        return JSONResponse(
            dict(grid._asdict(), **properties, tile_px=TILE_PX, max_level=MAX_LEVEL)
        )

    async def get_tile(request: Request) -> Response:
        with _wrap_request_errors():
            level, column, row = (int(request.path_params[k]) for k in ("level", "column", "row"))
        if not 0 <= level <= MAX_LEVEL or max(abs(column), abs(row)) > _MAX_TILE_INDEX:
            raise HTTPException(404)
        arguments = get_scene_index(request), level, column, row
        jpeg = await asyncio.wrap_future(imagery.executor.submit(imagery.render_tile, *arguments))
        return Response(jpeg, media_type="image/jpeg")

    routes = [
        Route("/", get_static_file),
        Route("/static/{name}", get_static_file),
        Route("/api/queue", get_queue),
        Route("/api/candidates", get_candidates),
        Route("/api/surroundings", get_surroundings),
        Route("/api/edits", post_edits, methods=["POST"]),
        Route("/api/scenes/{scene:int}", get_scene),
        Route("/api/scenes/{scene:int}/{level}/{column}/{row}", get_tile),
    ]
    return Starlette(
        routes=[Mount(f"/{token}", routes=routes)],
        exception_handlers={MMGDVError: _report_error},
        max_body_size=MAX_BODY_BYTES,
    )


async def _report_error(request: Request, error: Exception) -> Response:
    message = str(error).encode(errors="replace")
    return PlainTextResponse(message, _STATUS_CODES.get(type(error), 500))


@contextmanager
def _wrap_request_errors() -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise HTTPException(400, f"Invalid request: {error!a}") from error


def _parse_edit(values: Any) -> Edit:
    edit = Edit(**values)
    before, after = (None if state is None else _parse_state(state) for state in edit[1:3])
    if (edit.id is None) != (before is None) or not (before or after):
        raise ValueError("An edit needs `id` and `before`, or only `after`.")
    row_id = None if edit.id is None else _validate_id(edit.id)
    return Edit(row_id, before, after, _validate_text(edit.source), _validate_text(edit.suggestion))


def _parse_state(values: Any) -> TowerState:
    x, y, class_name, status = TowerState(**values)
    if status not in STATUSES:
        raise ValueError(f"`stored_status` must be in {STATUSES}.")
    x, y = _validate_coordinate(x), _validate_coordinate(y)
    return TowerState(x, y, _validate_text(class_name), status)


def _validate_batch(items: Any) -> list[Any]:
    if not isinstance(items, list) or len(items) > MAX_BATCH_SIZE:
        raise ValueError(f"Expected a list of at most {MAX_BATCH_SIZE} items.")
    return items


def _validate_id(value: Any) -> int:
    if type(value) is not int or abs(value) >= 1 << 63:
        raise ValueError("An id must be a 64-bit integer.")
    return value


def _validate_coordinate(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError("A coordinate must be finite.")
    return float(value)


def _validate_text(value: Any) -> str | None:
    if value is not None and not (
        isinstance(value, str) and len(value.encode()) <= _MAX_TEXT_LENGTH
    ):
        raise ValueError(f"Expected a string of at most {_MAX_TEXT_LENGTH} bytes.")
    return value or None
