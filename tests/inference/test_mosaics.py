"""Adjacent files are read as one raster, and its blocks are saved, retried and distributed."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scene_support import (
    BOXES,
    NORTH,
    UTM_TRANSFORM,
    WEST,
    assert_detections,
    boxes_to_map,
    draw_markers,
    read_layer,
    write_layer,
    write_raster,
    write_tiles,
    write_vrt,
)

from mmgdv.cli import main
from mmgdv.executors.dispatch import run_jobs
from mmgdv.raster.acquisitions import group_acquisitions
from mmgdv.raster.decoding import LandSampler
from mmgdv.raster.discovery import find_rasters

GRID_BOXES = [(x, y, x + 24, y + 24) for x in range(50, 950, 160) for y in range(70, 950, 160)]
LARGE_RGB = draw_markers(GRID_BOXES, (1000, 1000))


def record_inputs(marker, inputs):
    """Return the towers without their source, and the sorted images that the model received."""
    marker.input_images.clear()
    towers = [(tower.score, tower.box) for tower in marker.detect(inputs).towers]
    return towers, sorted(image.tobytes() for image in marker.input_images)


def write_at(file, pixels, left, top=0, **options):
    return write_raster(file, pixels, UTM_TRANSFORM @ Affine.translation(left, top), **options)


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(tile_px=st.integers(130, 250), model_gsd_m=st.sampled_from([3.2, 1.6, 1, 0.9]))
def test_files_give_the_model_input_of_their_vrt_and_of_one_file(
    marker, tmp_path, tile_px, model_gsd_m
):
    """The white roof is too small to be fill, but each file's part touches that file's edge."""
    marker.update_metadata(gsd_m=model_gsd_m, scene_threshold=0.1, band_order_invariant=True)
    directory, rgb = Path(tempfile.mkdtemp(dir=tmp_path)), draw_markers(size=(460, 460))
    rgb[tile_px - 50 : tile_px + 5, tile_px - 50 : tile_px + 5] = 255
    tiles, sources = write_tiles(directory / "tiles", rgb, tile_px), {}
    for file in tiles.iterdir():
        top, left = map(int, file.stem.split("_"))
        sources[file] = (left, top, min(tile_px, 460 - left), min(tile_px, 460 - top))
    expected = record_inputs(marker, write_raster(directory / "one.tif", rgb))
    assert len(expected[0]) >= 4
    assert record_inputs(marker, tiles) == expected
    assert record_inputs(marker, write_vrt(directory / "a.vrt", 460, sources)) == expected


def test_each_tower_and_footprint_names_its_file(marker, tmp_path):
    result = marker.detect(write_tiles(tmp_path / "in", draw_markers(), 160), tmp_path / "a.gpkg")
    sources = {(t.point[0] - WEST, NORTH - t.point[1]): t.source for t in result.towers}
    assert sources == {
        (55, 60): "0_0.tif",
        (310, 138): "0_160.tif",
        (165, 342): "320_160.tif",
        (432, 412): "320_320.tif",
    }
    shapes, fields, _ = read_layer(result.out, "footprint")
    assert (len(shapes), set(fields["acquisition"])) == (12, {"0_0.tif"})
    last_shape = shapes[fields["source"].index("320_480.tif")]
    assert last_shape.equals(boxes_to_map([(480, 320, 500, 460)])[0])
    assert result.review.read_text("utf-8").count('class="map"') == 1


@pytest.mark.parametrize("fill_color", [0, 255, (255, 0, 255)])
def test_collar_of_one_file_does_not_hide_its_neighbor(marker, tmp_path, fill_color):
    boxes = [(210, 100, 234, 124), (400, 100, 424, 124)]
    rgb = draw_markers(boxes, (500, 200))
    write_at(tmp_path / "in" / "a.tif", rgb[:, :280], 0)
    rgb[:, 190:270] = fill_color
    write_at(tmp_path / "in" / "b.tif", rgb[:, 190:], 190)
    result = marker.detect(tmp_path / "in")
    assert_detections(result, boxes)
    assert [tower.source for tower in result.towers] == ["a.tif", "b.tif"]
    assert result.area_km2 == pytest.approx(0.1, rel=0.002)


def test_two_dates_of_the_same_tiles_are_both_searched(marker, tmp_path):
    write_tiles(tmp_path / "in" / "2020", draw_markers(BOXES[:2]), 250)
    write_tiles(tmp_path / "in" / "2024", draw_markers(BOXES[1:]), 250)
    result = marker.detect(tmp_path / "in", tmp_path / "a.gpkg")
    assert_detections(result)
    acquisitions = read_layer(result.out, "footprint")[1]["acquisition"]
    assert acquisitions == ["2020/0_0.tif"] * 4 + ["2024/0_0.tif"] * 4


def test_slightly_different_pixel_size_does_not_displace_towers(marker, tmp_path):
    """The second file's pixels are 0.04% larger, which adds 2 m over its width."""
    write_at(tmp_path / "in" / "a.tif", draw_markers([], (100, 100)), 0)
    transform = UTM_TRANSFORM @ Affine.translation(100, 0) @ Affine.scale(1.0004, 1)
    rgb = draw_markers([(4950, 40, 4974, 64)], (5000, 100))
    write_raster(tmp_path / "in" / "b.tif", rgb, transform)
    result = marker.detect(tmp_path / "in")
    assert_detections(result, [(5052, 40, 5076, 64)], tolerance_m=0.5)


