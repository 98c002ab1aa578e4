"""The size and memory limits of the static review page."""

import re
from unittest.mock import Mock

from scene_support import draw_markers, write_raster

from mmgdv.inference import outputs
from mmgdv.visualization import review_page
from mmgdv.visualization.review_page import ReviewDetection, ReviewScene, write_review_page


def test_page_of_a_large_survey_stays_under_20_mb(tmp_path):
    count, scene = 27_000, ReviewScene("data:," + "A" * 30_000, (0, 0, 10, 10), [])
    detections = [
        ReviewDetection(n + 1, "DT", 1 - n / count, "a.tif", "0", (5, 5), (4, 4, 6, 6), "B" * 7500)
        for n in range(count)
    ]
    write_review_page(
        file := tmp_path / "page.html",
        dict.fromkeys(map(str, range(2000)), scene),
        detections,
        "EPSG:4326",
        title="towers.gpkg",
        summary="",
        failure_messages=["A scene failed. " * 20] * 20_000,
        truth_table=[],
    )
    assert 15e6 < file.stat().st_size < 20e6
    page = file.read_text()
    thumbnail_ids = [int(n) for n in re.findall(r'<figure id="tower-(\d+)"', page)]
    assert thumbnail_ids == list(range(count, count - len(thumbnail_ids), -1))
    assert f"the {len(thumbnail_ids)} lowest-scoring of {count} detections" in page
    assert len(thumbnail_ids) == page.count('href="#tower-') > 1000
    assert page.count('style="left:50.0%;top:50.0%"') == count
    assert "of 2000 overviews" in page


def test_only_the_lowest_scoring_thumbnails_are_loaded(marker, tmp_path, monkeypatch):
    scene = write_raster(tmp_path / "a.tif", draw_markers())

    def read_figures(name):
        page = marker.detect(scene, tmp_path / name).review.read_text()
        return re.findall(r'<figure id="tower-(\d+)"><img src="(data:image/jpeg[^"]+)"', page)

    figures = read_figures("all.gpkg")
    assert [tower_id for tower_id, _ in figures] == ["4", "3", "2", "1"]
    for module in (outputs, review_page):
        monkeypatch.setattr(module, "MAX_THUMBNAILS", 2)
    monkeypatch.setattr(outputs, "write_review_page", spy := Mock(wraps=write_review_page))
    assert read_figures("lowest.gpkg") == figures[:2]
    assert [bool(item.thumbnail_uri) for item in spy.call_args.args[2]] == [0, 0, 1, 1]
