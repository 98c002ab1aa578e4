"""A loopback HTTP server for rasters, STAC documents and S3 buckets, with injectable failures."""

import json
import math
import re
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import cv2
import numpy as np
import rasterio
from affine import Affine
from rasterio.warp import Resampling, reproject, transform_bounds

_WORLD_SIDE_M = 40_075_016.6856


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: dict
    byte_range: tuple[int, int] | None  # inclusive


class RasterServer(ThreadingHTTPServer):
    """Serves ``directory`` with range requests, and as path-style S3 buckets.

    Attributes:
        intercept: Called with each `Request`. It returns None to serve the file, or an HTTP status,
            a JSON object, ``"stall"``, ``"drop"`` (half of the body) or ``"ignore_range"``.
        requests: All requests so far.
        sent_bytes: The total size of the response bodies.
    """

    request_queue_size = 64

    def __init__(self, directory, latency_seconds=0.0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.directory, self.latency_seconds = directory, latency_seconds
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.intercept = lambda request: None
        self.requests, self.sent_bytes = [], 0
        self.active_count = self.max_active_count = 0
        self.lock, self.stop_event = threading.Lock(), threading.Event()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # Clients abort large responses.
            super().handle_error(request, client_address)


@contextmanager
def serve_directory(directory, latency_seconds=0.0, tls_context=None):
    directory.mkdir(parents=True, exist_ok=True)
    with RasterServer(directory, latency_seconds) as server:
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http", "https")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.stop_event.set()
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        match = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        byte_range = match and (int(match[1]), int(match[2]))
        query = dict(parse_qsl(url.query))
        request = Request(self.command, unquote(url.path), query, dict(self.headers), byte_range)
        with server.lock:
            server.requests.append(request)
            server.active_count += 1
            server.max_active_count = max(server.max_active_count, server.active_count)
            action = server.intercept(request)
        time.sleep(server.latency_seconds)
        with server.lock:
            server.active_count -= 1
        file = server.directory / request.path.lstrip("/")
        if action == "stall":
            self.close_connection = True
            server.stop_event.wait()
        elif isinstance(action, int):
            self.send_body(action, b"")
        elif isinstance(action, dict):
            self.send_body(200, json.dumps(action).encode(), {"Content-Type": "application/json"})
        elif file.is_file():
            self.send_file(file, None if action == "ignore_range" else byte_range, action == "drop")
        elif file.is_dir() and file.parent == server.directory:
            self.send_body(200, _list_bucket(file, query))
        else:
            self.send_body(404, b"")

    do_HEAD = do_PUT = do_GET

    def send_file(self, file, byte_range, is_dropped):
        status = file.stat()
        first, last = byte_range or (0, status.st_size - 1)
        with file.open("rb") as stream:
            stream.seek(first)
            body = stream.read(last + 1 - first)
        headers = {"Last-Modified": self.date_time_string(status.st_mtime)}
        if byte_range:
            headers["Content-Range"] = f"bytes {first}-{first + len(body) - 1}/{status.st_size}"
        self.send_body(206 if byte_range else 200, body, headers, is_dropped)

    def send_body(self, status, body, headers=None, is_dropped=False):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if is_dropped:
            body, self.close_connection = body[: len(body) // 2], True
        if self.command != "HEAD":
            with self.server.lock:
                self.server.sent_bytes += len(body)
            self.wfile.write(body)


def _list_bucket(bucket, query):
    """Return an S3 ``ListBucketResult`` for the keys that start with the query's prefix."""
    prefix, entries = query.get("prefix", ""), set()
    for file in filter(lambda path: path.is_file(), bucket.rglob("*")):
        if (key := file.relative_to(bucket).as_posix()).startswith(prefix):
            name, separator, _ = key.removeprefix(prefix).partition("/")
            entries.add(
                f"<CommonPrefixes><Prefix>{prefix}{name}/</Prefix></CommonPrefixes>"
                if separator and "delimiter" in query
                else f"<Contents><Key>{key}</Key><Size>{file.stat().st_size}</Size></Contents>"
            )
    body = f"<Prefix>{prefix}</Prefix>{''.join(sorted(entries))}"
    return f'<?xml version="1.0"?><ListBucketResult>{body}</ListBucketResult>'.encode()


def build_stac_item(name, href, bounds_lonlat, time="2024-06-01T10:00:00Z", asset=(), **properties):
    west, south, east, north = bounds_lonlat
    ring = [(west, south), (east, south), (east, north), (west, north), (west, south)]
    return dict(
        type="Feature",
        stac_version="1.1.0",
        id=name,
        geometry=dict(type="Polygon", coordinates=[ring]),
        bbox=bounds_lonlat,
        properties=dict(datetime=time, **properties),
        links=[],
        assets=dict(image=dict(asset, href=href, type="image/tiff; application=geotiff")),
    )


def build_stac_api(url, items, page_size=2):
    """Return the ``intercept`` of an API at ``url``/stac with the collection ``aerial``."""

    def search(request):
        bbox = request.query.get("bbox", "-180,-90,180,90")
        west, south, east, north = map(float, bbox.split(","))
        matches = [
            item
            for item in items
            for left, bottom, right, top in [item["bbox"]]
            if left <= east and right >= west and bottom <= north and top >= south
        ]
        end = (start := int(request.query.get("start", 0))) + page_size
        next_link = dict(rel="next", href=f"{url}{request.path}?bbox={bbox}&start={end}")
        links = [next_link] if end < len(matches) else []
        return dict(type="FeatureCollection", features=matches[start:end], links=links)

    documents = {
        "/stac": dict(type="Catalog", links=[dict(rel="search", href=f"{url}/stac/search")]),
        "/stac/collections/aerial": dict(
            type="Collection",
            links=[dict(rel="items", href=f"{url}/stac/collections/aerial/items")],
        ),
    }
    return lambda request: (
        search(request)
        if request.path.endswith(("/search", "/items"))
        else documents.get(request.path)
    )


def write_xyz_tiles(scene_file, directory, zoom, side_px=256):
    """Warp the scene to the tiles of one zoom level, with GDAL's warper and the OSM formulas."""
    with rasterio.open(scene_file) as scene:
        west, south, east, north = transform_bounds(scene.crs, "EPSG:4326", *scene.bounds)
    left, right = (int((longitude + 180) / 360 * 2**zoom) for longitude in (west, east))
    top, bottom = (
        int((1 - math.asinh(math.tan(math.radians(latitude))) / math.pi) / 2 * 2**zoom)
        for latitude in (north, south)
    )
    tile_m = _WORLD_SIDE_M / 2**zoom
    with rasterio.open(scene_file) as scene:
        for x, y in np.ndindex(right + 1 - left, bottom + 1 - top):
            origin = (left + x) * tile_m - _WORLD_SIDE_M / 2, _WORLD_SIDE_M / 2 - (top + y) * tile_m
            pixel_m, tile = tile_m / side_px, np.zeros((3, side_px, side_px), np.uint8)
            reproject(
                rasterio.band(scene, (3, 2, 1)),
                tile,
                dst_transform=Affine.translation(*origin) @ Affine.scale(pixel_m, -pixel_m),
                dst_crs="EPSG:3857",
                resampling=Resampling.bilinear,
            )
            (file := directory / f"{zoom}/{left + x}/{top + y}.png").parent.mkdir(
                parents=True, exist_ok=True
            )
            cv2.imwrite(str(file), tile.transpose(1, 2, 0))
