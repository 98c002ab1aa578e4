"""Reject a layer that needs a compiled op when it is built, rather than during training."""

from inspect import getmodule
from typing import Any, NoReturn

from torch import nn

from mmgdv.compat.mmcv_ops import build_missing_op_error, is_compiled

# The layers whose ops the other patches replace.
_SUPPORTED_LAYERS = (
    "CARAFE",
    "CARAFEPack",
    "DeformConv2d",
    "DeformConv2dPack",
    "MaskedConv2d",
    "ModulatedDeformConv2d",
    "ModulatedDeformConv2dPack",
    "MultiScaleDeformableAttention",
    "RoIAlign",
)


def patch_module(module: Any) -> None:
    def reject_layer(self: nn.Module, *args: object, **kwargs: object) -> NoReturn:
        raise build_missing_op_error(type(self).__name__)

    for name, layer in () if is_compiled() else vars(module).items():
        is_layer = isinstance(layer, type) and issubclass(layer, nn.Module)
        if is_layer and name not in _SUPPORTED_LAYERS and hasattr(getmodule(layer), "ext_module"):
            layer.__init__ = reject_layer
