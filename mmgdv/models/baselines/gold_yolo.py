"""The gather-and-distribute neck of Gold-YOLO-S (Wang et al., 2023)."""

from collections.abc import Sequence
from functools import partial

from mmcv.cnn.bricks import DropPath
from mmengine.model import BaseModule
from mmyolo.models.layers import RepStageBlock
from torch import Tensor, nn
from torch.nn import functional as F

from mmgdv.models.layers.concat import concat_channels
from mmgdv.models.layers.conv import ConvBN
from mmgdv.registry import MODELS

_conv_bn, _conv_bn_relu = partial(ConvBN, act=nn.Identity), partial(ConvBN, act=nn.ReLU)


def _resize_features(x: Tensor, size: Sequence[int]) -> Tensor:
    if x.shape[2:] == tuple(size):
        return x
    if x.shape[2] > size[0]:
        return F.adaptive_avg_pool2d(x, (size[0], size[1]))
    return F.interpolate(x, tuple(size), mode="bilinear")


def _gather_features(size: Sequence[int], *features: Tensor) -> Tensor:
    """Resize ``features`` to ``size`` and concatenate their channels."""
    return concat_channels(*(_resize_features(x, size) for x in features))


class _InjectionBlock(nn.Module):
    """Gate a level's features by the gathered global features, add those, and refine the sum."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.local, self.gate, self.embed = (_conv_bn(width, width) for _ in range(3))
        self.refine = RepStageBlock(width, width, 4)

    def forward(self, x: Tensor, gathered: Tensor) -> Tensor:
        gate = _resize_features(F.hardsigmoid(self.gate(gathered)), x.shape[2:])
        local = self.local(x)
        embedding = _resize_features(self.embed(gathered), x.shape[2:])
        return self.refine(local * gate + embedding)


class _LowLevelFusion(nn.Module):
    """Fuse a backbone feature map with its two neighboring levels, then inject global features."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.reduce, self.fuse = _conv_bn_relu(2 * width, width), _conv_bn_relu(3 * width, width)
        self.inject = _InjectionBlock(width)

    def forward(self, finer: Tensor, current: Tensor, coarser: Tensor, gathered: Tensor) -> Tensor:
        fused = self.fuse(_gather_features(current.shape[2:], finer, self.reduce(current), coarser))
        return self.inject(fused, gathered)


class _Transformer(nn.Module):
    HEADS, WIDTHS = 4, (8, 8, 16)  # The channels of each head's query, key and value.

    def __init__(self, width: int, drop_path_rate: float) -> None:
        super().__init__()
        self.qkv = _conv_bn(width, self.HEADS * sum(self.WIDTHS))
        self.project = _conv_bn(self.HEADS * self.WIDTHS[2], width)
        nn.init.zeros_(self.project.bn.weight)
        depthwise = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.mlp = nn.Sequential(
            _conv_bn(width, width), depthwise, nn.ReLU6(), _conv_bn(width, width)
        )
        self.drop = DropPath(drop_path_rate)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.qkv(x).flatten(2).unflatten(1, (self.HEADS, -1)).mT
        query, key, value = tokens.split(self.WIDTHS, 3)
        attended = F.scaled_dot_product_attention(query, key, value, scale=1.0)
        x = x + self.drop(self.project(F.relu6(attended.mT.reshape(len(x), -1, *x.shape[2:]))))
        return x + self.drop(self.mlp(x))


@MODELS.register_module()
class GoldNeck(BaseModule):
    """Convert feature maps of 64, 128, 256 and 512 channels at strides 4 to 32.

    The outputs have 64, 128 and 256 channels at strides 8, 16 and 32.
    """

    def __init__(self) -> None:
        super().__init__()
        self.low = nn.Sequential(ConvBN(960, 128), RepStageBlock(128, 128, 3), ConvBN(128, 192))
        self.h5, self.p4 = _conv_bn_relu(512, 128), _LowLevelFusion(128)
        self.h4, self.p3 = _conv_bn_relu(128, 64), _LowLevelFusion(64)
        self.high = nn.Sequential(
            _Transformer(704, 0.0), _Transformer(704, 0.1), nn.Conv2d(704, 384, 1)
        )
        self.n4, self.n5 = _InjectionBlock(128), _InjectionBlock(256)

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
        c2, c3, c4, c5 = features
        g4, g3 = self.low(_gather_features(c4.shape[2:], *features)).split([128, 64], 1)
        h5 = self.h5(c5)
        p4 = self.p4(c3, c4, h5, g4)
        h4 = self.h4(p4)
        p3 = self.p3(c2, c3, h4, g3)
        coarsest = [(side + 1) // 2 for side in c5.shape[2:]]
        t4, t5 = self.high(_gather_features(coarsest, p3, p4, c5)).split([128, 256], 1)
        n4 = self.n4(_gather_features(h4.shape[2:], p3, h4), t4)
        return p3, n4, self.n5(_gather_features(h5.shape[2:], n4, h5), t5)
