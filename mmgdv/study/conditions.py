"""Assignment of a condition's degradation to each image."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmgdv.datasets.corruptions import Degradation
from mmgdv.datasets.labels import Sample
from mmgdv.errors import ConfigError
from mmgdv.study.definition import Condition


def apply_condition(
    samples: Sequence[Sample], condition: Condition, default_gsd_m: float | None
) -> list[Sample]:
    """Return copies of ``samples`` whose ``degradation`` is that of ``condition``.

    Args:
        default_gsd_m: The resolution of the samples that record none, in metres per pixel.
    """
    effects = condition.haze, condition.depth, condition.airlight, condition.light
    factors = _compute_downscale_factors(samples, condition, default_gsd_m)
    degradations = (Degradation(factor, *effects) for factor in factors)
    return [
        replace(sample, degradation=None if degradation == Degradation() else degradation)
        for sample, degradation in zip(samples, degradations, strict=True)
    ]


def _compute_downscale_factors(
    samples: Sequence[Sample], condition: Condition, default_gsd_m: float | None
) -> list[float]:
    """Return the ratio of the target resolution to the source resolution for each sample.

    For a mixture, the samples are ranked by a hash of their keys and partitioned by its weights.
    The proportions are therefore exact, and an image has the same resolution in every round.
    """
    target = condition.gsd_m
    if target is None:
        return [1.0] * len(samples)
    try:
        mixture = [(target, 1)] if isinstance(target, int | float) else target
        target_gsds, weights = np.array([(gsd, weight) for gsd, weight in mixture], float).T
    except TypeError, ValueError:
        raise ConfigError(
            f"`gsd_m` must be a number of metres or a list of (metres, weight) pairs; got "
            f"{target!r} in condition {condition.name!r}."
        ) from None
    source_gsds = np.array([sample.gsd_m or default_gsd_m or np.nan for sample in samples])
    if not target_gsds.min() >= source_gsds.max():
        source = "unknown" if np.isnan(source_gsds).any() else f"{source_gsds.max():g} m"
        raise ConfigError(
            f"Condition {condition.name!r} resamples the images to {target_gsds.min():g} m per "
            f"pixel, but their resolution is {source}. Set it with --gsd; it must be no coarser "
            "than `gsd_m`."
        )
    if not weights.min() >= 0 < weights.sum():
        raise ConfigError(
            f"The weights in `gsd_m` must be non-negative, with a positive sum; got {target!r} in "
            f"condition {condition.name!r}."
        )
    end_ranks = (weights.cumsum() / weights.sum() * len(samples)).round()
    shuffle_keys = [hashlib.sha256(sample.key.encode()).hexdigest() for sample in samples]
    ranks = np.argsort(np.argsort(shuffle_keys))
    return (target_gsds[np.searchsorted(end_ranks, ranks, "right")] / source_gsds).tolist()
