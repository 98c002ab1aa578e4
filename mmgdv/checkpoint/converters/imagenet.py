"""Downloading ImageNet weights, and converting a classifier's state dict for a detector."""

import re
from inspect import getmro, signature
from pathlib import Path

from torch import Tensor

from mmgdv.checkpoint.format import Weights
from mmgdv.config.nodes import ConfigNode, get_type_name, iter_nodes
from mmgdv.errors import CheckpointError

DOWNLOAD_HINT = (
    "Pass the backbone's state dict with --weights FILE, or train from scratch with --weights none."
)
_CLASSIFIER_KEY = re.compile(r"backbone\.(fc|head|classifier|pre_logits)\.")
_DETECTOR_PREFIXES = ("neck.", "bbox_head.", "rpn_head.", "roi_head.")
_UNFROZEN_OPTIONS = dict(frozen_stages=-1, norm_eval=False, requires_grad=True)
# The names of VGG's two hidden fully connected layers, in timm and in torchvision.
_VGG_HIDDEN_LAYERS = (("pre_logits.fc1", "classifier.0"), ("pre_logits.fc2", "classifier.3"))


def strip_pretrained_init(backbone: ConfigNode) -> str | None:
    """Remove the backbone's ``Pretrained`` initializer, and return the weights that it names.

    MMEngine would load them with an unrestricted unpickler, and only log mismatched tensors.
    """
    for node in iter_nodes(backbone.get("init_cfg")):
        if node.get("type") == "Pretrained":
            del backbone["init_cfg"]
            source = str(node["checkpoint"])
            if family := re.fullmatch(r"torchvision://(resnet|vgg)\d+", source):
                return f"timm/{family[1]}{backbone['depth']}.tv_in1k"  # timm's copy of them
            return source
    return None


def unfreeze_backbone(backbone: ConfigNode) -> bool:
    """Make every stage and norm layer trainable, and return whether the config froze any."""
    was_frozen, options = False, dict(_UNFROZEN_OPTIONS)
    if get_type_name(backbone) == "EfficientNet":  # It counts frozen layers, and rejects -1.
        options["frozen_stages"] = 0
    for node in iter_nodes(backbone):
        if node.get("eps") == 0:  # Only a frozen batch norm accepts 0.
            del node["eps"]
        for key, value in options.items():
            if node.get(key, value) != value:
                node[key], was_frozen = value, True
    if _is_norm_eval_default(get_type_name(backbone)):
        backbone["norm_eval"] = False
    return was_frozen


def _is_norm_eval_default(type_name: str) -> bool:
    """Return whether an MMDetection backbone or a base of it defaults to ``norm_eval=True``."""
    from mmdet.models import backbones

    base_classes = getmro(getattr(backbones, type_name, object))[:-1]
    parameters = (signature(base).parameters.get("norm_eval") for base in base_classes)
    return any(parameter and parameter.default is True for parameter in parameters)


def is_hub_name(source: str) -> bool:
    return bool(re.fullmatch(r"timm/[\w.-]+", source)) and not Path(source).exists()


def download_weights(name: str) -> Path:
    """Return the path of a Hugging Face model's weights. A cached file needs no network."""
    from mmgdv.checkpoint.hub_download import download_hub_file

    try:
        return download_hub_file(name, "model.safetensors")
    except Exception as error:  # The hub, the network and the disk raise unrelated types.
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        raise CheckpointError(
            f"Cannot download {name} from Hugging Face ({cause}). Its model.safetensors can be "
            f"downloaded on another machine. {DOWNLOAD_HINT}"
        ) from error


def is_backbone_only(weights: Weights) -> bool:
    """Return whether ``weights`` has no tensor of a neck or a detection head."""
    return not any(key.startswith(_DETECTOR_PREFIXES) for key in weights)


def convert_weights(weights: Weights, target: Weights) -> dict[str, Tensor]:
    """Return a classifier's weights under the keys of the detector's state dict ``target``.

    The classification layers are dropped, except for VGG's hidden layers, which Faster R-CNN and
    SSD reuse.
    """
    source = {f"backbone.{key.removeprefix('backbone.')}": value for key, value in weights.items()}
    converted = {key: value for key, value in source.items() if not _CLASSIFIER_KEY.match(key)}
    for index, names in enumerate(_VGG_HIDDEN_LAYERS):
        for name in names:
            if f"backbone.{name}.weight" in source:
                weight, bias = source[f"backbone.{name}.weight"], source[f"backbone.{name}.bias"]
                converted |= _convert_hidden_layer(index, weight.flatten(1), bias, target)
    return converted


def _convert_hidden_layer(
    index: int, weight: Tensor, bias: Tensor, target: Weights
) -> dict[str, Tensor]:
    """Map VGG's hidden layer ``index``, with ``weight`` of shape (out, in), to ``target``."""
    linear = f"roi_head.bbox_head.shared_fcs.{index}"
    if f"{linear}.weight" in target and target[f"{linear}.weight"].shape == weight.shape:
        return {f"{linear}.weight": weight, f"{linear}.bias": bias}
    # SSD subsamples the layer to a convolution with a quarter of the units (Liu et al., 2016).
    conv = f"backbone.features.{31 + 2 * index}"
    if f"{conv}.weight" not in target:
        return {}
    kernel = weight[::4, ::4, None, None] if index else weight[::4].unflatten(1, (-1, 7, 7))
    return {f"{conv}.weight": kernel[..., ::3, ::3], f"{conv}.bias": bias[::4]}
