"""``mmgdv train``."""

import json
import math
import multiprocessing
import os
import time
from dataclasses import asdict

import cv2
import pytest
import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from support import (
    TINY_CONFIG,
    Tile,
    hash_directory_files,
    make_noise_image,
    make_tiles,
    run_python,
    write_coco,
    write_file,
    write_voc,
    write_yolo,
)

import mmgdv
from mmgdv.checkpoint.format import read_checkpoint
from mmgdv.checkpoint.work_dir import WorkDir
from mmgdv.config.loading import load_config
from mmgdv.errors import CheckpointError, ConfigError, OutputError
from mmgdv.utils.fileio import lock_directory

STEPS = []
RECORD_STEPS = {"custom_hooks": [dict(type="StepRecorder")]}
pytestmark = pytest.mark.usefixtures("skip_figures")


@HOOKS.register_module(force=True)
class StepRecorder(Hook):
    def before_train(self, runner):
        STEPS.clear()

    def before_train_iter(self, runner, batch_idx, data_batch):
        groups = runner.optim_wrapper.optimizer.param_groups
        STEPS.append(
            dict(
                lr=[group["lr"] for group in groups],
                momentum=groups[0].get("momentum"),
                accumulation=runner.optim_wrapper.accumulation,
                boxes=len(data_batch["data_samples"]["bboxes_labels"]),
                mosaic_disabled=bool(runner.train_dataloader.dataset._stage[1]),
                optimized=sorted(id(p) for group in groups for p in group["params"]),
                trainable=sorted(id(p) for p in runner.model.parameters() if p.requires_grad),
            )
        )


@pytest.fixture
def data(tmp_path):
    return write_yolo(tmp_path / "data", make_tiles(10))


def test_short_run_on_small_dataset_converges(trained):
    assert mmgdv.test(trained.checkpoint).AP50 > 0.5


def test_run_writes_figures_and_split(trained):
    directory = WorkDir(trained.checkpoint.parent)
    assert all(
        cv2.imread(str(file)).std() > 10 for file in (directory.curves, directory.predictions)
    )
    assert json.loads(directory.split.read_bytes())["val"][0] == "images/synthetic-val-0001.jpg"


def test_best_checkpoint_reproduces_the_logged_val_scores(trained):
    history = json.loads((trained.checkpoint.parent / "run.json").read_bytes())["history"]["val"]
    logged = max(history, key=lambda row: 0.1 * row["AP50"] + 0.9 * row["AP"])
    scores = asdict(mmgdv.test(trained.checkpoint, split="val"))
    assert len(history) == 10
    assert all(scores[key] == logged[key] for key in ("AP", "AP50", "recall", "precision", "F1"))


def test_checkpoint_records_training_metadata(trained, towers):
    info = mmgdv.info(trained.checkpoint)
    assert (info.classes, info.gsd_m, info.input_size) == (["tower"], 0.5, 64)
    assert (info.data, info.images) == (str(towers), dict(train=64, val=12, test=16))
    assert (info.threshold, info.format_version) == (trained.val.threshold, 1)


def test_untrained_model_scores_zero_and_is_saved(data, tmp_path):
    result = mmgdv.train(TINY_CONFIG, data, tmp_path / "run", epochs=0)
    assert (result.val.AP, mmgdv.test(result.checkpoint).AP) == (0, 0)


def test_seed_determines_the_run_for_any_worker_count(data, tmp_path):
    def train_with_seed(name, seed, worker_count):
        options = {"train_dataloader.num_workers": worker_count}
        mmgdv.train(TINY_CONFIG, data, tmp_path / name, epochs=2, seed=seed, cfg_options=options)
        last = read_checkpoint(tmp_path / name / "last.pth")
        weights = torch.cat([tensor.flatten() for tensor in last.weights.values()])
        return last.metadata.splits, weights.tolist()

    first, other = train_with_seed("first", 1, 0), train_with_seed("other", 2, 0)
    assert train_with_seed("again", 1, 1) == first
    assert first[0] != other[0]
    assert first[1] != other[1]


