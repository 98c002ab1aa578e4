"""The recommended model's crops, optimizer and training."""

import itertools
import math
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine.config import Config
from scene_support import MarkerDetector, draw_markers
from support import Tile, make_noise_image, make_tiles, write_tile_images, write_voc

import mmgdv
from mmgdv.checkpoint.format import read_checkpoint
from mmgdv.config.auto_scaling import resolve_crop_size
from mmgdv.config.loading import load_config
from mmgdv.datasets.dataset import LabelledImages
from mmgdv.datasets.labels import Sample
from mmgdv.datasets.transforms.crops import CropAroundObjects, collate_crops
from mmgdv.datasets.transforms.loading import LoadImage
from mmgdv.deploy.calibration.screener import ScreenerNetwork
from mmgdv.engine.hooks.hard_negative_hook import find_false_positives
from mmgdv.models import CenterAssigner
from mmgdv.models.layers.contrast import sort_bands
from mmgdv.optim.muon import Muon
from mmgdv.registry import MODELS

PLUS_CONFIG = "yolov9_gdv_plus_s"
BOXES = [(40, 50, 70, 70), (100, 20, 120, 56), (250, 170, 280, 194)]


@given(seed=st.integers(0, 999), input_px=st.sampled_from([160, 320, 640]), rotate=st.booleans())
def test_crop_boxes_align_with_their_objects(seed, input_px, rotate):
    np.random.seed(seed)
    instances = [dict(bbox=box, bbox_label=n, ignore_flag=0) for n, box in enumerate(BOXES)]
    transform = CropAroundObjects(
        (input_px, input_px), 128, at_objects=1, least_visible=0.05, quarter_turns=rotate
    )
    crop = transform(dict(img=draw_markers(BOXES, (300, 200)), instances=instances))
    markers = MarkerDetector.find_markers(None, crop["img"])[:, :4]
    assert crop["img"].shape == (128, 128, 3)
    assert len(crop["boxes"])
    for label, *box in crop["boxes"]:
        assert abs(markers - box).max(1).min() <= 1
        if min(box) > 0 and max(box) < 128:
            sides, original = (np.subtract(b[2:], b[:2]) for b in (box, BOXES[int(label)]))
            ratios = np.sort(sides) / np.sort(original) if rotate else sides / original
            assert (abs(np.log(ratios * 300 / input_px)) <= 0.25).all()


def test_mosaic_translates_the_boxes_of_each_crop():
    crops = [
        dict(img=np.full((32, 32, 3), index, np.uint8), boxes=np.array([[index, 1, 2, 11, 12]]))
        for index in range(8)
    ]
    batch = collate_crops(crops, mosaic_side=2)
    rows = batch["data_samples"]["bboxes_labels"].int().tolist()
    assert batch["inputs"].shape == (2, 3, 64, 64)
    assert rows[5] == [1, 5, 33, 2, 43, 12]
    for image, label, left, top, right, bottom in rows:
        assert (batch["inputs"][image, :, top:bottom, left:right] == label).all()
    assert collate_crops(crops[:6], mosaic_side=2)["inputs"].shape == (6, 3, 32, 32)


