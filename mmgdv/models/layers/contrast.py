"""Input normalizations that make a network robust to the colors of other sensors."""

import torch
from torch import Tensor
from torch.nn import functional as F

_CELL_PX, _WINDOW_CELLS = 8, 5
# The weights of the previous, same and next cell for each pixel of a cell, shape (8, 3)
_INTERPOLATION_WEIGHTS = (
    1 - ((torch.arange(_CELL_PX)[:, None] + 0.5) / _CELL_PX + 0.5 - torch.arange(3)).abs()
).clamp(min=0)


def sort_bands(images: Tensor) -> Tensor:
    """Return each pixel's three values in descending order, which is invariant to band order.

    Brightness and saturation remain, and hue is lost. ``images`` has shape (N, 3, H, W).
    """
    first, second, third = images.split(1, 1)
    low, high = first.minimum(second), first.maximum(second)
    return torch.cat([high.maximum(third), high.minimum(third).maximum(low), low.minimum(third)], 1)


def normalize_contrast(images: Tensor, min_variance: float) -> Tensor:
    """Subtract the local mean and divide by the local standard deviation, over about 40 px.

    This cancels most of the effect of haze, exposure and a color cast.

    Args:
        images: Shape (N, C, H, W), in [0, 1], with sides that are multiples of 8.
        min_variance: Added to the variance, which limits the amplification of noise.
    """
    with torch.autocast("cuda" if images.is_cuda else "cpu", enabled=False):
        rows = images.reshape(*images.shape[:2], -1, _CELL_PX, images.shape[3])
        mean, square = map(_average_windows, (rows.mean(3), rows.norm(dim=3).square() / _CELL_PX))
        scale = ((square - mean * mean).clamp(min=0).mean(1, keepdim=True) + min_variance).rsqrt()
        return (images - _upsample_cells(mean)) * _upsample_cells(scale)


# OpenVINO pads the channels of a pooling or a resizing to eight. Reductions and matrix products
# avoid that on the full-size images, and take a third of the time.


def _average_windows(row_means: Tensor) -> Tensor:
    """Return the mean of the window around each cell, from ``row_means`` (N, C, H / 8, W)."""
    cells = row_means.reshape(*row_means.shape[:3], -1, _CELL_PX)
    cell_means = (cells @ cells.new_full((_CELL_PX, 1), 1 / _CELL_PX))[..., 0]
    return F.avg_pool2d(cell_means, _WINDOW_CELLS, 1, _WINDOW_CELLS // 2, count_include_pad=False)


def _upsample_cells(cells: Tensor) -> Tensor:
    """Interpolate (N, C, H / 8, W / 8) ``cells`` bilinearly to (N, C, H, W)."""
    weights = _INTERPOLATION_WEIGHTS.to(cells)
    left, center, right = (x[..., None] for x in _select_neighbors(cells, 3))
    rows = (left * weights[:, 0] + center * weights[:, 1] + right * weights[:, 2]).flatten(3)
    return (weights @ torch.stack(_select_neighbors(rows, 2), 3)).flatten(2, 3)


def _select_neighbors(x: Tensor, axis: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the previous, same and next element along ``axis``. The edges are repeated."""
    indices = torch.arange(x.shape[axis], device=x.device)
    previous, following = (indices - 1).clamp(min=0), (indices + 1).clamp(max=x.shape[axis] - 1)
    return x.index_select(axis, previous), x, x.index_select(axis, following)
