"""Keeps a neck's input channels equal to the output channels of its ResNet backbone."""

from mmgdv.config.nodes import ConfigNode, get_type_name, iter_nodes

_RESNET_TYPES = ("ResNet", "ResNetV1d", "ResNeXt", "Res2Net", "ResNeSt")
_BASIC_BLOCK_DEPTHS = (18, 34)  # Deeper networks have bottlenecks, which expand by 4.


def match_neck_to_backbone(model: ConfigNode) -> None:
    """Set the neck's ``in_channels`` from the backbone's ``depth`` and ``base_channels``."""
    backbone, neck = model.get("backbone") or {}, next(iter_nodes(model.get("neck")), {})
    if get_type_name(backbone) not in _RESNET_TYPES:
        return
    expansion = 1 if backbone.get("depth") in _BASIC_BLOCK_DEPTHS else 4
    base_channels = backbone.get("base_channels", 64) * expansion
    channels = [base_channels * 2**stage for stage in backbone.get("out_indices", range(4))]
    match neck.get("in_channels"):
        case int():  # It reads only the last stage.
            neck["in_channels"] = channels[-1]
        case [*current] if len(current) == len(channels) and sorted(current) != channels:
            neck["in_channels"] = channels[::-1] if current[0] > current[-1] else channels
