"""Training on reviewed tiles, and fine-tuning without losing what the model knows."""

from contextlib import nullcontext
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scene_support import MarkerDetector, draw_markers
from support import TINY_CONFIG, Tile, load_validated_labels, make_tiles, write_coco, write_voc

import mmgdv
from mmgdv.checkpoint.format import read_checkpoint
from mmgdv.checkpoint.load_model import load_weights
from mmgdv.cli.tables.models import print_training
from mmgdv.datasets.labels import Box, LabelSet, Sample
from mmgdv.datasets.transforms.crops import CropAroundObjects
from mmgdv.datasets.transforms.label_masks import LabelState
from mmgdv.datasets.transforms.loading import LoadImage
from mmgdv.engine.hooks import SoftTargetHook
from mmgdv.evaluation.boxes import Detection
from mmgdv.evaluation.metrics import evaluate_samples
from mmgdv.evaluation.scene_threshold import select_scene_threshold
from mmgdv.registry import MODELS

MODEL = "towers_v1"
OPTIONS = {"train_dataloader.num_workers": 0, "val_dataloader.num_workers": 0}


@given(seed=st.integers(0, 999))
def test_crops_lie_on_hard_negatives_and_masks_follow_the_boxes(seed):
    """The red marker is a hard negative, and the white one is ignored."""
    np.random.seed(seed)
    negative, ignored = (400, 300, 424, 316), (440, 300, 456, 324)
    image = draw_markers([negative], (512, 512))
    image[300:324, 440:456] = 250
    instances = [dict(bbox=ignored, bbox_label=0, ignore_flag=1)]
    transform = CropAroundObjects((512, 512), 128, at_objects=1, quarter_turns=True)
    crop = transform(
        dict(img=image, instances=instances, hard_negatives=[negative], is_partial=True)
    )
    markers, mask = MarkerDetector.find_markers(None, crop["img"]).astype(int), crop["label_mask"]
    assert 0 in markers[:, 5]
    assert not len(crop["boxes"])
    for left, top, right, bottom, _, is_white in markers:
        expected = LabelState.IGNORED if is_white else LabelState.LABELLED
        assert (mask[top:bottom, left:right] == expected).all()
    assert (mask == LabelState.UNLABELLED).mean() > 0.8


def test_only_labelled_cells_and_classes_have_a_gradient_at_the_initial_weights(yolo_scope):
    """Each image has one state, and the last also has an object of the first class."""
    checkpoint = read_checkpoint(MODEL)
    model = MODELS.build(checkpoint.parse_config().model).eval()
    load_weights(model, checkpoint)
    states = [*LabelState, LabelState.IGNORED]
    samples = dict(
        bboxes_labels=torch.tensor([[4.0, 0, 16, 16, 40, 40]]),
        masks=torch.tensor(states, dtype=torch.uint8)[:, None, None].expand(-1, 64, 64),
    )
    images = torch.randint(256, (5, 3, 64, 64), generator=torch.Generator().manual_seed(0))
    batch, hook = dict(inputs=images, data_samples=samples), SoftTargetHook(MODEL, ["TT"])
    runner = SimpleNamespace(
        model=model,
        cfg=SimpleNamespace(classes=["DT", "TT"]),
        optim_wrapper=SimpleNamespace(optim_context=nullcontext),
    )
    hook.before_train(runner)
    hook.before_train_iter(runner, 0, batch)
    outputs = []
    model.bbox_head.head_module.register_forward_hook(lambda *args: outputs.append(args[2][0][0]))
    losses = model(**model.data_preprocessor(batch, True), mode="loss")
    (gradient,) = torch.autograd.grad(losses["loss_cls"], outputs)
    relative = (gradient / outputs[0].sigmoid()).abs().amax((2, 3))  # by image and class
    assert (relative > 0.01).tolist() == [
        [True, False],  # background, where the absent class is not suppressed
        [False, False],  # unlabelled
        [True, False],  # a hard negative
        [False, False],  # ignored
        [True, False],
    ]
    assert not gradient[3].any()
    retention = model.bbox_head.retention
    assert losses["loss_retention"] < 1e-4
    # Five images, in which the absent class has changed by 2 and the other one by 7
    changed_logits = retention.logits + torch.tensor([7, 2])
    assert retention.compute_loss(changed_logits) == pytest.approx(5 * 2**2 * retention.weight)


