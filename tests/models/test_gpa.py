import pytest
import torch
from torch.nn import functional as F

from mmgdv.errors import ConfigError
from mmgdv.models import GPA


def test_default_matches_the_paper_equations():
    torch.manual_seed(0)
    gpa, x = GPA(24).eval(), torch.randn(2, 24, 5, 7)
    x1, x2, x3 = gpa.split(x).split(8, 1)
    u = F.relu(gpa.local.reduce.bn(gpa.local.reduce.conv(x1)))  # 2
    gated = torch.cat([f(u) for f in gpa.local.scales], 1).sigmoid() * u  # 3 to 5
    local = gated + gpa.local.ffn[2](F.relu(gpa.local.ffn[0](gated)))  # 6 to 8
    exponentials = gpa.context.logits(x3).exp()
    weighted = exponentials / exponentials.sum((2, 3), keepdim=True) * x3  # 9 and 10
    hidden = gpa.context.transform[0](weighted)
    std = (hidden.var(1, keepdim=True, correction=0) + 1e-5).sqrt()
    context = gpa.context.transform[3](F.relu((hidden - hidden.mean(1, keepdim=True)) / std))
    fused = F.relu(gpa.fuse.bn(gpa.fuse.conv(torch.cat([local, x2, context], 1))))  # 13 and 14
    torch.testing.assert_close(gpa(x), fused)


@pytest.mark.parametrize("local", ["pyramid", "mhsa"])
@pytest.mark.parametrize("context", ["softmax", "gc", "se"])
def test_each_variant_preserves_shape_and_has_finite_gradients(local, context):
    gpa = GPA(64, local=local, context=context).to(memory_format=torch.channels_last)
    x = torch.randn(2, 64, 4, 6).contiguous(memory_format=torch.channels_last)
    with torch.autocast("cpu"):
        y = gpa(x)
    y.float().square().sum().backward()
    assert y.shape == x.shape
    assert all(parameter.grad.isfinite().all() for parameter in gpa.parameters())


def test_residual_is_initially_identity_with_nonzero_scale_gradient():
    gpa, x = GPA(24, residual=True), torch.randn(2, 24, 4, 4)
    y = gpa(x)
    y.sum().backward()
    assert torch.equal(y, x)
    assert gpa.scale.grad > 0


def test_unknown_context_is_rejected():
    with pytest.raises(ConfigError, match="softmax, gc or se"):
        GPA(24, context="SE")
