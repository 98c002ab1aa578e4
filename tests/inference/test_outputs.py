"""The output layers, the review page, ground-truth scores, and runs over many scenes."""

import csv
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
from affine import Affine
from scene_support import (
    BOXES,
    NORTH,
    RED,
    UTM,
    UTM_TRANSFORM,
    WEST,
    assert_detections,
    boxes_to_map,
    draw_markers,
    read_layer,
    reproject_shapes,
    write_layer,
    write_raster,
)
from support import hash_directory_files

from mmgdv.cli import main
from mmgdv.errors import OutputError, RasterError, VectorError

FIELDS = ["tower_id", "class", "score", "width_m", "height_m", "source"]


@pytest.fixture
def scene(tmp_path):
    return write_raster(tmp_path / "données 1" / "=1+1 <b>.tif", draw_markers())


def test_geopackage_contains_towers_boxes_and_footprint(marker, scene, tmp_path):
    out = marker.detect(scene, tmp_path / "out.gpkg").out
    points, fields, crs = read_layer(out, "towers")
    boxes, box_fields, _ = read_layer(out, "boxes")
    assert fields.pop("review_status") == [None] * 4
    assert (list(fields), fields, crs) == (FIELDS, box_fields, UTM)
    assert fields["tower_id"] == [1, 2, 3, 4]
    assert fields["score"] == [0.99, 0.99, 0.8, 0.6667]
    assert (fields["width_m"][3], fields["height_m"][3]) == (20.01, 36.01)  # UTM's scale is 0.9996.
    assert points[3] == shapely.Point(WEST + 310, NORTH - 138)
    assert boxes[3].equals(boxes_to_map(BOXES)[1])
    assert read_layer(out, "footprint")[0][0].equals(boxes_to_map([(0, 0, 500, 460)])[0])


@pytest.mark.skipif(not shutil.which("ogrinfo"), reason="needs GDAL's ogrinfo")
@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".csv", ".KML"])
def test_ogrinfo_reads_each_format(marker, scene, tmp_path, suffix):
    marker.update_metadata(classes=["电塔", "pole"])
    out = marker.detect(scene, tmp_path / f"towers{suffix}").out
    process = subprocess.run(
        ["ogrinfo", out, "towers"], capture_output=True, encoding="utf-8", check=True
    )
    assert not process.stderr
    assert process.stdout.count("= 电塔") == 4
    points = shapely.from_wkt(re.findall(r"^  (POINT.*)", process.stdout, re.M))
    points = points if suffix == ".gpkg" else reproject_shapes(points, "EPSG:4326", UTM)
    expected = shapely.centroid(boxes_to_map(BOXES))
    assert shapely.distance(points[:, None], expected).min(0).max() < 0.01


def test_csv_and_kml_escape_class_and_scene_names(marker, scene, tmp_path):
    marker.update_metadata(classes=["<b>&", "pole"])
    with marker.detect(scene, tmp_path / "a.csv").out.open(encoding="utf-8-sig") as file:
        row = next(csv.DictReader(file))
    assert (row["class"], row["source"]) == ("<b>&", "'=1+1 <b>.tif")
    assert float(row["longitude"]) == pytest.approx(15, abs=0.01)
    kml = ElementTree.parse(marker.detect(scene, tmp_path / "a.kml").out)
    texts = [element.text for element in kml.iter()]
    assert texts.count("<b>&") == texts.count("=1+1 <b>.tif") == 4


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".csv", ".kml"])
def test_scene_without_detections_yields_an_empty_layer(marker, tmp_path, suffix):
    background = write_raster(tmp_path / "a.tif", draw_markers([]))
    out = marker.detect(background, tmp_path / f"a{suffix}").out
    if suffix == ".kml":
        assert "Placemark" not in out.read_text()
        return
    shapes, fields, _ = read_layer(out, "towers" if suffix == ".gpkg" else None)
    assert not len(shapes)
    assert suffix == ".geojson" or list(fields)[:6] == FIELDS  # GeoJSON has no schema.


