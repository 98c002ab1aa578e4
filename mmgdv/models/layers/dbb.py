"""Diverse Branch Block (Ding, Zhang, Han and Ding, 2021); section 3.4 of the YOLOv9-GDV paper."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmgdv.models.layers.conv import (
    ConvBN,
    batch_norm,
    build_fused_conv,
    fuse_kernel_and_norm,
    norm_to_affine,
    pad_kernel,
)
from mmgdv.models.layers.pool import compute_sliding_mean
from mmgdv.registry import MODELS


@MODELS.register_module()
class DiverseBranchBlock(nn.Module):
    """Four summed branches, then SiLU: KxK, 1x1, 1x1 then KxK, and 1x1 then average pooling.

    The stride is 1, as in every YOLOv9 convolution that the block can replace. It computes the
    same function as the published block, with fewer operations:

    - The three 1x1 convolutions have the same input, so they and their norms form one layer.
    - The published block pads an inner norm's output with its response to zero, so that fusion is
      exact at the image border. Subtracting that response and padding with zeros differs by a
      constant per channel, which the branch's last norm removes.
    """

    supports_dynamic_input_size = True

    identity: Tensor

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int = 3) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.widths = [out_channels, in_channels, out_channels]  # point, sequence, average
        self.main = ConvBN(in_channels, out_channels, kernel_size, act=nn.Identity)
        self.pointwise = nn.Conv2d(in_channels, sum(self.widths), 1, bias=False)
        self.pointwise_bn = batch_norm(sum(self.widths))
        self.sequence = ConvBN(in_channels, out_channels, kernel_size, act=nn.Identity)
        self.average_bn = batch_norm(out_channels)
        self.act = nn.SiLU()
        # The sequence's 1x1 kernel is an offset from the identity, so it decays to the identity.
        self.register_buffer("identity", torch.zeros_like(self.pointwise.weight), persistent=False)
        self.identity.split(self.widths)[1].copy_(torch.eye(in_channels)[..., None, None])
        self.pointwise.weight.detach().split(self.widths)[1].zero_()

    def forward(self, x: Tensor) -> Tensor:
        features = self.pointwise_bn(F.conv2d(x, self.pointwise.weight + self.identity))
        point, sequence, average = features.split(self.widths, 1)
        with torch.no_grad():
            _, shift = norm_to_affine(self.pointwise_bn)
            response_to_zero = shift.to(features.dtype).view(-1, 1, 1)
            _, sequence_zero, average_zero = response_to_zero.split(self.widths)
        y = self.main(x).add_(point).add_(self.sequence(sequence - sequence_zero))
        pooled = compute_sliding_mean(average - average_zero, self.kernel_size)
        return self.act(y.add_(self.average_bn(pooled)))

    def merged(self) -> nn.Module:
        size = self.kernel_size
        kernels, biases = fuse_kernel_and_norm(
            self.pointwise.weight + self.identity, self.pointwise_bn
        )
        point, sequence_1x1, average_1x1 = kernels.split(self.widths)
        main, main_bias = self.main.get_fused_weights()
        sequence, sequence_bias = self.sequence.get_fused_weights()
        sequence = torch.einsum("omuv,mi->oiuv", sequence, sequence_1x1.flatten(1))
        average = average_1x1.expand(-1, -1, size, size) / size**2
        average, average_bias = fuse_kernel_and_norm(average, self.average_bn)
        kernel = main + pad_kernel(point, size) + sequence + average
        bias = main_bias + biases[: len(point)] + sequence_bias + average_bias
        return build_fused_conv(self.main.conv, kernel, bias, self.act)
