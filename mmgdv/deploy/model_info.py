"""Parameter and FLOP counts of a config's or a checkpoint's model."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from mmengine.config import Config
from torch import nn

from mmgdv.checkpoint.attachments import read_inference_metadata
from mmgdv.checkpoint.format import Checkpoint
from mmgdv.checkpoint.load_model import load_weights
from mmgdv.checkpoint.metadata import ModelInfo
from mmgdv.compat.upstream_warnings import suppress_upstream_warnings
from mmgdv.config.classes import get_config_classes
from mmgdv.config.loading import wrap_config_errors
from mmgdv.config.model_builder import build_model, run_dummy_forward
from mmgdv.config.nodes import iter_nodes
from mmgdv.config.safe_parser import restrict_registries
from mmgdv.deploy.merge import merge


def describe_config(config: Config, class_count: int | None, size: int) -> ModelInfo:
    """Build the model of ``config`` with random weights, and measure its size.

    Args:
        config: The loaded config, which is not modified.
        class_count: The number of classes. None keeps the config's own.
        size: The side of the input that GFLOPs are counted on, in pixels.
    """
    config, path = deepcopy(config), Path(config.filename)
    with wrap_config_errors(path), suppress_upstream_warnings():
        model = build_model(config, class_count or len(get_config_classes(config) or ()), size)
        return _measure_model(model, config, path.stem, size)


def describe_checkpoint(checkpoint: Checkpoint, config: Config, size: int) -> ModelInfo:
    """Measure the size of a checkpoint's model, and add the checkpoint's metadata.

    Args:
        config: The result of ``checkpoint.parse_config()``, with any overrides. It is not modified.
        size: The side of the input that GFLOPs are counted on, in pixels.
    """
    config, path = deepcopy(config), Path(config.filename or checkpoint.file)
    with (
        wrap_config_errors(path),
        suppress_upstream_warnings(),
        restrict_registries(checkpoint.file, config),
    ):
        model = build_model(config, 0, size)
        load_weights(model, checkpoint)
        info = _measure_model(model, config, checkpoint.metadata.name or path.stem, size)
    attached = read_inference_metadata(checkpoint.attachments, checkpoint.file)
    return replace(
        info.add_metadata(checkpoint.metadata),
        classes=checkpoint.classes,
        calibration=attached.calibration if attached else {},
    )


def _measure_model(model: nn.Module, config: Config, name: str, size: int) -> ModelInfo:
    deployed = merge(model)
    heads = (node for node in iter_nodes(config.model) if "num_classes" in node)
    return ModelInfo(
        name=name,
        num_classes=next(heads)["num_classes"],
        params=_count_parameters(model),
        params_deployed=_count_parameters(deployed),
        gflops=_count_gflops(deployed, size),
        gflops_size=size,
        note=config.get("note"),
    )


def _count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def _count_gflops(model: nn.Module, size: int) -> float:
    from torch.utils.flop_counter import FlopCounterMode  # Deferred, because it imports Triton.

    model.requires_grad_(False)  # The counter fails if a layer's input is a trainable parameter.
    with FlopCounterMode(display=False) as counter:
        run_dummy_forward(model, size)
    return round(counter.get_total_flops() / 1e9, 2)
