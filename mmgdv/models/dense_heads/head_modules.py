"""The layers of YOLOv9's head, without its losses and decoding."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from mmengine.model import BaseModule
from mmyolo.models.utils import make_divisible
from torch import Tensor, nn

from mmgdv.models.layers.conv import ConvBN, relu
from mmgdv.registry import MODELS


def _build_output_conv(
    in_channels: int, out_channels: int, bias: float, groups: int = 1
) -> nn.Module:
    conv = nn.Conv2d(in_channels, out_channels, 1, groups=groups)
    assert conv.bias is not None
    nn.init.constant_(conv.bias, bias)
    return conv


@MODELS.register_module()
class YOLOv9HeadModule(BaseModule):
    """A box regression branch and a classification branch for each level.

    Args:
        in_channels: The channels of the neck's feature maps, before ``widen_factor``.
        reg_max: The number of bins for the distance to each side of a box, one stride apart.
        box_groups: The groups of the box branch's last two convolutions. Ultralytics' YOLOv9 has 1.
        class_channels: The channels of the classification branch. The default is YOLOv9's rule.
    """

    def __init__(
        self,
        num_classes: int,
        in_channels: Sequence[int] = (128, 192, 256),
        widen_factor: float = 1.0,
        featmap_strides: Sequence[int] = (8, 16, 32),
        reg_max: int = 16,
        box_groups: int = 4,
        class_channels: int | None = None,
        init_cfg: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.num_classes, self.featmap_strides, self.reg_max = num_classes, featmap_strides, reg_max
        widths = [make_divisible(c, widen_factor) for c in in_channels]
        box_width = 4 * math.ceil(max(widths[0] // 4, 4 * reg_max) / 4)
        class_width = class_channels or max(widths[0], min(2 * num_classes, 128))
        self.box_towers = nn.ModuleList(
            nn.Sequential(
                *self.build_box_layers(c, box_width, box_groups),
                _build_output_conv(box_width, 4 * reg_max, 1.0, box_groups),
            )
            for c in widths
        )
        self.class_towers = nn.ModuleList(  # The prior is five objects in a 640 px image.
            nn.Sequential(
                *self.build_class_layers(c, class_width),
                _build_output_conv(
                    class_width, num_classes, math.log(5 / num_classes / (640 / stride) ** 2)
                ),
            )
            for c, stride in zip(widths, featmap_strides, strict=True)
        )
        # This constant is a parameter, as in the official model, so that parameter counts match.
        self.bins = nn.Parameter(torch.arange(float(reg_max)), requires_grad=False)

    def build_box_layers(self, in_channels: int, width: int, groups: int) -> list[nn.Module]:
        return [ConvBN(in_channels, width, 3), ConvBN(width, width, 3, groups=groups)]

    def build_class_layers(self, in_channels: int, width: int) -> list[nn.Module]:
        return [ConvBN(in_channels, width, 3), ConvBN(width, width, 3)]

    def forward(self, features: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Return each level's class logits and distance-bin logits, in float32.

        Their shapes are (N, num_classes, H, W) and (N, 4 * reg_max, H, W).
        """
        return (
            [branch(x).float() for branch, x in zip(self.class_towers, features, strict=True)],
            [branch(x).float() for branch, x in zip(self.box_towers, features, strict=True)],
        )

    def decode_distances(self, bin_logits: Tensor) -> Tensor:
        """Convert logits of shape (..., 4 * reg_max) to expected distances of shape (..., 4).

        The distances are to the box's left, top, right and bottom sides, in strides.
        """
        probabilities = bin_logits.unflatten(-1, (4, self.reg_max)).softmax(-1)
        if torch.onnx.is_in_onnx_export():  # Faster in OpenVINO, but autocast would round it.
            return (probabilities @ self.bins[:, None])[..., 0]
        return (probabilities * self.bins).sum(-1)


@MODELS.register_module()
class LightHeadModule(YOLOv9HeadModule):
    """A head module with one hidden layer per branch, and two levels by default.

    Args:
        kernel_size: The kernel size of the hidden layers.
    """

    def __init__(
        self,
        num_classes: int,
        in_channels: Sequence[int] = (64, 64),
        featmap_strides: Sequence[int] = (8, 16),
        kernel_size: int = 3,
        **kwargs: Any,
    ) -> None:
        self._build_layer = partial(ConvBN, kernel_size=kernel_size, act=relu)
        super().__init__(num_classes, in_channels, 1.0, featmap_strides, box_groups=1, **kwargs)

    def build_box_layers(self, in_channels: int, width: int, groups: int) -> list[nn.Module]:
        return [self._build_layer(in_channels, width)]

    def build_class_layers(self, in_channels: int, width: int) -> list[nn.Module]:
        return [self._build_layer(in_channels, width)]
