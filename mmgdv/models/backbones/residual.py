"""A shallow backbone of dense 3x3 convolutions, which a CPU runs near its peak throughput."""

from collections.abc import Sequence
from functools import partial
from itertools import chain, pairwise, repeat
from typing import Any

from mmengine.model import BaseModule
from torch import Tensor, nn

from mmgdv.models.layers.contrast import normalize_contrast, sort_bands
from mmgdv.models.layers.conv import ConvBN, relu
from mmgdv.registry import MODELS


class _ResidualBlock(nn.Module):
    supports_dynamic_input_size = True

    def __init__(self, channels: int, orientations: int) -> None:
        super().__init__()
        self.first = ConvBN(channels, channels, 3, act=relu, orientations=orientations)
        self.second = ConvBN(channels, channels, 3, act=nn.Identity, orientations=orientations)
        nn.init.constant_(self.second.bn.weight, 0.3)  # The block starts near the identity.

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.second(self.first(x))).relu_()


@MODELS.register_module()
class ResidualBackbone(BaseModule):
    """Output feature maps at strides 8, 16 and 32.

    Args:
        widths: The channels at strides 2, 4, 8, 16 and 32.
        depths: The number of residual blocks at strides 4, 8, 16 and 32.
        orientations: With 4 or 8, each filter is shared by that many rotations and reflections.
        downsample_kernels: The kernel size of each stride-2 convolution, by default 3. Even sizes
            keep each cell centered on its pixels, which makes the equivariance exact.
        contrast_floor: If set, the input's local contrast is normalized, with this minimum
            variance.
        any_band_order: Sort each pixel's three values, so that the band order has no effect.
    """

    supports_dynamic_input_size = True

    def __init__(
        self,
        widths: Sequence[int] = (16, 32, 64, 96, 128),
        depths: Sequence[int] = (0, 1, 1, 1),
        orientations: int = 1,
        downsample_kernels: Sequence[int] = (),
        contrast_floor: float | None = None,
        any_band_order: bool = False,
        init_cfg: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.contrast_floor, self.any_band_order = contrast_floor, any_band_order
        downsample = partial(ConvBN, stride=2, act=relu, orientations=orientations)
        kernel_sizes = chain(downsample_kernels, repeat(3))
        self.stem = downsample(3, widths[0], next(kernel_sizes))
        self.stages = nn.ModuleList(
            nn.Sequential(
                downsample(in_channels, out_channels, next(kernel_sizes)),
                *(_ResidualBlock(out_channels, orientations) for _ in range(depth)),
            )
            for (in_channels, out_channels), depth in zip(pairwise(widths), depths, strict=True)
        )

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        if self.contrast_floor:  # In 16 bits, the variance of centered values is more precise.
            x = x - 0.5
        if self.any_band_order:
            x = sort_bands(x)
        if self.contrast_floor:
            x = normalize_contrast(x, self.contrast_floor)
        features = [self.stem(x)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return tuple(features[2:])
