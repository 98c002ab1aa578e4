"""Make MMYOLO's collate function accept ``_scope_``.

Inheriting through ``mmyolo::`` adds that key to ``collate_fn``, and the function rejects it.
"""

from typing import Any


def patch_module(module: Any) -> None:
    module.COLLATE_FUNCTIONS.register_module("yolov5_collate", force=True, module=yolov5_collate)


def yolov5_collate(data_batch: list[Any], _scope_: str | None = None, **kwargs: Any) -> Any:
    from mmyolo.datasets import utils

    return utils.yolov5_collate(data_batch, **kwargs)
