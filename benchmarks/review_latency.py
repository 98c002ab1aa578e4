"""Times ``mmgdv review`` in Chromium, on 100,000 detections in 100 synthetic scenes.

"Open" runs from the start of the command until the first candidate is drawn with all its imagery;
the browser is already running. "Next" runs from a key press, through the write to the GeoPackage,
to the frame that shows the next candidate with all its imagery. Consecutive candidates lie in
random scenes, which are JPEG-compressed GeoTIFFs without overviews.
"""

import argparse
import re
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from measure import MMGDV, describe_machine
from playwright.sync_api import Browser, sync_playwright
from synthetic_inputs import write_scene

from mmgdv.datasets.synthetic_scene import CRS, TRANSFORM
from mmgdv.raster.read_options import ReadOptions
from mmgdv.raster.rescale import Decoding
from mmgdv.raster.scene_records import SceneRecord, build_scene_table
from mmgdv.vector.layers import Layer
from mmgdv.vector.writers import write_layers

TOWER_COUNT, SCENES_PER_SIDE, SCENE_SIDE_PX = 100_000, 10, 3072
TIMEOUT_MS = 120_000
# The timeout runs after the frame in which the candidate is drawn.
RECORD_LATENCIES = """() => {
    let keyPress = null;
    window.latencies = [];
    addEventListener("keydown", ({timeStamp}) => {
        keyPress = {timeStamp, candidate: document.body.dataset.candidate};
    }, true);
    new MutationObserver(() => {
        const isDrawn = document.querySelector("main").ariaBusy === "false";
        if (keyPress && isDrawn && document.body.dataset.candidate !== keyPress.candidate) {
            const {timeStamp} = keyPress;
            keyPress = null;
            setTimeout(() => latencies.push(performance.now() - timeStamp));
        }
    }).observe(document.body, {attributes: true, subtree: true});
}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--presses", type=int, default=100, help="the decisions in each run")
    parser.add_argument("--interval", type=float, default=0.4, help="the seconds between them")
    parser.add_argument("--directory", type=Path, help="keep the inputs here, and reuse them")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory, sync_playwright() as driver:
        directory = (options.directory or Path(temp_directory)).absolute()
        if not (directory / "changes.gpkg").exists():
            write_inputs(directory)
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        print(f"{describe_machine()}\n")
        print("| Inputs | Open, s | Next, median ms | 95th percentile | Maximum |")
        print(f"|{'---|' * 5}")
        for name, arguments in {
            "Towers": (),
            "With lines and changes": ("--lines", "lines.gpkg", "--changes", "changes.gpkg"),
        }.items():
            open_s, latencies_ms = measure_review(
                browser, directory, arguments, options.presses, options.interval
            )
            median, high, maximum = np.percentile(latencies_ms, (50, 95, 100))
            print(f"| {name} | {open_s:.2f} | {median:.0f} | {high:.0f} | {maximum:.0f} |")


def measure_review(
    browser: Browser,
    directory: Path,
    arguments: tuple[str, ...],
    press_count: int,
    interval_s: float,
) -> tuple[float, list[float]]:
    """Return the seconds to open the app, and the milliseconds of each decision."""
    file = shutil.copy(directory / "towers.gpkg", directory / "reviewed.gpkg")
    page = browser.new_page(viewport=dict(width=1440, height=800))
    page.set_default_timeout(TIMEOUT_MS)
    command = (*MMGDV, "review", file, "--no-browser", *arguments)
    start_time = time.monotonic()
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(re.search(r"http://\S+", server.stdout.readline())[0])
            page.wait_for_function("() => document.querySelector('main').ariaBusy === 'false'")
            open_s = time.monotonic() - start_time
            page.evaluate(RECORD_LATENCIES)
            for index in range(press_count):
                time.sleep(interval_s)
                page.keyboard.press("ar"[index % 2])
                page.wait_for_function("count => latencies.length > count", arg=index)
            latencies_ms = page.evaluate("latencies")
        finally:
            server.kill()
    page.close()
    with closing(sqlite3.connect(file)) as db:
        assert db.execute("SELECT count(review_status) FROM towers").fetchone() == (press_count,)
    return open_s, latencies_ms


def write_inputs(directory: Path) -> None:
    """Write the scenes, and layers like those of ``detect``, ``lines`` and ``compare``."""
    directory.mkdir(parents=True, exist_ok=True)
    records, footprints = write_scenes(directory)
    rng, row_length = np.random.default_rng(0), 400
    rows, columns = np.divmod(np.arange(TOWER_COUNT), row_length)
    fractions = np.column_stack([(columns + 0.5) / row_length, (rows + 0.5) / (rows.max() + 1)])
    xy = np.column_stack(TRANSFORM @ tuple((fractions * SCENES_PER_SIDE * SCENE_SIDE_PX).T))
    scene_indices = (fractions * SCENES_PER_SIDE).astype(int) @ (1, SCENES_PER_SIDE)
    names, points = np.array([record.name for record in records], object), shapely.points(xy)
    ids, classes = np.arange(1, TOWER_COUNT + 1), np.full(TOWER_COUNT, "TT", object)
    fields = {
        "tower_id": ids,
        "class": classes,
        "score": rng.uniform(0.3, 1, TOWER_COUNT).round(4),
        "width_m": np.full(TOWER_COUNT, 40.0),
        "height_m": np.full(TOWER_COUNT, 40.0),
        "source": names[scene_indices],
    }
    statuses = dict(review_status=np.full(TOWER_COUNT, None))
    layers = [
        Layer("towers", points, fields | statuses, CRS, "Point"),
        Layer("boxes", shapely.box(*(xy - 20).T, *(xy + 20).T), fields, CRS, "Polygon"),
        Layer("footprint", footprints, dict(source=names), CRS, "MultiPolygon"),
        build_scene_table(records, directory / "towers.gpkg"),
    ]
    write_layers(directory / "towers.gpkg", layers)

    # Of the towers, 10% are on no line, 2% are beside a gap, and 5% are beside a missing entry.
    is_connected, vacant_points = rows % 10 > 0, shapely.points(xy + np.array([35, 0]))
    spans = shapely.linestrings(np.stack([xy[:-1], xy[1:]], 1))
    line_fields = {"line_id": rows, "confidence": rng.random(TOWER_COUNT), "class": classes}
    layers = [
        Layer("spans", spans, line_fields, CRS, "LineString").select_rows(
            np.flatnonzero(is_connected & (columns < row_length - 1))
        ),
        Layer("gaps", vacant_points, line_fields, CRS, "Point").select_rows(ids % 50 == 1),
        Layer("unconnected", points, dict(tower_id=ids), CRS, "Point").select_rows(~is_connected),
    ]
    write_layers(directory / "lines.gpkg", layers)
    is_missing = ids % 20 == 0
    status = np.where(is_missing, "missing", "matched").astype(object)
    change_fields = {"tower_id": ids, "register_id": ids, "status": status, "class": classes}
    changes = np.where(is_missing, vacant_points, points)
    write_layers(
        directory / "changes.gpkg", [Layer("changes", changes, change_fields, CRS, "Point")]
    )


def write_scenes(directory: Path) -> tuple[list[SceneRecord], np.ndarray]:
    """Write a grid of copies of one scene, and return their records and footprints."""
    original, compressed = directory / "original.tif", directory / "compressed.tif"
    write_scene(original, directory / "labels.gpkg", SCENE_SIDE_PX, seed=0)
    rasterio.shutil.copy(original, compressed, tiled=True, compress="jpeg", photometric="ycbcr")
    records, footprints = [], []
    for row, column in np.ndindex(SCENES_PER_SIDE, SCENES_PER_SIDE):
        scene = Path(shutil.copy(compressed, directory / f"{row}_{column}.tif"))
        with rasterio.open(scene, "r+") as raster:
            offset = Affine.translation(column * SCENE_SIDE_PX, row * SCENE_SIDE_PX)
            raster.transform = TRANSFORM @ offset
            footprints.append(shapely.box(*raster.bounds))
        options = ReadOptions(decoding=Decoding((1, 2, 3)))
        records.append(SceneRecord(scene.name, str(scene), ["DT", "TT"], options))
    return records, np.array(footprints)


if __name__ == "__main__":
    main()
