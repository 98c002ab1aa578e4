"""Use the PyTorch implementation of deformable attention on a GPU, instead of a compiled op."""

from typing import Any

from mmgdv.compat.mmcv_ops import is_compiled


def patch_module(module: Any) -> None:
    if not is_compiled():
        module.IS_CUDA_AVAILABLE = False
