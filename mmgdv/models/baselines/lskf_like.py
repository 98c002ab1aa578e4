"""LSKF-like: this project's own stand-in for LSKF-YOLO, and not a reproduction of it.

LSKF-YOLO is not published. Its abstract lists a large selective kernel with attentional feature
fusion, a neck that aligns several scales, and MPDIoU. This module adds them to YOLOv5-S.
"""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy, bbox_overlaps
from mmyolo.models.dense_heads import YOLOv5Head
from mmyolo.models.necks import YOLOv5PAFPN
from torch import Tensor, nn
from torch.nn import functional as F

from mmgdv.models.layers.concat import concat_channels
from mmgdv.models.layers.conv import batch_norm
from mmgdv.registry import MODELS


class _SelectiveKernel(nn.Module):
    """LSK (Li et al., 2023): each position weights a small and a large receptive field."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.near = nn.Conv2d(width, width, 5, padding=2, groups=width)
        self.far = nn.Conv2d(width, width, 7, padding=9, dilation=3, groups=width)
        self.reduce_near, self.reduce_far = (nn.Conv2d(width, width // 2, 1) for _ in range(2))
        self.select, self.expand = nn.Conv2d(2, 2, 7, padding=3), nn.Conv2d(width // 2, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        context = self.near(x)
        near, far = self.reduce_near(context), self.reduce_far(self.far(context))
        combined = concat_channels(near, far)
        weights = self.select(torch.stack([combined.mean(1), combined.amax(1)], 1)).sigmoid()
        return x * self.expand(near * weights[:, :1] + far * weights[:, 1:])


@MODELS.register_module()
class LSKFLikeBlock(nn.Module):
    """Attentional feature fusion (Dai et al., 2021) of the input and its LSK output."""

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        hidden = in_channels // 4
        self.kernel = _SelectiveKernel(in_channels)
        self.local, self.pooled = (
            nn.Sequential(
                *(nn.Conv2d(in_channels, hidden, 1), batch_norm(hidden), nn.ReLU()),
                *(nn.Conv2d(hidden, in_channels, 1), batch_norm(in_channels)),
            )
            for _ in range(2)
        )

    def forward(self, x: Tensor) -> Tensor:
        y = self.kernel(x)
        combined = x + y
        weight = (self.local(combined) + self.pooled(combined.mean((2, 3), keepdim=True))).sigmoid()
        return 2 * (weight * x + (1 - weight) * y)


@MODELS.register_module()
class LSKFLikeNeck(YOLOv5PAFPN):
    """YOLOv5's neck with a stride-4 input. Each top-down fusion adds the finer level, pooled."""

    def build_top_down_layer(self, idx: int) -> nn.Module:
        layer = super().build_top_down_layer(idx)
        csp = layer if idx == 1 else layer[0]
        for conv_module in (csp.main_conv, csp.short_conv):
            in_channels = conv_module.conv.in_channels * 5 // 4
            conv_module.conv = nn.Conv2d(in_channels, conv_module.conv.out_channels, 1, bias=False)
        return layer

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
        c2, c3, c4, c5 = features
        widened = concat_channels(c3, F.avg_pool2d(c2, 2)), concat_channels(c4, F.avg_pool2d(c3, 2))
        return super().forward([*widened, c5])


@MODELS.register_module()
class LSKFLikeHead(YOLOv5Head):
    """YOLOv5's head with a loss on xyxy boxes in pixels, such as MPDIoU."""

    def loss_by_feat(
        self, cls_scores: Any, boxes: Any, objectnesses: Any, ground_truth: Any, *args: Any
    ) -> dict[str, Tensor]:
        # MMYOLO passes the loss its boxes in strides without the stride, so run each level alone.
        losses = []
        for level, stride in enumerate(self.featmap_strides):
            level_head: Any = copy.copy(self)
            level_head.__dict__.update(
                num_levels=1,
                priors_base_sizes=self.priors_base_sizes[level:],
                obj_level_weights=self.obj_level_weights[level:],
                loss_bbox=partial(self._compute_box_loss, stride),
            )
            outputs = cls_scores[level:], boxes[level:], objectnesses[level:]
            losses.append(
                YOLOv5Head.loss_by_feat(level_head, *outputs, copy.deepcopy(ground_truth), *args)
            )
        return {name: torch.stack([loss[name] for loss in losses]).sum() for name in losses[0]}

    def _compute_box_loss(self, stride: int, pred: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        pred, target = (bbox_cxcywh_to_xyxy(x * stride) for x in (pred, target))
        return self.loss_bbox(pred, target), bbox_overlaps(pred, target, is_aligned=True)
