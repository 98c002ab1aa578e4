"""The scale factor between image pixels and a model's input pixels."""

from dataclasses import dataclass

import cv2
import numpy as np

from mmgdv.utils.image import Pixels, get_block_size


@dataclass(frozen=True)
class ImageScale:
    """Maps each image to its number of network pixels per image pixel.

    Attributes:
        input_px: The model's input size.
        image_px: The image side that is scaled to ``input_px``. With None, the longer side of
            every image is scaled to ``input_px``.
        gsd_m: The resolution at which ``image_px`` is measured, in metres per pixel. An image with
            no resolution of its own is assumed to have this one.
    """

    input_px: int
    image_px: int | None = None
    gsd_m: float | None = None

    def get_factor(self, size: tuple[int, int], gsd_m: float | None = None) -> float:
        """Return the scale factor of an image of ``size`` (width, height) and ``gsd_m``."""
        if self.image_px is None:
            return self.input_px / max(size)
        return self.input_px / self.image_px * (gsd_m / self.gsd_m if gsd_m and self.gsd_m else 1)


def resize_image(image: Pixels, factor: float) -> Pixels:
    """Scale by ``factor`` as ``detect`` does: block averaging, then bilinear interpolation."""
    size = np.array(image.shape[1::-1])
    reduced_size = np.ceil(size / get_block_size(1 / factor)).astype(int)
    reduced = cv2.resize(image, reduced_size.tolist(), interpolation=cv2.INTER_AREA)
    resized = cv2.resize(reduced, (size * factor).round().clip(1).astype(int).tolist())
    return resized.astype(np.uint8, copy=False)
