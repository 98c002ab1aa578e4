"""An acquisition has one scaling, which is independent of its tiling and of water or cloud."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
from affine import Affine
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scene_support import (
    BOXES,
    UTM_TRANSFORM,
    assert_detections,
    boxes_to_map,
    draw_markers,
    generate_farmland,
    read_layer,
    write_layer,
    write_raster,
    write_tiles,
)

import mmgdv
from mmgdv.raster.read_options import ReadOptions
from mmgdv.raster.warped_reader import open_warped_reader
from mmgdv.raster.windows import split_area


def rgb_to_raw(rgb):
    """Return raw sensor values with a scale factor and an offset for each band."""
    return (rgb * np.array([2, 3, 2]) + (80, 260, 240)).astype(np.uint16)


def generate_cover(kind, shape):
    """Return raw sensor values of water, cloud, nodata or fill, shape (*shape, 3)."""
    level, noise, amplitude = dict(
        sea=((90, 270, 290), 4, 0),
        waves=((60, 200, 220), 3, 12),
        turbid=((290, 580, 450), 10, 0),
        cloud=((3000, 3300, 3200), 30, 200),
        nodata=((0, 0, 0), 0, 0),
        fill=((2047, 2047, 2047), 0, 0),
    )[kind]
    rng = np.random.default_rng(1)
    smooth = cv2.resize(rng.normal(size=(shape[0] // 8, shape[1] // 8)), shape[::-1])[..., None]
    return (level + noise * rng.normal(size=(*shape, 3)) + amplitude * smooth).astype(np.uint16)


def read_scaled_land(file):
    with open_warped_reader(file, ReadOptions(1.0, bands=(1, 2, 3))) as reader:
        return reader.read_window(0, 0, 384).rgb.astype(int)


@pytest.mark.parametrize("kind", ["sea", "waves", "turbid", "cloud", "fill"])
def test_land_scaling_ignores_dominant_water_or_cloud(tmp_path, kind):
    land = rgb_to_raw(generate_farmland())
    expected = read_scaled_land(write_raster(tmp_path / "land.tif", land))
    assert np.percentile(expected, (5, 95)) == pytest.approx((55, 175), abs=6)
    scene = np.hstack([land, generate_cover(kind, (384, 2000))])
    actual = read_scaled_land(write_raster(tmp_path / "scene.tif", scene))
    assert abs(actual - expected).max() <= 1


@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    seed=st.integers(0, 999),
    tile_px=st.integers(192, 300),
    kind=st.sampled_from(["sea", "cloud", "nodata"]),
)
def test_detections_are_invariant_to_tiling_and_appended_cover(
    marker, tmp_path, seed, tile_px, kind
):
    """Towers on seams are included."""
    rng, directory = np.random.default_rng(seed), Path(tempfile.mkdtemp(dir=tmp_path))
    corners = 110 * np.argwhere(np.ones((3, 3))) + rng.integers(5, 70, (9, 2))
    boxes = np.hstack([corners, corners + rng.integers(16, 28, (9, 2))])
    raw = rgb_to_raw(draw_markers(boxes, (384, 384)))
    extended = np.hstack([raw, generate_cover(kind, (384, 640))])
    for scene in (
        write_raster(directory / "one.tif", raw),
        write_tiles(directory / "tiles", raw, tile_px),
        write_raster(directory / "extended.tif", extended),
    ):
        assert_detections(marker.detect(scene, classes=["tower"]), boxes)


def test_tiles_use_the_scaling_of_the_single_file(marker, tmp_path):
    """The right half is brighter. Scaling each tile separately would remove the difference."""
    raw = rgb_to_raw(draw_markers([], (400, 400)))
    raw[:, 200:] += 60
    marker.detect(write_raster(tmp_path / "one.tif", raw))
    expected_levels = np.unique(marker.input_images)
    marker.input_images.clear()
    tiles = write_tiles(tmp_path / "tiles", raw, 200)
    marker.detect(tiles)
    assert np.array_equal(np.unique(marker.input_images), expected_levels)

    labels = write_layer(tmp_path / "l.gpkg", boxes_to_map([(9, 9, 30, 30), (209, 9, 230, 30)]))
    images = mmgdv.chip(tiles, labels, tmp_path / "out", size=128, empty=0).out / "images"
    left, right = (cv2.imread(str(images / f"0_{x}_0_0.png")).mean() for x in (0, 200))
    assert right - left > 25


def test_footprint_names_each_acquisition_and_covers_each_file_once(marker, tmp_path):
    rgb = draw_markers([], (100, 100))
    for name, pixels, left, scale in [
        ("a", rgb, 0, 1),
        ("b", rgb, 100, 1),
        ("c_16_bit", rgb * np.uint16(8), 200, 1),
        ("d_coarser", rgb, -200, 2),
        ("e_distant", rgb, 500, 1),
        ("f_same_area", rgb, 505, 1),
    ]:
        transform = UTM_TRANSFORM @ Affine.translation(left, 0) @ Affine.scale(scale)
        write_raster(tmp_path / "in" / f"{name}.tif", pixels, transform)
    out = marker.detect(tmp_path / "in", tmp_path / "out.gpkg").out
    shapes, fields, _ = read_layer(out, "footprint")
    assert fields["acquisition"] == ["a.tif", "a.tif", *fields["source"][2:]]
    assert fields["classes_not_searched"] == [""] * 6
    assert shapely.area(shapes[:2]) == pytest.approx([10_000] * 2, rel=0.002)


def test_corrupt_tile_does_not_affect_its_neighbors(marker, tmp_path):
    tiles = write_tiles(tmp_path / "tiles", rgb_to_raw(draw_markers()), 250)
    corrupt_file = tiles / "250_250.tif"
    corrupt_file.write_bytes(corrupt_file.read_bytes()[:9000])
    result = marker.detect(tiles)
    assert list(result.failures) == [corrupt_file.name]
    assert_detections(result, BOXES[:3])


@pytest.mark.parametrize(("data_type", "distance_m"), [("u1", 8), ("u1", 19), ("u2", 19)])
def test_objects_on_opposite_sides_of_a_seam_are_not_merged(
    marker, tmp_path, data_type, distance_m
):
    """Files with different data types form two acquisitions."""
    left = 197 - distance_m // 2
    boxes = [(x, 50, x + 6, 56) for x in (left, left + distance_m)]
    rgb = draw_markers(boxes, (400, 200))
    write_raster(tmp_path / "in" / "a.tif", rgb[:, :200])
    second = rgb[:, 200:].astype(data_type)
    write_raster(tmp_path / "in" / "b.tif", second, UTM_TRANSFORM @ Affine.translation(200, 0))
    assert_detections(marker.detect(tmp_path / "in", score=0.1), boxes)


def test_saturated_cloud_is_not_searched(marker, tmp_path):
    scene = np.hstack(
        [rgb_to_raw(draw_markers(BOXES[:1], (384, 384))), generate_cover("cloud", (384, 640))]
    )
    result = marker.detect(write_raster(tmp_path / "a.tif", scene))
    assert_detections(result, BOXES[:1])
    assert result.area_km2 == pytest.approx(0.384**2, rel=0.02)


def test_tiles_keep_the_stride_phase_of_the_single_file(marker, tmp_path):
    """The marker's corner at (300, 250) is (12, 26) modulo the stride."""
    marker.detect(write_tiles(tmp_path, draw_markers([(300, 250, 324, 274)]), 230))
    boxes = np.vstack([marker.find_markers(image) for image in marker.input_images])[:, :4]
    complete_boxes = boxes[(boxes[:, 2:] - boxes[:, :2] == 24).all(1)]
    assert np.unique(complete_boxes[:, :2] % 32, axis=0).tolist() == [[12, 26]]


