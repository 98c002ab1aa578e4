"""Exempts box decoding and losses from mixed precision."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from mmdet.models import DETRHead
from mmengine.utils import apply_to
from torch import Tensor, nn

# Output layers whose results become boxes or losses outside any ``loss_by_feat``.
_BOX_LAYERS = ("rpn_cls", "rpn_reg", "fc_cls", "fc_reg", "deconv2", "reference_points_fc")


def use_float32_for_boxes(model: nn.Module) -> None:
    """Make OpenMMLab's heads decode and score boxes in float32 under autocast.

    bfloat16 rounds a coordinate of 256 or more by up to a pixel.
    """
    device_type = next(model.parameters()).device.type
    for name, module in model.named_modules():
        methods = [
            method for method in ("loss_by_feat", "predict_by_feat") if hasattr(module, method)
        ]
        if name.rpartition(".")[2] in _BOX_LAYERS or isinstance(module, DETRHead):
            methods.append("forward")
        for method in methods:  # Unlike a closure, a partial is rebound by a deep copy.
            module.__dict__[method] = partial(
                _call_in_float32, getattr(module, method), device_type
            )


def _call_in_float32(
    function: Callable[..., Any], device_type: str, *args: Any, **kwargs: Any
) -> Any:
    def is_half(value: object) -> bool:
        return isinstance(value, Tensor) and value.dtype in (torch.float16, torch.bfloat16)

    with torch.autocast(device_type, enabled=False):
        return function(*apply_to(args, is_half, Tensor.float), **kwargs)
