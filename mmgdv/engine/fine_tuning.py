"""Adapts a config to reviewed tiles, and to the trained model that a run fine-tunes."""

import math
from collections import Counter
from copy import deepcopy
from dataclasses import replace

from mmengine.config import Config

from mmgdv.checkpoint.format import Checkpoint
from mmgdv.checkpoint.metadata import ModelMetadata
from mmgdv.config.classes import find_shared_classes, get_config_classes
from mmgdv.config.nodes import ConfigNode, get_type_name, iter_nodes
from mmgdv.datasets.labels import LabelSet, Sample, Splits
from mmgdv.registry import AUTO
from mmgdv.utils.text import format_list

_MAX_EPOCHS = 100
_MIN_OBJECT_COUNT = 5  # A class with fewer training objects counts as absent.
_NETWORK_TYPES = ("ResidualBackbone", "TopDownNeck", "LightHeadModule")


def configure_fine_tuning(
    config: Config,
    labels: LabelSet,
    splits: Splits,
    resumed: Checkpoint | None,
    initial: Checkpoint | None,
) -> tuple[Config, list[str]]:
    """Return an adapted copy of ``config``, and messages for the user.

    A run fine-tunes if its config has a ``fine_tuning`` section or its tiles are from a review,
    and its initial weights are from mmgdv and share a class with ``labels``. Their classes are
    then stored as ``initial_classes``, and added to ``labels`` unless the config lists its own.
    """
    config, options, checkpoint = deepcopy(config), config.get("fine_tuning"), resumed or initial
    is_reviewed = any(sample.is_partial for sample in labels.samples)
    notes = _configure_for_review(config) if is_reviewed else []
    if all(sample.is_partial for sample in splits["train"]):
        config.get("default_hooks", {}).pop("hard_negatives", None)  # It would skip every image.
    if options and config.train_cfg.get("max_epochs") == AUTO:
        epoch_count = math.ceil(options["crop_count"] / len(splits["train"]))
        config.train_cfg.max_epochs = min(_MAX_EPOCHS, epoch_count)
    config.pop("initial_classes", None)  # A run's config.py has these two for its own weights.
    config.setdefault("default_hooks", {}).pop("soft_targets", None)
    if not (checkpoint and checkpoint.config_text and checkpoint.metadata.format_version):
        return config, notes
    stored = checkpoint.parse_config()
    if options:
        _copy_network_options(config.model, stored.model)
    initial_classes = list(stored.get("initial_classes", ()) if resumed else checkpoint.classes)
    if (options or is_reviewed) and find_shared_classes(labels.classes, initial_classes):
        config.initial_classes = initial_classes
        if not get_config_classes(config):
            labels.classes = _merge_classes(initial_classes, labels.classes)
        notes += _retain_initial_model(config, labels.classes, splits["train"], is_reviewed)
    return config, notes


def inherit_metadata(
    metadata: ModelMetadata, config: Config, checkpoint: Checkpoint | None
) -> ModelMetadata:
    """Give a fine-tuning run the threshold of ``checkpoint``, and room for its largest objects."""
    if not (checkpoint and config.get("initial_classes")):
        return metadata
    object_size = max(metadata.object_size or 0, checkpoint.metadata.object_size or 0)
    threshold = checkpoint.metadata.scene_threshold
    return replace(metadata, object_size=object_size, scene_threshold=threshold)


def _merge_classes(initial_classes: list[str], classes: list[str]) -> list[str]:
    """Return the classes of both lists, in the order of the first and the case of the second."""
    shared = find_shared_classes(initial_classes, classes)
    indices = {name.casefold(): index for index, name in enumerate(initial_classes)}
    names = [*classes, *(name for name in initial_classes if name not in shared)]
    return sorted(names, key=lambda name: indices.get(name.casefold(), len(indices)))


def _retain_initial_model(
    config: Config, classes: list[str], samples: list[Sample], is_reviewed: bool
) -> list[str]:
    """Retain what the labels say nothing about, and let the initial weights compete on val."""
    boxes = (box for sample in samples for box in sample.boxes)
    counts = Counter(box.name for box in boxes if not (box.crowd or box.difficult))
    known = find_shared_classes(classes, config.initial_classes)
    absent, notes = [name for name in known if counts[name] < _MIN_OBJECT_COUNT], []
    if (is_reviewed or absent) and _has_label_masks(config):
        hook = dict(type="mmgdv.SoftTargetHook", source=config.load_from, absent_classes=absent)
        config.default_hooks.soft_targets = hook
    if absent:
        notes.append(
            f"The model keeps what it knows of {format_list(absent)}: the training images have "
            f"fewer than {_MIN_OBJECT_COUNT} examples."
        )
        config.calibration = False  # A screener would learn to skip an absent class.
    if new := sorted(counts.keys() - set(known)):
        notes.append(f"The initial weights lack {format_list(new)}, so they are not validated.")
    else:
        config.train_cfg.val_begin = 0
    return notes


def _configure_for_review(config: Config) -> list[str]:
    """Keep the undecided areas of reviewed tiles out of training, selection and calibration."""
    # Most boxes are the initial model's own, so a score by IoU would favour that model.
    config.best_by = dict(AP_point=1.0)
    config.calibration = False  # The screener and the int8 check need fully labelled images.
    if _has_label_masks(config):
        return []
    for node in iter_nodes(config.get("train_dataloader")):
        if get_type_name(node) in ("LoadImage", "LoadImageFromFile"):
            node["erase_ignored"] = True
    return [
        "This config's loss cannot ignore an area, so unreviewed detections are erased from the "
        "tiles, and a tower that the review missed counts as background. towers_v1 and "
        "yolov9_gdv_plus_s ignore both."
    ]


def _has_label_masks(config: Config) -> bool:
    """Return whether the batches have label masks, and the head's loss uses them."""
    nodes = iter_nodes([config.get("train_dataloader"), config.model])
    return {"collate_crops", "YOLOv9Head"} <= set(map(get_type_name, nodes))


def _copy_network_options(model: ConfigNode, stored_model: ConfigNode) -> None:
    """Give ``model`` the widths and depths of the weights. Nested blocks are not copied."""
    stored_nodes = {get_type_name(node): node for node in iter_nodes(stored_model)}
    for node in iter_nodes(model):
        if (name := get_type_name(node)) in _NETWORK_TYPES and name in stored_nodes:
            blocks = {key: value for key, value in node.items() if isinstance(value, dict)}
            stored = {k: v for k, v in stored_nodes[name].items() if not isinstance(v, dict)}
            blocks["type"] = node["type"]
            node.clear()
            node.update(stored | blocks)
