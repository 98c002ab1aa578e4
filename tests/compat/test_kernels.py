"""The substitutes for MMCV's compiled ops, and the patched strided convolutions."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmcv.ops import MultiScaleDeformableAttention, RoIAlign
from mmdet.models.losses import FocalLoss
from torchvision.ops import roi_align

from mmgdv.compat import deformable_attention, strided_convolutions
from mmgdv.errors import ConfigError


class FakeCudaTensor(torch.Tensor):
    is_cuda = True


@given(st.integers(0, 1000), st.integers(0, 3), st.booleans(), st.sampled_from([(7, 7), (2, 3)]))
def test_roi_align_matches_torchvision_in_output_and_gradient(
    seed, sampling_ratio, aligned, output_size
):
    torch.manual_seed(seed)
    features = torch.randn(2, 3, 9, 14, requires_grad=True)
    corners = torch.rand(20, 2) * 80 - 15  # Some RoIs are outside the image, and some are empty.
    sides = (torch.rand(20, 2) * 70 - 5).clamp(min=0)
    rois = torch.column_stack([torch.randint(2, (20,)), corners, corners + sides])
    actual = RoIAlign(output_size, 0.25, sampling_ratio, aligned=aligned)(features, rois)
    expected = roi_align(features, rois, output_size, 0.25, sampling_ratio, aligned)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
    output_gradient = torch.randn_like(actual)
    gradients = (torch.autograd.grad(out, features, output_gradient) for out in (actual, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_roi_align_accepts_no_rois_and_rejects_max_pooling():
    features = torch.ones(1, 3, 4, 4)
    assert RoIAlign(2)(features, torch.zeros(0, 5)).shape == (0, 3, 2, 2)
    with pytest.raises(ConfigError, match="roi_align_forward"):
        RoIAlign(2, pool_mode="max")(features, torch.zeros(1, 5))


def test_focal_loss_needs_no_compiled_op_on_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    logits = torch.zeros(2, 2).as_subclass(FakeCudaTensor)
    loss = FocalLoss(reduction="sum")(logits, torch.tensor([0, 2]))  # 1 positive, 3 negatives
    assert loss.item() == pytest.approx((0.25 + 3 * 0.75) * 0.5**2 * math.log(2))


def test_deformable_attention_needs_no_compiled_op_on_gpu(monkeypatch):
    from mmcv.ops import multi_scale_deform_attn as module

    monkeypatch.setattr(module, "IS_CUDA_AVAILABLE", True)
    attention = MultiScaleDeformableAttention(16, 2, 1, batch_first=True).eval()
    tokens = torch.randn(1, 4, 16)
    geometry = dict(
        reference_points=torch.rand(1, 4, 1, 2),
        spatial_shapes=torch.tensor([[2, 2]]),
        level_start_index=torch.tensor([0]),
    )
    with pytest.raises(ConfigError, match="ms_deform_attn_forward"):
        attention(tokens.as_subclass(FakeCudaTensor), **geometry)
    deformable_attention.patch_module(module)
    assert torch.equal(
        attention(tokens.as_subclass(FakeCudaTensor), **geometry), attention(tokens, **geometry)
    )


def test_strided_pointwise_conv_has_correct_gradient_in_channels_last():
    conv = torch.nn.Conv2d(3, 32, 1, 2).to(memory_format=torch.channels_last)
    images = torch.randn(4, 3, 129, 128).to(memory_format=torch.channels_last)
    strided_convolutions.patch_strided_convolutions(conv)
    conv(images).sum().backward()
    expected = images[..., ::2, ::2].sum((0, 2, 3)).expand(32, 3)
    torch.testing.assert_close(conv.weight.grad.flatten(1), expected, atol=0.01, rtol=0)


def test_strided_conv_on_one_pixel_has_zero_gradient_at_padding():
    conv = torch.nn.Conv2d(64, 64, 3, 2, 1).to(memory_format=torch.channels_last)
    strided_convolutions.patch_strided_convolutions(conv)
    for _ in range(5):
        torch.full((64 * 64 * 9,), math.nan)  # Leaves NaN in freed memory.
        with torch.autocast("cpu", torch.bfloat16):
            conv(torch.ones(4, 64, 1, 1)).sum().backward()
    expected = torch.tensor([[0, 0, 0], [0, 20.0, 0], [0, 0, 0]]).expand(64, 64, 3, 3)
    assert torch.equal(conv.weight.grad, expected)
