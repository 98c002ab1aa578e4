"""The review server through HTTP: access control, the queue, edits and imagery."""

import shutil
import sqlite3
from contextlib import closing
from urllib.parse import urlsplit

import cv2
import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.control import GroundControlPoint
from remote_support import serve_directory
from review_support import (
    GAP,
    GAP_ID,
    MISSING_ID,
    QUEUE,
    read_rows,
    read_statuses,
    send_request,
    start_review,
    to_map,
    write_project,
)
from scene_support import (
    BOXES,
    RED,
    UTM,
    UTM_TRANSFORM,
    draw_markers,
    read_layer,
    write_layer,
    write_raster,
    write_tiles,
)

from mmgdv.cli import main
from mmgdv.errors import RasterError
from mmgdv.inference import outputs
from mmgdv.review_app.geopackage import decode_point, encode_point


@pytest.fixture
def file(marker, tmp_path):
    return write_project(marker, tmp_path / "données #1")


@pytest.fixture
def url(file):
    with start_review(file) as server:
        yield server.url


def get_json(url):
    status, content = send_request(url)
    assert status == 200, content
    return content


def plan_edit(url, candidate_id, **changes):
    [candidate] = get_json(f"{url}api/candidates?ids={candidate_id}")
    return dict(id=candidate_id, before=candidate["state"], after=candidate["state"] | changes)


def plan_insertion(column, row, status="accepted", **options):
    x, y = to_map(column, row)
    state = dict(x=x, y=y, class_name="pole", stored_status=status)
    return dict(id=None, before=None, after=state, **options)


def read_color(url, candidate, level=0, x_offset=0):
    """Return the RGB color that the tiles of the candidate's scene show at its point."""
    scene_url = f"{url}api/scenes/{candidate['scene']}"
    grid, state = get_json(scene_url), candidate["state"]
    pixel = np.subtract((state["x"] + x_offset, state["y"]), grid["origin"]) / grid["step"]
    (column, row), (x, y) = np.divmod(np.floor(pixel / 2**level).astype(int), grid["tile_px"])
    jpeg = np.frombuffer(get_json(f"{scene_url}/{level}/{column}/{row}"), np.uint8)
    return cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)[y, x].tolist()


def assert_markers_are_shown(url, count):
    ids = ",".join(map(str, get_json(f"{url}api/queue")["ids"]))
    candidates = get_json(f"{url}api/candidates?ids={ids}")
    assert len(candidates) == count
    for index, candidate in enumerate(candidates):
        red, green, blue = read_color(url, candidate, level=index % 2)
        assert red - 90 > max(green, blue)


def test_request_needs_the_token_a_loopback_host_and_the_same_origin(file):
    with start_review(file) as server:
        url, address = server.url, urlsplit(server.url)
        assert address.hostname == "127.0.0.1"
        origin, edits = f"http://{address.netloc}", [plan_edit(url, 1, stored_status="rejected")]
        for prefix, headers in [
            (f"{origin}/", {}),
            (f"{url[:-2]}/", {}),
            (f"{origin}/%C3%A9/", {}),
            (url, dict(Host=f"example.test:{address.port}")),
            (url, dict(Host="localhost.example.test")),
            (url, dict(Origin="http://example.test")),
            (url, dict(Origin="http://127.0.0.1")),
            (url, dict(Origin="null")),
            (url, {"Sec-Fetch-Site": "same-site"}),
        ]:
            for path in ("", "api/queue", "api/scenes/0/0/0/0"):
                assert send_request(prefix + path, **headers)[0] == 403
            assert send_request(f"{prefix}api/edits", edits, **headers)[0] == 403
        assert not read_statuses(file)
        assert send_request(f"{url}api/edits", edits, Origin=origin)[0] == 200
        assert [send_request(server.launch_url)[0] for _ in range(2)] == [200, 403]


