"""Compute deformable convolutions (Dai et al., 2017; Zhu et al., 2019) with torchvision."""

from importlib import import_module
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules.utils import _pair

from mmgdv.compat.mmcv_ops import is_compiled

_MAX_OFFSET = 1e6  # In cells: outside any feature map, and within the range of int32.


def patch_module(module: Any) -> None:
    if not is_compiled():
        module.deform_conv2d = convolve
        modulated: Any = import_module("mmcv.ops.modulated_deform_conv")
        modulated.modulated_deform_conv2d = convolve_modulated


def convolve(x: Tensor, offset: Tensor, weight: Tensor, *options: Any) -> Tensor:
    """Replace MMCV's ``deform_conv2d``, with the same positional arguments."""
    return convolve_modulated(x, offset, None, weight, None, *options)


def convolve_modulated(
    x: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    *unused: object,
) -> Tensor:
    """Replace MMCV's ``modulated_deform_conv2d``. The group counts follow from the shapes."""
    from torchvision.ops import deform_conv2d

    stride, padding, dilation = _pair(stride), _pair(padding), _pair(dilation)
    axes = zip(x.shape[2:], weight.shape[2:], stride, padding, dilation, strict=True)
    height, width = ((side + 2 * p - d * (k - 1) - 1) // s + 1 for side, k, s, p, d in axes)

    def reshape_to_output(maps: Tensor) -> Tensor:
        # DyHead passes maps that are larger than the output. MMCV reads their first elements.
        count = maps.shape[1] * height * width
        return maps.float().flatten(1)[:, :count].unflatten(1, (-1, height, width))

    offset, mask = reshape_to_output(offset), None if mask is None else reshape_to_output(mask)
    # torchvision reads out of bounds for an offset of NaN, which a diverged model produces.
    offset = offset.nan_to_num().clamp(-_MAX_OFFSET, _MAX_OFFSET)
    with torch.autocast(x.device.type, enabled=False):
        return deform_conv2d(x.float(), offset, weight, bias, stride, padding, dilation, mask)
