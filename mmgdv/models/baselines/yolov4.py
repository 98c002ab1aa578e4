"""YOLOv4 (Bochkovskiy, Wang and Liao, 2020), as its default Darknet config defines it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmdet.models.dense_heads import YOLOV3Head
from mmdet.models.layers.csp_layer import DarknetBottleneck
from mmdet.models.necks.yolo_neck import DetectionBlock
from mmdet.models.task_modules import YOLOBBoxCoder
from mmdet.structures.bbox import bbox_overlaps
from mmengine.model import BaseModule
from mmengine.structures import InstanceData
from mmyolo.models.losses import bbox_overlaps as aligned_overlaps
from torch import Tensor, nn
from torch.nn import functional as F

from mmgdv.models.layers.concat import concat_channels
from mmgdv.models.layers.pool import concat_max_pools
from mmgdv.registry import MODELS, TASK_UTILS

MODELS.register_module(module=nn.Mish)
_MISH = dict(norm_cfg=dict(type="BN"), act_cfg=dict(type="mmgdv.Mish"))
_LEAKY = dict(norm_cfg=dict(type="BN"), act_cfg=dict(type="LeakyReLU", negative_slope=0.1))
_mish, _leaky = partial(ConvModule, **_MISH), partial(ConvModule, **_LEAKY)


class _Stage(nn.Module):
    def __init__(self, channels: int, width: int, depth: int) -> None:
        super().__init__()
        self.down = _mish(channels // 2, channels, 3, 2, 1)
        expansion = channels / 2 / width
        units = (DarknetBottleneck(width, width, expansion, **_MISH) for _ in range(depth))
        self.main = nn.Sequential(_mish(channels, width, 1), *units, _mish(width, width, 1))
        self.bypass, self.fuse = _mish(channels, width, 1), _mish(2 * width, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.down(x)
        return self.fuse(concat_channels(self.main(x), self.bypass(x)))


@MODELS.register_module()
class YOLOv4Backbone(BaseModule):
    """CSPDarknet-53, with outputs at strides 8, 16 and 32."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(_mish(3, 32, 3, 1, 1), _Stage(64, 64, 1), _Stage(128, 64, 2))
        self.c3, self.c4, self.c5 = _Stage(256, 128, 8), _Stage(512, 256, 8), _Stage(1024, 512, 4)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        c3 = self.c3(self.stem(x))
        c4 = self.c4(c3)
        return c3, c4, self.c5(c4)


def _build_three_convs(in_channels: int, width: int) -> nn.Module:
    layers = (
        _leaky(in_channels, width, 1),
        _leaky(width, 2 * width, 3, 1, 1),
        _leaky(2 * width, width, 1),
    )
    return nn.Sequential(*layers)


