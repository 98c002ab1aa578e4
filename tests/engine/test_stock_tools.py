"""A run's config in MMEngine's and MMDetection's own tools, and their options in mmgdv's."""

import json
import multiprocessing
import os
import shutil
import time
import uuid
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.logging import HistoryBuffer
from mmengine.runner import Runner
from mmengine.runner.checkpoint import CheckpointLoader
from support import ROOT, TINY_CONFIG, Tile, make_noise_image, make_tiles, write_file, write_voc

import mmgdv
from mmgdv.checkpoint.format import read_checkpoint
from mmgdv.datasets.dataset import LabelledImages
from mmgdv.datasets.labels import Sample
from mmgdv.errors import ConfigError, DataError

STORED = ROOT / "tests/stored/format-1"
pytestmark = pytest.mark.usefixtures("skip_figures")


@pytest.fixture
def build_runner(tmp_path, monkeypatch):
    """Build MMEngine's Runner, which would spend seconds on formatting and on system queries."""
    monkeypatch.setattr("mmengine.runner.runner.collect_env", dict)

    def build_from_file(file, options):
        config = Config.fromfile(file, format_python_code=False)
        config.merge_from_dict({"work_dir": str(tmp_path / "stock"), **options})
        config.experiment_name = uuid.uuid4().hex  # The default is unique only to the second.
        return Runner.from_cfg(config)

    return build_from_file


def test_mmengine_runner_repeats_a_run_and_resumes_it_exactly(build_runner, tmp_path):
    """Each option of the run changes its samples or its initial weights."""
    tiles = make_tiles(12, ("mast", "tower"))
    data = write_voc(tmp_path / "data", tiles[:11])
    write_file(data / "JPEGImages" / tiles[0].name, "not an image")
    options = {
        "calibration": False,
        "split.ratios": (8, 2, 0),
        "train_dataloader.batch_size": 4,
        "train_cfg.val_interval": 2,
        "default_hooks.hard_negatives": dict(
            type="mmgdv.HardNegativeHook", milestones=[0.2], min_epochs=1
        ),
        "model.test_cfg.score_thr": 0.0,
    }
    run = mmgdv.train(
        STORED / "plus.py",
        data,
        tmp_path / "run",
        epochs=3,
        weights=STORED / "run",  # It has one class, so its class layers are converted.
        gsd=1.5,
        skip_bad=True,
        class_map=dict(mast="pole"),
        cfg_options=options,
    )
    last = read_checkpoint(tmp_path / "run/last.pth")
    assert last.resume_state["loop"]["hard_negatives"].any()
    write_voc(data, tiles[11:])  # The split rule would now draw another split.

    hook = {"default_hooks.checkpoint": dict(interval=2, save_best="AP50")}
    build_runner(run.config, hook).train()
    final_file = tmp_path / "stock/epoch_3.pth"
    torch.testing.assert_close(read_checkpoint(final_file).weights, last.weights, atol=0, rtol=0)
    (best_file,) = tmp_path.glob("stock/best_AP50_epoch_*.pth")
    assert read_checkpoint(best_file).weights.keys() == last.weights.keys()  # It is not fused.

    final_file.unlink()
    resume = dict(resume=True, load_from=str(tmp_path / "stock/epoch_2.pth"))
    runner = build_runner(run.config, {"default_hooks.checkpoint.interval": 2, **resume})
    runner.train()
    torch.testing.assert_close(read_checkpoint(final_file).weights, last.weights, atol=0, rtol=0)
    assert len(runner.test_dataloader.dataset) == 2  # The run has no test split, so this is val.


def test_mmengine_runner_scores_as_mmgdv_test_does(build_runner, trained):
    runner = build_runner(trained.config, dict(load_from=str(trained.checkpoint)))
    scores, expected = runner.test(), mmgdv.test(trained.checkpoint)
    assert expected.AP50 > 0.5
    assert [scores["AP"], scores["coco/bbox_mAP"], scores["coco/bbox_mAP_50"]] == pytest.approx(
        [expected.AP, expected.AP, expected.AP50], abs=1e-3
    )
    assert runner.val()["AP"] == pytest.approx(trained.val.AP)


