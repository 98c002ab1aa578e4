"""Use the PyTorch implementation of the focal loss on a GPU, instead of a compiled op."""

from typing import Any

from torch import Tensor
from torch.nn import functional as F

from mmgdv.compat.mmcv_ops import is_compiled


def patch_module(module: Any) -> None:
    def compute_focal_loss(logits: Tensor, labels: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        one_hot = F.one_hot(labels, logits.size(1) + 1)[:, :-1]  # Drops the background class.
        return module.py_sigmoid_focal_loss(logits, one_hot, *args, **kwargs)

    if not is_compiled():
        module.sigmoid_focal_loss = compute_focal_loss
