"""Anchors, loss weights and schedules, whether derived from the data or specified by a paper."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from support import Tile, load_validated_labels, make_noise_image, make_tiles, write_file, write_voc

import mmgdv
from mmgdv.checkpoint.format import read_checkpoint
from mmgdv.config.loading import load_config
from mmgdv.engine.run_plan import build_run_plan
from mmgdv.errors import CheckpointError
from mmgdv.models import fit_anchors

YOLO_ANCHOR_OPTIONS = dict(generator="YOLOAnchorGenerator", base_sizes="auto", strides=[32, 16, 8])
SMALL_RCNN_OPTIONS = {
    "model.backbone.depth": 18,
    "model.neck.in_channels": [64, 128, 256, 512],
    "model.train_cfg.rcnn.sampler.num": 16,
    "model.test_cfg.rpn.max_per_img": 10,
    "input_size": 64,
    "calibration": False,  # It takes a minute if random weights happen to score well on val.
}
RECORDED_STEPS = []


@HOOKS.register_module(force=True)
class StepRecorderHook(Hook):
    def before_train(self, runner):
        RECORDED_STEPS.clear()

    def after_train_iter(self, runner, outputs, **step):
        RECORDED_STEPS.append(dict(outputs, lr=runner.optim_wrapper.param_groups[0]["lr"]))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_voc(tmp_path_factory.mktemp("data"), make_tiles(10))


def resolve_for_box_size(name, side, tmp_path, options=None):
    """Return the resolved config for square boxes of ``side`` px in images of 128 px."""
    boxes = [("tower", 0, 0, side, side)]
    tiles = [Tile(f"{n}.png", make_noise_image(n, 128, 128), boxes) for n in range(4)]
    return build_run_plan(
        load_config(name, options), load_validated_labels(write_voc(tmp_path, tiles)), {}
    ).config


@pytest.mark.parametrize(("side", "smallest"), [(3, 8), (12, 12), (100, 32)])
def test_fpn_anchors_shrink_for_small_boxes(tmp_path, side, smallest):
    rpn = resolve_for_box_size("faster_rcnn_r101", side, tmp_path).model.rpn_head
    retina = resolve_for_box_size("retinanet_r101", side, tmp_path).model.bbox_head
    assert rpn.anchor_generator.scales == [smallest / 4]
    assert retina.anchor_generator.octave_base_scale == smallest / 8


def test_anchors_are_fitted_at_input_scale_and_explicit_sizes_are_kept(tmp_path):
    vgg = resolve_for_box_size(
        "faster_rcnn_vgg16", 24, tmp_path, {"input_size": 256}
    ).model.rpn_head
    assert vgg.anchor_generator.scales == [32 / 16, 48 / 16, 72 / 16]
    ssd = resolve_for_box_size("ssd512", 2.5, tmp_path).model.bbox_head.anchor_generator
    assert (ssd.min_sizes[:2], ssd.max_sizes[-1]) == ([10, 25.5], 271)
    explicit = resolve_for_box_size(
        "faster_rcnn_r101_epd", 1, tmp_path
    ).model.rpn_head.anchor_generator
    assert explicit.scales == [8]


def test_yolo_anchors_recover_box_clusters():
    sides = 4 * 2.0 ** np.arange(9)
    actual = fit_anchors(YOLO_ANCHOR_OPTIONS, np.column_stack([sides, 2 * sides]).repeat(20, 0))[
        "base_sizes"
    ]
    widths = sides.reshape(3, 3)[::-1]  # The coarsest level comes first here.
    assert np.allclose(actual, np.stack([widths, 2 * widths], 2), rtol=0.02)


@given(st.lists(st.tuples(st.floats(0, 1000), st.floats(0, 1000)), min_size=1, max_size=30))
def test_fitted_anchors_are_in_range_for_any_boxes(shapes):
    anchors = np.array(
        fit_anchors({**YOLO_ANCHOR_OPTIONS, "per_level": 4}, np.array(shapes))["base_sizes"]
    )
    assert anchors.shape == (3, 4, 2)
    assert 1.4 < anchors.min() <= anchors.max() <= 1251


def test_yolov5_loss_weights_scale_with_classes_levels_and_input_size(tmp_path):
    head = resolve_for_box_size("tph_yolo_s", 9, tmp_path, {"input_size": 320}).model.bbox_head
    actual = [head[f"loss_{part}"].loss_weight for part in ("bbox", "cls", "obj")]
    assert actual == pytest.approx([0.05 * 0.75, 0.5 / 80 * 0.75, 0.25 * 0.75])


def test_checkpoint_anchors_are_reused_with_its_weights(data, tmp_path):
    def read_anchors(run):
        config = read_checkpoint(run.checkpoint).parse_config()
        return config.model.bbox_head.prior_generator.base_sizes

    run = mmgdv.train("yolov5_s", data, tmp_path / "a", epochs=1)
    tiles = [tile._replace(boxes=[("tower", 1, 1, 9, 9)]) for tile in make_tiles(10)]
    other = write_voc(tmp_path / "other", tiles)
    assert read_anchors(mmgdv.train("yolov5_s", other, tmp_path / "b", epochs=0)) != read_anchors(
        run
    )
    tuned = mmgdv.train("yolov5_s", other, tmp_path / "c", epochs=0, weights=run.checkpoint)
    resumed = mmgdv.train("yolov5_s", other, tmp_path / "a", resume=True)
    assert read_anchors(tuned) == read_anchors(resumed) == read_anchors(run)

    def predict_to_json(name, **options):
        mmgdv.test(run.checkpoint, data, predictions=tmp_path / name, **options)
        return (tmp_path / name).read_text()

    assert predict_to_json("named.json", config="yolov5_s") == predict_to_json("own.json") != "[]\n"
    torch.save(read_checkpoint(run.checkpoint).weights, state_dict_file := tmp_path / "bare.pth")
    with pytest.raises(CheckpointError, match="which anchors"):
        mmgdv.test(state_dict_file, data, config="yolov5_s")


@pytest.mark.parametrize("name", ["yolov7_tiny", "cascade_rcnn_r101"])
def test_fine_tuning_with_more_classes_keeps_known_class_weights(data, tmp_path, capsys, name):
    options = {**SMALL_RCNN_OPTIONS} if "rcnn" in name else {}
    options.pop("model.train_cfg.rcnn.sampler.num", None)
    first = mmgdv.train(name, data, tmp_path / "a", epochs=0, weights="none", cfg_options=options)
    two_class_data = write_voc(tmp_path / "two", make_tiles(10, ("pole", "tower")))
    mmgdv.train(
        name,
        two_class_data,
        tmp_path / "b",
        epochs=0,
        weights=first.checkpoint,
        cfg_options=options,
    )
    assert "These classes keep their weights: tower." in capsys.readouterr().err


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU sums gradients in any order")
def test_detector_with_random_sampling_resumes_exactly(data, tmp_path):
    options = {
        **SMALL_RCNN_OPTIONS,
        "default_hooks.checkpoint.interval": 1,
        "train_cfg.late_from": 1.0,
    }
    options["model.neck.0.in_channels"] = options.pop("model.neck.in_channels")
    run = dict(epochs=2, weights="none", cfg_options=options)
    mmgdv.train("libra_rcnn_r101", data, tmp_path / "a", **run)
    mmgdv.train("libra_rcnn_r101", data, tmp_path / "b", resume=tmp_path / "a/epoch_1.pth", **run)
    uninterrupted, resumed = (
        read_checkpoint(tmp_path / name / "last.pth").weights for name in "ab"
    )
    torch.testing.assert_close(resumed, uninterrupted, atol=0, rtol=0)


@pytest.mark.parametrize(
    "base", ["mmgdv::baselines/yolox_s.py", "mmyolo::yolox/yolox_s_fast_8xb8-300e_coco.py"]
)
def test_yolox_keeps_its_l1_loss_after_resuming(data, tmp_path, base):
    hooks = "[*_base_.custom_hooks, dict(type='StepRecorderHook')]"
    lines = f"_base_ = {base!r}\ncustom_hooks = {hooks}"
    config, options = write_file(tmp_path / "x.py", lines), {"train_dataloader.batch_size": 8}
    mmgdv.train(config, data, tmp_path / "run", epochs=4, cfg_options=options)
    assert ["loss_bbox_aux" in step for step in RECORDED_STEPS] == [False, False, True, True]
    mmgdv.train(config, data, tmp_path / "run", epochs=5, resume=True, cfg_options=options)
    assert ["loss_bbox_aux" in step for step in RECORDED_STEPS] == [True]


def test_epd_config_has_the_paper_lr_schedule(data, tmp_path):
    options = {
        **SMALL_RCNN_OPTIONS,
        "custom_hooks": [dict(type="StepRecorderHook")],
        "train_dataloader.batch_size": 8,
        "train_dataloader.dataset.indices": 1,
        "train_cfg.val_interval": 20,
    }
    mmgdv.train("faster_rcnn_r101_epd", data, tmp_path, weights="none", cfg_options=options)
    peaks = [0.005] * 13 + [0.0005] * 5 + [0.00005] * 2
    expected = [peak * (1 / 3 + 2 / 3 * step / 500) for step, peak in enumerate(peaks)]
    assert [step["lr"] for step in RECORDED_STEPS] == pytest.approx(expected)


def test_epd_cascade_has_the_paper_iou_thresholds(tmp_path):
    stages = resolve_for_box_size("cascade_rcnn_r101_epd", 9, tmp_path).model.train_cfg.rcnn
    actual = [(stage.assigner.pos_iou_thr, stage.sampler.num) for stage in stages]
    assert actual == [(0.35, 1024), (0.45, 512), (0.55, 512)]