def test_batches_without_objects_keep_weights_finite(tmp_path):
    tiles = [
        tile._replace(boxes=tile.boxes * (n in (0, 16))) for n, tile in enumerate(make_tiles(18))
    ]
    write_yolo(tmp_path / "data", tiles[:16], ["tower"], "train")
    write_yolo(tmp_path / "data", tiles[16:], ["tower"], "val")
    result = mmgdv.train(
        TINY_CONFIG, tmp_path / "data", tmp_path / "run", epochs=2, cfg_options=RECORD_STEPS
    )
    assert {step["mosaic_disabled"] for step in STEPS if not step["boxes"]} == {False, True}
    assert all(w.isfinite().all() for w in read_checkpoint(result.checkpoint).weights.values())


def test_schedule_scales_to_the_run_length(data, tmp_path):
    options = {**RECORD_STEPS, "train_cfg.val_interval": 100, "model.neck.attention.residual": True}
    mmgdv.train(TINY_CONFIG, data, tmp_path / "run", epochs=20, cfg_options=options)
    peak = 0.002 * math.sqrt(4 / 8)
    rates = [step["lr"][0] / peak for step in STEPS]  # 40 steps, of which two warm up
    assert [rates[0], rates[1], rates[20]] == pytest.approx([0.5, 0.9985, 0.505], abs=1e-3)
    assert [step["mosaic_disabled"] for step in STEPS] == [False] * 20 + [True] * 20
    assert STEPS[0]["optimized"] == STEPS[0]["trainable"]


def test_long_run_disables_mosaic_for_the_last_20_epochs(tmp_path):
    data = write_yolo(tmp_path / "data", make_tiles(4))
    options = {**RECORD_STEPS, "train_cfg.val_interval": 100}
    mmgdv.train(TINY_CONFIG, data, tmp_path / "run", epochs=50, cfg_options=options)
    assert [step["mosaic_disabled"] for step in STEPS] == [False] * 30 + [True] * 20


def test_paper_recipe_uses_the_yolov9_warmup(data, tmp_path):
    tiny_model = {
        "input_size": 64,
        "model": {k: load_config(TINY_CONFIG).model[k] for k in ("backbone", "neck", "bbox_head")},
    }
    options = {**tiny_model, **RECORD_STEPS, "default_hooks.param_scheduler.warmup_steps": 6}
    mmgdv.train("yolov9_gdv_s_paper", data, tmp_path / "run", epochs=8, cfg_options=options)
    assert (STEPS[0]["lr"], STEPS[0]["momentum"]) == ([0, 0, 0.1], 0.8)
    assert [step["accumulation"] for step in STEPS] == [1, 2, 2, 2, 3, 4, 4, 4]
    cosine = 0.01 * (0.01 + 0.99 * (1 + math.cos(math.pi * 6 / 8)) / 2)
    assert [*STEPS[6]["lr"], STEPS[6]["momentum"]] == pytest.approx([cosine] * 3 + [0.937])


def test_minutes_count_from_the_start_of_the_command(data, tmp_path):
    start_time = time.monotonic() - 3600
    result = mmgdv.train(TINY_CONFIG, data, tmp_path / "run", minutes=60, started=start_time)
    assert result.epochs == 0.5  # Every run takes at least one step.
    assert result.checkpoint.exists()


def test_timed_run_completes_its_schedule(data, tmp_path, monkeypatch):
    clock = type("Clock", (), {"monotonic": staticmethod(lambda: len(STEPS) * 2.0)})
    monkeypatch.setattr("mmgdv.engine.loops.time", clock)
    STEPS.clear()
    mmgdv.train(
        TINY_CONFIG, data, tmp_path / "run", minutes=1, started=0.0, cfg_options=RECORD_STEPS
    )
    assert 24 <= len(STEPS) <= 27  # Steps take 2 s, and time is reserved for finalization.
    assert STEPS[-1]["lr"][0] < 0.03 * max(step["lr"][0] for step in STEPS)
    assert 11 <= sum(step["mosaic_disabled"] for step in STEPS) <= 14


def test_slow_first_step_does_not_consume_the_warmup_of_a_timed_run(data, tmp_path, monkeypatch):
    """A GPU loads its kernels during the first step."""
    clock = type("Clock", (), {"monotonic": staticmethod(lambda: len(STEPS) + 19.0 * bool(STEPS))})
    monkeypatch.setattr("mmgdv.engine.loops.time", clock)
    STEPS.clear()
    mmgdv.train(
        TINY_CONFIG, data, tmp_path / "run", minutes=1, started=0.0, cfg_options=RECORD_STEPS
    )
    assert 32 <= len(STEPS) <= 36  # The first step takes 20 s, and the others 1 s.
    assert STEPS[1]["lr"][0] < 0.25 * max(step["lr"][0] for step in STEPS)


