"""The neck of YOLOv9-S and -T, with its PGI branch: layers 9 to 28 of the official model."""

from collections.abc import Callable, Sequence
from typing import Any

from mmengine.model import BaseModule
from mmyolo.models.utils import make_divisible
from torch import Tensor, nn
from torch.nn import functional as F

from mmgdv.models.layers.concat import concat_channels
from mmgdv.models.layers.elan import SPPELAN, AConv, DBBPlacement, RepNCSPELAN4
from mmgdv.registry import MODELS

FeatureMaps = tuple[Tensor, ...]


class _TopDown(nn.Module):
    """SPPELAN and attention on the coarsest feature map, then two top-down fusions."""

    supports_dynamic_input_size = True

    def __init__(self, spp: nn.Module, attention: nn.Module, p4: nn.Module, p3: nn.Module) -> None:
        super().__init__()
        self.spp, self.attention, self.p4, self.p3 = spp, attention, p4, p3

    def forward(self, c3: Tensor, c4: Tensor, c5: Tensor) -> FeatureMaps:
        p5 = self.attention(self.spp(c5))
        p4 = self.p4(concat_channels(F.interpolate(p5, scale_factor=2.0), c4))
        p3 = self.p3(concat_channels(F.interpolate(p4, scale_factor=2.0), c3))
        return p3, p4, p5


@MODELS.register_module()
class YOLOv9Neck(BaseModule):
    """A neck whose input and output are three feature maps, finest first.

    Args:
        in_channels: The channels of the backbone's feature maps, before ``widen_factor``.
        out_channels: The channels of the output feature maps, before ``widen_factor``.
        widen_factor: The channel multiplier: 1 for size S, and 0.5 for size T.
        depth: The number of bottlenecks in each RepNCSP.
        attention: The config of a block that follows SPPELAN, such as GPA. Its ``in_channels`` is
            set automatically.
        dbb: The arguments of `DBBPlacement`, or None for no Diverse Branch Blocks.
        auxiliary: Add PGI's second top-down path. In training, its three feature maps are appended
            to the output, for a `YOLOv9Head` with an ``auxiliary_weight``.
    """

    supports_dynamic_input_size = True

    def __init__(
        self,
        in_channels: Sequence[int] = (128, 192, 256),
        out_channels: Sequence[int] = (128, 192, 256),
        widen_factor: float = 1.0,
        depth: int = 3,
        attention: dict[str, Any] | None = None,
        dbb: dict[str, Any] | None = None,
        auxiliary: bool = False,
        init_cfg: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        c3, c4, c5 = (make_divisible(c, widen_factor) for c in in_channels)
        p3, p4, p5 = (make_divisible(c, widen_factor) for c in out_channels)

        def build_block(layer: int, in_width: int, out_width: int) -> nn.Module:
            return RepNCSPELAN4(in_width, out_width, depth, DBBPlacement.get_sites(dbb, layer))

        def build_top_down(layer: int, attention_block: nn.Module) -> Callable[..., FeatureMaps]:
            fusions = build_block(layer, p5 + c4, p4), build_block(layer + 3, p4 + c3, p3)
            return _TopDown(SPPELAN(c5, p5), attention_block, *fusions)

        attention_block = (
            MODELS.build({**attention, "in_channels": p5}) if attention else nn.Identity()
        )
        self.top_down = build_top_down(12, attention_block)
        self.down4, self.out4 = AConv(p3, p4 // 2), build_block(18, p4 // 2 + p4, p4)
        self.down5, self.out5 = AConv(p4, p5 // 2), build_block(21, p5 // 2 + p5, p5)
        self.auxiliary = build_top_down(25, nn.Identity()) if auxiliary else None

    def forward(self, features: FeatureMaps) -> FeatureMaps:
        p3, p4, p5 = self.top_down(*features)
        p4 = self.out4(concat_channels(self.down4(p3), p4))
        p5 = self.out5(concat_channels(self.down5(p4), p5))
        if self.training and self.auxiliary is not None:
            return p3, p4, p5, *self.auxiliary(*features)
        return p3, p4, p5

    def drop_auxiliary(self) -> None:
        self.auxiliary = None
