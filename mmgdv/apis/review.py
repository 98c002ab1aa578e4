"""The public function behind ``mmgdv review``."""

import os
import threading
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pyogrio

from mmgdv.errors import OutputError, VectorError
from mmgdv.review_app.context_layers import ContextLayers
from mmgdv.review_app.imagery import Imagery
from mmgdv.review_app.scenes import locate_scenes
from mmgdv.review_app.server import ReviewServer
from mmgdv.review_app.session import ReviewSession
from mmgdv.review_app.tower_table import open_towers
from mmgdv.utils.fileio import StrPath
from mmgdv.vector.crs import PIXELS, resolve_earth_crs
from mmgdv.vector.editing import is_geopackage
from mmgdv.vector.read_checks import wrap_gdal_errors
from mmgdv.vector.readers import get_source_path


def review(
    towers: StrPath,
    *,
    scenes: StrPath | Sequence[StrPath] | None = None,
    lines: StrPath | None = None,
    changes: StrPath | None = None,
    port: int = 0,
    browser: bool = True,
    block: bool = True,
) -> ReviewServer:
    """Serve the review app on loopback, and print its URL. Decisions are stored in ``towers``.

    Args:
        towers: A GeoPackage from `detect`.
        scenes: The inputs of `detect`, if they have moved or need credentials.
        lines: A GeoPackage from `lines`, whose gaps and unconnected towers join the queue.
        changes: An output of `compare`, whose missing entries join the queue.
        port: The TCP port, or 0 for a free one.
        browser: Whether to open the app in the default browser.
        block: Whether to serve until Ctrl+C. Otherwise the server runs in the background until its
            ``stop`` method is called.
    """
    file = get_source_path(towers)
    _validate_file(file)
    crs = _read_crs(file)
    context = ContextLayers(lines, changes, crs)
    imagery = Imagery(locate_scenes(file, crs, scenes), crs)
    server = ReviewServer(ReviewSession(file.absolute(), crs, imagery, context), port)
    print(f"Review {file} at {server.url}", flush=True)
    if browser:  # With some browsers, `webbrowser.open` blocks until the window is closed.
        threading.Thread(target=webbrowser.open, args=[server.launch_url], daemon=True).start()
    if block:
        with server, suppress(KeyboardInterrupt):
            print("Each decision is saved at once. Press Ctrl+C to stop.", flush=True)
            server.wait()
    return server


def _validate_file(file: Path) -> None:
    if not file.exists():
        raise VectorError(f"{file} does not exist. Pass a GeoPackage that mmgdv detect wrote.")
    if not is_geopackage(file):
        raise VectorError(
            f"{file} is not a GeoPackage, so decisions cannot be stored in it. Run mmgdv detect "
            "with an --out that ends in .gpkg."
        )
    if not (os.access(file, os.W_OK) and os.access(file.resolve().parent, os.W_OK)):
        raise OutputError(f"{file} or its directory is read-only. Review a copy of the file.")
    with open_towers(file):  # This also rolls back the transaction of a killed process.
        pass


def _read_crs(file: Path) -> str:
    with wrap_gdal_errors(file, "a GeoPackage") as path:
        return resolve_earth_crs(pyogrio.read_info(path, "towers")["crs"]) or PIXELS