def test_undecided_detections_affect_neither_scores_nor_the_threshold():
    def detect_at(x, score):
        return Detection((x, 0, x + 10, 10), 0, score)

    boxes = [Box("DT", (0, 0, 10, 10)), Box("DT", (40, 0, 50, 10), crowd=True)]
    sample = Sample(Path(), Path(), boxes, hard_negatives=[(20, 0, 30, 10)], is_partial=True)
    labels = LabelSet(Path(), classes=["DT"], samples=[sample])

    def evaluate(*detections):
        evaluation = evaluate_samples(labels, [detections], 0.1)
        threshold = select_scene_threshold(labels.samples, evaluation, current=0.123)
        return evaluation.scores.AP_point, evaluation.scores.precision, threshold

    decided = detect_at(0, 0.6), detect_at(20, 0.3)
    ap, precision, threshold = evaluate(*decided)
    assert (ap, precision) == (1, 0.5)
    assert 0.3 < threshold < 0.6
    assert evaluate(*decided, detect_at(40, 0.9), detect_at(60, 0.9)) == (ap, precision, threshold)
    assert evaluate(decided[0], detect_at(20, 0.9))[0] == 0.5
    assert evaluate(decided[0], detect_at(20, 0.02))[2] == 0.25
    sample.hard_negatives = []
    assert evaluate(*decided) == (1, 1, 0.123)


def test_ignored_boxes_are_erased_for_other_losses(tmp_path):
    write_coco(tmp_path, [Tile("a.png", np.zeros((8, 8, 3), np.uint8), [])])
    instances = [dict(bbox=[2, 2, 4, 4], ignore_flag=0), dict(bbox=[0, 0, 3, 8], ignore_flag=1)]
    info = dict(img_path=str(tmp_path / "images/a.png"), instances=instances, is_partial=True)
    expected = np.zeros((8, 8), bool)
    expected[:, :3], expected[2:4, 2:4] = True, False
    assert ((LoadImage(erase_ignored=True)(info)["img"][..., 0] == 114) == expected).all()


def test_absent_class_is_kept_and_reviewed_tiles_are_not_mined(tmp_path):
    """Every other tile is reviewed. The run is resumed, which must not change its plan."""
    labels = load_validated_labels(write_voc(tmp_path / "data", make_tiles(10, ("tt",))))
    for sample in labels.samples[::2]:
        sample.is_partial = True
    mining = {"default_hooks.hard_negatives": dict(milestones=(0.1,), min_epochs=1)}
    mining["model.test_cfg.score_thr"] = 1e-9  # Noise has no other false positives.
    arguments = dict(gsd=0.15, cfg_options=OPTIONS | mining, resume=True)
    mmgdv.train(MODEL, deepcopy(labels), tmp_path / "run", epochs=0, **arguments)
    run = mmgdv.train(MODEL, labels, tmp_path / "run", epochs=2, **arguments)
    initial, last = read_checkpoint(MODEL), read_checkpoint(tmp_path / "run/last.pth")
    assert last.classes == ["DT", "tt"]
    assert last.metadata.object_size == initial.metadata.object_size
    assert last.parse_config().default_hooks.soft_targets.absent_classes == ["DT"]
    assert run.fine_tuning.initial.threshold == initial.metadata.scene_threshold
    assert (run.fine_tuning.recalibrated.epochs, run.fine_tuning.fine_tuned.epochs) == (0, 2)
    is_partial = {sample.key: sample.is_partial for sample in labels.samples}
    is_mined = last.resume_state["loop"]["hard_negatives"].flatten(1).any(1).tolist()
    assert any(is_mined)
    assert not any(
        mined and is_partial[key]
        for mined, key in zip(is_mined, last.metadata.splits["train"], strict=True)
    )


def test_initial_weights_are_kept_if_they_were_better(towers, trained, tmp_path, capsys):
    labels = load_validated_labels(towers)
    for sample in labels.samples:
        sample.is_partial, sample.hard_negatives = True, [(0, 0, 64, 64)]
    options = {"optim_wrapper.optimizer.lr": 1.0}
    run = mmgdv.train(
        TINY_CONFIG, labels, tmp_path, epochs=1, weights=trained.checkpoint, cfg_options=options
    )
    report, initial = run.fine_tuning, read_checkpoint(trained.checkpoint)
    assert report.kept_initial_weights
    assert report.initial.AP_point == pytest.approx(trained.val.AP_point, abs=0.01)
    assert report.fine_tuned.AP_point < report.initial.AP_point == run.val.AP_point
    best = read_checkpoint(run.checkpoint)
    assert all(torch.equal(best.weights[key], tensor) for key, tensor in initial.weights.items())
    assert best.metadata.scene_threshold == report.recalibrated.threshold
    assert best.parse_config().train_dataloader.dataset.pipeline[0].erase_ignored
    print_training(run)
    assert "The initial weights were better" in capsys.readouterr().out
