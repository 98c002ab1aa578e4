"""Converter for the official YOLOv9 checkpoints and Ultralytics' YOLOv9, YOLOv10 and YOLO11.

Their state-dict keys are ``model.<layer index>.<name>``, and the last layer is the head.
"""

import re
from pathlib import Path

from torch import Tensor

from mmgdv.checkpoint.converters import pickled_module
from mmgdv.checkpoint.format import Checkpoint, Weights
from mmgdv.checkpoint.metadata import ModelMetadata
from mmgdv.checkpoint.safe_load import PickleStub, load_restricted
from mmgdv.errors import CheckpointError

_UPSTREAM_MODULES = ("ultralytics.nn.", "models.yolo.")

# mmgdv's prefix for each upstream layer index.
_V9_LAYERS = {
    **{layer: f"backbone.stem.{layer}" for layer in range(3)},
    **{layer + 3: f"backbone.stages.{layer // 2}.{layer % 2}" for layer in range(6)},
    9: "neck.top_down.spp",
    12: "neck.top_down.p4",
    15: "neck.top_down.p3",
    16: "neck.down4",
    18: "neck.out4",
    19: "neck.down5",
    21: "neck.out5",
}
_PGI_LAYERS = {22: "neck.auxiliary.spp", 25: "neck.auxiliary.p4", 28: "neck.auxiliary.p3"}
_V10_V11_LAYERS = {
    **{layer: f"backbone.layers.{layer}" for layer in range(11)},
    13: "neck.p4",
    16: "neck.p3",
    17: "neck.down4",
    19: "neck.out4",
    20: "neck.down5",
    22: "neck.out5",
}
_MAIN_HEAD, _AUXILIARY_HEAD = "bbox_head.head_module", "bbox_head.auxiliary"
_ATTENTION_NAMES = {"attn.qkv": "qkv", "attn.pe": "position", "attn.proj": "project", "ffn": "ffn"}


def read_yolo_checkpoint(file: Path) -> Checkpoint | None:
    """Convert an upstream YOLO checkpoint. Return None if ``file`` is not one."""
    unsafe_globals = pickled_module.list_unsafe_globals(file)
    if not any(name.startswith(_UPSTREAM_MODULES) for name in unsafe_globals):
        return None
    content = load_restricted(file, unsafe_globals)
    try:
        network = content.get("ema") or content["model"]
        names = network.state.get("names") or []
        classes = list(map(str, names.values() if isinstance(names, dict) else names))
        modules = pickled_module.collect_modules(network)
        weights = _convert_weights(pickled_module.build_state_dict(modules))
        config_text = _infer_config_text(modules)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = error if isinstance(error, ValueError) else "it contains no network"
        raise CheckpointError(
            f"{file} cannot be imported: {cause}. --weights accepts YOLOv9-S, YOLOv9-T, YOLOv10-S "
            "and YOLO11-S, as their training scripts save them."
        ) from error
    return Checkpoint(file, weights, classes, config_text, ModelMetadata.from_record(None, file))


def _infer_config_text(modules: dict[str, PickleStub]) -> str:
    """Validate the activations, and return a config with the options that they imply."""
    activations = {
        prefix: module.name.rpartition(".")[2]
        for prefix, module in modules.items()
        if prefix.endswith(".act.")
    }
    if unsupported := set(activations.values()) - {"SiLU", "Identity"}:
        raise ValueError(f"it uses the activation {unsupported.pop()} instead of SiLU")
    # Some releases of Ultralytics 8.4 omit the activation of SPPF's first convolution.
    if activations.get("model.9.cv1.act.") != "Identity":
        return ""
    backbone_types = ("YOLO11Backbone", "YOLOv10Backbone")
    return f"model = {[dict(type=name, sppf_activation=False) for name in backbone_types]}"


def _convert_weights(weights: Weights) -> dict[str, Tensor]:
    if "model.0.conv.bias" in weights:
        raise ValueError("it was fused, and has no batch norm layers")
    split_keys = {key: key.split(".", 2) for key in weights}
    head_index = max(int(index) for _, index, _ in split_keys.values())
    has_one_to_one_head = f"model.{head_index}.one2one_cv2.0.2.bias" in weights
    layers, branches = _get_prefixes(head_index, has_one_to_one_head)
    converted = {}
    for key, (_, index, name) in split_keys.items():
        branch, _, suffix = name.partition(".")
        if int(index) == head_index and branch.startswith("dfl"):  # the constant DFL bins
            for head in {prefix.rpartition(".")[0] for prefix in branches.values()}:
                converted[f"{head}.bins"] = weights[key].flatten()
        elif int(index) == head_index and branch in branches:
            converted[f"{branches[branch]}.{suffix}"] = weights[key]
        elif int(index) in layers:
            converted[f"{layers[int(index)]}.{_rename_attention(name)}"] = weights[key]
        else:
            raise ValueError(f"no supported model has the tensor {key}")
    return converted


def _get_prefixes(
    head_index: int, has_one_to_one_head: bool
) -> tuple[dict[int, str], dict[str, str]]:
    """Return mmgdv's prefix for each upstream layer index, and for each branch of the head."""
    single = _map_branches("cv2", "cv3", _MAIN_HEAD)
    auxiliary = _map_branches("cv2", "cv3", _AUXILIARY_HEAD)
    match head_index:
        case 22:
            return _V9_LAYERS, single
        case 29:
            return _V9_LAYERS | _PGI_LAYERS, auxiliary | _map_branches("cv4", "cv5", _MAIN_HEAD)
        case 23 if has_one_to_one_head:
            one_to_one = _map_branches("one2one_cv2", "one2one_cv3", _MAIN_HEAD)
            return _V10_V11_LAYERS, auxiliary | one_to_one
        case 23:
            return _V10_V11_LAYERS, single
    raise ValueError(f"no supported model has {head_index + 1} layers")


def _map_branches(box_branch: str, class_branch: str, head: str) -> dict[str, str]:
    return {box_branch: f"{head}.box_towers", class_branch: f"{head}.class_towers"}


def _rename_attention(name: str) -> str:
    """Rename a key of the attention block, which YOLO11 nests in ``m.0`` and YOLOv10 does not."""
    pattern = rf"^(?:m\.0\.)?({'|'.join(_ATTENTION_NAMES)})\."
    return re.sub(pattern, lambda match: f"attention.{_ATTENTION_NAMES[match[1]]}.", name)
