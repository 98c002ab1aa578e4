"""The baseline heads that mmgdv implements, checked against manually computed values."""

import math

import pytest
import torch
from mmdet.structures import DetDataSample
from mmengine.registry import MODELS, DefaultScope
from mmengine.structures import InstanceData

from mmgdv.config.classes import set_class_count
from mmgdv.config.dataloaders import set_input_size
from mmgdv.config.loading import load_config

ANCHORS = [
    [(142, 110), (192, 243), (459, 401)],
    [(36, 75), (76, 55), (72, 146)],
    [(12, 16), (19, 36), (40, 28)],
]


def build_head(name, options=None):
    config = load_config(name, options)
    set_class_count(config.model, 2)
    set_input_size(config, 64)
    model = config.model
    with DefaultScope.overwrite_default_scope(model.get("_scope_", "mmyolo")):
        settings = dict(train_cfg=model.get("train_cfg"), test_cfg=model.test_cfg)
        return MODELS.build({**model.bbox_head, **settings})


@pytest.fixture(scope="module")
def yolov4():
    return build_head("yolov4", {"model.bbox_head.anchor_generator.base_sizes": ANCHORS})


def test_yolov4_assigns_the_best_anchor_and_those_above_match_iou(yolov4):
    # 12x16 overlaps the three finest anchors by 1, 0.28 and 0.17. 2x2 is below 0.213 for all.
    boxes = torch.tensor([[14.0, 2, 26, 18], [94, 62, 96, 64]])
    gt_index, prior_index = yolov4.assign_positives(boxes, [(2, 3), (4, 6), (8, 12)])
    first, last = 3 * (6 + 24 + 1 * 12 + 2), 3 * (6 + 24 + 7 * 12 + 11)
    assert (gt_index.tolist(), prior_index.tolist()) == ([0, 0, 1], [first, first + 1, last])


@pytest.mark.parametrize(("stride", "scale"), [(8, 1.2), (16, 1.1), (32, 1.05)])
def test_yolov4_scales_center_offsets(yolov4, stride, scale):
    anchor = torch.tensor([[-5.0, -5, 5, 5]]) + stride / 2
    offsets = torch.tensor([[1, 0, math.log(2), 0]])
    x, y = stride * (scale - (scale - 1) / 2), -stride * (scale - 1) / 2
    box = yolov4.bbox_coder.decode(anchor, offsets, torch.tensor([[stride]]))
    assert box[0].tolist() == pytest.approx([x - 10, y - 5, x + 10, y + 5], abs=1e-5)


def test_yolov4_ignores_a_negative_above_ignore_iou(yolov4):
    features = [torch.zeros(1, 21, side, side, requires_grad=True) for side in (2, 4, 8)]
    # Centered in cell (2, 2) of the finest level. Its 40x28 anchor in cell (1, 2) overlaps by 0.8.
    ground_truth = InstanceData(
        bboxes=torch.tensor([[-3.5, 6, 36.5, 34]]), labels=torch.tensor([1])
    )
    yolov4.loss_by_feat(features, [ground_truth])["loss_conf"].backward()
    assert features[2].grad[0, 2 * 7 + 4, 2, :4].tolist() == [0.5, 0, -0.5, 0.5]


def test_yolov10_detaches_its_one_to_one_head_and_predicts_without_nms():
    head = build_head("yolov10_s")
    torch.testing.assert_close(head.auxiliary.state_dict(), head.head_module.state_dict())
    features = [
        torch.randn(2, c, 512 // c * 2, 512 // c * 2, requires_grad=True) for c in (128, 256, 512)
    ]
    ground_truth = dict(bboxes_labels=torch.tensor([[0, 1, 4, 4, 60, 60.0]]))
    head.auxiliary_weight = 0
    sum(head.loss(features, ground_truth).values()).backward()
    assert not any(x.grad.any() for x in features)
    assert sum(int(branch[2].bias.grad[1] < 0) for branch in head.head_module.class_towers) <= 1

    head.test_cfg.update(score_thr=0, max_per_img=160)
    sample = DetDataSample(metainfo=dict(ori_shape=(64, 64), scale_factor=(1, 1)))
    predictions = head.eval().predict([x[:1].detach() for x in features], [sample])[0]
    all_scores = torch.cat([x.flatten() for x in head([x[:1] for x in features])[0]]).sigmoid()
    torch.testing.assert_close(predictions.scores, all_scores.topk(160).values)


@pytest.mark.parametrize("level", range(3))
def test_lskf_like_computes_mpdiou_in_pixels_on_each_level(level):
    sizes = [[(16, 16) if n == level else (900, 900)] + [(900, 900)] * 2 for n in range(3)]
    options = {f"model.bbox_head.loss_{part}.loss_weight": 1 for part in ("bbox", "cls", "obj")}
    head = build_head(
        "lskf_like_s", {**options, "model.bbox_head.prior_generator.base_sizes": sizes}
    )
    outputs = [[torch.zeros(1, 3 * c, side, side) for side in (8, 4, 2)] for c in (2, 4, 1)]
    center = 4 * 2**level  # The first cell predicts its 16 px anchor here.
    ground_truth = torch.tensor([[0, 0, center - 4, center - 4, center + 4, center + 4.0]])
    loss = head.loss_by_feat(*outputs, ground_truth, [dict(batch_input_shape=(64, 64))])[
        "loss_bbox"
    ]
    assert loss.item() == pytest.approx(1 - 64 / 256 + 4 * 4**2 / (2 * 64**2))
