import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine.registry import MODELS
from support import randomize_norm_layers
from torch import nn
from torch.nn import functional as F

from mmgdv.config.loading import load_config
from mmgdv.deploy.merge import merge
from mmgdv.models import DiverseBranchBlock
from mmgdv.models.layers.conv import RepConvN
from mmgdv.models.layers.pool import compute_sliding_mean


@given(
    channels=st.tuples(st.integers(1, 6), st.integers(1, 6)),
    size=st.sampled_from([3, 5]),
    shape=st.tuples(st.integers(1, 7), st.integers(1, 7)),
    seed=st.integers(0, 99),
)
def test_fused_block_is_exact_including_borders(channels, size, shape, seed):
    for block in (DiverseBranchBlock(*channels, size), RepConvN(*channels)):
        merged = merge(randomize_norm_layers(block, seed))
        x = torch.randn(2, channels[0], *shape).double()
        assert [type(layer) for layer in merged] == [nn.Conv2d, nn.SiLU]
        torch.testing.assert_close(merged(x), block(x), atol=1e-10, rtol=0)


def test_dbb_matches_the_published_block_in_output_and_gradient():
    block = randomize_norm_layers(DiverseBranchBlock(4, 6)).train()
    for layer in block.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 0.0

    def run_pointwise(x, rows, identity=0):
        """Return a branch's 1x1 convolution and norm, unpadded and padded with bn(0)."""
        bn = block.pointwise_bn
        scale, shift = bn.weight[rows], bn.bias[rows]
        y = F.conv2d(x, block.pointwise.weight[rows] + identity)
        y = F.batch_norm(y, None, None, scale, shift, training=True, eps=0.001)
        border = shift - scale * bn.running_mean[rows] / (bn.running_var[rows] + 0.001).sqrt()
        padded = border.detach().view(1, -1, 1, 1).repeat(3, 1, 7, 8)
        padded[..., 1:-1, 1:-1] = y
        return y, padded

    def run_published_block(x):
        point, _ = run_pointwise(x, slice(0, 6))
        _, sequence = run_pointwise(x, slice(6, 10), torch.eye(4)[..., None, None])
        _, average = run_pointwise(x, slice(10, 16))
        sequence = block.sequence.bn(F.conv2d(sequence, block.sequence.conv.weight))
        return F.silu(
            block.main(x) + point + sequence + block.average_bn(F.avg_pool2d(average, 3, 1))
        )

    x = torch.randn(3, 4, 5, 6).double().requires_grad_()
    actual, expected = block(x), run_published_block(x)
    torch.testing.assert_close(actual, expected)
    inputs = [x, *block.parameters()]
    gradients = (torch.autograd.grad(y.square().sum(), inputs) for y in (actual, expected))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("size", [2, 3, 5])
def test_sliding_mean_passes_gradcheck(size):
    x = torch.randn(1, 2, 5, 6, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(compute_sliding_mean, (x, size))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("yolov9_gdv_s", {}),
        ("yolov9_t", {}),
        ("yolov9_gdv_t", {"model.neck.dbb.sites": ["rep", "bottleneck", "transition"]}),
        ("yolov8_s_gpa_vmpdiou", {}),
    ],
)
def test_fused_model_has_the_same_outputs(yolo_scope, name, options):
    model = randomize_norm_layers(MODELS.build(load_config(name, options).model))
    x = torch.rand(2, 3, 64, 96).double()
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 0.9
    with torch.no_grad():
        model.train().extract_feat(x)  # Updated statistics keep the signal from vanishing.
        merged = merge(model.eval())
        before, after = model.extract_feat(x), merged.extract_feat(x)
        assert all((level[0] - level[1]).abs().max() > 1e-4 for level in before)
        torch.testing.assert_close(after, before, atol=1e-8, rtol=1e-8)
        heads = (m.bbox_head.float()([level.float() for level in before]) for m in (merged, model))
        torch.testing.assert_close(*heads, atol=1e-3, rtol=1e-4)
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in merged.modules())
    assert any(isinstance(layer, nn.BatchNorm2d) for layer in model.modules())
