"""Deformable and masked convolutions, CARAFE and the NMS variants, without compiled ops."""

import math
from itertools import product

import pytest
import torch
from mmcv import ops
from torch.nn import functional as F

from mmgdv.errors import ConfigError

BOXES = torch.tensor([[0, 0, 10, 10], [0, 0, 10, 6], [20, 20, 30, 30.0], [0, 0, 10, 1]])
SCORES = torch.tensor([0.9, 0.8, 0.7, 0.6])  # The IoUs with box 0 are 1, 0.6, 0 and 0.1.


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def test_deformable_convolution_with_unit_offsets_shifts_the_input():
    layer, x = ops.DeformConv2d(4, 6, 3, groups=2), torch.randn(2, 4, 7, 8)
    offset = torch.tensor([1.0, 0] * 9).view(1, 18, 1, 1).repeat(2, 1, 5, 6).requires_grad_()
    actual = layer(x, offset)
    torch.testing.assert_close(actual, F.conv2d(F.pad(x, (0, 0, -1, 1)), layer.weight, groups=2))
    assert torch.autograd.grad(actual.sum(), offset)[0].any()


@pytest.mark.parametrize("map_side", [4, 8])  # DyHead passes maps of twice the output's side.
def test_modulated_convolution_scales_samples_by_the_mask(map_side):
    layer, x = ops.ModulatedDeformConv2d(4, 6, 3, stride=2, padding=1), torch.randn(2, 4, 8, 8)
    offset, mask = torch.zeros(2, 18, map_side, map_side), torch.ones(2, 9, map_side, map_side)
    expected = F.conv2d(x / 2, layer.weight, layer.bias, 2, 1)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(layer(x, offset.bfloat16(), mask / 2), expected)


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_deformable_convolution_accepts_non_finite_offsets(value):
    x = torch.ones(1, 1, 4, 4, requires_grad=True)
    ops.DeformConv2d(1, 1, 3)(x, torch.full((1, 18, 2, 2), value)).sum().backward()
    assert x.grad.isfinite().all()


def test_masked_convolution_is_zero_outside_the_mask():
    layer, x = ops.MaskedConv2d(2, 3, 3, padding=1), torch.randn(1, 2, 4, 4)
    mask = torch.eye(4, dtype=torch.bool)
    actual = layer(x, mask[None])
    torch.testing.assert_close(actual[..., mask], layer(x)[..., mask])
    assert not actual[..., ~mask].any()


def test_carafe_matches_its_definition():
    x, kernels = torch.randn(1, 4, 2, 3), torch.randn(1, 2 * 9, 4, 6)
    padded, expected = F.pad(x[0], (1, 1, 1, 1)), torch.empty(4, 4, 6)
    for channel, row, column in product(range(4), range(4), range(6)):
        neighbors = padded[channel, row // 2 :, column // 2 :][:3, :3]
        kernel = kernels[0, :, row, column].view(2, 3, 3)[channel // 2]
        expected[channel, row, column] = (neighbors * kernel).sum()
    torch.testing.assert_close(ops.CARAFE(3, 2, 2)(x, kernels)[0], expected)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("naive", {0: 0.9, 2: 0.7, 3: 0.6}),
        ("linear", {0: 0.9, 2: 0.7, 3: 0.6, 1: 0.8 * 0.4}),
        # Box 3 is kept before box 1, and overlaps it with an IoU of 1/6.
        ("gaussian", {0: 0.9, 2: 0.7, 3: 0.6 * math.exp(-0.02), 1: 0.8 * math.exp(-0.72 - 1 / 18)}),
    ],
)
def test_soft_nms_decays_overlapping_scores(method, expected):
    detections, indices = ops.soft_nms(BOXES, SCORES, 0.5, sigma=0.5, method=method)
    assert indices.tolist() == list(expected)
    assert detections[:, 4].tolist() == pytest.approx(list(expected.values()))
    assert torch.equal(detections[:, :4], BOXES[indices])


def test_nms_match_groups_boxes_under_their_suppressor():
    groups = ops.nms_match(torch.column_stack([BOXES, SCORES]).flip(0), 0.5)
    assert [group.tolist() for group in groups] == [[3, 2], [1], [0]]


def test_layer_that_needs_a_compiled_op_cannot_be_built():
    with pytest.raises(ConfigError, match="compiled op 'DeformRoIPoolPack'"):
        ops.DeformRoIPoolPack(7, 256)
