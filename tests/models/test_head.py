import pytest
import torch
from mmdet.structures import DetDataSample
from mmengine.registry import MODELS
from mmengine.structures import InstanceData
from support import TINY_CONFIG

from mmgdv.config.loading import load_config
from mmgdv.errors import ConfigError
from mmgdv.models import TaskAlignedAssigner

GROUND_TRUTH = torch.tensor(
    [[0, 0, 6, 9, 50, 44], [0, 1, 60, 50, 120, 110], [2, 1, 20, 30, 90, 100.0]]
)


def make_feature_maps():
    return [torch.randn(3, c, 128 // s, 128 // s) for c, s in ((32, 8), (48, 16), (64, 32))]


@pytest.fixture
def head(yolo_scope):
    torch.manual_seed(0)
    options = {
        "model.bbox_head.loss_bbox": dict(
            load_config("yolov9_s").model.bbox_head.loss_bbox, _delete_=True
        )
    }
    return MODELS.build(load_config(TINY_CONFIG, options).model).bbox_head


def test_assigner_matches_manually_computed_targets():
    centers = torch.tensor([[4.0, 4], [12, 4], [20, 4], [28, 4]])
    ground_truth = torch.tensor([[0, 0, 0, 0, 16, 8], [0, 0, 8, 0, 24, 8.0]])
    # The first three cells predict their box exactly; the second cell lies in both boxes.
    boxes = ground_truth[[0, 1, 1, 1], 2:][None]
    logits = torch.tensor([0.25, 0.64, 0.16, 0.9]).logit().view(1, 4, 1)
    cell, gt_index, target = TaskAlignedAssigner()(logits, boxes, centers, ground_truth)
    assert (cell.tolist(), gt_index.tolist()) == ([0, 1, 2], [0, 1, 1])
    assert target.tolist() == pytest.approx([1, 1, 0.4 / 0.8], abs=1e-5)
    assert TaskAlignedAssigner(topk=1)(logits, boxes, centers, ground_truth).cell.tolist() == [0, 1]


def test_losses_match_mmyolo_yolov8_head(head):
    """That head defines the same losses, and has an independent assigner."""
    config = load_config("yolov8_s_gpa_vmpdiou").model
    config.bbox_head.head_module.num_classes = config.train_cfg.assigner.num_classes = 2
    ciou = dict(load_config("yolov9_s").model.bbox_head.loss_bbox, reduction="sum")
    oracle = MODELS.build(dict(config.bbox_head, loss_bbox=ciou, train_cfg=config.train_cfg))

    def compute_oracle_losses(head_module, features):
        logits, bins = head_module(features)
        bins = [x.flatten(2).mT.unflatten(2, (4, 16)) for x in bins]
        distances = [
            (x.softmax(3) @ torch.arange(16.0)).mT.unflatten(2, y.shape[2:])
            for x, y in zip(bins, logits, strict=True)
        ]
        return oracle.loss_by_feat(logits, distances, bins, GROUND_TRUTH, [{}] * 3)

    main, auxiliary = make_feature_maps(), make_feature_maps()
    main_losses, auxiliary_losses = (
        compute_oracle_losses(head.head_module, main),
        compute_oracle_losses(head.auxiliary, auxiliary),
    )
    losses = head.loss([*main, *auxiliary], dict(bboxes_labels=GROUND_TRUTH))
    assert min(losses.values()) > 0.1
    for name, value in losses.items():
        assert value.item() == pytest.approx(
            (main_losses[name] + 0.25 * auxiliary_losses[name]).item(), rel=1e-4
        )


def test_mmdet_and_mmyolo_batches_give_equal_losses(head):
    rows = (GROUND_TRUTH[GROUND_TRUTH[:, 0] == image] for image in range(3))
    gt_instances = (InstanceData(labels=row[:, 1].long(), bboxes=row[:, 2:]) for row in rows)
    samples = [DetDataSample(gt_instances=ground_truth) for ground_truth in gt_instances]
    features = make_feature_maps() * 2
    assert head.loss(features, samples) == head.loss(features, dict(bboxes_labels=GROUND_TRUTH))


def test_auxiliary_head_without_auxiliary_neck_is_rejected(head):
    with pytest.raises(ConfigError, match="Set both, or neither"):
        head.loss(make_feature_maps(), dict(bboxes_labels=GROUND_TRUTH))


def test_pgi_branch_trains_the_backbone_and_is_absent_in_eval_mode(yolo_scope):
    model, x = MODELS.build(load_config(TINY_CONFIG).model), torch.rand(2, 3, 64, 64)
    sum(level.square().sum() for level in model.extract_feat(x)[3:]).backward()
    assert all(parameter.grad is not None for parameter in model.backbone.parameters())
    assert all(parameter.grad is None for parameter in model.neck.top_down.parameters())
    assert len(model.eval().extract_feat(x)) == 3


def test_class_biases_start_at_the_official_prior(head):
    last_layers = [branch[-1] for branch in head.head_module.class_towers]
    priors = [layer.bias.exp().mean().item() for layer in last_layers]
    assert priors == pytest.approx([2.5 / 6400, 2.5 / 1600, 2.5 / 400])
