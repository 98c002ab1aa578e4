"""Restoring a checkpoint as a fused model with its inference metadata."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.config import Config
from mmengine.model import revert_sync_batchnorm

from mmgdv.checkpoint.attachments import read_inference_metadata
from mmgdv.checkpoint.format import Checkpoint, read_checkpoint
from mmgdv.checkpoint.load_model import load_weights
from mmgdv.checkpoint.metadata import InferenceMetadata
from mmgdv.compat.strided_convolutions import patch_strided_convolutions
from mmgdv.compat.upstream_warnings import suppress_upstream_warnings
from mmgdv.config.classes import get_config_classes
from mmgdv.config.dataloaders import set_input_size
from mmgdv.config.loading import import_modules, wrap_config_errors
from mmgdv.config.model_builder import build_model
from mmgdv.config.nodes import iter_nodes
from mmgdv.config.safe_parser import restrict_registries
from mmgdv.deploy.dynamic_input import enable_dynamic_input_size
from mmgdv.deploy.merge import merge
from mmgdv.errors import CheckpointError

_DEFAULT_INPUT_PX = 640
_MAX_DETECTIONS_PER_WINDOW = 3000


class RestoredModel(NamedTuple):
    """A fused detector in evaluation mode, its metadata, and the checkpoint that it came from."""

    model: Any
    metadata: InferenceMetadata
    checkpoint: Checkpoint


def restore_model(file: Path, imports: Sequence[str]) -> RestoredModel:
    """Build, load and fuse a checkpoint's model, after importing the modules in ``imports``."""
    import_modules(imports)
    checkpoint = read_checkpoint(file)
    config = checkpoint.parse_config()
    with wrap_config_errors(file), suppress_upstream_warnings(), restrict_registries(file, config):
        classes = checkpoint.classes or get_config_classes(config)
        if not classes:
            raise CheckpointError(f"{file} contains no class names. Train it with mmgdv.")
        set_input_size(config, checkpoint.metadata.input_size or _DEFAULT_INPUT_PX)
        for node in iter_nodes(config.model.get("test_cfg")):
            if "score_thr" in node and "max_per_img" in node:
                node["max_per_img"] = max(node["max_per_img"], _MAX_DETECTIONS_PER_WINDOW)
        model = build_model(config, 0, config.input_size)
        load_weights(model, checkpoint)
        patch_strided_convolutions(model)
        model = merge(revert_sync_batchnorm(model))
        metadata = _get_inference_metadata(checkpoint, config, classes)
        is_dynamic = enable_dynamic_input_size(model, metadata.input_size)
        return RestoredModel(model, replace(metadata, dynamic_input_size=is_dynamic), checkpoint)


def _get_inference_metadata(
    checkpoint: Checkpoint, config: Config, classes: list[str]
) -> InferenceMetadata:
    """Return the metadata that calibration attached, or derive it if there is none."""
    return read_inference_metadata(checkpoint.attachments, checkpoint.file) or replace(
        InferenceMetadata.from_model_metadata(checkpoint.metadata, classes, config.input_size),
        name=checkpoint.metadata.name or checkpoint.file.stem,
        max_gsd_m=dict(config.get("max_gsd_m") or {}),
        band_order_invariant=any(node.get("any_band_order") for node in iter_nodes(config.model)),
    )