def test_dataloader_workers_exit_with_the_run(data, tmp_path):
    before = multiprocessing.active_children()
    options = {"train_dataloader.num_workers": 1, "val_dataloader.num_workers": 1}
    mmgdv.train(TINY_CONFIG, data, tmp_path / "run", epochs=1, cfg_options=options)
    assert set(multiprocessing.active_children()) <= set(before)


def test_directory_with_an_existing_run_is_not_modified(trained, towers):
    directory = trained.checkpoint.parent
    before = hash_directory_files(directory)
    with pytest.raises(OutputError, match=r"already holds a run.*--resume"):
        mmgdv.train(TINY_CONFIG, towers, directory, epochs=1)
    with lock_directory(directory), pytest.raises(OutputError, match="Another run is using"):
        mmgdv.train(TINY_CONFIG, towers, directory, resume=True)
    assert hash_directory_files(directory) == before


def test_work_dir_inside_the_dataset_is_rejected(data):
    with pytest.raises(OutputError, match="is an input or another output"):
        mmgdv.train(TINY_CONFIG, data, data / "run", epochs=1)


def test_work_dir_is_reusable_after_a_config_error(data, tmp_path):
    with pytest.raises(ConfigError, match=r"tiny\.py cannot be used.*depht"):
        mmgdv.train(TINY_CONFIG, data, tmp_path / "run", cfg_options={"model.neck.depht": 2})
    with pytest.raises(ConfigError, match=r"tiny\.py cannot be used.*channels"):
        mmgdv.train(
            TINY_CONFIG, data, tmp_path / "run", cfg_options={"model.neck.widen_factor": 0.5}
        )
    assert mmgdv.train(TINY_CONFIG, data, tmp_path / "run", epochs=1).checkpoint.exists()


def test_mmengine_optimizer_scheduler_and_checkpoint_options_apply(data, tmp_path):
    options = {
        **RECORD_STEPS,
        "optim_wrapper": dict(
            _delete_=True, type="OptimWrapper", optimizer=dict(type="SGD", lr=0.01)
        ),
        "param_scheduler": [dict(type="MultiStepLR", milestones=[1, 2], gamma=0.5)],
        "default_hooks.checkpoint": dict(interval=1, max_keep_ckpts=2),
    }
    run = tmp_path / "run"
    mmgdv.train(TINY_CONFIG, data, run, epochs=3, cfg_options=options)
    assert [step["lr"][0] for step in STEPS[::2]] == [0.01, 0.005, 0.0025]
    mmgdv.train(
        TINY_CONFIG, data, tmp_path / "again", resume=run / "epoch_2.pth", cfg_options=options
    )
    assert [step["lr"][0] for step in STEPS] == [0.0025, 0.0025]
    with pytest.raises(ConfigError, match="max_epochs was 3 and is now 4"):
        mmgdv.train(TINY_CONFIG, data, run, epochs=4, resume=True, cfg_options=options)
    assert sorted(file.stem for file in tmp_path.glob("run/epoch_*")) == ["epoch_2", "epoch_3"]


def test_initial_weights_determine_the_class_order(tmp_path):
    data = write_voc(tmp_path / "data", make_tiles(10, ("pole", "tower")))
    options = dict(classes=("tower", "pole"))
    first = mmgdv.train(TINY_CONFIG, data, tmp_path / "a", epochs=0, cfg_options=options).checkpoint
    second = mmgdv.train(TINY_CONFIG, data, tmp_path / "b", epochs=0, weights=first, seed=3)
    before, after = read_checkpoint(first), read_checkpoint(second.checkpoint)
    assert after.classes == ["tower", "pole"]
    torch.testing.assert_close(after.weights, before.weights)
    assert after.metadata.splits == before.metadata.splits
    conflicting = dict(classes=("pole", "tower"))
    with pytest.raises(ConfigError, match="List them in that order"):
        mmgdv.train(TINY_CONFIG, data, tmp_path / "c", weights=first, cfg_options=conflicting)