def test_backbone_and_screener_are_invariant_to_band_order():
    backbone = MODELS.build(load_config(PLUS_CONFIG).model.backbone).eval()
    screener = ScreenerNetwork(1).eval()
    images = torch.rand(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    assert torch.equal(sort_bands(images), images.sort(1, descending=True).values)
    for order in itertools.permutations(range(3)):
        assert torch.equal(backbone(images[:, order])[0], backbone(images)[0])
        assert torch.equal(screener(images[:, order]), screener(images))


def test_false_positives_exclude_detections_near_ground_truth():
    boxes = torch.tensor([[0.0, 0, 20, 20], [90, 0, 110, 20], [12, 0, 32, 20], [50, 50, 60, 70]])
    scores, gt_boxes = torch.tensor([0.9, 0.25, 0.8, 0.5]), torch.tensor([[0.0, 0, 20, 20]])
    assert find_false_positives(boxes, scores, gt_boxes).tolist() == [
        [55, 60, 0.5],
        [100, 10, 0.25],
    ]
    assert len(find_false_positives(boxes, scores, torch.tensor([]))) == 4


def test_hard_negatives_are_sampled_by_squared_score():
    samples = [Sample(Path(), Path(), [], size=(8, 8)) for _ in range(1000)]
    dataset = LabelledImages(samples=samples, metainfo=dict(classes=("pole",)))
    dataset.set_stage(0, False)
    table = dataset.enable_hard_negatives().table
    table[:100, 0] = torch.tensor([3, 4, 1.0])
    table[100:200, 1] = torch.tensor([5, 6, 0.5])
    counts = Counter(tuple(dataset[index]["focus_xy"] or ()) for index in range(1000))
    assert (counts[3, 4], counts[5, 6]) == (pytest.approx(100, abs=25), pytest.approx(25, abs=13))


@pytest.mark.parametrize(("object_px", "expected"), [(20, 128), (104, 160), (400, 512)])
def test_crop_size_covers_the_largest_objects(object_px, expected):
    config = Config(dict(input_size=512, train_dataloader=dict(crop_px="auto")))
    resolve_crop_size(config, object_px)
    assert config.train_dataloader.crop_px == expected


def test_image_cache_respects_its_size_limit(tmp_path):
    write_tile_images(
        tmp_path, [Tile(f"{n}.bmp", make_noise_image(n, 500, 500), []) for n in range(2)]
    )
    load, paths = LoadImage(cache_mb=1), [dict(img_path=str(tmp_path / f"{n}.bmp")) for n in (0, 1)]
    first, second = ([load(dict(path))["img"] for path in paths] for _ in range(2))
    assert [a is b for a, b in zip(first, second, strict=True)] == [True, False]


def test_muon_orthogonalizes_kernel_updates_and_uses_adamw_for_biases():
    torch.manual_seed(0)
    kernel, bias = torch.zeros(16, 32, 3, 3), torch.zeros(16)
    left, _, right = torch.linalg.svd(torch.randn(16, 288), full_matrices=False)
    kernel.grad = (left * torch.linspace(1, 0.1, 16) @ right).view_as(kernel)
    bias.grad = torch.full_like(bias, 5)
    Muon([kernel, bias], lr=0.01, weight_decay=0).step()
    projection = -left.T @ kernel.flatten(1) @ right.T / (0.01 * 0.2 * 288**0.5)
    assert 0.65 < projection.diag().min() < projection.diag().max() < 1.25
    assert (projection - projection.diag().diag()).abs().max() < 0.05
    torch.testing.assert_close(bias, torch.full_like(bias, -0.01))


def test_model_converges_resumes_exactly_and_fine_tunes_on_new_classes(towers, tmp_path):
    options = {
        "calibration": False,
        "default_hooks.checkpoint.interval": 28,
        "train_cfg.val_interval": 15,
    }
    run = mmgdv.train(PLUS_CONFIG, towers, tmp_path / "a", epochs=30, cfg_options=options)
    assert mmgdv.test(run.checkpoint).AP50 > 0.6
    mmgdv.train(
        PLUS_CONFIG, towers, tmp_path / "b", resume=tmp_path / "a/epoch_28.pth", cfg_options=options
    )
    expected, resumed = (read_checkpoint(tmp_path / name / "last.pth").weights for name in "ab")
    torch.testing.assert_close(resumed, expected, atol=0, rtol=0)

    data = write_voc(tmp_path / "two", make_tiles(10, ("pole", "tower")))
    tuned = mmgdv.train(
        PLUS_CONFIG, data, tmp_path / "c", epochs=1, weights=run.checkpoint, cfg_options=options
    )
    assert mmgdv.info(tuned.checkpoint).num_classes == 2


def test_center_targets_are_gaussian_on_one_level():
    priors = torch.tensor([[4.0, 4, 8], [12, 4, 8], [20, 4, 8], [8, 8, 16], [200, 200, 16]])
    ground_truth = torch.tensor([[0.0, 0, -6, -6, 14, 14], [0, 0, 150, 150, 250, 250]])
    logits, boxes = torch.zeros(1, 5, 1), torch.tensor([-6.0, -6, 14, 4]).expand(1, 5, 4)
    cell, box, target = CenterAssigner()(logits, boxes, priors, ground_truth)
    assert (cell.tolist(), box.tolist()) == ([0, 1, 4], [0, 0, 1])
    assert target.tolist() == pytest.approx([1, math.exp(-2), 1])  # 8 px is two sigmas
    aligned = CenterAssigner(beta=1)(logits, boxes, priors, ground_truth).target
    assert aligned.tolist() == pytest.approx([1, math.exp(-2), 0])  # IoU 0.5, 0.5 and 0
    assert CenterAssigner(topk=1)(logits, boxes, priors, ground_truth).cell.tolist() == [0, 4]


def test_documented_model_keys_can_be_overridden(towers, tmp_path):
    options = {
        "model.backbone": dict(widths=(12, 20, 24, 32, 36), depths=(1, 0, 1, 0)),
        "model.neck": dict(
            in_channels=(24, 32, 36), out_channels=24, attention=dict(type="mmgdv.GPA")
        ),
        "model.bbox_head.head_module": dict(in_channels=(24, 24), class_channels=12),
        "model.train_cfg.assigner": dict(topk=13, alpha=1.0, beta=4.0),
        "train_dataloader.dataset.pipeline.1.crop_px": 64,
        "train_dataloader.dataset.pipeline.2.hazy": 0,
    }
    run = mmgdv.train(PLUS_CONFIG, towers, tmp_path, epochs=1, cfg_options=options)
    assert read_checkpoint(run.checkpoint).weights["backbone.stem.conv.weight"].shape[0] == 12
