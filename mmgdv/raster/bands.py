"""Selection of a raster's red, green and blue bands, from its metadata or its pixel values."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmgdv.errors import RasterError
from mmgdv.raster.files import RasterAsset, RasterFile
from mmgdv.raster.io import Dataset
from mmgdv.raster.vendors import read_band_colors

_COLOR_NAMES = ("red", "green", "blue")
_MIN_SKEWNESS, _MIN_CONTRAST = 0.25, 0.05
_MAX_OPPOSING_CONTRAST = 0.1
_MAX_PIXEL_COUNT = 100_000
_MAX_GRAY_RESIDUAL = 0.008  # of band 3 regressed on band 1, as a fraction of its contrast


class OrderCertainty(Enum):
    """The reliability of the band order that a file's metadata states."""

    KNOWN = auto()
    TAGGED = auto()  # The tags say RGB, but writers set these tags by default.
    UNKNOWN = auto()


class BandSelection(NamedTuple):
    """The 1-based indices of the red, green and blue bands, or of one grayscale band."""

    bands: tuple[int, ...]
    certainty: OrderCertainty = OrderCertainty.KNOWN


class OrderEvidence(NamedTuple):
    """Statistics that are positive on most land if band 1 is red, and negative if it is blue.

    A band's contrast is the difference between its 95th and 5th percentiles.

    Attributes:
        skewness: The skewness of band 3 minus that of band 1. Vegetation and soil are both dark in
            blue, so the blue histogram has the longer upper tail. Skewness is invariant to a
            band's scale factor and offset.
        contrast: The logarithm of the ratio of band 1's contrast to band 3's.
        brightness: The median of band 1 minus that of band 3, divided by their mean contrast.
    """

    skewness: float
    contrast: float
    brightness: float


def choose_bands(
    file: RasterFile, dataset: Dataset, requested: Sequence[int] | None
) -> BandSelection:
    """Return the ``requested`` bands, else those that the metadata names, else the first three."""
    if requested:
        if len(requested) not in (1, 3) or not set(requested) <= set(dataset.indexes):
            raise RasterError(
                f"{file} has bands 1 to {dataset.count}; got --bands "
                f"{','.join(map(str, requested))}. Pass one band, or three: red, green and blue."
            )
        return BandSelection(tuple(requested))
    descriptions = [(text or "").strip().lower() for text in dataset.descriptions]
    # Descriptions take precedence, because GDAL tags any three 8-bit bands as red, green and blue.
    for names in (descriptions, list(map(_parse_color_name, descriptions))):
        if bands := find_rgb_bands(names):
            return BandSelection(bands)
    if isinstance(file, RasterAsset) and 0 < max(file.bands, default=0) <= dataset.count:
        return BandSelection(file.bands)
    if bands := find_rgb_bands(read_band_colors(file, dataset.count)):
        return BandSelection(bands)
    if bands := find_rgb_bands([tag.name for tag in dataset.colorinterp]):
        if bands == (1, 2, 3) and dataset.count <= 4:
            return BandSelection(bands, _classify_default_tags(dataset))
        return BandSelection(bands)
    if dataset.count < 3:
        return BandSelection((1,))
    if dataset.count > 4:
        raise RasterError(
            f"{file} does not specify which of its {dataset.count} bands are red, green and blue. "
            "Pass their indices in that order, as in --bands 3,2,1."
        )
    return BandSelection((1, 2, 3), OrderCertainty.UNKNOWN)


def measure_order_evidence(pixels: NDArray[Any]) -> OrderEvidence | None:
    """Measure the evidence in (N, 3) land ``pixels``; return None if they are empty or gray."""
    if not len(pixels):
        return None
    outer_bands = pixels[:: 1 + len(pixels) // _MAX_PIXEL_COUNT, ::2].astype(float)
    clip_min, low, median, high, clip_max = np.percentile(outer_bands, (0.2, 5, 50, 95, 99.8), 0)
    if not (contrast := high - low).all():
        return None
    if _is_grayscale((outer_bands - median) / contrast):
        return None
    clipped = outer_bands.clip(clip_min, clip_max)
    skewness = (((clipped - clipped.mean(0)) / clipped.std(0)) ** 3).mean(0)
    return OrderEvidence(
        skewness[1] - skewness[0],
        np.log(contrast[0] / contrast[1]),
        (median[0] - median[1]) / contrast.mean(),
    )


def is_blue_first(evidence: OrderEvidence | None, certainty: OrderCertainty) -> bool | None:
    """Return whether band 1 is blue, or None if the evidence is inconclusive.

    Default RGB tags are overridden only if all three statistics contradict them.
    """
    if evidence is None or certainty is OrderCertainty.KNOWN:
        return False
    skewness, contrast, brightness = evidence
    if certainty is OrderCertainty.TAGGED:
        return bool(skewness <= -_MIN_SKEWNESS and contrast <= -_MIN_CONTRAST and brightness < 0)
    if abs(skewness) < _MIN_SKEWNESS or np.sign(skewness) * contrast < -_MAX_OPPOSING_CONTRAST:
        return None
    return bool(skewness < 0)


def _is_grayscale(normalized_bands: NDArray[np.float64]) -> bool:
    """Return whether one column of an (N, 2) array is a linear function of the other, mostly."""
    first, second = normalized_bands.T
    is_inlier = abs(second - first) <= np.percentile(abs(second - first), 75)
    design_matrix = np.column_stack([first, np.ones_like(first)])
    fitted = design_matrix @ np.linalg.lstsq(design_matrix[is_inlier], second[is_inlier])[0]
    return bool(np.median(abs(second - fitted)) < _MAX_GRAY_RESIDUAL)


def find_rgb_bands(names: Sequence[str | None]) -> tuple[int, ...] | None:
    """Return the 1-based indices of red, green and blue, if ``names`` has each exactly once."""
    if all(names.count(color) == 1 for color in _COLOR_NAMES):
        return tuple(names.index(color) + 1 for color in _COLOR_NAMES)
    return None


def _classify_default_tags(dataset: Dataset) -> OrderCertainty:
    """Return the reliability of red, green and blue tags on bands 1 to 3."""
    is_8_bit = dataset.dtypes[0] == "uint8"
    is_ycbcr = dataset.tags(ns="IMAGE_STRUCTURE").get("SOURCE_COLOR_SPACE") == "YCbCr"
    if is_8_bit and (is_ycbcr or dataset.driver in ("JPEG", "PNG")):  # Display formats are RGB.
        return OrderCertainty.KNOWN
    is_multispectral = not is_8_bit and dataset.count == 4
    if is_multispectral or all(dataset.descriptions):
        return OrderCertainty.UNKNOWN
    return OrderCertainty.TAGGED


def _parse_color_name(description: str) -> str | None:
    """Return the color in ``red``, ``r`` or ``band 3 (red)``, but None for ``red edge``."""
    words = set(re.findall("[a-z]+", description))
    if words & {"edge", "infra", "coastal", "deep"}:
        return None
    return next((name for name in _COLOR_NAMES if name in words or words == {name[0]}), None)
