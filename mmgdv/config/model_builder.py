"""Builds a config's model without a Runner."""

import warnings

import torch
from mmdet.structures import DetDataSample
from mmengine.config import Config
from mmengine.registry import MODELS, DefaultScope
from torch import nn

from mmgdv.config.classes import set_class_count
from mmgdv.config.dataloaders import set_input_size


def build_model(config: Config, class_count: int, input_size: int) -> nn.Module:
    """Build the model with random weights. A ``class_count`` of 0 keeps the config's."""
    if class_count:
        set_class_count(config.model, class_count)
    set_input_size(config, input_size)
    scope = DefaultScope.overwrite_default_scope(config.get("default_scope", "mmdet"))
    with scope, warnings.catch_warnings():
        # The anchor sizes affect neither the parameter count nor the FLOPs.
        warnings.filterwarnings("ignore", "Anchors that are not fitted")
        return MODELS.build(config.model)


@torch.no_grad()
def run_dummy_forward(model: nn.Module, size: int) -> None:
    """Run the model on a random image of shape (1, 3, size, size), without decoding and NMS."""
    sample = DetDataSample(metainfo=dict(img_shape=(size, size), batch_input_shape=(size, size)))
    image = torch.rand(1, 3, size, size, generator=torch.Generator().manual_seed(0))
    model(image, [sample], mode="tensor")
