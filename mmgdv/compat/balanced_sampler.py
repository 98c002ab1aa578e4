"""Make Libra R-CNN's sampler compare indices by value.

It subtracts sets of tensors, which Python compares by identity. It therefore samples some
positives twice, and differently in each run. The patch builds sets of integers instead.
"""

from typing import Any


def patch_module(module: Any) -> None:
    module.set = lambda indices: set(indices.tolist())
