"""YOLO11-S, and the blocks that it shares with YOLOv10-S.

Attribute names and the order of the layers follow Ultralytics' checkpoints.
"""

from collections.abc import Sequence
from typing import Any

from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn import functional as F

from mmgdv.models.attention.self_attention import SelfAttention
from mmgdv.models.dense_heads.head_modules import YOLOv9HeadModule
from mmgdv.models.layers.concat import concat_channels
from mmgdv.models.layers.conv import ConvBN
from mmgdv.models.layers.elan import CSP
from mmgdv.models.layers.pool import concat_max_pools
from mmgdv.registry import MODELS


class Bottleneck(nn.Module):
    def __init__(self, channels: int, hidden_channels: int, shortcut: bool = True) -> None:
        super().__init__()
        self.cv1 = ConvBN(channels, hidden_channels, 3)
        self.cv2 = ConvBN(hidden_channels, channels, 3)
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        y = self.cv2(self.cv1(x))
        return x + y if self.shortcut else y


class SplitBlock(nn.Module):
    """Split the channels in two, chain ``units`` on one half, and fuse all intermediate outputs."""

    def __init__(self, in_channels: int, out_channels: int, width: int, *units: nn.Module) -> None:
        super().__init__()
        self.cv1 = ConvBN(in_channels, 2 * width)
        self.cv2 = ConvBN((2 + len(units)) * width, out_channels)
        self.m = nn.ModuleList(units)

    def forward(self, x: Tensor) -> Tensor:
        features = list(self.cv1(x).chunk(2, 1))
        for unit in self.m:
            features.append(unit(features[-1]))
        return self.cv2(concat_channels(*features))


class SPPF(nn.Module):
    def __init__(self, channels: int, activation: bool) -> None:
        super().__init__()
        self.cv1 = ConvBN(channels, channels // 2, act=nn.SiLU if activation else nn.Identity)
        self.cv2 = ConvBN(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.cv2(concat_max_pools(self.cv1(x)))


class PSA(nn.Module):
    """Self-attention on half of the channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.cv1, self.cv2 = ConvBN(channels, channels), ConvBN(channels, channels)
        self.attention = SelfAttention(channels // 2, num_heads=channels // 128)

    def forward(self, x: Tensor) -> Tensor:
        bypass, main = self.cv1(x).chunk(2, 1)
        return self.cv2(concat_channels(bypass, self.attention(main)))


def build_downsample(in_channels: int, out_channels: int) -> nn.Module:
    return ConvBN(in_channels, out_channels, 3, 2)


class SequentialBackbone(BaseModule):
    """A backbone of nine ``layers``, SPPF and PSA, with outputs at strides 8, 16 and 32."""

    def __init__(self, *layers: nn.Module, sppf_activation: bool) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers, SPPF(512, sppf_activation), PSA(512))

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        c3 = self.layers[:5](x)
        c4 = self.layers[5:7](c3)
        return c3, c4, self.layers[7:](c4)


class PathAggregationNeck(BaseModule):
    """A neck with two top-down fusions and two bottom-up fusions."""

    def __init__(self, *blocks: nn.Module) -> None:
        super().__init__()
        self.p4, self.p3, self.down4, self.out4, self.down5, self.out5 = blocks

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
        c3, c4, c5 = features
        p4 = self.p4(concat_channels(F.interpolate(c5, scale_factor=2.0), c4))
        p3 = self.p3(concat_channels(F.interpolate(p4, scale_factor=2.0), c3))
        p4 = self.out4(concat_channels(self.down4(p3), p4))
        return p3, p4, self.out5(concat_channels(self.down5(p4), c5))


def _build_c3k2(in_channels: int, out_channels: int, width: int) -> nn.Module:
    return SplitBlock(in_channels, out_channels, width, Bottleneck(width, width // 2))


def _build_nested_c3k2(in_channels: int, out_channels: int) -> nn.Module:
    half = out_channels // 2
    units = (Bottleneck(half // 2, half // 2) for _ in range(2))
    return SplitBlock(in_channels, out_channels, half, CSP(half, half, *units))


@MODELS.register_module()
class YOLO11Backbone(SequentialBackbone):
    def __init__(self, sppf_activation: bool = True) -> None:
        super().__init__(
            build_downsample(3, 32),
            *(build_downsample(32, 64), _build_c3k2(64, 128, 32)),
            *(build_downsample(128, 128), _build_c3k2(128, 256, 64)),
            *(build_downsample(256, 256), _build_nested_c3k2(256, 256)),
            *(build_downsample(256, 512), _build_nested_c3k2(512, 512)),
            sppf_activation=sppf_activation,
        )


@MODELS.register_module()
class YOLO11Neck(PathAggregationNeck):
    def __init__(self) -> None:
        super().__init__(
            *(_build_c3k2(768, 256, 128), _build_c3k2(512, 128, 64)),
            *(build_downsample(128, 128), _build_c3k2(384, 256, 128)),
            *(build_downsample(256, 256), _build_nested_c3k2(768, 512)),
        )


@MODELS.register_module()
class YOLO11HeadModule(YOLOv9HeadModule):
    """YOLOv9's head module with ungrouped box layers and depthwise-separable class layers."""

    def __init__(
        self, num_classes: int, in_channels: Sequence[int] = (128, 256, 512), **kwargs: Any
    ) -> None:
        super().__init__(num_classes, in_channels, box_groups=1, **kwargs)

    @staticmethod
    def build_class_layers(in_channels: int, width: int) -> list[nn.Module]:
        return [
            nn.Sequential(ConvBN(c, c, 3, groups=c), ConvBN(c, width)) for c in (in_channels, width)
        ]