def test_headers_are_read_in_several_processes(tmp_path, monkeypatch):
    files = find_rasters(write_tiles(tmp_path, draw_markers(), 125))
    files["0_0.tif"].write_text("not a raster")
    expected = group_acquisitions(files, None)
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    monkeypatch.setattr("mmgdv.raster.acquisitions._MIN_FILES_PER_PROCESS", 2)
    monkeypatch.setattr("mmgdv.raster.acquisitions._BATCH_SIZE", 2)
    actual = group_acquisitions(files, None)
    assert actual.acquisitions == expected.acquisitions
    assert (len(actual.acquisitions[0].scene_names), list(actual.errors)) == (15, ["0_0.tif"])


def test_interrupted_mosaic_resumes_with_the_same_result(marker, tmp_path, monkeypatch):
    tiles, out = write_tiles(tmp_path / "in", LARGE_RGB * np.uint16(8), 250), tmp_path / "a.gpkg"
    expected = marker.detect(tiles, out)
    expected_page, window_count = expected.review.read_bytes(), len(marker.input_images)
    find_markers = marker.find_markers

    def interrupt_half_way(rgb):
        if len(marker.input_images) > 1.6 * window_count:
            raise KeyboardInterrupt
        return find_markers(rgb)

    marker.find_markers, marker.thread_count = interrupt_half_way, 1
    with pytest.raises(KeyboardInterrupt):
        marker.detect(tiles, out, overwrite=True)
    marker.find_markers = find_markers
    (journal,) = tmp_path.glob(".a.gpkg.progress/*.blocks.jsonl")
    journal.write_bytes(journal.read_bytes()[:-9])  # A kill may truncate the last record.
    marker.input_images.clear()
    monkeypatch.delattr(LandSampler, "sample_pixels")  # The scaling is saved too.
    resumed = marker.detect(tiles, out, overwrite=True)
    assert 0.4 < len(marker.input_images) / window_count < 0.65
    assert resumed.towers == expected.towers
    assert resumed.review.read_bytes() == expected_page


def test_pickled_chunks_give_the_result_of_one_job(marker, tmp_path, monkeypatch):
    tiles = write_tiles(tmp_path / "in", LARGE_RGB, 250)
    write_at(tiles / "distant.tif", draw_markers(), 5000)
    expected, part_counts = marker.detect(tiles), []

    def run_copies_in_reverse(run_job, jobs, **options):
        copies = pickle.loads(pickle.dumps(jobs[::-1]))
        part_counts.extend(len(job.plans[0].grid.acquisition.scene_names) for job in copies)
        return run_jobs(run_job, copies, **options | dict(use_workers=False))

    monkeypatch.setattr("mmgdv.inference.pipeline.is_large_workload", lambda _: True)
    monkeypatch.setattr("mmgdv.inference.scheduling.has_gpu", lambda: True)
    monkeypatch.setattr("mmgdv.inference.scheduling.MIN_CHUNK_BLOCKS", 2)
    monkeypatch.setattr("mmgdv.inference.scheduling.run_jobs", run_copies_in_reverse)
    assert marker.detect(tiles).towers == expected.towers
    assert len(expected.towers) == len(GRID_BOXES) + len(BOXES)
    assert len(part_counts) == 7
    assert max(part_counts) < 16