class _TopDownFusion(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.fine, self.coarse = _leaky(2 * width, width, 1), _leaky(2 * width, width, 1)
        self.fuse = DetectionBlock(2 * width, width, **_LEAKY)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        coarse = F.interpolate(self.coarse(coarse), scale_factor=2.0)
        return self.fuse(concat_channels(self.fine(fine), coarse))


@MODELS.register_module()
class YOLOv4Neck(BaseModule):
    """SPP and PAN. The outputs are ordered coarsest first, as YOLOv3's head expects."""

    def __init__(self) -> None:
        super().__init__()
        self.before_spp = _build_three_convs(1024, 512)
        self.after_spp = _build_three_convs(2048, 512)
        self.t4, self.p3 = _TopDownFusion(256), _TopDownFusion(128)
        self.down4, self.p4 = _leaky(128, 256, 3, 2, 1), DetectionBlock(512, 256, **_LEAKY)
        self.down5, self.p5 = _leaky(256, 512, 3, 2, 1), DetectionBlock(1024, 512, **_LEAKY)

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
        c3, c4, c5 = features
        s5 = self.after_spp(concat_max_pools(self.before_spp(c5)))
        t4 = self.t4(c4, s5)
        p3 = self.p3(c3, t4)
        p4 = self.p4(concat_channels(self.down4(p3), t4))
        return self.p5(concat_channels(self.down5(p4), s5)), p4, p3


@TASK_UTILS.register_module()
class YOLOv4Coder(YOLOBBoxCoder):
    """Scale the center offsets so that a center can reach the edge of its cell.

    The factors are 1.2, 1.1 and 1.05 at strides 8, 16 and 32.
    """

    def decode(self, bboxes: Tensor, pred_bboxes: Tensor, stride: Tensor) -> Tensor:
        center, log_size = pred_bboxes.chunk(2, -1)  # The caller has applied a sigmoid to `center`.
        scaled = (center - 0.5) * (1 + 1.6 / stride) + 0.5
        return super().decode(bboxes, torch.cat([scaled, log_size.clamp(max=10)], -1), stride)


@MODELS.register_module()
class YOLOv4Head(YOLOV3Head):
    """YOLOv3's layers and predictions, with YOLOv4's label assignment and CIoU loss.

    Args:
        match_iou: In a box's cell, the anchor with the highest shape IoU is positive, and so is any
            anchor whose shape IoU exceeds this value.
        ignore_iou: A prediction whose IoU with any box exceeds this value is not a negative.
        box_weight: The weight of the CIoU loss. Darknet's 0.07 is not comparable, because it scales
            manually derived gradients.
    """

    def __init__(
        self,
        match_iou: float = 0.213,
        ignore_iou: float = 0.7,
        box_weight: float = 5.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.match_iou, self.ignore_iou, self.box_weight = match_iou, ignore_iou, box_weight

    def loss_by_feat(
        self, features: Sequence[Tensor], gt_instances: Sequence[InstanceData], *unused: object
    ) -> dict[str, Tensor]:
        sizes = [x.shape[2:] for x in features]
        anchors = self.prior_generator.grid_priors(sizes, device=features[0].device)
        strides = [
            torch.full_like(a[:, :1], s) for a, s in zip(anchors, self.featmap_strides, strict=True)
        ]
        flat = torch.cat(
            [x.movedim(1, -1).reshape(len(x), -1, self.num_attrib) for x in features], 1
        )
        center, log_size, objectness, logits = flat.split([2, 2, 1, self.num_classes], -1)
        offsets = torch.cat([center.sigmoid(), log_size], -1)
        boxes = self.bbox_coder.decode(torch.cat(anchors), offsets, torch.cat(strides))

        losses = []
        for image, gt in enumerate(gt_instances):
            gt_index, prior_index = self.assign_positives(gt.bboxes, sizes)
            is_object = torch.zeros_like(objectness[image]).index_fill_(0, prior_index, 1)
            is_ignored = bbox_overlaps(boxes[image].detach(), gt.bboxes) > self.ignore_iou
            loss_mask = is_object.maximum(~is_ignored.any(1, keepdim=True))
            labels = F.one_hot(gt.labels[gt_index], self.num_classes).float()
            ciou = aligned_overlaps(boxes[image, prior_index], gt.bboxes[gt_index], "ciou", "xyxy")
            losses.append(
                dict(
                    loss_cls=self.loss_cls(logits[image, prior_index], labels),
                    loss_conf=self.loss_conf(objectness[image], is_object, loss_mask),
                    loss_bbox=self.box_weight * (1 - ciou).sum(),
                )
            )
        return {name: torch.stack([loss[name] for loss in losses]).sum() for name in losses[0]}

    def assign_positives(
        self, boxes: Tensor, sizes: Sequence[Sequence[int]]
    ) -> tuple[Tensor, Tensor]:
        """Return each positive's row in ``boxes`` and its index in the flattened predictions."""
        shapes = boxes.new_tensor(self.prior_generator.base_sizes).flatten(0, 1)
        sides, centers = boxes[:, None, 2:] - boxes[:, None, :2], (boxes[:, :2] + boxes[:, 2:]) / 2
        intersection = sides.minimum(shapes).prod(2)
        iou = intersection / (sides.prod(2) + shapes.prod(1) - intersection)
        gt_index, anchor = ((iou > self.match_iou) | (iou == iou.amax(1, keepdim=True))).nonzero().T
        level, per_cell = anchor // self.num_base_priors, self.num_base_priors
        grid = gt_index.new_tensor([(width, height) for height, width in sizes])
        first_cell = (grid.prod(1).cumsum(0) - grid.prod(1))[level]
        cell = centers[gt_index] / boxes.new_tensor(self.featmap_strides)[level, None]
        x, y = cell.long().clamp(min=0).minimum(grid[level] - 1).T
        return gt_index, (first_cell + y * grid[level, 0] + x) * per_cell + anchor % per_cell
