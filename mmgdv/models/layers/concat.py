"""Channel concatenation whose backward pass stays on PyTorch's vectorized CPU kernels."""

import torch
from torch import Tensor


def _make_contiguous(gradient: Tensor) -> Tensor:
    if gradient.stride(1) == 1:
        return gradient.contiguous(memory_format=torch.channels_last)
    return gradient


def concat_channels(*features: Tensor) -> Tensor:
    """Return ``torch.cat(features, 1)``.

    In channels-last format each input's gradient is a non-contiguous slice, on which SiLU's
    backward pass is not vectorized. Copying the slice first is several times faster.
    """
    for x in features:
        if x.requires_grad and x.is_cpu:
            x.register_hook(_make_contiguous)
    return torch.cat(features, 1)
