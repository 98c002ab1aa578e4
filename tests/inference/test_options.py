"""The options of ``detect``: classes, resolutions, ground truth, imports and overwriting."""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import shapely
from affine import Affine
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scene_support import (
    BOXES,
    UTM,
    UTM_TRANSFORM,
    WEST,
    WHITE,
    assert_detections,
    boxes_to_map,
    draw_markers,
    read_layer,
    write_layer,
    write_raster,
)
from support import hash_directory_files

import mmgdv
from mmgdv.cli import main
from mmgdv.errors import CheckpointError, ConfigError, OutputError, RasterError, VectorError

POLE = (200, 40, 224, 64)
RGB = draw_markers()
RGB[40:64, 200:224] = WHITE


def test_classes_option_drops_the_other_detections(marker, tmp_path):
    scene = write_raster(tmp_path / "a.tif", RGB)
    result = marker.detect(scene, tmp_path / "out.gpkg", classes=["POLE"])
    assert_detections(result, [POLE])
    assert result.classes_not_searched == {"a.tif": ["tower"]}
    assert read_layer(result.out, "footprint")[1]["classes_not_searched"] == ["tower"]
    with pytest.raises(ConfigError, match="a subset of tower, pole; got 'pole,mast'"):
        marker.detect(scene, classes="pole,mast")


def test_class_is_not_reported_beyond_its_resolution_limit(marker, tmp_path, capsys):
    marker.update_metadata(max_gsd_m=dict(tower=6, pole=1.5))
    fine = write_raster(tmp_path / "fine.tif", RGB, UTM_TRANSFORM @ Affine.translation(9000, 0))
    coarse = write_raster(tmp_path / "coarse.tif", RGB[::2, ::2], UTM_TRANSFORM @ Affine.scale(2))
    out = tmp_path / "out.gpkg"
    assert main(["detect", *map(str, (marker.file, fine, coarse)), "--out", str(out)]) == 0
    fields = read_layer(out, "towers")[1]
    assert sorted(zip(fields["source"], fields["class"], strict=True)) == [
        *[("coarse.tif", "tower")] * 4,
        ("fine.tif", "pole"),
        *[("fine.tif", "tower")] * 4,
    ]
    assert read_layer(out, "footprint")[1]["classes_not_searched"] == ["", "pole"]
    expected = "pole was not searched for in coarse.tif: it needs imagery of 1.5 m or finer."
    assert expected in capsys.readouterr().out
    assert expected in Path(f"{out}.html").read_text("utf-8")

    with pytest.raises(RasterError, match=r"coarse\.tif has pixels of 2 m.* 1\.5 m or finer"):
        marker.detect(coarse, classes=["pole"])
    downscaled = RGB[::5, ::5]
    scene_5_m = write_raster(tmp_path / "5.tif", downscaled, UTM_TRANSFORM @ Affine.scale(5))
    scene_7_m = write_raster(tmp_path / "7.tif", downscaled, UTM_TRANSFORM @ Affine.scale(7))
    assert marker.detect(scene_5_m).towers
    with pytest.raises(RasterError, match="6 m or finer"):
        marker.detect(scene_7_m)


def test_gsd_option_resamples_an_image_without_georeference(marker):
    image = draw_markers().repeat(2, 0).repeat(2, 1)
    towers = marker.detect(image, gsd=0.5).towers
    assert sorted(tower.box.bounds for tower in towers) == sorted(map(tuple, 2 * np.array(BOXES)))
    assert (towers[-1].width_m, towers[-1].height_m, towers[-1].score) == (20, 36, 20 / 30)
    with pytest.raises(RasterError, match="too coarse"):
        marker.detect(image, gsd=5)
    with pytest.raises(ConfigError, match="--model-gsd must be above 0"):
        marker.detect(image, model_gsd=float("nan"))


