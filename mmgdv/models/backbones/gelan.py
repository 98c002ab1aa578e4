"""The backbone of YOLOv9-S and -T: layers 0 to 8 of the official model."""

from typing import Any

from mmengine.model import BaseModule
from mmyolo.models.utils import make_divisible
from torch import Tensor, nn

from mmgdv.models.layers.conv import ConvBN
from mmgdv.models.layers.elan import ELAN1, AConv, DBBPlacement, RepNCSPELAN4
from mmgdv.registry import MODELS


@MODELS.register_module()
class YOLOv9Backbone(BaseModule):
    """Output feature maps at strides 8, 16 and 32, with 128, 192 and 256 channels at size S.

    Args:
        widen_factor: The channel multiplier: 1 for size S, and 0.5 for size T.
        depth: The number of bottlenecks in each RepNCSP.
        dbb: The arguments of `DBBPlacement`, or None for no Diverse Branch Blocks.
    """

    supports_dynamic_input_size = True

    def __init__(
        self,
        widen_factor: float = 1.0,
        depth: int = 3,
        dbb: dict[str, Any] | None = None,
        init_cfg: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        c1, c2, c3, c4, c5 = (make_divisible(c, widen_factor) for c in (32, 64, 128, 192, 256))
        self.stem = nn.Sequential(ConvBN(3, c1, 3, 2), ConvBN(c1, c2, 3, 2), ELAN1(c2, c2))
        self.stages = nn.ModuleList(
            nn.Sequential(
                AConv(in_channels, out_channels),
                RepNCSPELAN4(out_channels, out_channels, depth, DBBPlacement.get_sites(dbb, layer)),
            )
            for layer, in_channels, out_channels in ((4, c2, c3), (6, c3, c4), (8, c4, c5))
        )

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        features = [self.stem(x)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return tuple(features[1:])
