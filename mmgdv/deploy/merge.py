"""Fusion of a trained model's branches and batch norm layers, which preserves its predictions."""

import copy

import torch
from mmcv.cnn import ConvAWS2d, ConvModule, ConvWS2d, fuse_conv_bn
from mmdet.models import ResNet
from mmyolo.models import RepVGGBlock
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from mmgdv.checkpoint.format import Weights


@torch.no_grad()
def merge[Model: nn.Module](
    model: Model, weights: Weights | None = None, keep_auxiliary: bool = False
) -> Model:
    """Return a copy in evaluation mode, with branches and batch norms fused into convolutions.

    Each block that has a ``merged()`` method is replaced by the result of that method.

    Args:
        weights: A state dict to load into the copy before fusion.
        keep_auxiliary: Whether to skip the ``drop_auxiliary()`` methods, which remove the branches
            that only training uses.
    """

    def fuse_module(module: nn.Module) -> nn.Module:
        if callable(merged := getattr(module, "merged", None)):
            return merged()
        if callable(drop := getattr(module, "drop_auxiliary", None)) and not keep_auxiliary:
            drop()
        if isinstance(module, RepVGGBlock):
            module.switch_to_deploy()
        elif isinstance(module, ResNet) and not (module.plugins or module.dcn or module.conv_cfg):
            fuse_conv_bn(module)
        elif isinstance(module, ConvModule):
            _fuse_conv_module(module)
        for name, child in module.named_children():
            setattr(module, name, fuse_module(child))
        return module

    clone = copy.deepcopy(model).eval()
    if weights is not None:
        for key, tensor in clone.state_dict().items():  # load_state_dict is quadratic in the depth.
            tensor.copy_(weights[key])
    return fuse_module(clone).eval().to(memory_format=torch.channels_last)  # type: ignore


def _fuse_conv_module(module: ConvModule) -> None:
    is_conv_bn = isinstance(module.conv, nn.Conv2d) and isinstance(
        module.norm, nn.BatchNorm2d | nn.SyncBatchNorm
    )
    is_standardized = isinstance(module.conv, ConvWS2d | ConvAWS2d)  # It would undo the fusion.
    if is_conv_bn and not is_standardized and module.order[:2] == ("conv", "norm"):
        module.conv = fuse_conv_bn_eval(module.conv, module.norm)
        setattr(module, module.norm_name, nn.Identity())
