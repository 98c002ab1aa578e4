"""Keep the dataset out of the caches of MMDetection's ``CachedMosaic`` and ``CachedMixUp``.

Both store a deep copy of their input, which refers to the dataset for MMYOLO's transforms. The
dataset in turn refers to the caches, so their size would double with each image.
"""

from collections.abc import Callable
from typing import Any

import wrapt


def patch_module(module: Any) -> None:
    for name in ("CachedMosaic", "CachedMixUp"):
        wrapt.wrap_function_wrapper(module, f"{name}.transform", _transform_without_dataset)


def _transform_without_dataset(
    transform: Callable[..., dict[str, Any]], instance: object, args: Any, kwargs: object
) -> dict[str, Any]:
    (results,) = args
    excluded = {"dataset": results.pop("dataset")} if "dataset" in results else {}
    return transform(results) | excluded
