"""The review page's images. They are rendered during detection, so no raster is read twice."""

import base64
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mmgdv.raster.windows import ModelWindow
from mmgdv.utils.image import PAD_VALUE, Pixels
from mmgdv.visualization.html import encode_jpeg_data_uri, render_thumbnail

_BOX_COLOR_RGB = (255, 215, 0)


class SceneOverview(NamedTuple):
    """A downscaled image of a scene, assembled from images of its blocks.

    Attributes:
        bounds: The left, top, right and bottom of the region to show, in model pixels.
        max_side_px: The maximum width and height of the image.
    """

    bounds: tuple[float, ...]
    max_side_px: int

    def render_block(self, block: ModelWindow, rgb: Pixels) -> str:
        """Return the data URI of ``rgb``, reduced to its size in the overview."""
        left, top, right, bottom = self._scale_bounds(block.bounds)
        resized = cv2.resize(rgb, (right - left, bottom - top))
        return encode_jpeg_data_uri(cv2.cvtColor(resized, cv2.COLOR_RGB2BGR).astype(np.uint8))

    def assemble_blocks(self, block_uris: Iterable[tuple[ModelWindow, str]]) -> str:
        """Return the data URI of the overview, given the results of `render_block`."""
        _, _, width, height = self._scale_bounds(self.bounds)
        bgr = np.full((height, width, 3), PAD_VALUE, np.uint8)
        for block, uri in block_uris:
            left, top, right, bottom = self._scale_bounds(block.bounds)
            region = bgr[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
            content = np.frombuffer(base64.b64decode(uri.partition(",")[2]), np.uint8)
            image = np.asarray(cv2.imdecode(content, cv2.IMREAD_COLOR))
            resized = cv2.resize(image, (right - left, bottom - top))  # The scale may have changed.
            region[:] = resized[max(-top, 0) :, max(-left, 0) :][: len(region), : region.shape[1]]
        return encode_jpeg_data_uri(bgr)

    def _scale_bounds(self, bounds: ArrayLike) -> list[int]:
        """Return the smallest rectangle of overview pixels that contains ``bounds``."""
        scale = min(1.0, self.max_side_px / np.subtract(self.bounds[2:], self.bounds[:2]).max())
        scaled = (np.subtract(bounds, self.bounds[:2] * 2) * scale).round(6)
        return np.r_[np.floor(scaled[:2]), np.ceil(scaled[2:])].astype(int).tolist()


def render_detection_thumbnail(rgb: Pixels, box_xyxy: Sequence[float]) -> str:
    """Return the data URI of a crop of ``rgb`` around ``box_xyxy``, with the box outlined."""
    thumbnail = render_thumbnail(rgb, box_xyxy, [(box_xyxy, _BOX_COLOR_RGB, 1)])
    return encode_jpeg_data_uri(thumbnail[..., ::-1])
