"""The per-band percentiles of the training images, which describe brightness and contrast."""

import math
from collections.abc import Sequence

import numpy as np

from mmgdv.datasets.images import read_image
from mmgdv.datasets.labels import Sample
from mmgdv.raster.land_mask import extract_patches, select_land_pixels
from mmgdv.raster.rescale import BandPercentiles, compute_band_percentiles

_MAX_IMAGES = 40
_PATCHES_PER_IMAGE = 25
_MAX_PADDING_VALUE = 3  # black padding of a tile, with JPEG noise


def compute_dataset_percentiles(samples: Sequence[Sample]) -> BandPercentiles:
    """Return the band percentiles of the land, as they are measured for a scene."""
    images = (
        read_image(sample.image, sample.upright, sample.decoding)[..., ::-1]
        for sample in samples[:: math.ceil(len(samples) / _MAX_IMAGES)]
    )
    pixels = select_land_pixels(
        np.concatenate([extract_patches(image, _PATCHES_PER_IMAGE) for image in images])
    )
    unpadded = pixels[pixels.max(1) > _MAX_PADDING_VALUE]
    return compute_band_percentiles(unpadded if len(unpadded) else pixels)
