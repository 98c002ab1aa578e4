"""Separation of land from water and cloud in a sample of patches, at any bit depth.

Land has structure at the scale of a few pixels. Water and cloud are smooth or only noisy, so the
separation does not depend on which of them covers most of the scene.
"""

import numpy as np
from numpy.typing import NDArray

PATCH_PX, PATCH_STRIDE_PX = 64, 2
PATCH_SAMPLES = PATCH_PX // PATCH_STRIDE_PX

Patches = NDArray[np.float32]
"""An array of shape (N, PATCH_SAMPLES, PATCH_SAMPLES, bands), with NaN for nodata."""

_BLOCK_SAMPLES = 4
_NOISE_MARGIN = 1.4
_MIN_PATCH_COUNT = 4
# Texture thresholds, as fractions of the median texture of the core (strongly textured) patches
_CORE_TEXTURE, _MIN_TEXTURE = 0.35, 0.05
_MIN_BRIGHTNESS_RATIO, _MIN_COLOR_RANGE_RATIO = 1.7, 2.5
_MAX_COVER_COLOR_RANGE = 0.05  # Water and cloud have less; chroma is relative to brightness.
_GRAY_RANGE_RATIO = 4  # Log brightness varies about this many times as much as chroma.


def extract_patches(image: NDArray[np.uint8], max_count: int) -> Patches:
    """Return up to ``max_count`` evenly spaced patches of a (height, width, bands) ``image``."""
    samples = image[::PATCH_STRIDE_PX, ::PATCH_STRIDE_PX].astype(np.float32)
    padding = [(0, max(0, PATCH_SAMPLES - side)) for side in samples.shape[:2]]
    samples = np.pad(samples, [*padding, (0, 0)], constant_values=np.nan)
    row_count, column_count = (side // PATCH_SAMPLES for side in samples.shape[:2])
    patches = (
        samples[: row_count * PATCH_SAMPLES, : column_count * PATCH_SAMPLES]
        .reshape(row_count, PATCH_SAMPLES, column_count, PATCH_SAMPLES, -1)
        .swapaxes(1, 2)
        .reshape(row_count * column_count, PATCH_SAMPLES, PATCH_SAMPLES, -1)
    )
    return patches[np.linspace(0, len(patches) - 1, min(max_count, len(patches)), dtype=int)]


def select_land_pixels(patches: Patches) -> NDArray[np.float32]:
    """Return the (N, bands) values of the land, or all valid values if no patch has texture."""
    is_valid = np.isfinite(patches).all(3)
    complete = patches[is_valid.all((1, 2))]
    texture = measure_texture(complete)
    if np.count_nonzero(texture) < _MIN_PATCH_COUNT:
        return patches[is_valid]
    is_kept = _mask_uniform_cover(complete, texture)
    complete, texture = complete[is_kept], texture[is_kept]
    return complete[_select_textured_patches(complete, texture)].reshape(-1, patches.shape[3])


def measure_texture(patches: Patches) -> NDArray[np.float64]:
    """Return the texture of each patch, shape (N,).

    Texture is the median absolute second difference of block means, minus the part that pixel
    noise explains, divided by the shot noise (the square root of the brightness). Second
    differences ignore gradients, and the median ignores a coastline or the edge of a cloud.
    """
    if not len(patches):
        return np.zeros(0)
    luminance = patches.mean(3)
    block_count = PATCH_SAMPLES // _BLOCK_SAMPLES
    blocks = luminance.reshape(-1, *(block_count, _BLOCK_SAMPLES) * 2).mean((2, 4))
    noise = _NOISE_MARGIN * _measure_curvature(luminance) / _BLOCK_SAMPLES
    return (_measure_curvature(blocks) - noise).clip(min=0) / np.sqrt(_measure_brightness(patches))


def _measure_curvature(images: NDArray[np.float32]) -> NDArray[np.float64]:
    differences = [np.diff(images, 2, axis).reshape(len(images), -1) for axis in (1, 2)]
    return np.median(abs(np.hstack(differences)), 1).astype(float)


def _measure_brightness(patches: Patches) -> NDArray[np.float64]:
    """Return each patch's mean value, shifted and clamped to be positive, shape (N,)."""
    level = patches.mean((1, 2, 3), dtype=float)
    level -= min(0, level.min())
    return np.maximum(level, level.max() / 20 or 1)


def _select_textured_patches(patches: Patches, texture: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Select the core patches, and at most as many smoother patches within their color range."""
    is_core = texture >= np.sort(texture)[-_MIN_PATCH_COUNT]
    while (grown := is_core | (texture >= _CORE_TEXTURE * np.median(texture[is_core]))).sum() > (
        is_core.sum()
    ):
        is_core = grown
    colors = np.median(patches, (1, 2))
    dark, bright = colors[is_core].min(0), colors[is_core].max(0)
    is_similar = ((colors >= dark) & (colors <= bright)).all(1)
    has_texture = texture >= _MIN_TEXTURE * np.median(texture[is_core])
    smooth = np.flatnonzero(is_similar & has_texture & ~is_core)
    is_core[smooth[np.argsort(-texture[smooth], kind="stable")][: is_core.sum()]] = True
    return is_core


def _mask_uniform_cover(patches: Patches, texture: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return a mask that excludes textured water and cloud, shape (N,).

    Waves and cloud tops can have as much texture as farmland. They are identified as a cluster of
    patches that is much darker or brighter than the rest, and much more uniform in color.
    """
    is_kept, brightness = np.ones(len(patches), bool), _measure_brightness(patches)
    colors = np.median(patches, (1, 2))
    chroma = (colors - colors.mean(1, keepdims=True)) / brightness[:, None]
    # Without color, as in a panchromatic band, only the brightness can vary.
    features = chroma if chroma.any() else np.log(brightness)[:, None] / _GRAY_RANGE_RATIO
    for _ in ("water", "cloud"):
        indices = np.flatnonzero(is_kept & (texture > 0))
        if len(indices) < 2 * _MIN_PATCH_COUNT:
            break
        levels = np.log(brightness[indices])
        is_bright = levels > _find_otsu_threshold(levels)
        dark, bright = indices[~is_bright], indices[is_bright]
        if min(len(dark), len(bright)) < _MIN_PATCH_COUNT or (
            np.median(brightness[bright]) < _MIN_BRIGHTNESS_RATIO * np.median(brightness[dark])
        ):
            break
        cover, land = sorted((dark, bright), key=lambda part: _measure_color_range(features[part]))
        cover_range, land_range = (_measure_color_range(features[part]) for part in (cover, land))
        if cover_range > min(_MAX_COVER_COLOR_RANGE, land_range / _MIN_COLOR_RANGE_RATIO):
            break
        is_kept[cover] = False
    return is_kept


def _measure_color_range(features: NDArray[np.float64]) -> float:
    """Return the largest interdecile range among the columns of ``features``."""
    return float(np.ptp(np.percentile(features, (10, 90), axis=0), axis=0).max())


def _find_otsu_threshold(values: NDArray[np.float64]) -> float:
    """Return the largest value of the lower class, minimizing the within-class variance."""
    ordered = np.sort(values)
    counts, sums = np.arange(1, len(values)), np.cumsum(ordered - ordered.mean())[:-1]
    return float(ordered[(sums**2 / (counts * counts[::-1])).argmax()])
