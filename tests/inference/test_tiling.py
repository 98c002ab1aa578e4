"""The selection of input windows within a block."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scene_support import assert_detections, draw_markers, write_raster

from mmgdv.checkpoint.metadata import InferenceMetadata, ModelMetadata
from mmgdv.inference.tiling import TileLayout
from mmgdv.raster.windows import ModelWindow


@given(seed=st.integers(0, 999), point_count=st.integers(1, 300), side=st.integers(200, 900))
def test_stride_aligned_window_cores_cover_every_point(seed, point_count, side):
    layout = TileLayout((side, side), (960, 960), 192, 70, False)
    points = np.random.default_rng(seed).uniform(0, side, (point_count, 2))
    windows = layout.select_windows(ModelWindow(0, 0, 960, 960), points[points[:, 1].argsort()])
    cores = np.array([layout.get_core_bounds(window) for window in windows])[:, None]
    assert ((cores[..., :2] - 1 <= points) & (points <= cores[..., 2:] + 1)).all(2).any(0).all()
    assert all(0 <= min(window.bounds) <= max(window.bounds) < side + 32 for window in windows)
    assert not any(window.left % 32 or window.top % 32 for window in windows)


def choose_block_size(scene_size, object_size):
    stored = ModelMetadata(input_size=512, image_size=512, object_size=object_size)
    metadata = InferenceMetadata.from_model_metadata(stored, ["tower"], 512)
    metadata = replace(metadata, dynamic_input_size=True)
    return TileLayout.from_metadata(scene_size, metadata, shapely.box(0, 0, *scene_size)).block_size


def test_block_size_divides_a_large_scene_without_a_remainder():
    """An overlap of 148 px is rounded up to 160, by which a block exceeds the step."""
    assert choose_block_size((7 * 2144 + 148, 8 * 2240 + 148), object_size=133) == (2304, 2400)


def test_small_scenes_and_small_objects_get_small_blocks():
    sizes = {choose_block_size((side, side), 133) for side in range(600, 1500, 50)}
    assert sizes <= {(512, 512), (1024, 1024), (1536, 1536)}
    assert max(choose_block_size((30_000, 30_000), object_size=40)) <= 1536


@pytest.mark.parametrize("size", [(1500, 900), (900, 1500)])
def test_blocks_that_are_not_square_find_every_object(size, marker, monkeypatch, tmp_path):
    monkeypatch.setattr("mmgdv.inference.tiling._COMPILATION_COST_PX", 0)
    marker.update_metadata(dynamic_input_size=True)
    corners = [(x, y) for x in range(70, size[0] - 30, 97) for y in range(70, size[1] - 30, 89)]
    boxes = [(x, y, x + 24, y + 20) for x, y in corners]
    rgb = draw_markers(boxes, size)
    rgb[:60, 200:] = 0
    result = marker.detect(write_raster(tmp_path / "scene.tif", rgb, nodata=0))
    assert_detections(result, boxes)
    assert any(len(image) != image.shape[1] for image in marker.input_images)
