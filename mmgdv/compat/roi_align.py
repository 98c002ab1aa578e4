"""RoIAlign (He et al., 2017) without MMCV's compiled op.

A GPU uses torchvision's implementation. Its CPU kernel is not vectorized and would dominate a
training bin_size. Each output bin is a weighted sum of input pixels, so on a CPU ``embedding_bag``
computes all channels at once.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from mmgdv.compat.mmcv_ops import is_compiled


def patch_module(module: Any) -> None:
    upstream = module.RoIAlign.forward

    def forward(self: Any, features: Tensor, rois: Tensor) -> Tensor:
        from torchvision.ops import roi_align

        if self.pool_mode != "avg":
            return upstream(self, features, rois)
        align = compute_roi_align_on_cpu if features.is_cpu and len(rois) else roi_align
        arguments = self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned
        return align(features.float(), rois.float(), *arguments).to(features.dtype)

    if not is_compiled():
        module.RoIAlign.forward = forward


def compute_roi_align_on_cpu(
    features: Tensor,
    rois: Tensor,
    output_size: tuple[int, int],
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
) -> Tensor:
    """Compute ``torchvision.ops.roi_align``, with the same positional arguments.

    Args:
        features: Shape (N, C, H, W).
        rois: Shape (R, 5): image index, x1, y1, x2, y2 in input pixels.

    Returns:
        Shape (R, C, *output_size).
    """
    _, channels, height, width = features.shape
    start, end = (rois[:, 1:].detach() * spatial_scale - 0.5 * aligned).chunk(2, 1)
    roi_size = end - start if aligned else (end - start).clamp(min=1)
    top, rows, y_weights = _compute_axis_weights(
        start[:, 1], roi_size[:, 1], output_size[0], sampling_ratio, height
    )
    left, columns, x_weights = _compute_axis_weights(
        start[:, 0], roi_size[:, 0], output_size[1], sampling_ratio, width
    )

    # Enumerate the pixel rows of each bin, and then the pixels of each row.
    shape = (len(rois), *output_size)
    rows, columns = rows[:, :, None].expand(shape), columns[:, None].expand(shape)
    corner = (rois[:, :1].long() * height + top)[:, :, None] * width + left[:, None]
    bin_of_row, row = _enumerate_groups(rows.flatten())
    row_weight = y_weights.flatten(0, 1)[bin_of_row // output_size[1], row]
    row_start = corner.flatten()[bin_of_row] + row * width
    x_weights = x_weights[:, None].expand(*shape, -1).flatten(0, 2)
    row_of_pixel, column = _enumerate_groups(columns.flatten()[bin_of_row])
    weight = row_weight[row_of_pixel] * x_weights[bin_of_row[row_of_pixel], column]

    counts = (rows * columns).flatten()
    sums = F.embedding_bag(
        row_start[row_of_pixel] + column,
        features.permute(0, 2, 3, 1).reshape(-1, channels),
        counts.cumsum(0) - counts,
        mode="sum",
        per_sample_weights=weight,
    )
    return sums.view(*shape, channels).permute(0, 3, 1, 2)


def _compute_axis_weights(
    start: Tensor, roi_size: Tensor, bin_count: int, sampling_ratio: int, size: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the bilinear sampling weights along one axis of ``size`` pixels.

    Returns:
        For each RoI and bin: the index of its first pixel, shape (R, B); its number of pixels,
        shape (R, B); and the weight of each pixel, shape (R, B, max pixel count).
    """
    start, bin_size = start[:, None, None], roi_size[:, None, None] / bin_count
    sample_count = (
        torch.full_like(bin_size, sampling_ratio) if sampling_ratio > 0 else bin_size.ceil()
    )
    divisor = sample_count.clamp(min=1)
    sample = torch.arange(int(divisor.max()))
    offset_in_bin = (sample.minimum(divisor - 1) + 0.5) / divisor
    position = start + bin_size * (torch.arange(bin_count)[:, None] + offset_in_bin)
    sample_weight = ((sample < sample_count) & (position >= -1) & (position <= size)) / divisor
    position = position.clamp(0, size - 1)
    low, high, fraction = position.long(), position.ceil().long(), position.frac()
    first = low.amin(2, keepdim=True)
    pixels = (high - first).amax(2) + 1
    weights = position.new_zeros(*pixels.shape, int(pixels.max()))
    weights.scatter_add_(2, low - first, sample_weight * (1 - fraction))
    weights.scatter_add_(2, high - first, sample_weight * fraction)
    return first[..., 0], pixels, weights


def _enumerate_groups(counts: Tensor) -> tuple[Tensor, Tensor]:
    """Return each element's group and its index in that group, for groups of sizes ``counts``.

    For example, counts (2, 3) give the groups (0, 0, 1, 1, 1) and the indices (0, 1, 0, 1, 2).
    """
    group = torch.repeat_interleave(counts)
    return group, torch.arange(len(group)) - (counts.cumsum(0) - counts)[group]
