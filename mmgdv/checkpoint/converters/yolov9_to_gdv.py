"""Converts plain YOLOv9 weights for a model with GPA, DBB or PGI, preserving the predictions."""

from collections.abc import Iterable

from torch import Tensor, nn

from mmgdv.checkpoint.format import Checkpoint, Weights
from mmgdv.config.nodes import ConfigNode, get_type_name, iter_nodes
from mmgdv.models.attention.gpa import GPA
from mmgdv.models.layers.dbb import DiverseBranchBlock
from mmgdv.utils.text import format_count

_HEAD_PREFIX = "bbox_head.head_module."
_GPA_PREFIX = "neck.top_down.attention."
_PGI_TO_MAIN_PREFIX = {"neck.auxiliary.": "neck.top_down.", "bbox_head.auxiliary.": _HEAD_PREFIX}
_STRUCTURAL_OPTIONS = {"box_groups", "class_channels", "residual", "sppf_activation"}


def copy_structural_options(model: ConfigNode, checkpoint: Checkpoint) -> None:
    """Copy the options that weights depend on from the stored config, unless ``model`` has them."""
    for stored in iter_nodes(checkpoint.parse_config().model if checkpoint.config_text else None):
        for node in iter_nodes(model):
            if get_type_name(node) == get_type_name(stored):
                for key in stored.keys() & _STRUCTURAL_OPTIONS:
                    node.setdefault(key, stored[key])


def adapt_config_to_weights(model: ConfigNode, checkpoint: Checkpoint) -> None:
    """Set the options that the checkpoint's weights require, unless ``model`` has them."""
    copy_structural_options(model, checkpoint)
    weights = checkpoint.weights
    neck, head = model.get("neck"), model.get("bbox_head", {}).get("head_module", {})
    if isinstance(neck, dict) and get_type_name(neck.get("attention") or {}) == "GPA":
        lacks_gpa = _find_keys(weights, "neck.top_down.") and not _find_keys(weights, _GPA_PREFIX)
        if lacks_gpa or f"{_GPA_PREFIX}scale" in weights:
            neck["attention"].setdefault("residual", True)
    box_kernel = weights.get(f"{_HEAD_PREFIX}box_towers.0.2.weight")
    class_kernel = weights.get(f"{_HEAD_PREFIX}class_towers.0.2.weight")
    if box_kernel is None or class_kernel is None:
        return
    if get_type_name(head) == "YOLOv9HeadModule":
        box_channels = len(weights.get(f"{_HEAD_PREFIX}box_towers.0.0.conv.weight", box_kernel))
        head.setdefault("box_groups", box_channels // box_kernel.shape[1])
    head.setdefault("class_channels", class_kernel.shape[1])


def convert_weights(
    weights: Weights, model: nn.Module
) -> tuple[dict[str, Tensor], set[str], list[str]]:
    """Convert ``weights`` to the layout of ``model``.

    Returns:
        The converted weights, the keys of ``model`` that keep their initialization, and messages.
    """
    converted, target = dict(weights), model.state_dict()
    new_keys: set[str] = set()
    messages = _convert_pgi(converted, target)
    dbb_count = 0
    for name, module in model.named_modules():
        prefix = f"{name}."
        if isinstance(module, DiverseBranchBlock):
            dbb_count += _convert_dbb(converted, prefix, module)
        is_residual_gpa = isinstance(module, GPA) and f"{prefix}scale" in target
        if is_residual_gpa and not _find_keys(converted, prefix):
            new_keys.update(_find_keys(target, prefix))
            messages.append("GPA is new, so it is residual and initialized to the identity.")
    if dbb_count:
        blocks = format_count(dbb_count, "Diverse Branch Block")
        messages.append(f"The new branches of {blocks} are initialized to zero.")
    return converted, new_keys, messages


def _find_keys(keys: Iterable[str], prefix: str) -> list[str]:
    return [key for key in keys if key.startswith(prefix)]


def _convert_pgi(weights: dict[str, Tensor], target: Weights) -> list[str]:
    """Add or remove the PGI branch in place to match ``target``, and return messages."""
    has_pgi, needs_pgi = (bool(_find_keys(keys, "neck.auxiliary.")) for keys in (weights, target))
    if has_pgi == needs_pgi:
        return []
    for auxiliary, main in _PGI_TO_MAIN_PREFIX.items():
        for key in _find_keys(weights, auxiliary):
            del weights[key]
        for key in _find_keys(weights, main) if needs_pgi else ():
            if not key.startswith(_GPA_PREFIX):
                weights[auxiliary + key.removeprefix(main)] = weights[key]
    action = "initialized as a copy of the main branch" if needs_pgi else "dropped"
    return [f"The PGI branch is {action}."]


def _convert_dbb(weights: dict[str, Tensor], prefix: str, block: DiverseBranchBlock) -> bool:
    """Replace a RepConvN or convolution at ``prefix`` in place by the equivalent ``block`` state.

    Returns:
        Whether ``weights`` had such a layer.
    """
    candidates = (f"{prefix}conv1.", prefix)
    main = next((name for name in candidates if f"{name}conv.weight" in weights), None)
    if main is None or weights[f"{main}conv.weight"].shape != block.main.conv.weight.shape:
        return False
    state = {key: value.cpu().clone() for key, value in block.state_dict().items()}
    channels = slice(block.widths[0])
    for parameter in ("weight", "bias"):
        for norm in ("sequence.bn", "average_bn", "pointwise_bn"):
            state[f"{norm}.{parameter}"][channels] = 0
    for key in _find_keys(weights, f"{prefix}conv2."):  # RepConvN's 1x1 branch
        name = key.removeprefix(f"{prefix}conv2.").replace("conv.", "pointwise.")
        if (tensor := weights.pop(key)).dim():
            state[name.replace("bn.", "pointwise_bn.")][channels] = tensor
    for key in _find_keys(weights, main):
        state[f"main.{key.removeprefix(main)}"] = weights.pop(key)
    weights.update({prefix + key: value for key, value in state.items()})
    return True