def test_invalid_requests_change_nothing(file, url):
    content, edit = file.read_bytes(), plan_edit(url, 1)
    for body in [
        b"{",
        b"[" * 100_000,
        edit,
        [edit] * 501,
        [1],
        [dict(edit, id="1 OR 1")],
        [dict(edit, id=None)],
        [plan_edit(url, 1, stored_status="maybe")],
        [plan_edit(url, 1, x=float("nan"))],
        [plan_edit(url, 1, y="1")],
        [plan_edit(url, 1, class_name="x" * 1001)],
        [plan_edit(url, 1, class_name="\ud800")],
    ]:
        assert send_request(f"{url}api/edits", body)[0] == 400
    assert send_request(f"{url}api/edits", b"[]", **{"Content-Length": str(1 << 21)})[0] == 413
    assert send_request(f"{url}api/edits", [dict(edit, after=None)])[0] == 409
    for path in ("candidates?ids=x", f"candidates?ids={1 << 70}", "surroundings?bounds=1,2,3"):
        assert send_request(f"{url}api/{path}")[0] == 400
    for path in ("api/scenes/1", "api/scenes/0/9/0/0", "static/absent.js", "static/..%2Froutes.py"):
        assert send_request(url + path)[0] == 404
    assert file.read_bytes() == content


def test_queue_order_filters_and_counts(url):
    queue = get_json(f"{url}api/queue")
    assert (queue["ids"], queue["classes"]) == (QUEUE, ["tower", "pole"])
    edits = [
        plan_edit(url, 6, stored_status="rejected"),
        plan_edit(url, 2, stored_status="accepted", class_name="pole"),
        plan_insertion(GAP[0] + 8, GAP[1]),  # An accepted tower within 10 m resolves the gap.
    ]
    send_request(f"{url}api/edits", edits)
    for query, expected in {
        "status=": [7, 5, MISSING_ID, 4, 3, 1],
        "status=accepted&class=pole": [2, 8],
        "class=tower&reason=uncertain": [7, 6],
        "reason=unconnected": [5],
    }.items():
        queue = get_json(f"{url}api/queue?{query}")
        assert queue["ids"] == expected
        assert queue["counts"] == {"": 6, "accepted": 2, "rejected": 1}


def test_decided_suggestion_stays_resolved_after_a_restart(file):
    with start_review(file) as server:
        [gap] = get_json(f"{server.url}api/candidates?ids={GAP_ID}")
        edits = [plan_insertion(*GAP, "rejected", suggestion=gap["suggestion"])]
        assert [send_request(f"{server.url}api/edits", edits)[0] for _ in range(2)] == [200, 409]
    with start_review(file) as server:
        assert get_json(f"{server.url}api/queue?status=")["ids"] == QUEUE[:3] + QUEUE[4:]
    assert read_rows(file)[8] == ("rejected", "pole", *GAP)


def test_gdal_finds_edited_points_through_the_spatial_index(file, url):
    x, y = to_map(900, 900)
    edits = [plan_edit(url, 1, x=x, y=y), plan_insertion(901, 901, source="scene.tif")]
    assert send_request(f"{url}api/edits", edits)[0] == 200
    _, _, wkb, columns = pyogrio.raw.read(file, "towers", bbox=(x - 5, y - 5, x + 5, y + 5))
    assert shapely.get_coordinates(shapely.from_wkb(wkb)).tolist() == [[x, y], [x + 1, y - 1]]
    assert (columns[0].tolist(), columns[5].tolist()) == ([1, 8], ["scene.tif"] * 2)
    info = pyogrio.read_info(file, "towers")
    assert (info["features"], info["total_bounds"][2]) == (8, x + 1)
    with closing(sqlite3.connect(file)) as db:
        assert db.execute("SELECT rtreecheck('rtree_towers_geom')").fetchone() == ("ok",)


def test_conflict_rolls_back_the_whole_batch(file, url):
    accept, reject = (plan_edit(url, 1, stored_status=s) for s in ("accepted", "rejected"))
    assert [send_request(f"{url}api/edits", [accept])[0] for _ in range(2)] == [200, 200]
    batch = [plan_edit(url, 2, stored_status="rejected"), reject]
    assert send_request(f"{url}api/edits", batch)[0] == 409
    assert read_statuses(file) == {1: "accepted"}


