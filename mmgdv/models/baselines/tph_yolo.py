"""The neck of TPH-YOLOv5 (Zhu et al., 2021): four levels, each with window attention."""

from collections.abc import Sequence

from mmdet.models.backbones.swin import SwinBlock
from mmengine.model import BaseModule
from mmyolo.models.utils import make_divisible, make_round
from torch import Tensor, nn
from torch.nn import functional as F

from mmgdv.models.layers.concat import concat_channels
from mmgdv.models.layers.conv import ConvBN
from mmgdv.models.layers.elan import CSP
from mmgdv.registry import MODELS


class _Swin(nn.Module):
    def __init__(self, channels: int, shift: bool) -> None:
        super().__init__()
        heads = channels // 32
        drop_path_rate = 0.1 if heads > 10 else 0.0
        self.block = SwinBlock(
            channels, heads, 4 * channels, 8, shift, qkv_bias=False, drop_path_rate=drop_path_rate
        )
        self.block.attn.w_msa.init_weights()

    def forward(self, x: Tensor) -> Tensor:
        return self.block(x.flatten(2).mT.contiguous(), x.shape[2:]).mT.reshape(x.shape)


@MODELS.register_module()
class TPHNeck(BaseModule):
    """A neck for four feature maps of 128, 256, 512 and 1,024 channels times ``widen_factor``."""

    def __init__(self, widen_factor: float = 1.0, deepen_factor: float = 1.0) -> None:
        super().__init__()
        c2, c3, c4, c5 = (make_divisible(c, widen_factor) for c in (128, 256, 512, 1024))

        def build_conv_block(width: int) -> nn.Module:
            half, depth = width // 2, make_round(3, deepen_factor)
            units = (nn.Sequential(ConvBN(half, half), ConvBN(half, half, 3)) for _ in range(depth))
            return CSP(2 * width, width, *units)

        def build_swin_block(in_channels: int, out_channels: int) -> nn.Module:
            depth = make_round(2, deepen_factor)
            units = (_Swin(out_channels // 2, n % 2 == 1) for n in range(depth))
            return CSP(in_channels, out_channels, *units)

        self.reduce = nn.ModuleList(ConvBN(2 * c, c) for c in (c4, c3, c2))
        self.top_down = nn.ModuleList(
            [build_conv_block(c4), build_conv_block(c3), build_swin_block(2 * c2, c2)]
        )
        self.down = nn.ModuleList(ConvBN(c, c, 3, 2) for c in (c2, c3, c4))
        self.bottom_up = nn.ModuleList(
            [build_swin_block(2 * c3, c3), build_swin_block(2 * c4, c4), build_swin_block(c5, c5)]
        )

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
        x, reduced = features[-1], []
        for reduce, fuse, finer in zip(self.reduce, self.top_down, features[-2::-1], strict=True):
            reduced.append(reduce(x))
            x = fuse(concat_channels(F.interpolate(reduced[-1], scale_factor=2.0), finer))
        outputs = [x]
        skips = features[1:2], features[2:3], ()  # Backbone skip connections of P3 and P4.
        for down, fuse, skip in zip(self.down, self.bottom_up, skips, strict=True):
            outputs.append(fuse(concat_channels(down(outputs[-1]), reduced.pop(), *skip)))
        return tuple(outputs)
