"""Compute the masked convolution of guided anchoring as a dense convolution times its mask."""

from typing import Any

from torch import Tensor
from torch.nn import functional as F

from mmgdv.compat.mmcv_ops import is_compiled


def patch_module(module: Any) -> None:
    def convolve(x: Tensor, mask: Tensor, weight: Tensor, bias: Tensor, padding: Any) -> Tensor:
        return F.conv2d(x, weight, bias, padding=padding) * (mask > 0)

    if not is_compiled():
        module.masked_conv2d = convolve