def test_fine_tuning_keeps_all_but_the_class_outputs(trained, tmp_path, capsys):
    data = write_yolo(tmp_path / "data", make_tiles(10, ("pole", "tower")))
    options = {"optim_wrapper.optimizer.lr": 0.0}
    tuned = mmgdv.train(
        TINY_CONFIG, data, tmp_path / "a", epochs=1, weights=trained.checkpoint, cfg_options=options
    )
    before, after = (read_checkpoint(run.checkpoint).weights for run in (trained, tuned))
    assert torch.equal(before["backbone.stem.0.conv.weight"], after["backbone.stem.0.conv.weight"])
    assert "These classes keep their weights: tower." in capsys.readouterr().err
    with pytest.raises(CheckpointError, match="does not fit"):
        mmgdv.train("yolov9_t", data, tmp_path / "b", epochs=1, weights=trained.checkpoint)


def test_detection_limit_rises_for_more_than_300_objects(tmp_path):
    grid = [("tower", x, y, x + 6, y + 6) for x in range(0, 160, 8) for y in range(0, 160, 8)]
    data = write_coco(
        tmp_path / "data",
        [Tile(f"{n}.png", make_noise_image(n, 160, 160), grid) for n in range(3)],
    )
    options = {"model.test_cfg.score_thr": 0.0, "model.test_cfg.nms.iou_threshold": 1.0}
    result = mmgdv.train(TINY_CONFIG, data, tmp_path / "run", epochs=0, cfg_options=options)
    mmgdv.test(result.checkpoint, predictions=tmp_path / "predictions.json")
    assert len(json.loads((tmp_path / "predictions.json").read_bytes())) == 20**2 + 10**2 + 5**2


def test_mmyolo_yolov8_trains_with_gpa_and_vmpdiou(data, tmp_path):
    from mmdet.apis import init_detector

    result = mmgdv.train(
        "yolov8_s_gpa_vmpdiou", data, tmp_path / "run", epochs=2, cfg_options=RECORD_STEPS
    )
    assert STEPS[0]["optimized"] == STEPS[0]["trainable"]
    assert mmgdv.test(result.checkpoint, split="val").AP == result.val.AP
    model = init_detector(result.config, str(result.checkpoint), device="cpu")
    assert type(model.backbone.stage4[-1]).__name__ == "GPA"
    assert type(model.bbox_head.loss_bbox).__name__ == "VMPDIoULoss"


def test_mmyolo_config_keeps_its_dataset_and_schedule(towers, tmp_path):
    lines = [
        '_base_ = "mmgdv::yolov9_gdv/yolov8_s_gpa_vmpdiou.py"',
        "train_cfg = dict(max_epochs=1)",
    ]
    for split, file in dict(train="test", val="val", test="val").items():
        dataset = dict(
            data_root=str(towers), ann_file=f"{file}.json", data_prefix=dict(img="images")
        )
        lines.append(f"{split}_dataloader = dict(dataset={dataset})")
    result = mmgdv.train(
        write_file(tmp_path / "mine.py", "\n".join(lines)), work_dir=tmp_path / "run"
    )
    assert mmgdv.info(result.checkpoint).images == dict(train=16, val=12, test=12)
    assert "YOLOv5ParamSchedulerHook" in result.config.read_text()
    assert mmgdv.test(result.checkpoint).images == 12
    assert mmgdv.train(tmp_path / "mine.py", work_dir=tmp_path / "run", resume=True).epochs == 1


def test_non_ascii_classes_and_paths_work_in_an_ascii_locale(tmp_path):
    data = write_coco(tmp_path / "données 1", make_tiles(10, ("电塔",), "é{}.png"))
    run, scores = tmp_path / "résultat", tmp_path / "résultat" / "scores.json"
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for command in (
        ("train", TINY_CONFIG, "--data", data, "--work-dir", run, "--epochs", 1),
        ("test", run / "best.pth", "--data", data, "--json", scores),
    ):
        process = run_python("-m", "mmgdv", *command, env=ascii_only, errors="replace")
        assert (process.returncode, "Traceback" in process.stderr) == (0, False), process.stderr
    assert list(json.loads(scores.read_bytes())["per_class"]) == ["电塔"]
    assert "电塔" in (run / "config.py").read_text("utf-8")
    assert mmgdv.test(run / "best.pth", data).images == 1  # The saved split is locale-independent.


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_training_converges_on_a_gpu(towers, tmp_path, precision):
    options = {"optim_wrapper.precision": precision, "train_dataloader.num_workers": 2}
    result = mmgdv.train(TINY_CONFIG, towers, tmp_path, epochs=40, cfg_options=options)
    assert mmgdv.test(result.checkpoint).AP50 > 0.5
