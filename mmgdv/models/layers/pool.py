"""Pooling at stride 1."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from mmgdv.models.layers.concat import concat_channels


class _SlidingMean(torch.autograd.Function):
    """Average pooling at stride 1, with a faster backward pass than PyTorch's on a CPU."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, size: int, padding: int) -> Tensor:
        ctx.size, ctx.padding = size, padding
        return F.avg_pool2d(x, size, 1, padding)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        # The transpose of a sliding mean is a sliding mean.
        return F.avg_pool2d(gradient, ctx.size, 1, ctx.size - 1 - ctx.padding), None, None


def compute_sliding_mean(x: Tensor, size: int) -> Tensor:
    """Average each window of ``size`` x ``size`` pixels.

    An odd ``size`` preserves the shape by zero padding. An even one loses a row and a column.
    """
    padding = (size - 1) // 2
    if x.requires_grad and x.is_cpu:
        return _SlidingMean.apply(x, size, padding)
    return F.avg_pool2d(x, size, 1, padding)


def concat_max_pools(x: Tensor) -> Tensor:
    """Concatenate ``x`` with its max pools over 5, 9 and 13 pixels, giving 4 * C channels."""
    features = [x]
    for _ in range(3):
        features.append(F.max_pool2d(features[-1], 5, 1, 2))
    return concat_channels(*features)
