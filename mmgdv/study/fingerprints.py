"""Hashes of a job's inputs, from which its directory and its scores files are named.

The hashed values are part of the study directory's format: any change to them, including to
their order or their types, retrains the finished jobs of existing studies.
"""

import sys
from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.config import Config

from mmgdv.checkpoint.converters.imagenet import strip_pretrained_init
from mmgdv.checkpoint.work_dir import resolve_checkpoint_path
from mmgdv.config.nodes import iter_nodes
from mmgdv.config.overrides import get_weights_source
from mmgdv.datasets.labels import LabelSet
from mmgdv.study.jobs import TrainingOptions
from mmgdv.utils.fileio import compute_file_digest
from mmgdv.utils.versioning import compute_fingerprint, to_record

# Config keys that do not affect a job's result.
_IGNORED_KEYS = ("num_workers", "persistent_workers", "pin_memory", "work_dir", "data_root")


class ConfigFingerprint(NamedTuple):
    """A hash of a detector's inputs, and the local file of its initial weights, if any."""

    value: str
    weights_file: Path | None


class LabelsFingerprint(NamedTuple):
    """A hash of labelled images, and release 0.1.0's hash, which omits their resolutions."""

    current: str
    first_release: str


def compute_config_fingerprint(config: Config, options: TrainingOptions) -> ConfigFingerprint:
    """Hash the loaded ``config``, the overrides, the initial weights and the user's modules."""
    config, overrides = deepcopy(config), options.build_overrides()
    backbone_source = strip_pretrained_init(config.model.get("backbone") or {})
    source, _ = get_weights_source(config, overrides, backbone_source)
    for mapping in (config, overrides):  # The weights are identified by content, not by path.
        mapping.pop("load_from", None)
    path = resolve_checkpoint_path(source) if source else Path()
    weights_file = path if path.is_file() else None
    weights_id = compute_file_digest(weights_file) if weights_file else source
    value = compute_fingerprint(
        _drop_ignored_keys(config),
        overrides,
        (weights_id, source == backbone_source),
        _hash_user_modules(config, options.imports),
    )
    return ConfigFingerprint(value, weights_file)


def compute_labels_fingerprint(labels: LabelSet, include_splits: bool = False) -> LabelsFingerprint:
    """Hash the classes and each image's content, boxes, review, degradation and resolution."""
    rows = [
        (
            sample.key,
            include_splits and sample.split,
            sorted(sample.boxes),
            sample.degradation and to_record(sample.degradation),
            *filter(None, (sample.is_partial, sorted(sample.hard_negatives))),  # only from a review
        )
        for sample in labels.samples
    ]
    without_gsd = compute_fingerprint(labels.classes, rows)
    gsds_m = [sample.gsd_m for sample in labels.samples]
    return LabelsFingerprint(compute_fingerprint(without_gsd, gsds_m), without_gsd)


def _drop_ignored_keys(config: Config) -> dict[str, Any]:
    content = config.to_dict()
    for node in iter_nodes(content):
        for key in _IGNORED_KEYS:
            node.pop(key, None)
    return content


def _hash_user_modules(config: Config, imports: Iterable[str]) -> list[str]:
    """Return the digest of each imported user module and, for a package, of all its modules."""
    declared = config.get("custom_imports", {}).get("imports", [])
    names = [*imports, *([declared] if isinstance(declared, str) else declared)]
    names = [name for name in names if name.partition(".")[0] != "mmgdv"]  # as in a run's config.py
    modules = (sys.modules.get(name.removesuffix(".py")) for name in names)
    files = [Path(file) for module in modules if (file := getattr(module, "__file__", None))]
    packages = [file.parent for file in files if file.stem == "__init__"]
    files += [file for package in packages for file in sorted(package.rglob("*.py"))]
    return list(map(compute_file_digest, files))
