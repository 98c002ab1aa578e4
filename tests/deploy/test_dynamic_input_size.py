"""Inference on inputs of other sizes than the training size."""

import pytest
import torch

from mmgdv.config.loading import load_config
from mmgdv.config.model_builder import build_model
from mmgdv.deploy.dynamic_input import Blockwise, enable_dynamic_input_size
from mmgdv.deploy.merge import merge
from mmgdv.models import GPA


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("yolov9_gdv_plus_s", True),
        ("yolov9_gdv_s", True),
        ("yolo11_s", False),
        ("yolov10_s", False),
        ("yolov8_s", False),
    ],
)
def test_dynamic_input_size_needs_a_declaration_from_every_block(name, expected):
    model = merge(build_model(load_config(name), 2, 64).eval())
    assert enable_dynamic_input_size(model, 64) is expected


def test_subclass_does_not_inherit_the_declaration():
    class GlobalPooling(GPA):
        __module__ = GPA.__module__

    model = build_model(load_config("yolov9_gdv_plus_s"), 2, 64).eval()
    model.neck.attention = GlobalPooling(in_channels=128)
    assert not enable_dynamic_input_size(model, 64)


def test_blockwise_applies_a_global_layer_to_each_block():
    def subtract_mean(x):
        return x - x.mean((2, 3), keepdim=True)

    layer, x = Blockwise(subtract_mean, 4), torch.rand(2, 3, 8, 12)
    torch.testing.assert_close(layer(x)[..., 4:, 8:], subtract_mean(x[..., 4:, 8:]))
    torch.testing.assert_close(layer(x[..., :2, :2]), subtract_mean(x[..., :2, :2]))
