"""Cropping labelled rasters into training tiles with `mmgdv.chip`."""

from itertools import combinations

import cv2
import numpy as np
import pytest
import shapely
from affine import Affine
from scene_support import (
    UTM,
    UTM_TRANSFORM,
    MarkerDetector,
    boxes_to_map,
    draw_markers,
    write_layer,
    write_raster,
)
from support import TINY_CONFIG, hash_directory_files, load_validated_labels

import mmgdv
from mmgdv.checkpoint.format import read_checkpoint
from mmgdv.cli import main
from mmgdv.errors import ConfigError, OutputError, RasterError, VectorError
from mmgdv.raster.rescale import DEFAULT_BAND_PERCENTILES

BOXES = [(x, y, x + 24, y + 16) for x in range(20, 900, 115) for y in (30, 250)]
RGB = draw_markers(BOXES, (900, 700))


def compute_split_area(labels, split):
    """Return the union of a split's 128 px tiles, whose file names end in their left and top."""
    corners = (map(int, s.image.stem.split("_")[-2:]) for s in labels.samples if s.split == split)
    return shapely.union_all([shapely.box(x, y, x + 128, y + 128) for x, y in corners])


def read_marker_boxes(sample):
    return MarkerDetector.find_markers(None, cv2.imread(str(sample.image))[..., ::-1])[:, :4]


def assert_boxes_match_markers(labels, tolerance_px):
    for sample in labels.samples:
        marker_boxes = read_marker_boxes(sample)
        assert len(sample.boxes) == len(marker_boxes)
        assert all(
            abs(marker_boxes - box.xyxy).max(1).min() <= tolerance_px for box in sample.boxes
        )


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326"])
def test_single_scene_is_split_into_disjoint_strips(tmp_path, crs):
    scene = write_raster(tmp_path / "a.tif", RGB)
    names = ["Tower", "tower ", "电塔", "电塔"] * 4
    layer = write_layer(tmp_path / "l.gpkg", boxes_to_map(BOXES, crs), crs, CLASS=names)
    result = mmgdv.chip(scene, layer, tmp_path / "out", size=128)
    labels = load_validated_labels(result.out)
    assert (labels.errors, labels.classes, labels.gsd_m) == ([], ["Tower", "电塔"], 1.0)
    assert_boxes_match_markers(labels, 0.02)
    assert list(result.splits) == ["train", "val", "test"]
    assert all(counts.boxes for counts in result.splits.values())
    for one, other in combinations(result.splits, 2):
        assert (compute_split_area(labels, one) & compute_split_area(labels, other)).area == 0
    assert np.mean([not sample.boxes for sample in labels.samples]) == pytest.approx(0.2, abs=0.05)
    complete_boxes = [
        b for s in labels.samples for b in s.boxes if shapely.box(*b.xyxy).area > 24 * 16 - 1
    ]
    assert len(complete_boxes) >= len(BOXES) - 4  # A few lie on the border of two strips.
    assert not mmgdv.check_data(result.out).leaks


def test_scenes_are_split_whole_and_training_records_their_resolution(tmp_path):
    """Scene e shows the area of scene a on another date, and scene d has no labels."""
    shifts = dict(a=0, b=1000, c=2000, d=3000, e=10)
    for name, shift in shifts.items():
        marker_boxes = [] if name == "d" else np.subtract(BOXES, (shift % 1000, 0) * 2)
        transform = UTM_TRANSFORM @ Affine.translation(shift, 0) @ Affine.scale(0.5)
        upsampled = draw_markers(marker_boxes, (900, 700)).repeat(2, 0).repeat(2, 1)
        write_raster(
            tmp_path / "in" / f"{name}.tif", upsampled * np.uint16(8) + (name == "e"), transform
        )
    boxes = np.concatenate([np.add(BOXES, (shift, 0) * 2) for shift in (0, 1000, 2000)])
    layer = write_layer(tmp_path / "l.geojson", boxes_to_map(boxes))
    options = ["--labels", str(layer), "--out", str(out := tmp_path / "out"), "--size", "64"]
    assert main(["data", "chip", str(tmp_path / "in"), *options, "--gsd", "2"]) == 0
    labels = load_validated_labels(out)
    splits = {name: {s.split for s in labels.samples if s.image.name[0] == name} for name in shifts}
    assert (splits.pop("d"), splits.pop("e")) == (set(), splits["a"])
    assert sorted(map(list, splits.values())) == [["test"], ["train"], ["val"]]
    assert max(b.xyxy[2] - b.xyxy[0] for s in labels.samples for b in s.boxes) == pytest.approx(
        12, abs=0.05
    )
    checkpoint = mmgdv.train(TINY_CONFIG, out, tmp_path / "run", epochs=0).checkpoint
    metadata = read_checkpoint(checkpoint).metadata
    assert (metadata.gsd_m, metadata.band_percentiles) == (2, DEFAULT_BAND_PERCENTILES)


