"""A neck with a single top-down path, from the coarsest feature map to the finest."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn import functional as F

from mmgdv.models.layers.conv import ConvBN, relu
from mmgdv.registry import MODELS


@MODELS.register_module()
class TopDownNeck(BaseModule):
    """Output the finest ``levels`` feature maps, each with ``out_channels``.

    Args:
        attention: The config of a block for the coarsest feature map, such as GPA. Its
            ``in_channels`` is set automatically.
        orientations: The backbone's ``orientations``, to share filters in the neck too.
        upsample: The interpolation mode, ``nearest`` or ``bilinear``.
    """

    supports_dynamic_input_size = True

    def __init__(
        self,
        in_channels: Sequence[int] = (64, 96, 128),
        out_channels: int = 64,
        levels: int = 2,
        attention: dict[str, Any] | None = None,
        orientations: int = 1,
        upsample: str = "nearest",
        init_cfg: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.levels, self.upsample = levels, upsample
        self.attention = (
            MODELS.build({**attention, "in_channels": in_channels[-1]})
            if attention
            else nn.Identity()
        )
        conv = partial(ConvBN, out_channels=out_channels, orientations=orientations)
        self.laterals = nn.ModuleList(conv(c, act=nn.Identity) for c in in_channels)
        self.fusions = nn.ModuleList(
            conv(out_channels, kernel_size=3, act=relu) for _ in in_channels[1:]
        )

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
        fused = [self.laterals[-1](self.attention(features[-1]))]
        for level in reversed(range(len(self.fusions))):
            coarser = F.interpolate(fused[0], scale_factor=2.0, mode=self.upsample)
            fused.insert(0, self.fusions[level](self.laterals[level](features[level]) + coarser))
        return tuple(fused[: self.levels])
