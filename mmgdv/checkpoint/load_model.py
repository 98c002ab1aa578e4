"""Loading weights into a model. Any missing, unexpected or mismatched tensor is an error."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from torch import Tensor, nn

from mmgdv.checkpoint.converters import imagenet, yolov9_to_gdv
from mmgdv.checkpoint.converters.class_layers import find_class_layers, transfer_class_weights
from mmgdv.checkpoint.format import Checkpoint, Weights
from mmgdv.config.classes import find_shared_classes
from mmgdv.errors import CheckpointError
from mmgdv.utils.text import format_count

# What detectors add to a classifier: deformable and switchable atrous convolutions, and plugins.
_ADDED_LAYER_KEY = re.compile(
    r"\.(conv_offset|offset_[sl]|switch|(pre|post)_context|weight_(diff|gamma|beta)|rfp_conv"
    r"|(context|gen_attention|nonlocal)_block)\b"
)
_BACKBONE_COPY_KEY = re.compile(r"(?:neck\.rfp_modules\.\d+|roi_head\.shared_head)\.(.+)")


def load_weights(model: nn.Module, checkpoint: Checkpoint) -> None:
    """Load every tensor of ``model`` from ``checkpoint``, or raise `CheckpointError`."""
    hint = "Use the config and the classes that it was trained with."
    _load_state_dict(model, checkpoint.weights, checkpoint.file, hint)


def load_initial_weights(
    model: nn.Module, checkpoint: Checkpoint, classes: Sequence[str]
) -> list[str]:
    """Load a run's initial weights, and return messages on what was loaded and what was not.

    Args:
        classes: The classes to train. Each one that the checkpoint also has keeps its weights.
    """
    file, target = checkpoint.file, model.state_dict()
    if imagenet.is_backbone_only(checkpoint.weights):
        weights = _add_backbone_copies(imagenet.convert_weights(checkpoint.weights, target), target)
        new_keys = {
            key
            for key in target.keys() - weights.keys()
            if not key.startswith("backbone.") or _ADDED_LAYER_KEY.search(key)
        }
        hint = "Pass the weights of this backbone, or set model.backbone.depth to match."
        _load_state_dict(model, weights, file, hint, new_keys)
        return [f"Loaded {format_count(len(weights), 'tensor')} of the backbone from {file}."]

    weights, new_keys, messages = yolov9_to_gdv.convert_weights(checkpoint.weights, model)
    if len(checkpoint.classes) == len(classes):
        pairs = zip(checkpoint.classes, classes, strict=True)
        if renamed := [f"{new} from {old}" for old, new in pairs if new != old]:
            messages.append(f"Classes are initialized from other classes: {', '.join(renamed)}.")
    else:
        messages += _convert_class_layers(weights, new_keys, target, checkpoint.classes, classes)
    _load_state_dict(model, weights, file, "Use a config of the same model and size.", new_keys)
    loaded_count = len(weights.keys() - new_keys)
    return [f"Loaded {format_count(loaded_count, 'tensor')} from {file}.", *messages]


def _add_backbone_copies(weights: Weights, target: Weights) -> dict[str, Tensor]:
    """Return ``weights`` with those of the backbone stages that ``target`` has elsewhere."""
    matches = filter(None, map(_BACKBONE_COPY_KEY.fullmatch, target))
    sources = {match[0]: key for match in matches if (key := f"backbone.{match[1]}") in weights}
    moved_keys = set(sources.values()) - target.keys()
    kept = {key: tensor for key, tensor in weights.items() if key not in moved_keys}
    return kept | {key: weights[source] for key, source in sources.items()}


def _convert_class_layers(
    weights: dict[str, Tensor],
    new_keys: set[str],
    target: Weights,
    source_classes: Sequence[str],
    target_classes: Sequence[str],
) -> list[str]:
    """Resize the class layers in ``weights`` or add them to ``new_keys``, and return messages."""
    if not (keys := find_class_layers(weights, target)):
        return []
    shared_classes = find_shared_classes(target_classes, source_classes)
    for key in keys if shared_classes else ():
        tensor = transfer_class_weights(
            key, weights[key], target[key], source_classes, target_classes
        )
        if tensor is not None:
            weights[key] = tensor
    if mismatched := [key for key in keys if weights[key].shape != target[key].shape]:
        new_keys.update(mismatched)
        return [
            f"The weights are for other classes, so {format_count(len(mismatched), 'tensor')} of "
            f"the class layers are reinitialized ({mismatched[0]}, ...)."
        ]
    return [f"These classes keep their weights: {', '.join(shared_classes)}."]


def _load_state_dict(
    model: nn.Module, weights: Weights, file: Path, hint: str, new_keys: Collection[str] = ()
) -> None:
    """Load all tensors except ``new_keys``. On a mismatch, name ``file`` and append ``hint``."""
    expected = {key: tensor for key, tensor in model.state_dict().items() if key not in new_keys}
    weights = {
        key: tensor
        for key, tensor in weights.items()
        if key not in new_keys and "data_preprocessor" not in key
    }
    mismatches = {
        "of another shape": [
            f"{key} is {list(weights[key].shape)} in the file and {list(tensor.shape)} in the model"
            for key, tensor in expected.items()
            if key in weights and weights[key].shape != tensor.shape
        ],
        "missing": [key for key in expected if key not in weights and "num_batches" not in key],
        "unexpected": [key for key in weights if key not in expected],
    }
    details = "; ".join(
        f"{format_count(len(entries), 'tensor')} {kind} ({entries[0]})"
        for kind, entries in mismatches.items()
        if entries
    )
    if details:
        raise CheckpointError(f"{file} does not fit the config's model: {details}. {hint}")
    model.load_state_dict(weights, strict=False)
