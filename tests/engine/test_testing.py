"""``mmgdv test``."""

import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import WRITERS, make_tiles, read_coco_tiles, write_coco, write_file, write_voc

import mmgdv
from mmgdv.engine.test_options import MMDetTestOptions
from mmgdv.errors import DataError, OutputError


@pytest.fixture(scope="module")
def reference(trained, towers):
    result = mmgdv.test(trained.checkpoint, towers)
    assert (result.images, result.AP > 0.1) == (16, True)
    return result


@pytest.fixture
def tiles(towers):
    return read_coco_tiles(towers / "test.json")


@pytest.mark.parametrize("name", WRITERS)
def test_scores_are_independent_of_the_label_format(trained, reference, tiles, tmp_path, name):
    result = mmgdv.test(trained.checkpoint, WRITERS[name](tmp_path, tiles))
    assert result.per_class == reference.per_class
    assert result.scored == "Scored everything in the data."


@pytest.mark.parametrize(
    "ids", [dict(first_id=0), dict(first_id=500, category_ids=dict(unused=1, tower=7))], ids=str
)
def test_coco_ids_do_not_affect_scores_and_are_kept_in_predictions(
    trained, reference, tiles, tmp_path, ids
):
    labels = write_coco(tmp_path / "data", tiles, **ids) / "labels.json"
    result = mmgdv.test(trained.checkpoint, labels, predictions=tmp_path / "predictions.json")
    assert result.per_class == reference.per_class

    ground_truth = COCO(labels)
    ground_truth.dataset["info"] = {}
    for box in ground_truth.dataset["annotations"]:
        box.update(id=box["id"] + 1, area=box["bbox"][2] * box["bbox"][3], iscrowd=0)
    ground_truth.createIndex()
    oracle = COCOeval(
        ground_truth, ground_truth.loadRes(str(tmp_path / "predictions.json")), "bbox"
    )
    oracle.evaluate()
    oracle.accumulate()
    oracle.summarize()
    assert pytest.approx(oracle.stats[:2].tolist(), abs=1e-9) == [result.AP, result.AP50]


def test_boxes_are_rescaled_to_a_larger_non_square_image(trained, reference, tiles, tmp_path):
    def upscale_tile(tile):
        pixels = tile.pixels.repeat(2, 0).repeat(2, 1)[:-2]
        boxes = [(name, *(2 * v for v in xyxy)) for name, *xyxy in tile.boxes]
        return tile._replace(pixels=pixels, boxes=boxes)

    result = mmgdv.test(trained.checkpoint, write_coco(tmp_path, list(map(upscale_tile, tiles))))
    assert pytest.approx(reference.AP50, abs=0.1) == result.AP50


def test_moved_training_dataset_uses_the_saved_split(trained, towers, reference, tmp_path):
    moved = shutil.copytree(towers, tmp_path / "moved")
    (moved / "images" / "synthetic-train-0001.jpg").unlink()  # It is not in the test split.
    result = mmgdv.test(trained.checkpoint, moved, json=tmp_path / "scores.json")
    assert result == reference
    written = json.loads((tmp_path / "scores.json").read_bytes())
    expected_keys = {"AP", "AP50", "AP50_area", "AP50_voc07", "recall", "precision", "F1"}
    assert set(written["per_class"]["tower"]) == expected_keys
    assert (written["AP"], written["images"]) == (reference.AP, 16)


def test_mismatched_classes_are_rejected(trained, tmp_path):
    with pytest.raises(DataError, match=r"best\.pth has \['tower'\].* have \['pylon'\]"):
        mmgdv.test(trained.checkpoint, write_voc(tmp_path, make_tiles(2, ("pylon",))))


def test_outputs_cannot_overwrite_inputs(trained, towers, tmp_path):
    for outputs in (
        dict(json=towers / "test.json"),
        dict(predictions=towers / "train.json"),
        dict(json=trained.checkpoint.with_name("last.pth")),
        dict(picture=towers / "images" / "new.jpg"),
        dict(extras=MMDetTestOptions(show_dir=towers / "images")),
    ):
        with pytest.raises(OutputError, match="Choose another"):
            mmgdv.test(trained.checkpoint, towers / "test.json", **outputs)
    with pytest.raises(OutputError, match="Cannot write"):
        mmgdv.test(trained.checkpoint, json=write_file(tmp_path / "file", "") / "scores.json")


def test_mmdetection_inference_gives_the_same_boxes(trained, towers, tmp_path):
    from mmdet.apis import inference_detector, init_detector

    mmgdv.test(trained.checkpoint, predictions=tmp_path / "predictions.json")
    best = max(
        json.loads((tmp_path / "predictions.json").read_bytes()), key=lambda box: box["score"]
    )
    x, y, width, height = best["bbox"]
    model = init_detector(str(trained.config), str(trained.checkpoint), device="cpu")
    assert model.dataset_meta["classes"] == ("tower",)
    image = str(towers / "images" / best["file_name"])
    for source in (image, cv2.imread(image)):
        detections = inference_detector(model, source).pred_instances
        np.testing.assert_allclose(detections.bboxes[0], [x, y, x + width, y + height], atol=0.05)
        torch.testing.assert_close(detections.scores[0].item(), best["score"], atol=2e-3, rtol=0)