def test_unreadable_block_is_not_covered_and_is_retried(marker, tmp_path, capsys):
    tiles, out = tmp_path / "in", tmp_path / "a.gpkg"
    for left in 0, 500:
        for top in 0, 500:
            pixels = LARGE_RGB[top : top + 500, left : left + 500]
            write_at(tiles / f"{top}_{left}.tif", pixels, left, top, tiled=True, compress="deflate")
    with rasterio.open(file := tiles / "0_0.tif") as raster:
        offset = int(raster.get_tag_item("BLOCK_OFFSET_0_0", "TIFF", 1))
    content = file.read_bytes()
    file.write_bytes(content[:offset] + bytes(99) + content[offset + 99 :])
    command = ["detect", str(marker.file), str(tiles), "--out", str(out), "--overwrite"]
    assert main(command) == 1
    assert "km² of 0_0.tif is not covered, including latitude 47.8" in capsys.readouterr().err
    (not_covered,), fields, _ = read_layer(out, "not_covered")
    assert fields["source"] == ["0_0.tif"]
    corrupt_tile, whole_file, whole_mosaic = boxes_to_map([(0, 0, n, n) for n in (256, 500, 1000)])
    assert whole_file.covers(not_covered)
    assert not_covered.covers(corrupt_tile)
    footprint = shapely.union_all(read_layer(out, "footprint")[0])
    assert not (footprint & not_covered).area
    assert (footprint | not_covered).area == pytest.approx(whole_mosaic.area, rel=0.01)
    centers = shapely.centroid(boxes_to_map(GRID_BOXES))
    assert set(read_layer(out, "towers")[0]) == set(centers[~shapely.covers(not_covered, centers)])

    window_count = len(marker.input_images)
    marker.input_images.clear()
    file.write_bytes(content)
    assert main(command) == 0
    assert 0 < len(marker.input_images) < 0.6 * window_count
    assert set(read_layer(out, "towers")[0]) == set(centers)


def test_error_in_one_block_does_not_stop_the_others(marker, tmp_path, monkeypatch):
    rgb, find_markers = LARGE_RGB.copy(), marker.find_markers
    rgb[10, 10] = 1, 2, 3

    def fail_in_first_block(image):
        if tuple(image[10, 10]) == (1, 2, 3):
            raise RuntimeError("out of memory")
        return find_markers(image)

    monkeypatch.setattr(marker, "find_markers", fail_in_first_block)
    result = marker.detect(write_raster(tmp_path / "a.tif", rgb))
    assert "RuntimeError('out of memory')" in result.failures["a.tif"]
    assert_detections(result, [box for box in GRID_BOXES if max(box) > 359])
    assert result.area_km2 == pytest.approx(1 - 0.359**2, rel=0.002)


@pytest.mark.parametrize("has_truth", [False, True])
def test_low_scoring_fragment_completes_a_box(marker, tmp_path, has_truth):
    """The files form two acquisitions. The fragment in the second scores 0.2."""
    rgb = draw_markers([(170, 50, 206, 74), (60, 120, 66, 126)], (400, 200))
    write_at(tmp_path / "in" / "a.tif", rgb[:, :200], 0)
    write_at(tmp_path / "in" / "b.tif", rgb[:, 200:].astype(np.uint16), 200)
    truth = write_layer(tmp_path / "t.gpkg", boxes_to_map([(60, 120, 66, 126)]))
    result = marker.detect(tmp_path / "in", truth=truth if has_truth else None)
    assert_detections(result, [(170, 50, 206, 74)])
    assert [row.found for row in result.truth[:1]] == [1] * has_truth
