import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmgdv.models import MPDIoULoss, VMPDIoULoss

TARGET, SHIFTED = torch.tensor([[0.0, 0, 8, 8]]), torch.tensor([[2.0, 2, 10, 10]])
corner, side = st.floats(-100, 100), st.floats(2, 100)
boxes = st.builds(
    lambda x, y, w, h: torch.tensor([[x, y, x + w, y + h]]), corner, corner, side, side
)


def test_vmpdiou_matches_manually_computed_value():
    assert VMPDIoULoss(k=2)(SHIFTED, TARGET).item() == pytest.approx(0.639946, abs=1e-6)


@pytest.mark.parametrize(("k", "penalty"), [(1, 16 / 128), (4, 16 / 2048)])
def test_k_scales_the_penalty(k, penalty):
    assert VMPDIoULoss(k)(SHIFTED, TARGET).item() == pytest.approx(1 - 36 / 92 + penalty)


def test_mpdiou_normalizes_by_the_image_diagonal():
    loss = MPDIoULoss((30, 40))(SHIFTED, TARGET)
    assert loss.item() == pytest.approx(1 - 36 / 92 + 16 / 2500)


def test_log_tail_applies_only_to_penalties_above_one():
    far, log_tail_loss = torch.tensor([[-56.0, -56, 64, 64]]), VMPDIoULoss(log_tail=True)
    assert VMPDIoULoss()(far, TARGET).item() == pytest.approx(1 - 64 / 120**2 + 24.5)
    assert log_tail_loss(far, TARGET).item() == pytest.approx(1 - 64 / 120**2 + 1 + math.log(24.5))
    assert log_tail_loss(SHIFTED, TARGET).item() == pytest.approx(0.639946, abs=1e-6)


@given(boxes, boxes, st.sampled_from([8, 16, 32]))
def test_loss_is_equal_in_pixel_and_stride_units(pred, target, stride):
    in_pixels = VMPDIoULoss(min_diagonal=1)(pred, target).item()
    assert VMPDIoULoss()(pred / stride, target / stride).item() == pytest.approx(
        in_pixels, 1e-3, 1e-3
    )
    assert VMPDIoULoss()(target, target).item() == pytest.approx(0, abs=1e-6)


def test_float16_input_and_empty_box_give_finite_loss():
    pred = torch.tensor([[0, 0, 600, 600]], dtype=torch.float16)
    target = torch.zeros(1, 4, requires_grad=True)
    loss = VMPDIoULoss(min_diagonal=1)(pred, target)
    assert loss.item() == pytest.approx(1 + 2 * 600**2 / 4)
    assert not loss.requires_grad


@pytest.mark.parametrize("shape", [(2,), (2, 1), (2, 4)])
def test_weights_are_accepted_in_each_shape(shape):
    weight = torch.tensor([0.5, 3.0]).view(2, *[1] * (len(shape) - 1)).expand(shape)
    loss = VMPDIoULoss(reduction="sum", loss_weight=2)
    value = loss(torch.cat([SHIFTED, TARGET]), torch.cat([TARGET, TARGET]), weight)
    assert value.item() == pytest.approx(0.639946, abs=1e-5)
