"""Sets the input size, the datasets, the workers and the evaluators of a config's dataloaders."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.config import Config

from mmgdv.config.image_sizes import get_explicit_input_size, rescale_image_sizes
from mmgdv.config.nodes import (
    DATALOADER_KEYS,
    ConfigNode,
    get_type_name,
    iter_dataloader_nodes,
    iter_nodes,
)
from mmgdv.errors import ConfigError
from mmgdv.registry import AUTO
from mmgdv.utils.hardware import get_loader_worker_count
from mmgdv.utils.image import STRIDE_PX

_SIZE_KEYS = ("scale", "img_scale", "size")
_DEFAULT_META_KEYS = (  # The default of MMDetection's PackDetInputs.
    "img_id",
    "img_path",
    "ori_shape",
    "img_shape",
    "scale_factor",
    "flip",
    "flip_direction",
)
# The arguments with which a dataset reads its samples itself, as under MMEngine's Runner.
_DATASET_SOURCE_KEYS = ("data_sources", "label_files", "class_map", "gsd_m", "split_file")
_EVALUATION_META_KEYS = (
    "instances",
    "hard_negatives",
    "is_partial",
    "gsd_m",
    "ori_shape",
    "flip",
    "flip_direction",
)


def set_input_size(config: Config, default: int) -> None:
    """Resolve ``input_size``, and write it into the transforms and the model.

    An explicit ``input_size`` rescales every size in the pipelines. Otherwise the first explicit
    size in a pipeline, or else ``default``, replaces only the sizes that are "auto".
    """
    size, size_fields = get_explicit_input_size(config), _find_size_fields(config)
    if size == AUTO:
        size = max(next((node[key] for node, key in size_fields if node[key] != AUTO), [default]))
    elif not (isinstance(size, int) and size > STRIDE_PX and size % STRIDE_PX == 0):
        raise ConfigError(
            f"input_size must be a multiple of {STRIDE_PX} and at least 64; got {size!r}."
        )
    else:
        rescale_image_sizes(config, size)
    for node, key in size_fields:
        if node[key] == AUTO:
            node[key] = (size, size)
    for node in iter_dataloader_nodes(config):
        if node.get("border") == AUTO:
            node["border"] = (-size // 2, -size // 2)  # Crops a mosaic back to the input size.
    for node in iter_nodes(config.model):
        if node.get("img_scale") == AUTO:
            node["img_scale"] = (size, size)
    config.input_size = size


def configure_dataloaders(config: Config, data_root: str, classes: Sequence[str]) -> None:
    """Point each dataloader at its split of ``data_root``, and add the val and test loops."""
    config.data_root, config.classes = data_root, tuple(classes)
    for key in filter(config.get, DATALOADER_KEYS):
        split = key.removesuffix("_dataloader")
        _configure_dataset(config, config[key].dataset, split)
        _configure_workers(config[key])
        if config[key].get("collate_fn") == AUTO:  # MMYOLO's models take a batch as one tensor.
            preprocessor = get_type_name(config.model.get("data_preprocessor") or {})
            name = "yolov5_collate" if preprocessor.startswith("YOLOv5") else "pseudo_collate"
            config[key].collate_fn = dict(type=name)
        if split != "train":
            _configure_evaluation(config, config[key].dataset, split)
    if visualizer := config.get("visualizer"):
        visualizer.pop("name", None)  # MMEngine would reuse an earlier run's instance by name.


def move_drop_last(loader: ConfigNode) -> None:
    """Move ``drop_last`` into the batch sampler, if any, since PyTorch rejects it beside one."""
    if loader.get("batch_sampler") and loader.pop("drop_last", False):
        loader["batch_sampler"]["drop_last"] = True


def _configure_dataset(config: Config, dataset: ConfigNode, split: str) -> None:
    dataset.update(
        data_root=config.data_root,
        split=split,
        split_rule=dict(config.get("split", {})),
        seed=config.get("randomness", {}).get("seed") or 0,
        metainfo=dict(classes=config.classes),
        test_mode=split != "train",
    )
    for key in _DATASET_SOURCE_KEYS:
        dataset.pop(key, None)
        if config.get(key):
            dataset[key] = config[key]


def _configure_workers(loader: ConfigNode) -> None:
    if loader.get("num_workers", AUTO) == AUTO:
        loader["num_workers"] = get_loader_worker_count()
    loader["persistent_workers"] = loader["num_workers"] > 0
    loader["pin_memory"] = torch.cuda.is_available()


def _configure_evaluation(config: Config, dataset: ConfigNode, split: str) -> None:
    """Use `DetectionMetric`, and pass it the ground truth in each sample's metainfo."""
    if (indices := dataset.get("indices")) is not None:
        raise ConfigError(
            f"{split}_dataloader.dataset.indices is not supported, because the whole split is "
            f"evaluated; got {indices!r}. Remove the key."
        )
    config[f"{split}_cfg"] = dict(type="mmgdv.MergedValLoop" if split == "val" else "TestLoop")
    for node in iter_nodes(dataset["pipeline"]):
        if get_type_name(node) == "PackDetInputs":
            keys = (*node.get("meta_keys", _DEFAULT_META_KEYS), *_EVALUATION_META_KEYS)
            node["meta_keys"] = tuple(dict.fromkeys(keys))
    if "DetectionMetric" not in map(get_type_name, iter_nodes(config.get(f"{split}_evaluator"))):
        config[f"{split}_evaluator"] = dict(type="mmgdv.DetectionMetric")


def _find_size_fields(config: Config) -> list[tuple[ConfigNode, str]]:
    """Return the node and key of each image size in the pipelines, the test pipeline's first."""

    def is_size(value: Any) -> bool:
        is_pair = isinstance(value, tuple | list) and len(value) == 2
        return value == AUTO or (is_pair and all(isinstance(side, int) for side in value))

    nodes = iter_nodes([config.get(key) for key in reversed(DATALOADER_KEYS)])
    return [(node, key) for node in nodes for key in _SIZE_KEYS if is_size(node.get(key))]
