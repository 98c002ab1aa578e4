"""Selecting and reading a run's initial weights, and adapting its config to them."""

import re
from dataclasses import replace
from pathlib import Path

from mmengine.config import Config

from mmgdv.checkpoint.converters import imagenet, yolo, yolov9_to_gdv
from mmgdv.checkpoint.format import Checkpoint, read_checkpoint
from mmgdv.config.loading import ConfigOptions
from mmgdv.config.nodes import iter_nodes
from mmgdv.config.overrides import get_weights_source
from mmgdv.config.upstream_model import find_backbones, normalize_pretrained_options
from mmgdv.errors import CheckpointError, ConfigError


def resolve_initial_weights(config: Config, overrides: ConfigOptions) -> None:
    """Set ``load_from`` and ``load_backbone_only``, and remove the ``Pretrained`` initializer."""
    normalize_pretrained_options(config.model)
    if "load_from" in overrides:
        imagenet.strip_pretrained_init(config.model)
    backbone_source = imagenet.strip_pretrained_init(config.model.get("backbone") or {})
    if any(node.get("type") == "Pretrained" for node in iter_nodes(config.model)):
        raise ConfigError(
            f"{config.filename} has a Pretrained init_cfg outside the backbone, which MMEngine "
            "would load without validation. Pass the file with load_from or --weights instead."
        )
    config.load_from, config.load_backbone_only = get_weights_source(
        config, overrides, backbone_source
    )


def read_initial_weights(source: str, backbone_only: bool) -> Checkpoint:
    """Read the weights that ``--weights`` names.

    Args:
        source: ``timm/NAME`` on Hugging Face, or the path of a checkpoint or a state dict.
        backbone_only: Whether to keep only the backbone's tensors of a complete detector.
    """
    if imagenet.is_hub_name(source):
        return replace(read_checkpoint(imagenet.download_weights(source)), file=Path(source))
    if "://" in source:
        raise CheckpointError(f"mmgdv does not download {source}. {imagenet.DOWNLOAD_HINT}")
    if re.fullmatch(r"\w+\.\w*in1k", source) and not Path(source).exists():
        raise CheckpointError(f"{source} is not a file. For timm's weights, pass timm/{source}.")
    checkpoint = yolo.read_yolo_checkpoint(Path(source)) or read_checkpoint(source)
    if backbone_only and not imagenet.is_backbone_only(checkpoint.weights):
        weights = {
            key: tensor for key, tensor in checkpoint.weights.items() if key.startswith("backbone.")
        }
        return replace(checkpoint, weights=weights, classes=[], config_text="")
    return checkpoint


def adapt_model_config(
    config: Config, resumed: Checkpoint | None, initial: Checkpoint | None
) -> list[str]:
    """Adapt ``config.model`` in place to the resumed or initial weights, and return log messages.

    Without ``load_from``, the backbone is unfrozen, so that no layer keeps random weights.
    """
    if config.get("load_from"):
        if resumed:
            yolov9_to_gdv.copy_structural_options(config.model, resumed)
        elif initial:
            yolov9_to_gdv.adapt_config_to_weights(config.model, initial)
        return []
    was_frozen = sum(map(imagenet.unfreeze_backbone, find_backbones(config.model)))
    return [f"The model trains from scratch{', so no stage is frozen' if was_frozen else ''}."]
