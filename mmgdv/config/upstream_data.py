"""Converts the datasets, samplers and pipelines of an MMDetection or MMYOLO config."""

import math
from copy import deepcopy
from pathlib import Path
from typing import Any

from mmengine.config import Config, ConfigDict

from mmgdv.config.nodes import DATALOADER_KEYS, ConfigNode, get_type_name, iter_nodes
from mmgdv.errors import ConfigError
from mmgdv.registry import AUTO

Pipeline = list[ConfigNode]

_NEEDS_MASKS = "it needs masks, and the labels are boxes"
_DROPPED_TRANSFORMS = dict(
    Albu="it needs an Albumentations release that no longer installs",
    CopyPaste=_NEEDS_MASKS,
    InstaBoost=_NEEDS_MASKS,
    Polygon2Mask=_NEEDS_MASKS,
    YOLOv5CopyPaste=_NEEDS_MASKS,
)
_MASK_OPTIONS = ("with_mask", "with_seg", "mask2bbox", "use_mask_refine")
# MMYOLO's equivalents draw their other images themselves, without a MultiImageMixDataset.
_MIXING_TRANSFORMS = dict(Mosaic="mmyolo.Mosaic", MixUp="mmyolo.YOLOXMixUp")
_CONVERTED_WRAPPERS = ("ConcatDataset", "MultiImageMixDataset", "RepeatDataset")


def get_label_files(config: Config) -> dict[str, tuple[str, str]]:
    """Return the COCO file and the image directory that the config names for each split."""
    files = {}
    for split in ("train", "val", "test"):
        datasets = _find_inner_datasets(config.get(f"{split}_dataloader") or {})
        if len(datasets) > 1:
            raise ConfigError(
                f"{split}_dataloader of {config.filename} combines {len(datasets)} datasets. Pass "
                "each of them with its own --data."
            )
        if datasets and str((dataset := datasets[0]).get("ann_file")).endswith(".json"):
            root = Path(dataset.get("data_root") or "").absolute()
            files[split] = (
                str(root / dataset["ann_file"]),
                str(root / dataset.get("data_prefix", {}).get("img", "")),
            )
    return files


def count_repetitions(config: Config) -> int:
    """Return how often one epoch of the config passes over the training images."""
    dataset = (config.get("train_dataloader") or {}).get("dataset") or {}
    nodes = iter_nodes(dataset.get("datasets", [dataset])[0])
    return math.prod(node["times"] for node in nodes if get_type_name(node) == "RepeatDataset")


def convert_dataloaders(config: Config) -> list[str]:
    """Replace each upstream dataset with a `LabelledImages`, and return notes on what is lost."""
    notes: list[str] = []
    config.test_dataloader = config.get("test_dataloader") or config.get("val_dataloader")
    for key in DATALOADER_KEYS:
        loader = config.get(key)
        if not loader or get_type_name(loader["dataset"]) == "LabelledImages":
            continue
        is_train = key == "train_dataloader"
        pipeline = convert_pipeline(_flatten_pipeline(loader["dataset"], notes), notes)
        if not is_train:
            _add_missing_resize(pipeline)
        indices = loader["dataset"].get("indices") if is_train else None
        loader["dataset"] = ConfigDict(type="mmgdv.LabelledImages", pipeline=pipeline)
        loader.update(num_workers=AUTO, batch_size=loader.get("batch_size", 1))
        if indices is not None:
            loader["dataset"]["indices"] = indices
        if (sampler := get_type_name(loader.get("sampler") or {})) != "DefaultSampler":
            loader["sampler"] = ConfigDict(type="DefaultSampler", shuffle=is_train)
            if sampler:
                notes.append(f"DefaultSampler replaces {sampler}.")
    return notes


def convert_pipeline(pipeline: Pipeline, notes: list[str]) -> Pipeline:
    """Return a copy that loads images and boxes only. Each dropped step is named in ``notes``."""
    pipeline = _drop_transforms(pipeline, notes)
    for node in iter_nodes(pipeline):
        if get_type_name(node) == "LoadImageFromFile":
            options = {key: True for key in ("to_float32", "erase_ignored") if node.get(key)}
            node.clear()
            node.update(type="mmgdv.LoadImage", **options)
        node.update({key: False for key in _MASK_OPTIONS if node.get(key)})
    return pipeline


def _drop_transforms(value: Any, notes: list[str]) -> Any:
    """Return a copy of ``value`` without `_DROPPED_TRANSFORMS`, at any depth."""
    if isinstance(value, dict):
        return ConfigDict({key: _drop_transforms(child, notes) for key, child in value.items()})
    if not isinstance(value, list):
        return value
    kept = []
    for child in value:
        if isinstance(child, dict) and (name := get_type_name(child)) in _DROPPED_TRANSFORMS:
            steps = ", ".join(filter(None, map(get_type_name, iter_nodes(child.get("transforms")))))
            description = f"{name} ({steps})" if steps else name
            notes.append(f"The step {description} is dropped: {_DROPPED_TRANSFORMS[name]}.")
        else:
            kept.append(_drop_transforms(child, notes))
    return kept


def _flatten_pipeline(dataset: ConfigNode, notes: list[str]) -> Pipeline:
    """Return the steps of the first dataset inside any wrappers, followed by the wrappers' own."""
    if not (inner := dataset.get("dataset") or next(iter(dataset.get("datasets", ())), None)):
        return dataset["pipeline"]
    if (name := get_type_name(dataset)) not in _CONVERTED_WRAPPERS:
        notes.append(f"{name} is dropped: each image is drawn once per epoch.")
    inner_steps, steps = _flatten_pipeline(inner, notes), deepcopy(dataset.get("pipeline", []))
    for step in steps:
        if mixing_type := _MIXING_TRANSFORMS.get(get_type_name(step)):
            step.update(type=mixing_type, pre_transform=inner_steps)
    return [*inner_steps, *steps]


def _add_missing_resize(pipeline: Pipeline) -> None:
    """Resize the test images of CenterNet and CornerNet, which would keep their original size."""
    if not any("Resize" in get_type_name(node) for node in iter_nodes(pipeline)):
        pipeline.insert(1, ConfigDict(type="mmdet.Resize", scale=AUTO, keep_ratio=True))
        if "meta_keys" in (packing := pipeline[-1]):
            packing["meta_keys"] = (*packing["meta_keys"], "scale_factor")


def _find_inner_datasets(loader: ConfigNode) -> list[ConfigNode]:
    """Return the datasets that read files, inside any dataset wrappers."""
    nodes = iter_nodes(loader.get("dataset"))
    return [node for node in nodes if "pipeline" in node and "dataset" not in node]
