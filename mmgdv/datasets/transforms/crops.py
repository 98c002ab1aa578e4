"""Transforms for training on small crops around the objects, which carry most of the signal.

They keep an image's boxes in one array, ``boxes``, of shape (N, 5): class, x1, y1, x2 and y2. At
hundreds of crops per second, MMDetection's data structures would cost as much as the network.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from numpy import random
from numpy.typing import NDArray

from mmgdv.datasets.corruptions import Degradation
from mmgdv.datasets.scale import ImageScale
from mmgdv.datasets.transforms.label_masks import draw_label_mask
from mmgdv.registry import FUNCTIONS, TRANSFORMS
from mmgdv.utils.image import PAD_VALUE, get_block_size

TransformResults = dict[str, Any]
Floats = NDArray[np.float64]
_MAX_PADDING_FRACTION = 0.1  # of a crop's side, at each edge


@TRANSFORMS.register_module()
@dataclass
class CropAroundObjects:
    """Crop a randomly flipped square, at approximately the scale used for testing.

    Attributes:
        img_scale: The size that an image is scaled to fit in testing.
        crop_px: The side of the crop.
        at_objects: The fraction of crops that are positioned on an object or a hard negative, not
            uniformly.
        zoom: The scale is multiplied by ``exp(u)``, with ``u`` uniform in [-zoom, zoom].
        least_visible: A box with a smaller fraction of its area in the crop is background.
        quarter_turns: Whether to transpose half of the crops, for all eight orientations.
        image_px: With ``gsd_m``, sets the scale as for `ResizeToResolution`. By default, each image
            is scaled to fit ``img_scale``.
    """

    img_scale: tuple[int, int]
    crop_px: int
    at_objects: float = 0.75
    zoom: float = 0.25
    least_visible: float = 0.3
    quarter_turns: bool = False
    image_px: int | None = None
    gsd_m: float | None = None

    def __call__(self, results: TransformResults) -> TransformResults:
        image, instances, side = results["img"], results["instances"], self.crop_px
        rows = [(i["bbox_label"], *i["bbox"]) for i in instances if not i["ignore_flag"]]
        labels, corners = np.split(np.reshape(rows, (-1, 5)), [1], 1)
        corners, size = corners.reshape(-1, 2, 2), np.array(image.shape[1::-1])
        negatives = np.reshape(results.get("hard_negatives", ()), (-1, 2, 2))
        ignored = np.reshape([i["bbox"] for i in instances if i["ignore_flag"]], (-1, 2, 2))
        is_partial = results.get("is_partial", False)
        image_scale = ImageScale(max(self.img_scale), self.image_px, self.gsd_m)
        scale = image_scale.get_factor(image.shape[1::-1], results.get("gsd_m"))
        scale *= np.exp(random.uniform(-self.zoom, self.zoom))
        linear = scale * self._draw_orientation()
        labelled = np.concatenate([corners, negatives])
        center = self._draw_center(labelled, size, side / 2 / scale, results.get("focus_xy"))
        shift = side / 2 - linear @ center
        crop = _warp_crop(image, linear, shift, side)

        corners, negatives, ignored = (
            np.sort(group @ linear.T + shift, 1) for group in (corners, negatives, ignored)
        )
        clipped = corners.clip(0, side)
        visible_area, full_area = ((box[:, 1] - box[:, 0]).prod(1) for box in (clipped, corners))
        boxes = np.hstack([labels, clipped.reshape(-1, 4)])
        return dict(
            img=crop,
            boxes=boxes[visible_area > self.least_visible * full_area],
            label_mask=draw_label_mask(side, corners, negatives, ignored, is_partial),
        )

    def _draw_orientation(self) -> Floats:
        """Return a random orthogonal matrix, shape (2, 2)."""
        matrix = np.diag(2.0 * random.randint(2, size=2) - 1)
        return matrix[::-1] if self.quarter_turns and random.randint(2) else matrix

    def _draw_center(
        self, corners: Floats, size: Floats, half_side: float, focus_xy: list[float] | None
    ) -> Floats:
        if focus_xy:
            center = focus_xy + random.uniform(-0.5, 0.5, 2) * half_side
        elif len(corners) and random.random() < self.at_objects:
            top_left, bottom_right = corners[random.randint(len(corners))]
            max_offset = np.maximum(half_side - (bottom_right - top_left) / 2, 0.3 * half_side)
            center = (top_left + bottom_right) / 2 + random.uniform(-1, 1, 2) * max_offset
        else:
            center = random.uniform(0, 1, 2) * size
        margin = np.minimum(half_side * (1 - 2 * _MAX_PADDING_FRACTION), size / 2)
        return center.clip(margin, size - margin)


def _warp_crop(image: np.ndarray, linear: Floats, shift: Floats, side: int) -> np.ndarray:
    """Return the square of ``side`` px whose coordinates are ``linear @ (x, y) + shift``."""
    inverse = np.linalg.inv(linear)
    if (block := get_block_size(float(np.hypot(*inverse[0])))) > 1:
        center, radius = inverse @ (side / 2 - shift), abs(inverse).sum(1) * side / 2 + block
        left, top = origin = (center - radius).clip(0).astype(int)
        right, bottom = (center + radius).astype(int) + 1
        window = image[top:bottom, left:right]
        size = np.array(window.shape[1::-1])
        reduced_size = (size // block).clip(1)
        width, height = size = np.minimum(size, reduced_size * block)
        image = cv2.resize(window[:height, :width], reduced_size, interpolation=cv2.INTER_AREA)
        linear, shift = linear * (size / reduced_size), shift + linear @ origin
    matrix = np.column_stack([linear, shift + (linear.sum(1) - 1) / 2])  # between pixel centres
    return cv2.warpAffine(image, matrix, (side, side), borderValue=(PAD_VALUE,) * 3)


@TRANSFORMS.register_module()
@dataclass
class VaryImaging:
    """Randomise saturation, brightness and colour balance, and add haze or downsampling.

    Attributes:
        hazy: The probability of haze.
        coarse: The probability of downsampling, by a factor from 1.2 to ``max_coarser``.
        color_strength: Scales the changes of saturation, brightness and colour balance.
    """

    hazy: float = 0.25
    coarse: float = 0.2
    max_coarser: float = 2.2
    color_strength: float = 1.0

    def __call__(self, results: TransformResults) -> TransformResults:
        image = results["img"]
        if random.random() < self.coarse:
            image = Degradation(coarser=random.uniform(1.2, self.max_coarser))(image)
        strength = self.color_strength
        saturation = 1 + strength * random.uniform(-0.5, 0.5)
        channel_scales = np.exp(
            strength * (random.uniform(-0.3, 0.3) + random.uniform(-0.08, 0.08, (3, 1)))
        )
        mixing = channel_scales * (saturation * np.eye(3) + (1 - saturation) / 3)
        color_matrix = np.column_stack([mixing, np.full(3, strength * random.uniform(-20, 20))])
        if random.random() < self.hazy:
            color_matrix *= (transmission := random.uniform(0.3, 1))
            color_matrix[:, 3] += (1 - transmission) * random.uniform(100, 220)
        return {**results, "img": cv2.transform(image, color_matrix)}


@FUNCTIONS.register_module()
def collate_crops(batch: Sequence[TransformResults], mosaic_side: int = 1) -> TransformResults:
    """Return a batch as MMYOLO's ``yolov5_collate`` does, in channels-last order.

    Its ``masks``, shape (N, H, W), hold the `LabelState` of each pixel.

    Args:
        mosaic_side: The number of crops along each side of a mosaic. Crops are joined only if
            the batch size is a multiple of its square. The network then sees neighbouring imagery
            instead of zero padding.
    """
    grid_side = mosaic_side if len(batch) % mosaic_side**2 == 0 else 1
    side = len(batch[0]["img"])
    images = _join_crops([crop["img"] for crop in batch], grid_side)
    fully_labelled = np.zeros((side, side), np.uint8)
    masks = _join_crops([crop.get("label_mask", fully_labelled) for crop in batch], grid_side)
    rows = []
    for index, crop in enumerate(batch):
        image, row, column = np.unravel_index(index, (len(images), grid_side, grid_side))
        offset = side * np.array([0, column, row, column, row])
        rows.append(np.insert(crop["boxes"] + offset, 0, image, axis=1))
    return dict(
        inputs=torch.from_numpy(images).permute(0, 3, 1, 2),
        data_samples=dict(
            bboxes_labels=torch.from_numpy(np.concatenate(rows)).float(),
            masks=torch.from_numpy(masks),
        ),
    )


def _join_crops(crops: Sequence[np.ndarray], grid_side: int) -> np.ndarray:
    """Return mosaics of ``grid_side`` by ``grid_side`` square arrays, with or without channels."""
    side, shape = grid_side * len(crops[0]), crops[0].shape
    grids = np.stack(crops).reshape(-1, grid_side, grid_side, *shape)
    return grids.swapaxes(2, 3).reshape(-1, side, side, *shape[2:])
