"""Linear scaling of a raster's values to the distribution of the 8-bit training images."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

BandPercentiles = list[list[float]]
"""The 5th, 50th and 95th percentiles (rows) of the red, green and blue bands (columns)."""

DEFAULT_BAND_PERCENTILES: BandPercentiles = [[55.0] * 3, [105.0] * 3, [175.0] * 3]
_MAX_DEVIATION = 8  # in median absolute deviations; excludes specular highlights and cloud edges
_STANDARD_MAX_VALUES = (1, 255, 1023, 2047, 4095, 10_000, 16_383, 65_535)
# The limits on how far a uniformly scaled raster may differ from the training images
_MAX_EXPOSURE_RATIO, _MAX_COLOR_CAST_RATIO, _MIN_CONTRAST_RATIO = 1.4, 1.25, 0.65


class LinearScaling(NamedTuple):
    """The per-band map ``scale_factor * value + offset``, rounded and clipped to 8 bits."""

    scale_factors: tuple[float, ...]
    offsets: tuple[float, ...]

    def __call__(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        """Scale ``values`` of shape (height, width, bands)."""
        bands = [
            cv2.addWeighted(band, factor, band, 0, offset, dtype=cv2.CV_8U)
            for band, factor, offset in zip(
                cv2.split(values), self.scale_factors, self.offsets, strict=True
            )
        ]
        return cv2.merge(bands).astype(np.uint8, copy=False).reshape(values.shape)

    def __str__(self) -> str:
        lows, highs = (  # Adding 0.0 turns -0.0 into 0.0.
            np.subtract(level, self.offsets) / self.scale_factors + 0.0 for level in (0, 255)
        )
        ranges = (f"{low:.4g} to {high:.5g}" for low, high in zip(lows, highs, strict=True))
        return f"values from {', '.join(dict.fromkeys(ranges))} are scaled to 8 bits"


class Decoding(NamedTuple):
    """The conversion of a raster's stored values to 8-bit RGB.

    Attributes:
        bands: The 1-based indices of the red, green and blue bands, or of one grayscale band.
        scaling: The scaling to 8 bits, or None if the values are already 8-bit.
        notes: Messages for the user that describe the conversion.
    """

    bands: tuple[int, ...]
    scaling: LinearScaling | None = None
    notes: tuple[str, ...] = ()


def remove_outliers(pixels: NDArray[Any]) -> NDArray[Any]:
    """Return the rows of (N, bands) ``pixels`` that are near the median in every band.

    All rows are returned if the remainder would be empty or constant in a band.
    """
    deviations = abs(pixels - np.median(pixels, 0))
    is_inlier = (deviations <= _MAX_DEVIATION * np.median(deviations, 0)).all(1)
    return pixels[is_inlier] if is_inlier.any() and np.ptp(pixels[is_inlier], 0).all() else pixels


def compute_band_percentiles(pixels: NDArray[Any]) -> BandPercentiles:
    """Return the 5th, 50th and 95th percentiles of (N, bands) ``pixels``, excluding outliers."""
    return np.percentile(remove_outliers(pixels), (5, 50, 95), axis=0).tolist()


def fit_scaling(pixels: NDArray[Any], target_percentiles: BandPercentiles) -> LinearScaling:
    """Return the simplest scaling that brings (N, bands) ``pixels`` near ``target_percentiles``.

    The candidates are, in order:

    1. A standard full range, such as 0 to 2047.
    2. One scale factor for all bands that matches the medians.
    3. A per-band stretch that matches the 5th and 95th percentiles. Most satellite products need
       this one.
    """
    band_count = pixels.shape[1]
    if not len(pixels):
        return LinearScaling((1.0,) * band_count, (0.0,) * band_count)
    target = np.array(target_percentiles)
    target_low, target_median, target_high = target if band_count == 3 else target.mean(1)[:, None]
    low, median, high = np.array(compute_band_percentiles(pixels))
    is_flat = (high <= low) | (target_high <= target_low)
    stretch = np.where(is_flat, 1, (target_high - target_low) / np.where(is_flat, 1, high - low))
    if (
        low.min() >= 0 < median.min()
        and (ratios := target_median / median).max() <= _MAX_COLOR_CAST_RATIO * ratios.min()
    ):
        max_value = next((v for v in _STANDARD_MAX_VALUES if high.max() <= v), high.max())
        median_factor = ratios.mean()
        min_factor = max(median_factor / _MAX_EXPOSURE_RATIO, _MIN_CONTRAST_RATIO * stretch.mean())
        max_factor = min(median_factor * _MAX_EXPOSURE_RATIO, 255 / high.max())
        for factor in 255 / max_value, median_factor:
            if min_factor <= factor <= max_factor:
                return LinearScaling((float(factor),) * band_count, (0.0,) * band_count)
    return LinearScaling(tuple(stretch.tolist()), tuple((target_low - stretch * low).tolist()))