def test_rejected_output_paths_leave_existing_files_unchanged(marker, scene, tmp_path):
    aoi = write_layer(tmp_path / "area.gpkg", boxes_to_map([(0, 0, 99, 99)]))
    (tmp_path / "existing.csv").write_text("user data")
    (tmp_path / "page.kml.html").write_text("user data")
    (tmp_path / "open.gpkg-wal").write_text("edits")
    hashes_before = hash_directory_files(tmp_path)
    for out, options, message in [
        ("existing.csv", {}, r"existing\.csv exists"),
        ("page.kml", {}, r"page\.kml\.html exists"),
        ("area.gpkg", dict(aoi=aoi, overwrite=True), "is an input or another output"),
        ("area.gpkg", dict(truth=aoi, overwrite=True), "is an input or another output"),
        ("open.gpkg", dict(overwrite=True), "is open in another program"),
        (scene, dict(overwrite=True), "must end in"),
        ("existing.csv/a.gpkg", {}, "Cannot write"),
    ]:
        with pytest.raises(OutputError, match=message):
            marker.detect(scene, tmp_path / out, **options)
    assert hash_directory_files(tmp_path) == hashes_before
    marker.detect(scene, tmp_path / "existing.csv", overwrite=True)
    assert len(read_layer(tmp_path / "existing.csv")[0]) == 4
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("as_points", [False, True])
def test_recall_and_false_positives_at_each_threshold(marker, scene, tmp_path, as_points):
    """Two objects score 0.99 and 0.8, one is undetected, and one is outside the scene."""
    boxes = [BOXES[0], BOXES[3], (200, 200, 220, 220), (900, 0, 920, 20)]
    polygons = boxes_to_map(boxes, "EPSG:4326")
    shapes = shapely.centroid(polygons) if as_points else polygons
    truth = write_layer(tmp_path / "t.geojson", shapes, "EPSG:4326")
    rows = {row.threshold: row for row in marker.detect(scene, truth=truth, score=0.75).truth}
    counts = {score: (row.found, row.missed, row.false_alarms) for score, row in rows.items()}
    assert (counts[0.05], counts[0.75], counts[0.9]) == ((2, 1, 2), (2, 1, 1), (1, 2, 1))
    assert (rows[0.05].recall, rows[0.05].F1) == pytest.approx((2 / 3, 4 / 7))
    assert rows[0.05].false_alarms_per_km2 == pytest.approx(2 / 0.23, rel=0.002)


def test_failed_scene_is_skipped_and_is_the_only_one_retried(marker, scene, tmp_path, capsys):
    (invalid_scene := scene.with_name("bad.tif")).write_text("not a raster")
    command = ["detect", str(marker.file), str(scene.parent), "--out", str(tmp_path / "out.gpkg")]
    assert main(command) == 1
    assert "bad.tif" in capsys.readouterr().err
    assert len(read_layer(tmp_path / "out.gpkg", "towers")[0]) == 4

    write_raster(
        invalid_scene,
        draw_markers(BOXES[:1], (100, 100)),
        UTM_TRANSFORM @ Affine.translation(1000, 0),
    )
    marker.input_images.clear()
    assert main([*command, "--overwrite"]) == 0
    assert len(marker.input_images) == 1
    assert len(read_layer(tmp_path / "out.gpkg", "towers")[0]) == 5


def test_changed_scene_or_option_invalidates_saved_results(marker, scene, tmp_path):
    scene.with_name("bad.tif").symlink_to("absent.tif")  # After a failure, results are kept.
    arguments = dict(inputs=scene.parent, out=tmp_path / "out.gpkg", overwrite=True)
    assert_detections(marker.detect(**arguments))
    write_raster(scene, draw_markers(BOXES[:3]))
    assert_detections(marker.detect(**arguments), BOXES[:3])
    aoi = write_layer(tmp_path / "area.gpkg", boxes_to_map([(0, 0, 99, 99)]))
    assert_detections(marker.detect(**arguments, aoi=aoi), BOXES[:1])


def test_incompatible_crs_is_rejected_before_the_search(marker, scene, tmp_path):
    layer_without_crs = write_layer(tmp_path / "no_crs.shp", boxes_to_map(BOXES), None)
    with pytest.raises(VectorError, match="has no CRS"):
        marker.detect(scene, truth=layer_without_crs)
    with pytest.raises(OutputError, match="cannot hold pixel coordinates"):
        marker.detect(draw_markers(), tmp_path / "a.kml")
    assert not marker.input_images
    assert marker.detect(scene, truth=marker.detect(scene, tmp_path / "a.csv").out).truth[0].F1 == 1


def test_missing_inputs_and_invalid_arrays_are_rejected(marker, tmp_path):
    for path, message in (tmp_path / "absent.tif", "does not exist"), (tmp_path, "holds no raster"):
        with pytest.raises(RasterError, match=message):
            marker.detect(path)
    with pytest.raises(
        RasterError, match=r"uint8 RGB array of shape \(height, width, 3\).*\(3, 64, 64\)"
    ):
        marker.detect(np.zeros((3, 64, 64), np.uint8))


def test_review_page_links_markers_to_thumbnails(marker, scene, tmp_path, open_page):
    marker.update_metadata(classes=["<i>", "pole"])
    scene.with_name("<u>.tif").write_text("broken")
    result = marker.detect(scene.parent, tmp_path / "out.gpkg")
    page = open_page(result.review)
    assert "<u>.tif" in page.locator(".failed").inner_text()
    assert page.locator(".towers strong").all_text_contents() == ["0.67", "0.80", "0.99", "0.99"]
    image_widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert image_widths == [500, *[150] * 4]

    corner = page.locator(".map img").bounding_box()
    page.mouse.click(corner["x"] + 310, corner["y"] + 138)
    assert "0.67 <i> 4" in page.locator(":target").text_content()
    read_center_color = """image => {
        const canvas = new OffscreenCanvas(150, 150).getContext("2d");
        canvas.drawImage(image, 0, 0);
        return [...canvas.getImageData(75, 75, 1, 1).data].slice(0, 3);
    }"""
    assert page.locator(":target img").evaluate(read_center_color) == pytest.approx(RED, abs=12)