def test_edits_coexist_with_a_program_that_holds_the_file_in_wal_mode(file, url, monkeypatch):
    monkeypatch.setattr("mmgdv.review_app.geopackage.BUSY_TIMEOUT_S", 0.01)
    edits = [plan_edit(url, 1, stored_status="accepted")]
    with closing(sqlite3.connect(file, autocommit=True)) as db:
        for name in ("IsEmpty", "MinX", "MaxX", "MinY", "MaxY"):
            db.create_function(f"ST_{name}", 1, lambda blob: 0)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("BEGIN IMMEDIATE")
        db.execute(
            "UPDATE towers SET review_status = iif(fid = 2, 'Rejected ', '?') WHERE fid IN (2, 3)"
        )
        assert send_request(f"{url}api/edits", edits)[0] == 503
        db.execute("COMMIT")
        assert send_request(f"{url}api/edits", edits)[0] == 200
        assert db.execute("SELECT review_status FROM towers").fetchone() == ("accepted",)
        assert get_json(f"{url}api/queue")["counts"] == {"": 7, "accepted": 1, "rejected": 1}
    assert read_statuses(file) == {1: "accepted", 2: "Rejected ", 3: "?"}
    assert not list(file.parent.glob("*-wal"))


def test_edit_during_a_rerun_of_detect_is_stored_in_the_new_file(file, url, marker, monkeypatch):
    send_request(f"{url}api/edits", [plan_edit(url, 1, stored_status="accepted")])
    edits, write_layers = [plan_edit(url, 2, stored_status="rejected")], outputs.write_layers
    monkeypatch.setattr("mmgdv.review_app.tower_table.BUSY_TIMEOUT_S", 0.01)

    def edit_and_write(*arguments):
        assert send_request(f"{url}api/edits", edits)[0] == 503
        write_layers(*arguments)

    monkeypatch.setattr(outputs, "write_layers", edit_and_write)
    marker.detect(file.with_name("scene.tif"), file, overwrite=True)
    assert send_request(f"{url}api/edits", edits)[0] == 200
    assert read_statuses(file) == {1: "accepted", 2: "rejected"}


@pytest.mark.parametrize("kind", ["rotated", "GCPs", "16-bit", "two CRSs", "pixels"])
def test_tiles_show_each_marker_at_its_point(marker, tmp_path, kind):
    pixels, directory, options = draw_markers(), tmp_path / "scenes", {}
    if kind == "rotated":
        write_raster(directory / "a.tif", pixels, UTM_TRANSFORM @ Affine.rotation(30))
    elif kind == "GCPs":
        corners = [(0, 0), (500, 0), (0, 460), (500, 460)]
        gcps = [GroundControlPoint(y, x, *to_map(x + y / 5, y)) for x, y in corners]
        write_raster(directory / "a.tif", pixels, None, gcps=gcps)
    elif kind == "16-bit":
        write_raster(directory / "a.tif", pixels[..., ::-1].astype(np.uint16) * 8, crs=None)
        options = dict(bands=(3, 2, 1), crs=UTM)
    else:
        for name, crs, boxes in ("a", UTM, BOXES[:2]), ("b", "EPSG:32634", BOXES[2:]):
            georeference = (None, None) if kind == "pixels" else (UTM_TRANSFORM, crs)
            write_raster(directory / f"{name}.tif", draw_markers(boxes), *georeference)
    with start_review(marker.detect(directory, tmp_path / "a.gpkg", **options).out) as server:
        assert_markers_are_shown(server.url, 4)


def test_adjacent_file_fills_the_tile_beyond_a_seam(marker, tmp_path):
    scenes = write_tiles(tmp_path / "scenes", draw_markers(BOXES[:2]), 280)
    with start_review(marker.detect(scenes, tmp_path / "a.gpkg").out) as server:
        [candidate] = get_json(f"{server.url}api/candidates?ids=1")
        candidate["state"].update(zip("xy", to_map(310, 138), strict=True))
        assert candidate["source"] == "0_0.tif"
        assert read_color(server.url, candidate) == pytest.approx(RED, abs=12)


