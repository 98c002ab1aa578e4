"""Image corruptions: lower resolution, haze and low light. They preserve size and boxes."""

import math
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from mmgdv.utils.image import Pixels


@dataclass(frozen=True)
class Degradation:
    """The corruptions of equations 22 to 24 in the YOLOv9-GDV paper, applied to an 8-bit image.

    Each value becomes ``value * t + 255 * airlight * (1 - t) + light``, with the transmission
    ``t = exp(-haze * depth)``. The field names are hashed into the names of study jobs.

    Attributes:
        coarser: The factor by which the image is first downsampled, then upsampled again.
        haze: The scattering coefficient β.
        depth: The scene depth d. With ``centre``, it is ``sqrt(max(height, width)) - 0.04 * r``
            for a pixel at a distance of ``r`` pixels from the image centre.
        airlight: The atmospheric light A, in [0, 1].
        light: The brightness offset, on the scale of 0 to 255.
    """

    coarser: float = 1.0
    haze: float = 0.0
    depth: float | Literal["centre"] = "centre"
    airlight: float = 0.5
    light: float = 0.0

    def __call__(self, image: Pixels) -> Pixels:
        height, width, _ = image.shape
        if self.coarser > 1:
            size = [max(1, round(side / self.coarser)) for side in (width, height)]
            downsampled = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
            image = cv2.resize(downsampled, (width, height)).astype(np.uint8, copy=False)
        if not (self.haze or self.light):
            return image
        if self.haze and self.depth == "centre":
            y, x = np.ogrid[:height, :width]
            radius_px = np.hypot(y - height // 2, x - width // 2, dtype=np.float32)[..., None]
            radial_depth = (math.sqrt(max(height, width)) - 0.04 * radius_px).clip(min=0)
            return self._apply_haze_and_light(image, radial_depth)
        lookup_table = self._apply_haze_and_light(
            np.arange(256), 0 if self.depth == "centre" else self.depth
        )
        return cv2.LUT(image, lookup_table).astype(np.uint8, copy=False)

    def _apply_haze_and_light(self, values: np.ndarray, depth: np.ndarray | float) -> Pixels:
        transmission = np.exp(-self.haze * depth)
        result = values * transmission + 255 * self.airlight * (1 - transmission) + self.light
        return result.round().clip(0, 255).astype(np.uint8)
