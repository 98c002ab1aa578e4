"""Group-equivariant convolution (Cohen and Welling, 2016) for 90° rotations and reflections.

Overhead imagery has no preferred orientation. Each filter is applied in every orientation, so one
training example trains all orientations. For inference the layer is an ordinary convolution.
"""

import math

import torch
from torch import Tensor, nn

from mmgdv.errors import ConfigError

_IMAGE_CHANNELS = 3


def can_use_equivariant_conv(in_channels: int, out_channels: int, orientations: int) -> bool:
    """Return whether a layer's channels divide into groups of ``orientations``."""
    input_divides = in_channels == _IMAGE_CHANNELS or in_channels % orientations == 0
    return orientations > 1 and input_divides and out_channels % orientations == 0


def _transform_kernel(kernel: Tensor, orientation: int) -> Tensor:
    """Apply one of eight symmetries to the last two axes: 0 to 3 rotate, 4 to 7 also reflect."""
    return (kernel.flip(-1) if orientation >= 4 else kernel).rot90(orientation % 4, (-2, -1))


def _build_index(in_channels: int, kernel_size: int, orientations: int, lifting: bool) -> Tensor:
    """Return each orientation's permutation of one filter, shape (orientations, k, k, C)."""
    index = torch.arange(in_channels * kernel_size**2).view(in_channels, kernel_size, kernel_size)
    probes = [
        _transform_kernel(torch.arange(4, device="cpu").view(2, 2), n) for n in range(orientations)
    ]
    elements = [probe.tolist() for probe in probes]
    filters = []
    for orientation in range(orientations):
        transformed = _transform_kernel(index, orientation)
        if not lifting:  # The input's orientation channels are permuted by the group product.
            products = [elements.index(_transform_kernel(p, orientation).tolist()) for p in probes]
            order = torch.tensor(products).argsort()
            transformed = transformed.unflatten(0, (-1, orientations))[:, order].flatten(0, 1)
        filters.append(transformed.permute(1, 2, 0))
    return torch.stack(filters)


class EquivariantConv2d(nn.Conv2d):
    """A bias-free convolution whose consecutive output channels are orientations of one filter.

    Args:
        orientations: 4 for the 90° rotations, or 8 to include their reflections. The input is a
            three-channel image, or the output of a layer with the same ``orientations``.

    Attributes:
        filters: The parameters, shape (out_channels / orientations, in_channels, kernel_size²).
    """

    supports_dynamic_input_size = True

    index: Tensor

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, stride: int, orientations: int
    ) -> None:
        lifting = in_channels == _IMAGE_CHANNELS
        if orientations not in (4, 8):
            raise ConfigError(f"`orientations` must be 1, 4 or 8; got {orientations}.")
        padding = (kernel_size - 1) // 2
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, bias=False)
        del self.weight
        bound = 1 / math.sqrt(in_channels * kernel_size**2)
        filters = torch.empty(out_channels // orientations, in_channels, kernel_size**2)
        self.filters = nn.Parameter(filters.uniform_(-bound, bound))
        index = _build_index(in_channels, kernel_size, orientations, lifting)
        self.register_buffer("index", index.flatten(), persistent=False)

    def get_kernel(self) -> Tensor:
        """Return the full kernel, shape (out_channels, in_channels, k, k), channels last."""
        kernel = self.filters.flatten(1).gather(1, self.index.expand(len(self.filters), -1))
        return kernel.view(self.out_channels, *self.kernel_size, -1).permute(0, 3, 1, 2)

    def forward(self, x: Tensor) -> Tensor:
        return self._conv_forward(x, self.get_kernel(), None)