def test_aoi_and_chip_scale_by_the_land_of_a_coastal_scene(marker, tmp_path):
    """The land's values are 70 to 150 in 8 bits, and `chip` stretches them to 55 to 175."""
    pixels = np.hstack(
        [rgb_to_raw(draw_markers(BOXES[:1], (384, 384))), generate_cover("sea", (384, 900))]
    )
    scene = write_raster(tmp_path / "a.tif", pixels)
    land = write_layer(tmp_path / "land.geojson", boxes_to_map([(0, 0, 384, 384)]))
    assert_detections(marker.detect(scene, aoi=land, classes=["tower"]), BOXES[:1])
    labels = write_layer(tmp_path / "labels.geojson", boxes_to_map(BOXES[:1]))
    tiles = mmgdv.chip(scene, labels, tmp_path / "tiles", size=128, empty=0).out.rglob("*.png")
    assert np.median([cv2.imread(str(tile)) for tile in tiles]) == pytest.approx(115, abs=15)


def test_window_grid_is_aligned_to_the_stride(tmp_path):
    file = write_raster(tmp_path / "a.tif", np.zeros((3000, 4000), np.uint8), sparse_ok=True)
    with open_warped_reader(file, ReadOptions(1)) as reader:
        windows = split_area(reader, reader.extent_model_px, (1280, 1056), overlap_px=118)
    assert sorted({window.left for window in windows}) == [0, 1152, 2304, 3456]
    assert sorted({window.top for window in windows}) == [0, 928, 1856, 2784]
