"""The recommended model sees every image at one ground resolution."""

import json
from dataclasses import replace

import numpy as np
import pytest
from mmengine.dataset import Compose
from support import Tile, load_validated_labels, make_noise_image, write_coco

from mmgdv.checkpoint.format import Checkpoint
from mmgdv.config.loading import load_config
from mmgdv.engine.run_plan import build_run_plan
from mmgdv.errors import DataError


def write_tiles(directory, rows, seed=0):
    """Write one image for each (image side in px, box side in px, gsd_m) in ``rows``."""
    tiles = [
        Tile(
            f"{index}.png",
            make_noise_image(seed + index, side, side),
            [("pole", 4, 4, 4 + box, 4 + box)],
        )
        for index, (side, box, _) in enumerate(rows)
    ]
    write_coco(directory, tiles)
    file = next(directory.rglob("*.json"))
    coco = json.loads(file.read_bytes())
    for image, (*_, gsd_m) in zip(coco["images"], rows, strict=True):
        image["gsd_m"] = gsd_m
    file.write_text(json.dumps(coco))
    return directory


def plan_run(data, overrides=None, initial=None, **options):
    labels = load_validated_labels(data)
    weights = initial and Checkpoint(data, {}, ["pole"], "", initial)
    config = load_config("yolov9_gdv_plus_s", options)
    return build_run_plan(config, labels, overrides or {}, None, weights)


def get_network_gsd(metadata):
    return metadata.gsd_m * metadata.image_size / metadata.input_size


def test_images_are_resized_by_resolution_and_edge_tiles_are_not_enlarged(tmp_path, yolo_scope):
    plan = plan_run(write_tiles(tmp_path, [(128, 16, 0.5), (128, 32, 0.25)] * 10))
    assert (get_network_gsd(plan.metadata), plan.metadata.object_size) == (0.5, 16)
    resize = Compose(plan.config.test_dataloader.dataset.pipeline[1:2])
    for shape, gsd_m, factor, padded in [
        ((128, 128), 0.25, 0.5, (64, 64)),
        ((40, 70), 0.5, 1, (64, 96)),
        ((40, 70), None, 1, (64, 96)),
        ((50, 50), 1.0, 2, (128, 128)),
    ]:
        result = resize(dict(img=np.zeros((*shape, 3), np.uint8), gsd_m=gsd_m))
        assert (result["scale_factor"], result["img"].shape[:2]) == ((factor, factor), padded)
    with pytest.raises(DataError, match=r"far\.png would be 30,000 px wide"):
        resize(dict(img=np.zeros((50, 50, 3), np.uint8), gsd_m=300, img_path="far.png"))


def test_initial_weights_keep_their_resolution(tmp_path):
    data = write_tiles(tmp_path / "own", [(128, 16, None)] * 10)
    initial = plan_run(data, {"gsd_m": 0.5}).metadata
    assert plan_run(data, initial=initial).metadata.gsd_m == 0.5
    unknown = write_tiles(tmp_path / "unknown", [(128, 16, None)] * 10, seed=100)
    assert plan_run(unknown, initial=initial).metadata.gsd_m is None

    finer = write_tiles(tmp_path / "finer", [(200, 40, 0.2)] * 10, seed=200)
    assert get_network_gsd(plan_run(finer, initial=initial).metadata) == pytest.approx(
        0.5, rel=0.01
    )
    assert plan_run(finer, initial=replace(initial, gsd_m=5)).metadata.input_size == 224


def test_boxes_beyond_the_regression_range_are_scaled_down_or_rejected(tmp_path):
    data = write_tiles(tmp_path, [(640, 600, None)] * 4)
    assert plan_run(data).metadata.object_size == pytest.approx(0.8 * 480, abs=1)
    with pytest.raises(DataError, match=r"\.png has a box of 600 px .* at most 480 px"):
        plan_run(data, input_size=640)


def test_resolution_limits_stay_above_the_training_resolution(tmp_path):
    data = write_tiles(tmp_path, [(64, 16, 0.5)] * 4)
    assert plan_run(data, max_gsd_m=dict(pole=0.3, TT=1)).config.max_gsd_m == dict(pole=0.75)
