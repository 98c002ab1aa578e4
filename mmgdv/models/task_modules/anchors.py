"""Anchor sizes that are fitted to the training boxes. docs/detectors.md states the rules."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmgdv.registry import AUTO, TASK_UTILS

Shapes = NDArray[np.floating]  # Shape (N, 2): width and height in the model's input pixels.

_MIN_ANCHOR_PX, _DEFAULT_ANCHOR_PX = 8, 32
_SSD512_PX = (20, 51, 133, 215, 296, 378, 460, 542)
_DEFAULT_ASPECTS = np.tile([[1, 1], [0.7, 1.4], [1.4, 0.7]], (4, 1))
_DEFAULT_SHAPES = np.geomspace(32, 256, 12)[:, None] * _DEFAULT_ASPECTS


@TASK_UTILS.register_module("FittedAnchors")
def _build_default_generator(**options: Any) -> Any:
    """Build an anchor generator for boxes of 32 to 256 px.

    Training replaces this type with a fitted generator, so only an unresolved config calls this.
    """
    if AUTO in options.values():
        warnings.warn(
            "Anchors that are not fitted to any data are in use. For a trained model, build the "
            "config.py in its work directory instead.",
            stacklevel=1,
        )
    return TASK_UTILS.build(fit_anchors(options, _DEFAULT_SHAPES))


def fit_anchors(options: dict[str, Any], shapes: Shapes) -> dict[str, Any]:
    """Return an MMDetection anchor generator's config, with each "auto" size fitted to ``shapes``.

    Args:
        options: A ``FittedAnchors`` config, whose ``generator`` names the MMDetection type.
    """
    options = {**options, "type": f"mmdet.{options['generator']}"}
    strides, per_level = options["strides"], options.pop("per_level", 3)
    del options["generator"]
    shapes = shapes.clip(min=2)
    small, median, large = np.percentile(np.sqrt(shapes.prod(1)), [10, 50, 90])
    smallest = float(np.clip(small, _MIN_ANCHOR_PX, _DEFAULT_ANCHOR_PX))
    ssd = np.array(_SSD512_PX) * min(1, smallest / _SSD512_PX[0])
    one_level = np.geomspace(min(small, median / 1.5), max(large, median * 1.5), per_level)
    rules = dict(
        octave_base_scale=lambda: np.array(smallest / strides[0]),
        scales=lambda: (one_level if len(strides) == 1 else np.array([smallest])) / strides[0],
        min_sizes=lambda: ssd[:-1],
        max_sizes=lambda: ssd[1:],
        base_sizes=lambda: _cluster_shapes(shapes, strides, per_level),
    )
    fitted = {key: rule() for key, rule in rules.items() if options.get(key) == AUTO}
    return options | {key: value.round(2).tolist() for key, value in fitted.items()}


def _cluster_shapes(shapes: Shapes, strides: list[int], per_level: int) -> Shapes:
    """Return k-means centroids of the log box sizes, shape (levels, per_level, 2), in pixels.

    The level with the smallest stride gets the smallest centroids.
    """
    from scipy.cluster.vq import kmeans2

    # Repeat the boxes over the augmentation's scale range, so that even a few have variance.
    points = np.log(np.concatenate([shapes * scale for scale in np.linspace(0.75, 1.25, 12)]))
    points = points[points.sum(1).argsort(kind="stable")]
    count = len(strides) * per_level
    initial = points[((np.arange(count) + 0.5) / count * len(points)).astype(int)]
    with warnings.catch_warnings(action="ignore"):  # An empty cluster keeps its centroid.
        centroids = np.exp(kmeans2(points, initial, iter=30, minit="matrix")[0])
    levels = centroids[centroids.prod(1).argsort()].reshape(len(strides), per_level, 2)
    return levels[np.argsort(np.argsort(strides))]
