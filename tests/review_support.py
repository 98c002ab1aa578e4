"""A small project for tests of the review app, and access to it as another program would have."""

import json
import sqlite3
import struct
import urllib.error
import urllib.request
from contextlib import closing

import numpy as np
import shapely
from scene_support import NORTH, WEST, draw_markers, write_layer, write_raster

import mmgdv

# The center and width of each marker in raster pixels, by tower id. The score is width / 30.
TOWERS = {
    1: (60, 100, 29),
    2: (160, 100, 28),
    3: (260, 100, 27),
    4: (460, 100, 26),
    5: (400, 250, 25),
    6: (120, 260, 18),
    7: (200, 280, 16),
}
GAP, MISSING_ENTRY = (360, 100), (300, 330)
GAP_ID, MISSING_ID = -1, -2
QUEUE = [7, 6, 5, GAP_ID, MISSING_ID, 4, 3, 2, 1]


def to_map(column, row):
    return WEST + column, NORTH - row


def write_project(marker, directory):
    """Write ``towers.gpkg`` with its scene, and ``lines.gpkg`` and ``changes.gpkg`` for it."""
    boxes = [(x - w // 2, y - 10, x - w // 2 + w, y + 10) for x, y, w in TOWERS.values()]
    scene = write_raster(directory / "scene.tif", draw_markers(boxes, (520, 380)))
    points = [tower.point for tower in marker.detect(scene, directory / "towers.gpkg").towers]
    lines = directory / "lines.gpkg"
    write_layer(lines, shapely.points([to_map(*GAP)]), layer="gaps", **{"class": ["tower"]})
    write_layer(lines, shapely.points(points[4:]), layer="unconnected", tower_id=[5, 6, 7])
    spans = shapely.linestrings(np.stack([points[:3], points[1:4]], 1))
    write_layer(lines, spans, layer="spans", line_id=[1, 1, 1])
    entries = shapely.points([points[0], to_map(*MISSING_ENTRY)])
    fields = dict(status=["matched", "missing"], register_id=["T1", "<i>T2"])
    write_layer(directory / "changes.gpkg", entries, layer="changes", **fields)
    return directory / "towers.gpkg"


def start_review(file, **options):
    layers = {name: file.with_name(f"{name}.gpkg") for name in ("lines", "changes")}
    layers = {name: path for name, path in layers.items() if path.exists()}
    return mmgdv.review(file, browser=False, block=False, **layers | options)


def read_rows(file):
    """Return (status, class, column, row) by feature id, with the point in raster pixels."""
    with closing(sqlite3.connect(file)) as db:
        rows = db.execute("SELECT fid, review_status, class, geom FROM towers").fetchall()
    points = [struct.unpack("<dd", row[3][-16:]) for row in rows]
    return {
        row[0]: (*row[1:3], x - WEST, NORTH - y) for row, (x, y) in zip(rows, points, strict=True)
    }


def read_statuses(file):
    """Return the stored statuses by feature id, without the empty ones."""
    return {key: row[0] for key, row in read_rows(file).items() if row[0]}


def send_request(url, body=None, **headers):
    """Return the response's status and content. A ``body`` is posted, by default as JSON."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = opener.open(urllib.request.Request(url, data, headers))
    except urllib.error.HTTPError as error:
        response = error
    with response:
        is_json = response.headers["Content-Type"] == "application/json"
        return response.status, json.load(response) if is_json else response.read()