def test_points_become_boxes_and_pixels_outside_the_aoi_are_masked(tmp_path):
    scene = write_raster(tmp_path / "a.tif", RGB)
    layer = write_layer(tmp_path / "l.shp", shapely.centroid(boxes_to_map(BOXES[:6])))
    aoi = write_layer(tmp_path / "area.gpkg", boxes_to_map([(0, 0, 330, 700)]))
    labels = load_validated_labels(
        mmgdv.chip(scene, layer, tmp_path / "out", size=128, box=20, aoi=aoi).out
    )
    first = next(sample for sample in labels.samples if sample.image.name == "a_0_0.png")
    assert first.boxes[0].xyxy == (22, 28, 42, 48)
    assert all(len(sample.boxes) == len(read_marker_boxes(sample)) for sample in labels.samples)


def test_multipolygons_are_split_and_lines_and_labels_on_nodata_are_skipped(tmp_path, capsys):
    rgb = RGB.copy()
    rgb[150:] = 0
    shapes = [
        shapely.multipolygons(boxes_to_map(BOXES)),
        shapely.LineString(shapely.centroid(boxes_to_map(BOXES))),
    ]
    layer = write_layer(tmp_path / "l.gpkg", shapes)
    result = mmgdv.chip(
        write_raster(tmp_path / "a.tif", rgb, nodata=0), layer, tmp_path / "out", size=128
    )
    assert_boxes_match_markers(load_validated_labels(result.out), 0.02)
    assert all(counts.boxes for counts in result.splits.values())
    messages = capsys.readouterr().err
    assert "skipped 1 line" in messages
    assert "Skipped 8 labels outside the imagery" in messages


def test_invalid_input_is_rejected_without_writing_files(tmp_path):
    scene = write_raster(tmp_path / "a.tif", RGB)
    polygons = write_layer(tmp_path / "polygons.gpkg", boxes_to_map(BOXES[:2]), kind=["a", ""])
    points = write_layer(tmp_path / "points.gpkg", shapely.centroid(boxes_to_map(BOXES)))
    distant = write_layer(tmp_path / "distant.gpkg", boxes_to_map(BOXES), "EPSG:32615")
    initial_hashes = hash_directory_files(tmp_path)
    for layer, options, error_type, message in [
        (points, {}, VectorError, "contains points.*--box"),
        (distant, {}, VectorError, "No label of .*distant.gpkg lies on the imagery"),
        (polygons, dict(class_field="type"), VectorError, "has no field type.*--class-field: kind"),
        (polygons, dict(class_field="KIND"), VectorError, "a class has no name"),
        (polygons, dict(size=8), ConfigError, "--size must be.*got 8"),
        (polygons, dict(empty=1), ConfigError, "--empty must be.*got 1"),
        (polygons, dict(seed=-1), ConfigError, "--seed must be.*got -1"),
        (polygons, dict(gsd=0.1), RasterError, "too coarse"),
        (polygons, dict(out=tmp_path), OutputError, "not an empty directory"),
    ]:
        with pytest.raises(error_type, match=message):
            mmgdv.chip(scene, layer, **{"out": tmp_path / "out", **options})
    assert hash_directory_files(tmp_path) == initial_hashes
    assert len(list(tmp_path.iterdir())) == len(initial_hashes)


def test_corrections_to_the_towers_layer_are_used(marker, tmp_path):
    """One tower is kept, one reclassified, one moved and one deleted; one point is added."""
    boxes = [(x, 20, x + 24, 36) for x in (10, 60, 110, 160)]
    scene = write_raster(tmp_path / "a.tif", draw_markers(boxes, (256, 256)))
    result = marker.detect(scene, tmp_path / "towers.gpkg").out
    points = shapely.centroid(boxes_to_map([*boxes[:2], (115, 60, 139, 76), (50, 200, 50, 200)]))
    fields = {
        "tower_id": [1, 2, 3, np.nan],
        "class": ["tower", "pole", "tower", "tower"],
        "score": [0.8, 0.8, 0.8, np.nan],
    }
    write_layer(result, points, layer="towers", **fields)

    def chip_boxes(labels, name):
        (sample,) = load_validated_labels(
            mmgdv.chip(scene, labels, tmp_path / name, size=256).out
        ).samples
        return sorted((box.name, *np.round(box.xyxy).tolist()) for box in sample.boxes)

    assert chip_boxes(result, "corrected") == [
        ("pole", 60, 20, 84, 36),
        ("tower", 10, 20, 34, 36),
        ("tower", 38, 192, 62, 208),
        ("tower", 115, 60, 139, 76),
    ]
    assert chip_boxes(f"{result}|layername=boxes", "named") == [("tower", *box) for box in boxes]


def test_rerun_removes_the_partial_directory_of_a_killed_run(tmp_path):
    scene = write_raster(tmp_path / "a.tif", RGB[:128, :128])
    layer = write_layer(tmp_path / "l.geojson", boxes_to_map(BOXES[:1]))
    write_raster(tmp_path / ".out.4194999.partial" / "images" / "a_0_0.png", RGB[:64, :64])
    mmgdv.chip(scene, layer, tmp_path / "out", size=64)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.tif", "l.geojson", "out"]