def test_moved_scene_is_found_only_with_the_scenes_option(file, tmp_path):
    (tmp_path / "moved").mkdir()
    shutil.move(file.with_name("scene.tif"), tmp_path / "moved")
    with pytest.raises(RasterError, match=r"scene\.tif.*--scenes"):
        start_review(file)
    with start_review(file, scenes=tmp_path / "moved", lines=None, changes=None) as server:
        assert_markers_are_shown(server.url, 7)


def test_remote_scene_is_recorded_and_read_without_credentials(marker, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GDAL_HTTP_HEADERS", "Authorization: Bearer header-secret")
    write_raster(tmp_path / "www" / "a.tif", draw_markers())
    with serve_directory(tmp_path / "www") as host:
        signed_url = f"{host.url}/a.tif?signature=query-secret"
        file = marker.detect(signed_url, tmp_path / "a.gpkg").out
        assert b"-secret" not in file.read_bytes()
        host.requests.clear()
        with start_review(file) as server:
            assert_markers_are_shown(server.url, 4)
        assert host.requests
        assert "-secret" not in repr(host.requests)

        host.intercept = lambda request: None if request.query else 403
        with start_review(file, scenes=[signed_url]) as server:
            assert_markers_are_shown(server.url, 4)


def test_unreadable_scene_is_reported_and_decisions_still_work(file, url):
    file.with_name("scene.tif").write_text("not a raster")
    status, message = send_request(f"{url}api/scenes/0")
    assert (status, b"scene.tif" in message) == (500, True)
    assert send_request(f"{url}api/edits", [plan_edit(url, 1, stored_status="accepted")])[0] == 200


def test_layer_without_fields_records_or_index_can_be_reviewed(tmp_path):
    scene, file = write_raster(tmp_path / "a.tif", draw_markers()), tmp_path / "a.gpkg"
    options = dict(crs=UTM, layer="towers", geometry_type="Point", SPATIAL_INDEX="NO")
    pyogrio.raw.write(
        file, shapely.to_wkb([shapely.Point(to_map(55, 60)), None]), [], [], **options
    )
    with start_review(file, scenes=scene) as server:
        assert_markers_are_shown(server.url, 1)
        assert len(get_json(f"{server.url}api/surroundings?bounds=0,0,1e7,1e7")["candidates"]) == 1
        send_request(f"{server.url}api/edits", [plan_edit(server.url, 1, stored_status="rejected")])
    assert read_layer(file)[1] == dict(review_status=["rejected", None])


def test_command_reports_ordinary_mistakes(file, url, monkeypatch, capsys):
    monkeypatch.chdir(file.parent)
    write_layer("points.geojson", shapely.points([to_map(1, 1)]))
    (file.parent / "cut.gpkg").write_bytes(file.read_bytes()[:5000])
    for arguments, message in {
        "absent.gpkg": "absent.gpkg does not exist",
        "points.geojson": "is not a GeoPackage",
        "cut.gpkg": "Cannot access cut.gpkg",
        "lines.gpkg": "has no point layer named towers",
        "towers.gpkg --lines changes.gpkg": "has no layer gaps",
        "towers.gpkg --lines absent.gpkg": "absent.gpkg does not exist",
        "towers.gpkg --changes points.geojson": "has no field status",
        "towers.gpkg --changes lines.gpkg": "lines.gpkg",
        "towers.gpkg --scenes absent": "absent does not exist",
        "towers.gpkg --port 70000": "--port 70000",
        f"towers.gpkg --port {urlsplit(url).port}": "Cannot listen on --port",
    }.items():
        assert main(["review", "--no-browser", *arguments.split()]) == 1
        assert message in capsys.readouterr().err


@given(st.floats(-1e9, 1e9), st.floats(-1e9, 1e9), st.integers(0, 1), st.integers(0, 28))
def test_point_blob_is_compatible_with_wkb(x, y, byte_order, length):
    blob = encode_point(x, y, 4326)
    assert shapely.from_wkb(blob[8:]) == shapely.Point(x, y)
    wkb = shapely.to_wkb(shapely.Point(x, y, 1), byte_order=byte_order, flavor="iso")
    assert decode_point(b"GP\0\3" + bytes(4 + 32) + wkb) == (x, y)
    assert decode_point(blob[:length]) is None
