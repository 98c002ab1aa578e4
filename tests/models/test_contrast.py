"""The normalization of the input's local contrast."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from mmgdv.models.backbones.residual import ResidualBackbone
from mmgdv.models.layers.contrast import normalize_contrast


def compute_local_mean(image):
    """Average each cell's 40 px window, clipped to the image."""
    cells = [
        [
            image[max(0, y - 16) : y + 24, max(0, x - 16) : x + 24].mean()
            for x in range(0, image.shape[1], 8)
        ]
        for y in range(0, len(image), 8)
    ]
    return np.array(cells)


def upsample_cells(cells):
    return ndimage.zoom(cells, 8, order=1, mode="nearest", grid_mode=True)


@pytest.mark.parametrize("shape", [(8, 8), (64, 24), (32, 96)])
def test_normalization_matches_a_numpy_implementation(shape):
    images = np.random.default_rng(0).random((2, 3, *shape), np.float32)
    actual = normalize_contrast(torch.from_numpy(images), 0.01).numpy()
    for image, normalized in zip(images, actual, strict=True):
        means = np.array([compute_local_mean(band) for band in image])
        variances = np.array([compute_local_mean(band**2) for band in image]) - means**2
        scale = upsample_cells((variances.mean(0) + 0.01) ** -0.5)
        expected = (image - [upsample_cells(mean) for mean in means]) * scale
        np.testing.assert_allclose(normalized, expected, atol=1e-4)


def test_backbone_normalizes_low_contrast_precisely_in_bfloat16():
    images = 0.6 + 0.03 * torch.randn(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    images = images.bfloat16()
    backbone, inputs = ResidualBackbone(contrast_floor=1e-3).bfloat16(), []
    backbone.stem.register_forward_pre_hook(lambda _, args: inputs.append(args[0].float()))
    backbone(images)
    assert (inputs[0] - normalize_contrast(images.float(), 1e-3)).abs().mean() < 0.02
