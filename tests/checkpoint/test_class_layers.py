import pytest
import torch

from mmgdv.checkpoint.converters.class_layers import transfer_class_weights


@pytest.mark.parametrize(
    ("key", "source", "expected"),
    [
        ("class_towers.0.1.bias", [1, 2, 3], [3, 0]),
        ("retina_cls.bias", [1, 2, 3, 11, 12, 13], [3, 0, 13, 0]),  # two anchors
        ("fc_cls.bias", [1, 2, 3, 9], [3, 0, 9]),  # background last
        ("fc_reg.bias", [1] * 4 + [2] * 4 + [3, 4, 5, 6], [3, 4, 5, 6, 0, 0, 0, 0]),
        ("convs_pred.0.bias", [5, 6, 7, 8, 9, 1, 2, 3] * 2, [5, 6, 7, 8, 9, 3, 0] * 2),
    ],
)
def test_shared_class_keeps_its_outputs_in_each_head_layout(key, source, expected):
    tensors = torch.tensor(source), torch.zeros(len(expected), dtype=torch.long)
    result = transfer_class_weights(key, *tensors, ["a", "b", "C"], ["c", "new"])
    assert result.tolist() == expected


def test_shapes_inconsistent_with_the_class_counts_are_not_transferred():
    assert transfer_class_weights("x", torch.ones(8), torch.ones(5), "abc", "a") is None
