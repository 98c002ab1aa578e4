"""The review app in Chromium. Each test checks the result in the GeoPackage."""

import http.server
import re
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from functools import partial

import pytest
from playwright.sync_api import expect, sync_playwright
from review_support import (
    GAP,
    GAP_ID,
    MISSING_ENTRY,
    MISSING_ID,
    QUEUE,
    TOWERS,
    read_rows,
    read_statuses,
    start_review,
    write_project,
)
from scene_support import RED, draw_markers, write_raster

TIMEOUT_MS = 60_000
READ_CENTER_COLOR = """canvas => [
    ...canvas.getContext("2d").getImageData(canvas.width / 2, canvas.height / 2, 1, 1).data
].slice(0, 3)"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def open_app(browser):
    """Opens a URL in a new tab, and checks afterwards for script errors and foreign requests."""
    context = browser.new_context(viewport=dict(width=900, height=620), has_touch=True)
    context.set_default_timeout(TIMEOUT_MS)
    errors, urls = [], []
    context.on("weberror", lambda error: errors.append(error.error))
    context.on("request", lambda request: urls.append(request.url))

    def open_url(url):
        page = context.new_page()
        page.goto(url)
        return page

    yield open_url
    context.close()
    assert not errors
    assert all(url.startswith("http://127.0.0.1:") for url in urls)


@pytest.fixture
def file(marker, tmp_path):
    marker.update_metadata(classes=["tower", "<b>"])
    return write_project(marker, tmp_path)


@pytest.fixture
def page(file, open_app):
    with start_review(file) as server:
        page = open_app(server.url)
        wait_for_candidate(page, QUEUE[0])
        yield page


def wait_for_candidate(page, candidate_id):
    page.wait_for_selector(f"body[data-candidate='{candidate_id}'] > main[aria-busy=false]")


def press_key(page, key, next_candidate_id):
    page.keyboard.press(key)
    wait_for_candidate(page, next_candidate_id)


def wait_for_text(page, element_id, text):
    expect(page.locator(f"#{element_id}")).to_contain_text(text)


def to_screen(page, offset_x, offset_y, side_px=300):
    """Return the position of an offset in raster pixels from the center of the default view."""
    box = page.locator("#viewer").bounding_box()
    zoom = min(box["width"], box["height"]) / side_px
    return (
        box["x"] + box["width"] / 2 + offset_x * zoom,
        box["y"] + box["height"] / 2 + offset_y * zoom,
    )


def test_keys_accept_reject_reclassify_and_undo_across_a_reload(page, file):
    assert page.locator("#viewer").evaluate(READ_CENTER_COLOR) == pytest.approx(RED, abs=12)
    original_rows = read_rows(file)
    press_key(page, "a", 6)
    assert read_statuses(file) == {7: "accepted"}
    press_key(page, "r", 5)
    press_key(page, "2", GAP_ID)
    assert read_statuses(file) == {7: "accepted", 6: "rejected", 5: "accepted"}
    assert read_rows(file)[5][1] == "<b>"
    wait_for_text(page, "toast", "Accepted tower 5 as <b>")
    press_key(page, "ArrowLeft", 5)
    assert page.locator("#class").inner_text() == "<b>"
    assert page.locator("#class-filter option").all_text_contents()[1:] == ["tower", "<b>"]
    assert page.locator("b, i").count() == 0

    page.reload()
    wait_for_candidate(page, GAP_ID)
    wait_for_text(page, "progress", "2 accepted · 1 rejected · 6 left")
    for candidate_id in (5, 6, 7):
        press_key(page, "z", candidate_id)
    assert read_rows(file) == original_rows
    wait_for_text(page, "progress", "0 accepted · 0 rejected · 9 left")


def test_clicks_move_add_and_select_and_drags_only_pan(page, file):
    x, y, _ = TOWERS[7]
    page.mouse.click(*to_screen(page, 20, 30))
    wait_for_text(page, "toast", "Moved")
    assert read_rows(file)[7] == pytest.approx((None, "tower", x + 20, y + 30), abs=1)
    page.keyboard.press("n")
    page.touchscreen.tap(*to_screen(page, 60, -40))
    wait_for_text(page, "toast", "Added")
    assert read_rows(file)[8] == pytest.approx(("accepted", "tower", x + 60, y - 40), abs=1)
    page.keyboard.press("z")
    wait_for_text(page, "progress", "0 accepted")
    assert 8 not in read_rows(file)

    # The view is now centered on the moved point. After a drag and a zoom, an offset is halved.
    page.mouse.move(*to_screen(page, 50, 50))
    page.mouse.down()
    page.mouse.move(*to_screen(page, 70, 80))
    page.mouse.up()
    for key in "++":
        page.keyboard.press(key)
    page.mouse.click(*to_screen(page, -20, 60))
    wait_for_text(page, "toast", "Moved")
    assert read_rows(file)[7][2:] == pytest.approx((x - 10, y + 30), abs=1.5)

    page.keyboard.press("0")
    page.mouse.click(*to_screen(page, TOWERS[6][0] - x + 10, TOWERS[6][1] - y - 30))
    wait_for_candidate(page, 6)
    page.get_by_role("button", name="Reject").tap()
    wait_for_candidate(page, 7)
    press_key(page, "a", 5)  # The neighbor that was decided is skipped.
    assert read_statuses(file) == {6: "rejected", 7: "accepted"}


def test_display_keys_pinch_and_help_change_only_the_view(page, file):
    def wait_for_center_color(condition):
        canvas = "document.getElementById('viewer')"
        page.wait_for_function(f"() => (([r, g]) => {condition})(({READ_CENTER_COLOR})({canvas}))")

    page.keyboard.press("b")  # The screen blend maps red, 215, to 249.
    wait_for_center_color("r > 240 && g < 100")
    page.keyboard.press("Shift+ArrowUp")
    wait_for_center_color("r - g < 20")
    for key in "b0h":
        page.keyboard.press(key)
    wait_for_center_color("r < 230 && r - g > 150")
    expect(page.locator("#markers-button")).to_have_attribute("aria-pressed", "true")

    # A pinch out to four times the distance, beside the marker, moves it off the center.
    x, y = to_screen(page, 40, 0)
    session = page.context.new_cdp_session(page)
    for event_type, radii in ("touchStart", [20]), ("touchMove", [80]), ("touchEnd", []):
        points = [dict(x=x, y=y + sign * r, id=sign + 1) for r in radii for sign in (-1, 1)]
        session.send("Input.dispatchTouchEvent", dict(type=event_type, touchPoints=points))
    wait_for_center_color("r - g < 20")

    for key in "?a":
        page.keyboard.press(key)
    page.get_by_role("button", name="Close").click()
    expect(page.locator("#help")).to_be_hidden()
    press_key(page, "r", 6)
    assert read_rows(file)[7] == ("rejected", "tower", *TOWERS[7][:2])
    assert read_statuses(file) == {7: "rejected"}


def test_filters_and_decisions_on_suggestions(page, file):
    page.select_option("#reason-filter", "gap")
    wait_for_candidate(page, GAP_ID)
    page.mouse.click(*to_screen(page, 30, 0, side_px=450))
    wait_for_candidate(page, 8)
    assert read_rows(file)[8] == pytest.approx(("accepted", "tower", GAP[0] + 30, GAP[1]), abs=1.5)
    press_key(page, "z", GAP_ID)
    page.keyboard.press("2")
    expect(page.locator("#finished")).to_be_visible()

    page.select_option("#reason-filter", "missing")
    wait_for_candidate(page, MISSING_ID)
    wait_for_text(page, "properties", "<i>T2")
    page.keyboard.press("r")
    expect(page.locator("#finished")).to_be_visible()
    added_rows = list(read_rows(file).values())[7:]
    assert added_rows == [("accepted", "<b>", *GAP), ("rejected", "tower", *MISSING_ENTRY)]

    page.goto(f"{page.url.partition('#')[0]}?reloaded#status=*")
    wait_for_text(page, "position", "1 of 9")
    page.select_option("#class-filter", "<b>")
    wait_for_text(page, "position", "1 of 1")
    page.select_option("#status-filter", "rejected")
    wait_for_text(page, "position", "0 of 0")


def test_grid_decides_many_at_once(page, file):
    page.keyboard.press("g")
    cells = page.get_by_role("option").and_(page.locator(".cell"))
    expect(cells).to_have_count(8)
    wait_for_candidate(page, 7)
    color = cells.nth(2).locator("canvas").evaluate(READ_CENTER_COLOR)
    assert color == pytest.approx(RED, abs=12)
    cells.nth(1).click()
    for key in ("ArrowDown", "Space"):
        page.keyboard.press(key)
    press_key(page, "r", 3)
    assert read_statuses(file) == {6: "rejected", 4: "rejected"}
    press_key(page, "Shift+A", 1)
    wait_for_text(page, "progress", "6 accepted · 2 rejected · 1 left")
    assert len(read_statuses(file)) == 8
    press_key(page, "z", 7)
    assert read_statuses(file) == {6: "rejected", 4: "rejected"}
    press_key(page, "Shift+R", 1)
    page.keyboard.press("Enter")
    expect(page.locator("#viewer")).to_be_visible()
    page.keyboard.press("a")
    wait_for_text(page, "finished-heading", "All reviewed")
    assert list(read_statuses(file).values()) == ["accepted", *["rejected"] * 8]


def test_second_tab_and_locked_file_lose_no_decision(page, file, open_app, monkeypatch):
    second_page = open_app(page.url)
    wait_for_candidate(second_page, 7)
    second_page.wait_for_load_state("networkidle")
    press_key(page, "a", 6)
    second_page.keyboard.press("r")
    wait_for_text(second_page, "error", "Another tab or program has changed this tower")
    wait_for_text(second_page, "progress", "1 accepted")
    assert read_statuses(file) == {7: "accepted"}

    monkeypatch.setattr("mmgdv.review_app.geopackage.BUSY_TIMEOUT_S", 0.01)
    with closing(sqlite3.connect(file, autocommit=True)) as db:
        db.execute("BEGIN IMMEDIATE")
        page.keyboard.press("r")
        wait_for_text(page, "error", "Waiting to save")
        page.keyboard.press("r")  # A second press must not decide the next candidate.
        assert page.locator("body").get_attribute("data-candidate") == "6"
    wait_for_candidate(page, 5)
    press_key(page, "ArrowRight", GAP_ID)
    assert read_statuses(file) == {7: "accepted", 6: "rejected"}
    expect(page.locator("#error")).to_be_hidden()


def test_page_follows_towers_that_a_rerun_of_detect_renumbers(page, file, marker):
    press_key(page, "r", 6)
    # The new run finds only one large marker. The rejected tower 7 becomes tower 2.
    scene = write_raster(file.with_name("scene.tif"), draw_markers([(385, 240, 415, 260)]))
    marker.detect(scene, file, overwrite=True)
    page.evaluate("dispatchEvent(new Event('focus'))")
    wait_for_candidate(page, GAP_ID)  # Towers 6 and 5 no longer exist.
    wait_for_text(page, "progress", "1 rejected · 3 left")
    for candidate_id in (MISSING_ID, 2, 1):
        press_key(page, "ArrowRight", candidate_id)
    assert page.locator("#viewer").evaluate(READ_CENTER_COLOR) == pytest.approx(RED, abs=12)
    press_key(page, "a", GAP_ID)
    assert read_rows(file) == {
        1: ("accepted", "tower", 400, 250),
        2: ("rejected", "tower", *TOWERS[7][:2]),
    }


def test_killed_server_keeps_the_decisions_and_the_page_reports_it(file, open_app):
    command = [sys.executable, "-m", "mmgdv", "review", file, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            page = open_app(re.search(r"http://\S+", process.stdout.readline())[0])
            wait_for_candidate(page, 7)
            press_key(page, "r", 6)
        finally:
            process.kill()
    page.keyboard.press("a")
    wait_for_text(page, "error", "Not saved. The server has stopped.")
    assert page.locator("body").get_attribute("data-candidate") == "6"
    assert read_statuses(file) == {7: "rejected"}
    with start_review(file) as server:
        page.goto(server.url)
        wait_for_candidate(page, 6)


def test_page_without_the_token_or_from_another_origin_is_refused(page, file, tmp_path):
    url = page.url.partition("#")[0]
    [candidate] = page.evaluate("async () => (await fetch('api/candidates?ids=7')).json()")
    state = candidate["state"]
    edits = [dict(id=7, before=state, after=dict(state, stored_status="rejected"))]
    assert page.goto(url.rsplit("/", 2)[0]).status == 403

    (tmp_path / "index.html").write_text("<p>Another site")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        site.shutdown()
    post_edits = """([url, edits]) => fetch(
        `${url}api/edits`, {method: "POST", mode: "no-cors", body: JSON.stringify(edits)}
    ).catch(() => {})"""
    page.evaluate(post_edits, [url, edits])
    assert not read_statuses(file)
    page.goto(url)
    page.evaluate(post_edits, [url, edits])
    assert read_statuses(file) == {7: "rejected"}
