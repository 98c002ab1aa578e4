"""Conversion of stored values to 8-bit RGB, with a mask of the pixels that contain imagery.

*Stored values* have the shape (height, width, channels): one gray or three color channels,
optionally followed by an alpha channel. *Fill* is a constant color that pads the imagery although
the file does not tag it as nodata.
"""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mmgdv.raster.rescale import LinearScaling
from mmgdv.utils.image import Pixels

# The minimum side of an invalid region. A smaller one is a shadow or a specular highlight.
_MIN_NODATA_SIDE_PX, _MIN_FILL_SIDE_PX = 15, 63
_MIN_WHITE_VALUE = 253  # below 255, to tolerate JPEG noise

type StoredValues = NDArray[Any]
type Color = tuple[float, ...]
type _Mask = NDArray[np.bool_]


class MaskedImage(NamedTuple):
    """An image with its validity mask.

    Attributes:
        rgb: The pixels, shape (height, width, 3).
        valid_mask: 255 on imagery and 0 on nodata, shape (height, width). It may be None if every
            pixel is valid.
    """

    rgb: Pixels
    valid_mask: Pixels | None


class NodataRule(NamedTuple):
    """The values that mark missing imagery in some files, in addition to zero, white and NaN."""

    tagged_values: Collection[float] = ()
    fill_colors: Collection[Color] = ()

    def decode_values(self, stored: StoredValues, scaling: LinearScaling | None) -> MaskedImage:
        """Scale ``stored``, and mask its transparent pixels and large regions of nodata or fill."""
        values, is_valid = _split_alpha(stored)
        can_store_nodata = self.tagged_values or values.dtype.kind == "f"
        rules: list[tuple[Callable[[NDArray[Any]], _Mask], int]] = [
            (self.find_nodata, _MIN_NODATA_SIDE_PX if can_store_nodata else _MIN_FILL_SIDE_PX),
            (self._find_fill, _MIN_FILL_SIDE_PX),
        ]
        if scaling:  # Opaque cloud saturates when it is scaled.
            rules.append(
                (lambda raw: _find_bright_pixels(scaling(raw), _MIN_WHITE_VALUE), _MIN_FILL_SIDE_PX)
            )
        for find_invalid, min_side_px in rules:
            # A subsampled test avoids the cost of labelling regions in most windows.
            coarse_mask = find_invalid(values[::4, ::4]).view(np.uint8)
            if cv2.erode(coarse_mask, np.ones((min_side_px // 4,) * 2, np.uint8)).any():
                is_kept = ~_select_large_regions(find_invalid(values), min_side_px)
                is_valid = is_kept if is_valid is None else is_valid & is_kept
        valid_mask = None
        if is_valid is not None and not is_valid.all():
            valid_mask = is_valid.view(np.uint8) * np.uint8(255)
        rgb = scaling(values) if scaling else values
        return MaskedImage(rgb if rgb.shape[2] == 3 else rgb.repeat(3, 2), valid_mask)

    def find_certain_imagery(self, stored: StoredValues) -> _Mask:
        """Return a mask of the pixels that are valid whatever their neighbors are."""
        values, is_opaque = _split_alpha(stored)
        is_imagery = ~(self.find_nodata(values) | self._find_fill(values))
        return is_imagery if is_opaque is None else is_imagery & is_opaque

    def find_nodata(self, values: NDArray[Any]) -> _Mask:
        """Return a mask of the pixels in which every band is zero, a tagged value or NaN."""
        is_nodata = np.ones(values.shape[:2], bool)
        for band in np.moveaxis(values, 2, 0):
            is_missing = band == 0
            for tagged_value in self.tagged_values:
                if 0 < abs(tagged_value) < 1e30:
                    is_missing |= band == tagged_value
            if values.dtype.kind != "u":  # Values outside this range are nodata even without a tag.
                is_missing |= ~((band > -9999) & (band < 1e30))
            is_nodata &= is_missing
        return is_nodata

    def _find_fill(self, values: NDArray[Any]) -> _Mask:
        """Return a mask of the pixels that are white or have one of `fill_colors`."""
        if values.dtype.kind == "f":
            is_fill = np.zeros(values.shape[:2], bool)
        else:
            white = _MIN_WHITE_VALUE if values.dtype == np.uint8 else np.iinfo(values.dtype).max
            is_fill = _find_bright_pixels(values, white)
        for color in self.fill_colors:
            bands = zip(np.moveaxis(values, 2, 0), color, strict=True)
            is_fill |= np.logical_and.reduce([band == level for band, level in bands])
        return is_fill


def get_colors(stored: StoredValues) -> NDArray[Any]:
    """Return a view of ``stored`` without its alpha channel."""
    return stored[..., : 3 if stored.shape[2] > 2 else 1]


def has_constant_area(stored: StoredValues) -> bool:
    """Return whether a 32 px square, sampled every 8 px, has one color that is not black."""
    with np.errstate(all="ignore"):
        grid = np.einsum("ijk->ij", get_colors(stored)[::8, ::8].astype(np.float32))
    is_constant = cv2.morphologyEx(grid, cv2.MORPH_GRADIENT, np.ones((4, 4), np.uint8)) == 0
    return bool((is_constant & (grid != 0))[2:-1, 2:-1].any())


def _split_alpha(stored: StoredValues) -> tuple[NDArray[Any], _Mask | None]:
    """Return the contiguous colors, and a mask of the opaque pixels, or None if all are opaque.

    GDAL tags any fourth 8-bit band as alpha, including near infrared, so the channel applies only
    if at least half of its nonzero values are equal to its maximum.
    """
    if stored.shape[2] % 2:
        return np.ascontiguousarray(stored), None
    *planes, alpha = cv2.split(stored)  # NumPy would copy the pixels one at a time.
    colors = np.atleast_3d(cv2.merge(planes))
    if (is_opaque := alpha > 0).all():
        return colors, None
    nonzero = alpha[::4, ::4][is_opaque[::4, ::4]]
    is_alpha = not nonzero.size or (nonzero == nonzero.max()).mean() >= 0.5
    return colors, is_opaque if is_alpha else None


def _find_bright_pixels(values: NDArray[Any], threshold: float) -> _Mask:
    """Return a mask of the pixels in which every band of ``values`` reaches ``threshold``."""
    return np.logical_and.reduce([band >= threshold for band in np.moveaxis(values, 2, 0)])


def _select_large_regions(mask: _Mask, side_px: int) -> _Mask:
    """Return the whole connected components of ``mask`` that contain a square of ``side_px``."""
    has_square = cv2.erode(mask.view(np.uint8), np.ones((side_px, side_px), np.uint8)) > 0
    region_count, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    is_large, regions = np.zeros(region_count, bool), np.asarray(labels, np.int32)
    is_large[regions[has_square]] = True
    return is_large[regions]
