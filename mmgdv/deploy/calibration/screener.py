"""The screener: a network with about 1% of the detector's FLOPs that finds candidate cells."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from mmgdv.checkpoint.metadata import SCREENER_CELL_PX
from mmgdv.datasets.transforms.crops import CropAroundObjects
from mmgdv.deploy.backends.openvino import resize_for_screener
from mmgdv.deploy.calibration.tiles import CalibrationTile
from mmgdv.evaluation.matching import Floats
from mmgdv.models.layers.contrast import normalize_contrast, sort_bands
from mmgdv.optim.lr_schedule import compute_learning_rate
from mmgdv.optim.muon import Muon
from mmgdv.utils.hardware import get_fastest_precision

_BATCH_SIZE = 16
_MAX_CROP_PX = 96  # after downscaling
_LEARNING_RATE, _WARMUP_FRACTION, _WARMUP_FACTOR = 0.015, 0.15, 0.04
_POSITIVE_WEIGHT = 3
_IGNORE_LABEL = -1
_MIN_VARIANCE = 1e-4
_MIN_OBJECT_PX_TO_DOWNSCALE = 20


class ScreenerNetwork(nn.Module):
    """Predicts for each cell of ``SCREENER_CELL_PX`` whether an object's center is near it.

    The input is RGB in [0, 1], reduced by ``downscale`` (1 or 2), shape (N, 3, H, W). The output
    is logits, shape (N, 1, rows, columns).
    """

    def __init__(self, downscale: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _build_conv_block(3, 16, stride=2),
            _build_conv_block(16, 32, stride=2),
            _build_conv_block(32, 32, stride=2 // downscale),
            _build_conv_block(32, 48, stride=2),
            _build_conv_block(48, 48),
            _build_conv_block(48, 48, dilation=2),
            nn.Conv2d(48, 1, 1),
        )
        nn.init.constant_(self.get_parameter("layers.6.bias"), -3)

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(self.normalize_images(images))

    @staticmethod
    def normalize_images(images: Tensor) -> Tensor:
        """Sort the bands and normalize the contrast. Sorting preserves band-order invariance."""
        return normalize_contrast(sort_bands(images), _MIN_VARIANCE)


def _build_conv_block(
    in_channels: int, out_channels: int, stride: int = 1, dilation: int = 1
) -> nn.Module:
    conv = nn.Conv2d(in_channels, out_channels, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels), nn.ReLU())


def select_downscale(tiles: Sequence[CalibrationTile]) -> int:
    """Return 2 if 90% of the objects are large enough for half the resolution, and 1 otherwise."""
    boxes = np.concatenate([tile.boxes_xyxy for tile in tiles])
    longer_sides = (boxes[:, 2:] - boxes[:, :2]).max(1)
    return 2 if np.percentile(longer_sides, 10) >= _MIN_OBJECT_PX_TO_DOWNSCALE else 1


def train_screener(
    tiles: Sequence[CalibrationTile], downscale: int, step_count: int, deadline: float, seed: int
) -> ScreenerNetwork:
    """Train on random crops for ``step_count`` steps, or until ``deadline`` if that is earlier.

    Args:
        deadline: A value of ``time.monotonic()``. The learning rate decays to 0 in either case.
    """
    torch.manual_seed(seed)
    np.random.seed(seed)  # Data transforms draw from NumPy's global generator.
    batches, start = _iter_batches(tiles, downscale), time.monotonic()
    network = ScreenerNetwork(downscale).to(memory_format=torch.channels_last)
    optimizer = Muon(network.parameters(), betas=(0.9, 0.99), weight_decay=0.05)
    use_bfloat16 = get_fastest_precision(torch.device("cpu")) == "bfloat16"
    for step in range(step_count):
        progress = max(step / step_count, (time.monotonic() - start) / (deadline - start))
        if progress >= 1:
            break
        optimizer.param_groups[0]["lr"] = compute_learning_rate(
            _LEARNING_RATE, progress, progress / _WARMUP_FRACTION, warmup_factor=_WARMUP_FACTOR
        )
        images, targets = next(batches)
        normalized = network.normalize_images(_apply_color_jitter(images))
        with torch.autocast("cpu", torch.bfloat16, enabled=use_bfloat16):
            logits = network.layers(normalized)[:, 0].float()
        weights = (targets == 0) + _POSITIVE_WEIGHT * (targets > 0).float()
        loss = F.binary_cross_entropy_with_logits(logits, targets.clamp(min=0), weights)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return network.eval()


def _iter_batches(
    tiles: Sequence[CalibrationTile], downscale: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield random crops, half of them around an object and half anywhere in a tile.

    Yields:
        RGB images in [0, 1], shape (B, 3, S, S), and their targets, shape (B, rows, columns).
    """
    # A crop is a whole number of cells. One that is larger than a tile would add only padding.
    cell_count = min(_MAX_CROP_PX * downscale, len(tiles[0].rgb)) // SCREENER_CELL_PX
    side = cell_count * SCREENER_CELL_PX // downscale
    # With image_px equal to img_scale, images keep their scale apart from the random zoom.
    crop = CropAroundObjects(
        (side, side),
        side,
        image_px=side,
        at_objects=0,
        least_visible=0,
        quarter_turns=True,
    )
    samples = [_tile_to_sample(tile, downscale) for tile in tiles]
    object_samples = [
        {**sample, "focus_xy": center.tolist()}
        for tile, sample in zip(tiles, samples, strict=True)
        for center in _get_centers(tile.boxes_xyxy / downscale)
    ]
    while True:
        crops = [
            crop(pool[index])
            for pool in (samples, object_samples)
            for index in np.random.randint(len(pool), size=_BATCH_SIZE // 2)
        ]
        images = np.stack([result["img"] for result in crops])
        targets = build_targets(
            [result["boxes"][:, 1:] * downscale for result in crops], cell_count
        )
        yield torch.from_numpy(images).permute(0, 3, 1, 2) / 255, torch.from_numpy(targets)


def _tile_to_sample(tile: CalibrationTile, downscale: int) -> dict[str, Any]:
    """Return the downscaled tile without its padding, as the input of a data transform."""
    width, height = (math.ceil(side / downscale) for side in tile.size)
    boxes = (tile.boxes_xyxy / downscale).tolist()
    return dict(
        img=resize_for_screener(tile.rgb, downscale)[:height, :width],
        instances=[dict(bbox=box, bbox_label=0, ignore_flag=False) for box in boxes],
    )


def _apply_color_jitter(images: Tensor) -> Tensor:
    """Randomize the contrast, brightness and color balance of images of shape (B, 3, H, W)."""

    def draw_uniform(low: float, high: float, channels: int = 1) -> Tensor:
        return torch.empty(len(images), channels, 1, 1).uniform_(low, high)

    contrast = draw_uniform(-1.2, 0.4).exp() * draw_uniform(0.85, 1.15, 3)
    jittered = (images - 0.5) * contrast + draw_uniform(0.15, 0.7) + draw_uniform(-0.04, 0.04, 3)
    return jittered.clamp(0, 1)


def build_targets(boxes_by_image: Sequence[Floats], cell_count: int) -> NDArray[np.float32]:
    """Return the label of each cell of each image, shape (B, cell_count, cell_count).

    It is 1 within one cell of a box's center, -1 (ignored) elsewhere in a box, and 0 on background.
    """
    boxes_xyxy = np.concatenate(boxes_by_image)
    image_indices = np.repeat(np.arange(len(boxes_by_image)), list(map(len, boxes_by_image)))
    box_radii = abs(boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]) / 2 + SCREENER_CELL_PX / 2
    targets = np.zeros((len(boxes_by_image), cell_count, cell_count), np.float32)
    for label, radius_px in (_IGNORE_LABEL, box_radii), (1, SCREENER_CELL_PX):
        box_indices, rows, columns = mask_cells_near(boxes_xyxy, radius_px, cell_count).nonzero()
        targets[image_indices[box_indices], rows, columns] = label
    return targets


def mask_cells_near(
    boxes_xyxy: Floats, radius_px: Floats | float, cell_count: int
) -> NDArray[np.bool_]:
    """Return the cells whose centers lie within ``radius_px`` of each box's center on both axes.

    ``radius_px`` is a scalar or has shape (N, 2). The result is (N, cell_count, cell_count).
    """
    centers = _get_centers(boxes_xyxy)
    distances = abs((np.arange(cell_count) + 0.5) * SCREENER_CELL_PX - centers[..., None])
    columns, rows = (distances < np.broadcast_to(radius_px, centers.shape)[..., None]).swapaxes(
        0, 1
    )
    return rows[:, :, None] & columns[:, None, :]


def _get_centers(boxes_xyxy: Floats) -> Floats:
    return (boxes_xyxy[:, :2] + boxes_xyxy[:, 2:]) / 2