def test_mmengine_checkpoint_hook_saves_the_weights_that_test_uses(build_runner, trained, tmp_path):
    hook = dict(_delete_=True, type="CheckpointHook", save_best="auto")
    options = {
        "default_hooks.checkpoint": hook,
        "default_hooks.ema.window": 1.0,
        "load_from": str(trained.checkpoint),
        "train_cfg.max_epochs": 1,
        "train_dataloader.dataset.indices": 16,
    }
    runner = build_runner(trained.config, options)
    runner.train()
    best_file = tmp_path / "stock/best_coco_bbox_mAP_epoch_1.pth"
    expected = mmgdv.test(best_file, config=trained.config)
    raw_weights = {key: value.clone() for key, value in runner.model.state_dict().items()}
    assert runner.test()["AP"] == pytest.approx(expected.AP, abs=1e-3)
    assert expected.AP > 0
    torch.testing.assert_close(dict(runner.model.state_dict()), raw_weights, atol=0, rtol=0)


def test_mmengine_loader_rejects_other_attributes_and_functions(tmp_path):
    class Call:
        def __init__(self, *reduction):
            self.reduction = reduction

        def __reduce__(self):
            return self.reduction

    for content, message in (
        (Call(getattr, (HistoryBuffer, "__init__")), "'__init__', which is not allowed"),
        (Call(os.getcwd, ()), "Weights only load failed"),
    ):
        torch.save(content, tmp_path / "a.pth")
        with pytest.raises(Exception, match=message):
            CheckpointLoader.load_checkpoint(str(tmp_path / "a.pth"), "cpu")


@pytest.mark.parametrize("run_name", ["trained", "stored"])
def test_inferencer_draws_the_boxes_of_mmgdv_test(run_name, trained, towers, tmp_path):
    from mmdet.apis import DetInferencer

    run, data = trained.checkpoint.parent, towers
    if run_name == "stored":  # Release 0.1.0 wrote it.
        run, data = STORED / "run", STORED / "data"
    mmgdv.test(run, data, predictions=tmp_path / "expected.json")
    expected = json.loads((tmp_path / "expected.json").read_bytes())
    images = json.loads((data / "test.json").read_bytes())["images"][:3]
    (directory := tmp_path / "images").mkdir()
    for image in images:
        shutil.copy(data / "images" / Path(image["file_name"]).name, directory)

    inferencer = DetInferencer(str(run / "config.py"), str(run / "best.pth"), show_progress=False)
    inferencer(str(directory), out_dir=str(tmp_path), no_save_pred=False, pred_score_thr=0.05)
    for image in images:
        file = Path(Path(image["file_name"]).name)
        actual = json.loads((tmp_path / "preds" / file.with_suffix(".json")).read_bytes())
        rows = [[*row["bbox"], row["score"]] for row in expected if row["image_id"] == image["id"]]
        x1, y1, x2, y2 = np.transpose(actual["bboxes"])
        actual_rows = np.column_stack([x1, y1, x2 - x1, y2 - y1, actual["scores"]])
        assert len(rows) == len(actual_rows) > 0
        assert abs(actual_rows[:, None] - rows).max(2).min(0).max() < 0.011  # JSON is rounded.
    original, drawn = (cv2.imread(str(d / file)) for d in (directory, tmp_path / "vis"))
    assert (cv2.absdiff(original, drawn) > 50).any(2).sum() > 30

    cv2.imwrite(str(tmp_path / "deep.tif"), original.astype(np.uint16) * 8)
    with pytest.raises(DataError, match=r"deep\.tif: the pixels are uint16"):
        inferencer(str(tmp_path / "deep.tif"))


