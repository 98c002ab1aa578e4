"""Reads the inputs of a run and plans it, without writing to its directory."""

from pathlib import Path
from typing import NamedTuple

from mmengine.config import Config

from mmgdv.checkpoint.converters.imagenet import is_hub_name
from mmgdv.checkpoint.format import Checkpoint, read_checkpoint
from mmgdv.checkpoint.initial_weights import read_initial_weights, resolve_initial_weights
from mmgdv.checkpoint.work_dir import WorkDir
from mmgdv.config.classes import get_class_map, store_class_map
from mmgdv.config.data_sources import load_labels
from mmgdv.config.loading import ConfigOptions, wrap_config_errors
from mmgdv.config.upstream_model import validate_model
from mmgdv.datasets.classes import ClassMap, rename_classes
from mmgdv.datasets.labels import LabelSet
from mmgdv.datasets.output_validation import validate_outputs_outside_data
from mmgdv.datasets.resolutions import apply_gsd
from mmgdv.datasets.sources import DataPaths
from mmgdv.datasets.split_files import list_split_images
from mmgdv.datasets.validation import validate_labels
from mmgdv.engine.resume import (
    find_resume_checkpoint,
    get_inherited_overrides,
    validate_resumed_config,
)
from mmgdv.engine.run_plan import RunPlan, build_run_plan
from mmgdv.errors import ConfigError, OutputError
from mmgdv.utils.fileio import StrPath
from mmgdv.utils.logging import logger
from mmgdv.utils.overwrite import is_replaceable
from mmgdv.utils.text_parsing import read_json


class RunSetup(NamedTuple):
    """A run's plan, and the checkpoint that it starts or resumes from."""

    plan: RunPlan
    initial_weights: Checkpoint | None
    resumed: Checkpoint | None


def read_run_labels(
    data: DataPaths | LabelSet | None, config: Config, directory: WorkDir, skip_bad: bool
) -> LabelSet:
    """Read and validate ``data``, or else the config's dataset."""
    labels = load_labels(data, config)
    validate_outputs_outside_data(labels, [directory.path])
    validate_labels(labels)
    labels.handle_errors(skip_bad)
    return labels


def set_up_run(
    config: Config,
    labels: LabelSet,
    directory: WorkDir,
    overrides: ConfigOptions,
    resume: bool | StrPath,
    class_map: ClassMap | None,
    cfg_options: ConfigOptions | None,
    *,
    download: bool = True,
) -> RunSetup:
    """Plan a run, and log the plan's notes. `run_training` documents the other arguments.

    Args:
        download: Whether to read a backbone from Hugging Face, which does not affect the plan.
    """
    if resumed := find_resume_checkpoint(directory, resume or bool(config.pop("resume", False))):
        overrides = {**get_inherited_overrides(resumed, cfg_options or {}), **overrides}
    _apply_class_map(labels, config, class_map, resumed)
    apply_gsd(labels, overrides.get("gsd_m") or config.get("gsd_m"))
    with wrap_config_errors(config.filename):
        validate_model(config)
        resolve_initial_weights(config, overrides)
    initial_weights = None
    if config.load_from and not resumed and (download or not is_hub_name(str(config.load_from))):
        initial_weights = read_initial_weights(str(config.load_from), config.load_backbone_only)
    plan = build_run_plan(config, labels, overrides, resumed, initial_weights)
    if not resumed:
        _validate_existing_files(plan, directory)
    plan.config.work_dir = str(directory.path)
    for note in plan.notes:
        logger.info(note)
    return RunSetup(plan, initial_weights, resumed)


def _apply_class_map(
    labels: LabelSet, config: Config, class_map: ClassMap | None, resumed: Checkpoint | None
) -> None:
    """Apply ``class_map``, or else the resumed run's or the config's, and store the map."""
    inherited = get_class_map(resumed.parse_config() if resumed else config)
    if resumed and class_map and dict(class_map) != inherited:
        raise ConfigError(
            f"Cannot resume {resumed.file}: its --class-map was {inherited} and is now "
            f"{dict(class_map)}. Omit the option, or choose another --work-dir."
        )
    applied = class_map or {old: new for old, new in inherited.items() if old in labels.classes}
    rename_classes(labels, applied)
    store_class_map(config, applied)


def _validate_existing_files(plan: RunPlan, directory: WorkDir) -> None:
    """Check that files written before an interrupted run's first ``last.pth`` match ``plan``."""
    images = list_split_images(plan.splits, Path(plan.metadata.data))
    if directory.best.exists():
        validate_resumed_config(plan.config, read_checkpoint(directory.best))
    elif not is_replaceable(directory.split, lambda file: read_json(file) == images):
        raise OutputError(
            f"{directory.split} is not the split of this run, and would be overwritten. Choose "
            "another --work-dir."
        )