@pytest.mark.parametrize("crs", [UTM, "EPSG:3857"])
def test_truth_is_matched_by_location(marker, tmp_path, crs):
    """The detections' centers are (55, 60), (310, 138), (165, 342), (432, 412) and (212, 52)."""
    rows = [
        ("Tower", (43, 54, 73, 74)),  # contains a detection's center, 5 m from its own center
        ("tower", (311.3, 137.5, 312.3, 138.5)),  # 1.8 m from a detection
        ("tower", (166.8, 341.5, 167.8, 342.5)),  # 2.3 m, so a false negative
        ("pole", POLE),
        ("pole", (20, 200, 30, 210)),  # a false negative
    ]
    names, boxes = zip(*rows, strict=True)
    fields = {"class": names, "name": list("ABCDE")}
    truth = write_layer(tmp_path / "t.gpkg", boxes_to_map(boxes, crs), crs, **fields)
    scene = write_raster(tmp_path / "a.tif", RGB)
    result = marker.detect(scene, tmp_path / "out.gpkg", truth=truth)
    row = next(row for row in result.truth if row.threshold == 0.5)
    assert (row.found, row.missed, row.false_alarms, row.F1) == (3, 2, 2, 0.6)
    assert row.recall_by_class == pytest.approx(dict(pole=1 / 2, tower=2 / 3))
    assert row.position_error_m == pytest.approx(1.8, abs=0.01)
    points, fields, _ = read_layer(result.out, "towers")
    true_positive_xs = shapely.get_x(points[np.array(fields["is_true_positive"])]) - WEST
    assert sorted(true_positive_xs) == [55, 212, 310]
    assert read_layer(result.out, "false_negatives")[1]["name"] == ["C", "E"]
    assert marker.detect(scene, truth=truth, classes="tower").truth[0].missed == 1


def test_truth_in_pixel_coordinates_requires_a_single_image(marker, tmp_path):
    images = [write_raster(tmp_path / f"{name}.tif", RGB[:100, :100], None, None) for name in "ab"]
    truth = write_layer(tmp_path / "t.gpkg", [shapely.box(*BOXES[0])], None)
    assert marker.detect(images[0], truth=truth).truth[0].F1 == 1
    with pytest.raises(VectorError, match=r"t\.gpkg is in pixel coordinates.*got 2 images"):
        marker.detect(images, truth=truth)


def test_unconverged_model_requires_an_explicit_score(marker):
    marker.update_metadata(val_AP50=0.014)
    with pytest.raises(CheckpointError, match=r"has not converged.*0\.014.*--score"):
        marker.detect(RGB)
    assert len(marker.detect(RGB, score=0.5).towers) == 5


def test_edited_import_invalidates_finished_scenes(marker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "custom_blocks", raising=False)  # Other tests import one.
    Path("custom_blocks.py").write_text("from custom_settings import WIDTH\n")
    Path("custom_settings.py").write_text("WIDTH = 1\n")
    write_raster(tmp_path / "in" / "a.tif", RGB[:100, :100])
    Path("in", "bad.tif").write_text("After a failure, the other scene's result is kept.")
    fingerprints = set()
    monkeypatch.setattr(
        "mmgdv.inference.jobs.load_scene_model",
        lambda _, fingerprint, *__: fingerprints.add(fingerprint) or marker.build_model(),
    )
    window_counts = []
    for edited_file in (None, None, "custom_blocks.py", "custom_settings.py"):
        if edited_file:
            Path(edited_file).write_text(Path(edited_file).read_text() + "DEPTH = 2\n")
        marker.detect("in", "out.gpkg", imports=["custom_blocks"], overwrite=True)
        window_counts.append(len(marker.input_images))
    assert window_counts == [1, 1, 2, 3]
    assert len(fingerprints) == 3  # The fingerprint is the cache key of the converted model.


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    suffix=st.sampled_from([".gpkg", ".csv", ".geojson", ".kml", ""]),
    extra_suffixes=st.sets(
        st.sampled_from(["", ".html", ".footprint.geojson", ".aux.xml", "-wal"]), max_size=2
    ),
)
def test_existing_files_are_unchanged_without_overwrite(marker, tmp_path, suffix, extra_suffixes):
    """The empty suffix tests the output directory of ``data chip``."""
    directory = Path(tempfile.mkdtemp(dir=tmp_path))
    scene, out = write_raster(directory / "a.tif", RGB[:128, :128]), directory / f"out{suffix}"
    labels = write_layer(directory / "labels.geojson", boxes_to_map(BOXES[:1]))
    for extra_suffix in extra_suffixes:
        Path(f"{out}{extra_suffix}").write_text("user data")
    hashes_before = hash_directory_files(directory)
    with suppress(OutputError):
        marker.detect(scene, out) if suffix else mmgdv.chip(scene, labels, out, size=64)
    assert out.exists() or extra_suffixes
    assert hash_directory_files(directory).items() >= hashes_before.items()
