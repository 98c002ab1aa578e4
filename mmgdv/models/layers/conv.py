"""YOLOv9's plain and reparameterizable convolutions (Wang, Yeh and Liao, 2024).

A block that can be fused into one convolution for inference implements ``merged()``.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmgdv.models.layers.equivariant import EquivariantConv2d, can_use_equivariant_conv

Activation = Callable[[], nn.Module]


class _BatchNorm(nn.BatchNorm2d):
    supports_dynamic_input_size = True

    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.numel() == self.num_features:
            # One value per channel has no variance, so use the running statistics.
            statistics = self.running_mean, self.running_var
            return F.batch_norm(x, *statistics, self.weight, self.bias, eps=self.eps)
        return super().forward(x)


batch_norm = partial(_BatchNorm, eps=0.001, momentum=0.03)
relu = partial(nn.ReLU, inplace=True)


def norm_to_affine(bn: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """Return the per-channel scale and shift that ``bn`` applies in evaluation mode."""
    assert bn.running_mean is not None
    assert bn.running_var is not None
    scale = bn.weight * (bn.running_var + bn.eps).rsqrt()
    return scale, bn.bias - scale * bn.running_mean


def fuse_kernel_and_norm(kernel: Tensor, bn: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """Return the kernel and bias that equal a bias-free convolution followed by ``bn``."""
    scale, shift = norm_to_affine(bn)
    return kernel * scale.view(-1, 1, 1, 1), shift


def pad_kernel(kernel: Tensor, size: int) -> Tensor:
    """Zero-pad a square ``kernel`` equally on all sides to ``size``."""
    return F.pad(kernel, [(size - kernel.shape[-1]) // 2] * 4)


def build_fused_conv(
    template: nn.Conv2d, kernel: Tensor, bias: Tensor, act: nn.Module
) -> nn.Module:
    """Build a convolution with the geometry of ``template`` and these weights, then ``act``."""
    size = kernel.shape[-1]
    conv = nn.Conv2d(
        template.in_channels,
        template.out_channels,
        size,
        template.stride[0],
        template.padding[0],
        groups=template.groups,
        device="meta",
    )
    conv.weight, conv.bias = nn.Parameter(kernel.detach()), nn.Parameter(bias.detach())
    return nn.Sequential(conv, act)


class ConvBN(nn.Module):
    """Convolution, batch norm and activation; "CBS" with the default SiLU.

    Args:
        orientations: If above 1, use an `EquivariantConv2d` where the channel counts allow it.
    """

    supports_dynamic_input_size = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 1,
        stride: int = 1,
        groups: int = 1,
        act: Activation = nn.SiLU,
        orientations: int = 1,
    ) -> None:
        super().__init__()
        geometry = in_channels, out_channels, kernel_size, stride
        self.conv = (
            EquivariantConv2d(*geometry, orientations)
            if can_use_equivariant_conv(in_channels, out_channels, orientations)
            else nn.Conv2d(*geometry, (kernel_size - 1) // 2, groups=groups, bias=False)
        )
        self.bn = batch_norm(out_channels)
        self.act = act()

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.bn(self.conv(x)))

    def get_fused_weights(self) -> tuple[Tensor, Tensor]:
        """Return the kernel and bias of the convolution fused with its batch norm."""
        conv = self.conv
        kernel = conv.get_kernel() if isinstance(conv, EquivariantConv2d) else conv.weight
        return fuse_kernel_and_norm(kernel, self.bn)

    def merged(self) -> nn.Module:
        return build_fused_conv(self.conv, *self.get_fused_weights(), self.act)


def fuse_parallel_convs(large: ConvBN, small: ConvBN, act: nn.Module) -> nn.Module:
    """Fuse the sum of two parallel branches into one convolution followed by ``act``."""
    kernel, bias = large.get_fused_weights()
    small_kernel, small_bias = small.get_fused_weights()
    kernel = kernel + pad_kernel(small_kernel, kernel.shape[-1])
    return build_fused_conv(large.conv, kernel, bias + small_bias, act)


class RepConvN(nn.Module):
    """The sum of a 3x3 and a 1x1 branch. Unlike RepVGG's block, it has no identity branch."""

    supports_dynamic_input_size = True

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.conv1 = ConvBN(in_channels, out_channels, 3, act=nn.Identity)
        self.conv2 = ConvBN(in_channels, out_channels, 1, act=nn.Identity)
        self.act = nn.SiLU()

    def forward(self, x: Tensor) -> Tensor:
        return self.act(torch.add(self.conv1(x), self.conv2(x)))

    def merged(self) -> nn.Module:
        return fuse_parallel_convs(self.conv1, self.conv2, self.act)
