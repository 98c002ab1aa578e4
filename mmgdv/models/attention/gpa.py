"""Global Pyramid Attention: equations 1 to 14 of the YOLOv9-GDV paper.

The paper's prose and its equations describe different modules. The default follows the equations,
and ``local="mhsa", context="se"`` follows the prose. The paper gives no widths or kernel sizes.
"""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from mmgdv.errors import ConfigError
from mmgdv.models.attention.self_attention import SelfAttention
from mmgdv.models.layers.conv import ConvBN
from mmgdv.registry import MODELS


def _build_bottleneck(channels: int, hidden_channels: int, *norm_layers: nn.Module) -> nn.Module:
    reduce = nn.Conv2d(channels, hidden_channels, 1)
    expand = nn.Conv2d(hidden_channels, channels, 1)
    return nn.Sequential(reduce, *norm_layers, nn.ReLU(), expand)


class _ChannelNorm(nn.LayerNorm):
    supports_dynamic_input_size = True

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class _PyramidGate(nn.Module):
    """The local branch, a multi-scale sigmoid gate and a feed-forward layer: equations 2 to 8."""

    supports_dynamic_input_size = True

    def __init__(self, channels: int, kernel_sizes: Sequence[int], ffn_ratio: float) -> None:
        super().__init__()
        self.reduce = ConvBN(channels, channels, act=nn.ReLU)
        width = channels // len(kernel_sizes)
        self.scales = nn.ModuleList(
            nn.Conv2d(channels, width, size, padding=size // 2) for size in kernel_sizes
        )
        self.ffn = _build_bottleneck(channels, round(channels * ffn_ratio))

    def forward(self, x: Tensor) -> Tensor:
        x = self.reduce(x)
        gated = x * torch.cat([scale(x) for scale in self.scales], 1).sigmoid()
        return gated + self.ffn(gated)


class _SoftmaxContext(nn.Module):
    """The context branch, a softmax over all positions: equations 9 to 11.

    With ``pooled``, equation 10 is summed over positions and the result is added to the input.
    """

    supports_dynamic_input_size = True

    def __init__(self, channels: int, hidden_channels: int, pooled: bool) -> None:
        super().__init__()
        self.pooled = pooled
        self.logits = nn.Conv2d(channels, channels, 1)
        self.transform = _build_bottleneck(channels, hidden_channels, _ChannelNorm(hidden_channels))

    def forward(self, x: Tensor) -> Tensor:
        weighted = x * self.logits(x).flatten(2).softmax(2).view_as(x)
        if self.pooled:
            return x + self.transform(weighted.sum((2, 3), keepdim=True))
        return self.transform(weighted)


class _ChannelGate(nn.Module):
    """The context branch of the paper's prose, which is squeeze-and-excitation."""

    supports_dynamic_input_size = True

    def __init__(self, channels: int, hidden_channels: int) -> None:
        super().__init__()
        self.transform = _build_bottleneck(channels, hidden_channels)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.transform(x.mean((2, 3), keepdim=True)).sigmoid()


@MODELS.register_module()
class GPA(nn.Module):
    """Split a feature map into a local, an identity and a context branch, and fuse them.

    The block can also be used in the ``plugins`` of MMYOLO's and MMDetection's backbones.

    Args:
        in_channels: The channels of the input and of the output.
        branch_channels: The channels of each branch. The default is a third of ``in_channels``,
            rounded up to a multiple of 8.
        local: ``pyramid`` is equations 2 to 8; ``mhsa`` is two-head self-attention.
        context: ``softmax`` is equations 9 to 11, whose output depends on the feature map's size.
            ``gc`` sums them over all positions; ``se`` is a pooled channel gate.
        kernel_sizes: One kernel size per pyramid scale. The scales divide the branch's channels.
        ffn_ratio: The hidden channels of the feed-forward layer, relative to ``branch_channels``.
        reduction: The ratio of ``branch_channels`` to the channels of the context bottleneck.
        residual: Return ``x + scale * output``. The learned scale is initialized to zero, so that
            the block can be inserted into a pretrained network.
    """

    supports_dynamic_input_size = True

    def __init__(
        self,
        in_channels: int,
        branch_channels: int | None = None,
        local: Literal["pyramid", "mhsa"] = "pyramid",
        context: Literal["softmax", "gc", "se"] = "softmax",
        kernel_sizes: Sequence[int] = (3, 5),
        ffn_ratio: float = 2.0,
        reduction: int = 4,
        residual: bool = False,
    ) -> None:
        super().__init__()
        width = branch_channels or 8 * math.ceil(in_channels / 24)
        if local not in ("pyramid", "mhsa") or context not in ("softmax", "gc", "se"):
            raise ConfigError(
                "GPA's `local` must be pyramid or mhsa, and its `context` must be "
                f"softmax, gc or se; got local={local!r} and context={context!r}."
            )
        if width % len(kernel_sizes):
            raise ConfigError(
                "GPA's `branch_channels` must be a multiple of len(kernel_sizes), which is "
                f"{len(kernel_sizes)}; got {width}."
            )
        self.split = ConvBN(in_channels, 3 * width)
        self.local = (
            _PyramidGate(width, kernel_sizes, ffn_ratio)
            if local == "pyramid"
            else SelfAttention(width, num_heads=2, ffn_ratio=ffn_ratio)
        )
        self.context = (
            _ChannelGate(width, width // reduction)
            if context == "se"
            else _SoftmaxContext(width, width // reduction, pooled=context == "gc")
        )
        self.fuse = ConvBN(3 * width, in_channels, act=nn.ReLU)
        self.scale = nn.Parameter(torch.zeros(())) if residual else None

    def forward(self, x: Tensor) -> Tensor:
        local, identity, context = self.split(x).chunk(3, 1)
        y = self.fuse(torch.cat([self.local(local), identity, self.context(context)], 1))
        return y if self.scale is None else x + self.scale * y
