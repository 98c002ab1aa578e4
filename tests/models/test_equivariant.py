import pytest
import torch

from mmgdv.deploy.merge import merge
from mmgdv.errors import ConfigError
from mmgdv.models import ResidualBackbone, TopDownNeck
from mmgdv.models.layers.equivariant import EquivariantConv2d


def build_network(orientations):
    torch.manual_seed(0)
    backbone = ResidualBackbone(orientations=orientations, downsample_kernels=(4, 2, 4, 2, 2))
    return torch.nn.Sequential(
        backbone, TopDownNeck(orientations=orientations, upsample="bilinear")
    )


@pytest.mark.parametrize(
    ("orientations", "transform", "is_equivariant"),
    [
        (4, lambda x: x.rot90(1, (-2, -1)), True),
        (4, lambda x: x.flip(-1), False),
        (8, lambda x: x.rot90(3, (-2, -1)), True),
        (8, lambda x: x.mT, True),
    ],
)
def test_transforming_the_image_transforms_the_features(orientations, transform, is_equivariant):
    network, images = build_network(orientations).eval(), torch.randn(1, 3, 64, 64)

    def pool_orientations(images):
        return network(images)[0].unflatten(1, (-1, orientations)).amax(2)

    expected, actual = transform(pool_orientations(images)), pool_orientations(transform(images))
    assert torch.allclose(actual, expected, atol=1e-6) == is_equivariant


def test_lifting_layer_contains_each_rotation_of_its_filter():
    conv = EquivariantConv2d(3, 4, 2, 2, orientations=4)
    conv.filters.data[0] = torch.tensor([1.0, 2, 3, 4])
    expected = [[[1, 2], [3, 4]], [[2, 4], [1, 3]], [[4, 3], [2, 1]], [[3, 1], [4, 2]]]
    assert conv.get_kernel()[:, 0].tolist() == expected


def test_merging_gives_plain_convolutions_with_the_same_output():
    network, images = build_network(8), torch.randn(2, 3, 64, 64)
    network(images)  # updates the normalization statistics
    merged = merge(network)
    assert not any(isinstance(layer, EquivariantConv2d) for layer in merged.modules())
    torch.testing.assert_close(merged(images), network.eval()(images))


def test_indivisible_channel_count_falls_back_to_plain_convolution():
    backbone = ResidualBackbone(widths=(20, 32, 64, 96, 128), orientations=8)
    convs = backbone.stem.conv, backbone.stages[0][0].conv, backbone.stages[1][0].conv
    assert [isinstance(conv, EquivariantConv2d) for conv in convs] == [False, False, True]
    with pytest.raises(ConfigError, match="must be 1, 4 or 8; got 2"):
        ResidualBackbone(orientations=2)
