"""Avoid two bugs in the weight gradients of strided convolutions on a CPU in channels-last format.

- A 1x1 kernel with few input channels, as in YOLOv6's stem, corrupts memory
  (uxlfoundation/oneDNN#6035).
- In bfloat16, an input of width 1 yields uninitialized values, as at the top level of a small FPN.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def patch_strided_convolutions(model: nn.Module) -> None:
    """Replace ``forward`` on each strided convolution of ``model`` with an equivalent."""
    for conv in model.modules():
        if isinstance(conv, nn.Conv2d) and conv.stride != (1, 1):
            is_pointwise = (type(conv), conv.kernel_size, conv.padding) == (
                nn.Conv2d,
                (1, 1),
                (0, 0),
            )
            vars(conv)["forward"] = (
                partial(_run_on_subsampled_input, conv)
                if is_pointwise and conv.in_channels < 32
                else partial(_run_single_column_in_float32, conv.forward)
            )


def _run_on_subsampled_input(conv: nn.Conv2d, x: Tensor) -> Tensor:
    stride_y, stride_x = conv.stride
    return F.conv2d(x[..., ::stride_y, ::stride_x], conv.weight, conv.bias, groups=conv.groups)


def _run_single_column_in_float32(forward: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    if x.shape[-1] > 1 or not torch.is_autocast_enabled("cpu"):
        return forward(x)
    with torch.autocast("cpu", enabled=False):
        return forward(x.float()).to(x.dtype)
