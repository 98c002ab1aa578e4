"""Transforms that load an image and resize it to the model's resolution."""

from pathlib import Path
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from torch.utils.data import get_worker_info

from mmgdv.datasets.images import read_image
from mmgdv.datasets.scale import ImageScale, resize_image
from mmgdv.errors import DataError
from mmgdv.registry import TRANSFORMS
from mmgdv.utils.image import PAD_VALUE, STRIDE_PX, Pixels

MAX_RESIZED_PX = 8192


@TRANSFORMS.register_module()
class LoadImage(BaseTransform):
    """Load an image like MMCV's ``LoadImageFromFile``, in the orientation of its labels.

    Args:
        cache_mb: The size of the cache of decoded images, summed over the loader's workers. With a
            cache, later transforms must not modify the image in place.
        erase_ignored: Whether to fill the ignored boxes of a reviewed tile with gray, for a loss
            that would treat them as background.
        to_float32: Whether to convert the image from uint8.
    """

    def __init__(
        self, cache_mb: int = 0, erase_ignored: bool = False, to_float32: bool = False
    ) -> None:
        self._erase_ignored, self._to_float32 = erase_ignored, to_float32
        self._free_bytes, self._cache = cache_mb << 20, dict[str, Pixels]()

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        path, degradation = results["img_path"], results.pop("degradation", None)
        if (image := self._cache.get(path)) is None:
            try:
                image = read_image(
                    Path(path), results.get("upright", True), results.pop("decoding", None)
                )
            except (OSError, ValueError) as error:
                raise DataError(f"Cannot read {path}: {error}.") from error
            image = degradation(image) if degradation else image
            if self._erase_ignored and results["is_partial"]:
                image = _erase_ignored_boxes(image, results["instances"])
            byte_count = image.nbytes * getattr(get_worker_info(), "num_workers", 1)
            if byte_count <= self._free_bytes:
                self._cache[path], self._free_bytes = image, self._free_bytes - byte_count
        image = image.astype(np.float32) if self._to_float32 else image
        results.update(img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2])
        return results


def _erase_ignored_boxes(image: Pixels, instances: list[dict[str, Any]]) -> Pixels:
    """Return a copy with gray in each ignored box, except where an object's box overlaps it."""
    result = image.copy()
    for instance in sorted(instances, key=lambda instance: not instance["ignore_flag"]):
        left, top, right, bottom = map(round, instance["bbox"])
        window = np.s_[top:bottom, left:right]
        result[window] = PAD_VALUE if instance["ignore_flag"] else image[window]
    return result


@TRANSFORMS.register_module()
class ResizeToResolution(BaseTransform):
    """Resize a test image to the model's ground resolution, and pad it to the stride.

    An image is not stretched to fill the input, so a small edge tile stays small.

    Args:
        img_scale: The model's input size, as (side, side).
        image_px: The image side that is scaled to the input size; see `ImageScale`.
        gsd_m: The resolution at which ``image_px`` is measured, in metres per pixel.
    """

    def __init__(
        self, img_scale: tuple[int, int], image_px: int, gsd_m: float | None = None
    ) -> None:
        self._scale = ImageScale(max(img_scale), image_px, gsd_m)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        height, width = results["img"].shape[:2]
        factor = self._scale.get_factor((width, height), results.get("gsd_m"))
        if (side_px := factor * max(width, height)) > MAX_RESIZED_PX:
            raise DataError(
                f"{results.get('img_path')} would be {side_px:,.0f} px wide at the model's "
                f"resolution, and the limit is {MAX_RESIZED_PX:,}. Check its gsd_m, or cut it "
                "into tiles with 'mmgdv data chip'."
            )
        image = resize_image(results["img"], factor)
        padding = [(0, -side % STRIDE_PX) for side in image.shape[:2]]
        padded = np.pad(image, [*padding, (0, 0)], constant_values=PAD_VALUE)
        factors = image.shape[1] / width, image.shape[0] / height
        return {**results, "img": padded, "img_shape": padded.shape[:2], "scale_factor": factors}
