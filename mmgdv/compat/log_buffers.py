"""Let MMEngine load its own checkpoints under PyTorch's default ``weights_only=True``.

They contain its log buffers. Only the globals of those buffers are allowed.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from mmengine.logging import HistoryBuffer


def _get_statistic(owner: object, name: str) -> Callable[..., Any]:
    """Replace ``getattr``, through which a buffer pickles its methods."""
    if owner is not HistoryBuffer or name not in ("min", "max", "mean", "current"):
        raise ValueError(f"The checkpoint refers to the attribute {name!r}, which is not allowed.")
    return getattr(HistoryBuffer, name)


_ALLOWED_GLOBALS: list[Any] = [
    (_get_statistic, "builtins.getattr"),
    HistoryBuffer,
    np.ndarray,
    np.dtype,
    *(type(np.dtype(name)) for name in ("float32", "float64", "int64")),
    *(value.__reduce__()[0] for value in (np.zeros(0), np.float64())),  # Their constructors.
]


def patch_module(module: Any) -> None:
    @module.CheckpointLoader.register_scheme(prefixes="", force=True)
    def load_from_local(filename: str, map_location: Any) -> Any:
        with torch.serialization.safe_globals(_ALLOWED_GLOBALS):
            return module.load_from_local(filename, map_location)
