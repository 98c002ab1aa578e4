"""CARAFE upsampling (Wang et al., 2019) without MMCV's compiled op."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from mmgdv.compat.mmcv_ops import is_compiled


def patch_module(module: Any) -> None:
    if not is_compiled():
        module.carafe = reassemble_features


def reassemble_features(
    features: Tensor, kernels: Tensor, kernel_size: int, group_count: int, scale: int
) -> Tensor:
    """Return, for each output pixel, a weighted sum of the neighborhood of its input pixel.

    Args:
        features: Shape (N, C, H, W).
        kernels: The weights, shape (N, group_count * kernel_size**2, scale * H, scale * W).
    """
    count, channels, height, width = features.shape
    neighbors = F.unfold(features, kernel_size, padding=kernel_size // 2)
    neighbors = neighbors.reshape(count, group_count, -1, kernel_size**2, height, width)
    kernels = kernels.reshape(count, group_count, -1, height, scale, width, scale)
    output = torch.einsum("ngckhw,ngkhywx->ngchywx", neighbors, kernels)
    return output.reshape(count, channels, scale * height, scale * width)
