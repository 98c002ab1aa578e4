"""Adapts a detector to inputs of other sizes than the one it was trained on."""

import torch
from torch import Tensor, nn

from mmgdv.deploy.onnx_export import can_export
from mmgdv.models.attention.gpa import GPA
from mmgdv.models.attention.self_attention import SelfAttention


class Blockwise(nn.Module):
    """Applies ``layer`` separately to each block of ``side`` x ``side`` cells of a feature map.

    The map is padded circularly to a whole number of blocks. Input and output are (N, C, H, W).
    """

    def __init__(self, layer: nn.Module, side: int) -> None:
        super().__init__()
        self.layer, self.side = layer, side

    def forward(self, x: Tensor) -> Tensor:
        channels, side = int(x.shape[1]), self.side
        height, width = x.shape[2:]
        rows, columns = (height + side - 1) // side, (width + side - 1) // side
        for axis, padded_length, length in (2, rows * side, height), (3, columns * side, width):
            x = x.index_select(axis, torch.arange(padded_length, device=x.device) % length)
        blocks = x.reshape(-1, channels, rows, side, columns, side).permute(0, 2, 4, 1, 3, 5)
        y = self.layer(blocks.reshape(-1, channels, side, side))
        y = y.reshape(-1, rows, columns, channels, side, side).permute(0, 3, 1, 4, 2, 5)
        return y.reshape_as(x)[:, :, :height, :width]


@torch.no_grad()
def enable_dynamic_input_size(model: nn.Module, input_size: int) -> bool:
    """Wrap each global pooling or attention layer in `Blockwise`, at its size in training.

    Args:
        input_size: The side of the input in training, in pixels.

    Returns:
        Whether every layer declares ``supports_dynamic_input_size``. If not, nothing is changed.
    """
    if not can_export(model):
        return False
    layers = [*model.backbone.modules(), *model.neck.modules()]  # type: ignore[union-attr]
    if not all(map(_has_dynamic_input_support, layers)):
        return False
    global_layers: list[nn.Module] = [layer.context for layer in layers if isinstance(layer, GPA)]
    global_layers += [layer for layer in layers if isinstance(layer, SelfAttention)]
    sides: dict[nn.Module, int] = {}
    hooks = [
        layer.register_forward_pre_hook(lambda layer, args: sides.update({layer: args[0].shape[3]}))
        for layer in global_layers
    ]
    model.extract_feat(next(model.parameters()).new_zeros(1, 3, input_size, input_size))  # type: ignore[operator]
    for hook in hooks:
        hook.remove()
    for parent in layers:
        for name, child in parent.named_children():
            if child in sides:
                setattr(parent, name, Blockwise(child, sides[child]))
    return True


def _has_dynamic_input_support(layer: nn.Module) -> bool:
    """Return whether the layer's own class declares it; a subclass may add global operations.

    A layer of ``torch.nn`` is covered by the declaration of the block that contains it.
    """
    layer_class = type(layer)
    is_builtin = getattr(nn, layer_class.__name__, None) is layer_class
    return is_builtin or vars(layer_class).get("supports_dynamic_input_size", False)
