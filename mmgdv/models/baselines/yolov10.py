"""YOLOv10-S (Wang et al., 2024). Attribute names follow Ultralytics' checkpoints."""

import copy
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmgdv.models.baselines.yolo11 import (
    Bottleneck,
    PathAggregationNeck,
    SequentialBackbone,
    SplitBlock,
    build_downsample,
)
from mmgdv.models.dense_heads.yolov9_head import YOLOv9Head, stack_ground_truth
from mmgdv.models.layers.conv import ConvBN, fuse_parallel_convs
from mmgdv.registry import MODELS


class _LargeKernel(nn.Module):
    """The sum of a depthwise 7x7 and a depthwise 3x3 branch."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv, self.conv1 = (
            ConvBN(channels, channels, size, groups=channels, act=nn.Identity) for size in (7, 3)
        )
        self.act = nn.SiLU()

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.conv(x) + self.conv1(x))

    def merged(self) -> nn.Module:
        return fuse_parallel_convs(self.conv, self.conv1, self.act)


class _CompactInverted(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.cv1 = nn.Sequential(
            ConvBN(width, width, 3, groups=width),
            ConvBN(width, 2 * width),
            _LargeKernel(2 * width),
            ConvBN(2 * width, width),
            ConvBN(width, width, 3, groups=width),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.cv1(x)


def _build_c2f(
    in_channels: int, out_channels: int, depth: int = 1, shortcut: bool = True
) -> nn.Module:
    half = out_channels // 2
    return SplitBlock(
        in_channels, out_channels, half, *(Bottleneck(half, half, shortcut) for _ in range(depth))
    )


def _build_c2f_cib(in_channels: int, out_channels: int) -> nn.Module:
    return SplitBlock(
        in_channels, out_channels, out_channels // 2, _CompactInverted(out_channels // 2)
    )


def _build_scdown(in_channels: int, out_channels: int) -> nn.Module:
    spatial = ConvBN(out_channels, out_channels, 3, 2, groups=out_channels, act=nn.Identity)
    return nn.Sequential(OrderedDict(cv1=ConvBN(in_channels, out_channels), cv2=spatial))


@MODELS.register_module()
class YOLOv10Backbone(SequentialBackbone):
    def __init__(self, sppf_activation: bool = True) -> None:
        super().__init__(
            build_downsample(3, 32),
            *(build_downsample(32, 64), _build_c2f(64, 64)),
            *(build_downsample(64, 128), _build_c2f(128, 128, 2)),
            *(_build_scdown(128, 256), _build_c2f(256, 256, 2)),
            *(_build_scdown(256, 512), _build_c2f_cib(512, 512)),
            sppf_activation=sppf_activation,
        )


@MODELS.register_module()
class YOLOv10Neck(PathAggregationNeck):
    def __init__(self) -> None:
        super().__init__(
            *(_build_c2f(768, 256, shortcut=False), _build_c2f(384, 128, shortcut=False)),
            *(build_downsample(128, 128), _build_c2f(384, 256, shortcut=False)),
            *(_build_scdown(256, 256), _build_c2f_cib(768, 512)),
        )


@MODELS.register_module()
class YOLOv10Head(YOLOv9Head):
    """A dual head that predicts without NMS.

    ``head_module`` predicts. It is trained with one-to-one assignment on detached features.
    ``auxiliary`` is trained with one-to-many assignment, and provides the network's gradients.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.auxiliary = copy.deepcopy(self.head_module)
        self.auxiliary.bins = self.head_module.bins

    def loss(self, features: Sequence[Tensor], samples: Any) -> dict[str, Tensor]:
        assert self.auxiliary is not None
        ground_truth, top1_assigner = stack_ground_truth(samples), copy.copy(self.assigner)
        top1_assigner.topk = 1
        one_to_one = self.compute_branch_losses(
            self.head_module, [x.detach() for x in features], ground_truth, top1_assigner
        )
        one_to_many = self.compute_branch_losses(
            self.auxiliary, features, ground_truth, self.assigner
        )
        return {
            name: one_to_one[name] + self.auxiliary_weight * one_to_many[name]
            for name in one_to_one
        }

    def _bbox_post_process(self, results: InstanceData, cfg: Any, **kwargs: Any) -> InstanceData:
        return results[: cfg.max_per_img]  # The results are sorted by score.