@pytest.mark.filterwarnings("error:Multi-processing start method")
def test_runner_replaces_the_start_method_without_a_warning(trained):
    multiprocessing.set_start_method("spawn", force=True)
    mmgdv.test(trained.checkpoint, split="val")
    assert multiprocessing.get_start_method() == "fork"


def test_save_best_selects_the_metric_of_the_best_checkpoint(tmp_path):
    data = write_voc(tmp_path / "data", make_tiles(10))

    def train_with_hook(**hook):
        options = {"default_hooks.checkpoint": hook}
        return mmgdv.train(TINY_CONFIG, data, tmp_path / "run", epochs=0, cfg_options=options)

    with pytest.raises(ConfigError, match=r"save_best must be auto or one of .*got 'loss'"):
        train_with_hook(save_best="loss")
    with pytest.raises(ConfigError, match=r"checkpoint\.by_epoch=False is not supported"):
        train_with_hook(by_epoch=False)
    run = train_with_hook(save_best="coco/bbox_mAP_50", rule="greater", by_epoch=True)
    assert read_checkpoint(run.checkpoint).parse_config().best_by == dict(AP50=1)


def test_aspect_ratio_batch_sampler_trains_for_epochs_and_minutes(tmp_path):
    boxes = [("tower", 10, 8, 40, 36)]
    sizes = [(80, 64), (64, 80)] * 4
    tiles = [Tile(f"{n}.png", make_noise_image(n, *size), boxes) for n, size in enumerate(sizes)]
    data = write_voc(tmp_path / "data", tiles)
    options = {"train_dataloader.batch_sampler": dict(type="mmdet.AspectRatioBatchSampler")}
    result = mmgdv.train(TINY_CONFIG, data, tmp_path / "a", epochs=1, cfg_options=options)
    assert read_checkpoint(tmp_path / "a/last.pth").resume_state["loop"]["step"] == 6 // 4
    assert result.images_per_second > 0

    config = write_file(
        tmp_path / "retinanet.py",
        "_base_ = 'mmdet::retinanet/retinanet_r18_fpn_1x_coco.py'\n"
        "model = dict(neck=dict(out_channels=8), bbox_head=dict(in_channels=8, feat_channels=8))\n"
        "calibration = False",
    )
    start_time = time.monotonic() - 3600  # The budget is spent, so the run takes one step.
    result = mmgdv.train(
        config, data, tmp_path / "b", minutes=60, weights="none", started=start_time
    )
    assert "AspectRatioBatchSampler" in result.config.read_text()
    assert result.epochs == pytest.approx(1 / 3)


def test_dataset_retries_another_item_when_the_pipeline_returns_none():
    samples = [Sample(Path(), Path(), [], size=(8, 8)) for _ in range(20)]
    pipeline = [lambda info: info if info["img_id"] == 7 else None]
    dataset = LabelledImages(samples=samples, metainfo=dict(classes=("pole",)), pipeline=pipeline)
    dataset.set_stage(0, False)
    assert {dataset[index]["img_id"] for index in range(20)} == {7}


def test_augmentation_varies_under_a_loop_that_sets_no_epoch():
    samples, pipeline = [Sample(Path(), Path(), [], size=(8, 8))], [lambda _: np.random.random()]
    dataset = LabelledImages(samples=samples, metainfo=dict(classes=("pole",)), pipeline=pipeline)
    assert dataset[0] != dataset[0]
    dataset.set_stage(0, False)
    assert dataset[0] == dataset[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"train": ["gone.png"]}', r"lacks 1 image that .*split\.json lists, such as gone\.png"),
        ('{"val": []}', "has no train images"),
        ("[1]", r"Cannot read the split from .*split\.json"),
        ('{"train": 1}', "Cannot read the split"),
        ("{", "not valid JSON"),
    ],
)
def test_invalid_split_file_is_reported(tmp_path, content, message):
    data, file = write_voc(tmp_path / "data", make_tiles(2)), tmp_path / "split.json"
    with pytest.raises(DataError, match=message):
        LabelledImages(str(data), split_file=str(write_file(file, content)))
