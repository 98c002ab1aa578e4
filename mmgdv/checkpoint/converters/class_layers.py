"""Transfer of the weights of shared classes between heads with different class lists."""

from collections.abc import Sequence

from torch import Tensor

from mmgdv.checkpoint.format import Weights

_YOLO_BOX_OUTPUTS = 5  # box and objectness, which precede each anchor's class scores


def find_class_layers(source: Weights, target: Weights) -> list[str]:
    """Return the keys of the head tensors that differ only in their number of outputs."""
    return [
        key
        for key, tensor in target.items()
        if "bbox_head" in key
        and key in source
        and source[key].shape != tensor.shape
        and source[key].shape[_get_output_axis(key) + 1 :]
        == tensor.shape[_get_output_axis(key) + 1 :]
    ]


def transfer_class_weights(
    key: str,
    source: Tensor,
    target: Tensor,
    source_classes: Sequence[str],
    target_classes: Sequence[str],
) -> Tensor | None:
    """Return ``target`` with the outputs of each shared class copied from ``source``.

    Outputs that belong to no class, such as objectness and background, are copied too. Returns
    None if the two shapes do not fit the two class counts.
    """
    axis = _get_output_axis(key)
    source, result = (tensor.cpu().movedim(axis, 0).clone() for tensor in (source, target))
    difference = len(source_classes) - len(target_classes)
    repeat_count, remainder = divmod(len(source) - len(result), difference)
    if remainder or repeat_count < 1 or len(source) % repeat_count:
        return None
    shared_count = len(source) // repeat_count - len(source_classes)
    # R-CNN's regression has four outputs for each class; other heads repeat classes by anchor.
    source_rows, result_rows = (
        tensor.unflatten(0, (-1, repeat_count))
        if "fc_reg" in key
        else tensor.unflatten(0, (repeat_count, -1)).transpose(0, 1)
        for tensor in (source, result)
    )
    offset = shared_count if shared_count == _YOLO_BOX_OUTPUTS else 0
    for index in range(shared_count):
        row = index if offset else -1 - index
        result_rows[row] = source_rows[row]
    indices = {name.casefold(): index for index, name in enumerate(source_classes)}
    for index, name in enumerate(target_classes):
        if name.casefold() in indices:
            result_rows[offset + index] = source_rows[offset + indices[name.casefold()]]
    return result.movedim(0, axis)


def _get_output_axis(key: str) -> int:
    """Return the axis of a tensor's outputs. YOLOv7's implicit layers are (1, C, 1, 1)."""
    return int(key.endswith("implicit"))
