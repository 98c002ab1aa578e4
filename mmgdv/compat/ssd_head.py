"""Give SSD's head the ``loss_cls`` attribute, which MMDetection 3.3 reads during prediction."""

from typing import Any


def patch_module(module: Any) -> None:
    module.SSDHead.loss_cls = None
