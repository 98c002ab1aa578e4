"""Finds the checkpoint that a run resumes from, and checks that the run has not changed."""

from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmgdv.checkpoint.format import Checkpoint, read_checkpoint
from mmgdv.checkpoint.work_dir import WorkDir
from mmgdv.config.loading import ConfigOptions
from mmgdv.datasets.labels import LabelSet, Splits
from mmgdv.datasets.splitting.saved_splits import restore_splits
from mmgdv.errors import CheckpointError, ConfigError, DataError
from mmgdv.utils.fileio import StrPath
from mmgdv.utils.logging import logger
from mmgdv.utils.text import format_count

_COMPARED_SECTIONS = (
    "processes",
    "best_by",
    "classes",
    "default_hooks",
    "input_size",
    "model",
    "optim_wrapper",
    "param_scheduler",
    "train_dataloader",
    "val_dataloader",
)
_IGNORED_KEYS = (  # At any depth of the compared sections.
    "checkpoint",
    "logger",
    "data_root",
    "data_sources",
    "gsd_m",
    "label_files",
    "meta_keys",
    "num_workers",
    "persistent_workers",
    "pin_memory",
    "precision",
    "skip_bad",
)


def find_resume_checkpoint(directory: WorkDir, resume: bool | StrPath) -> Checkpoint | None:
    """Return the checkpoint to resume from, or None for a new run.

    Args:
        resume: A checkpoint file, or whether to resume from ``last.pth`` in ``directory``.

    Raises:
        OutputError: The run would overwrite another one in ``directory``.
    """
    if not isinstance(resume, bool):
        directory.validate_reuse(Path(resume).resolve() == directory.last.resolve())
        return _read_resumable_checkpoint(resume)
    directory.validate_reuse(resume)
    if directory.last.exists():
        return _read_resumable_checkpoint(directory.last)
    if resume:
        logger.info(f"{directory.path} has no checkpoint yet, so the run starts at epoch 0.")
    return None


def get_inherited_overrides(checkpoint: Checkpoint, cfg_options: ConfigOptions) -> dict[str, Any]:
    """Return the resumed run's seed, resolution, weights and length, unless in ``cfg_options``."""
    stored = checkpoint.parse_config()
    inherited = {
        "randomness.seed": checkpoint.metadata.seed,
        "gsd_m": checkpoint.metadata.gsd_m,
        "load_from": stored.get("load_from"),
        "load_backbone_only": stored.get("load_backbone_only", False),
        "train_cfg.max_epochs": stored.train_cfg.max_epochs,
        "train_cfg.minutes": stored.train_cfg.get("minutes"),
    }
    if "train_cfg.max_epochs" in cfg_options:
        del inherited["train_cfg.minutes"]
    return {key: value for key, value in inherited.items() if key not in cfg_options}


def restore_run_splits(labels: LabelSet, checkpoint: Checkpoint) -> Splits:
    """Return the splits stored in ``checkpoint``, all of whose images must be in ``labels``."""
    keys, saved_splits = {sample.key for sample in labels.samples}, checkpoint.metadata.splits
    if missing := [key for split in saved_splits.values() for key in split if key not in keys]:
        raise DataError(
            f"{labels.path} lacks, or has modified, {format_count(len(missing), 'image')} of the "
            f"run in {checkpoint.file.parent}, such as {missing[0].partition(' ')[2]}. Pass the "
            "original --data, or start a new run."
        )
    return restore_splits(labels, saved_splits)


def validate_resumed_config(config: Config, checkpoint: Checkpoint) -> None:
    """Reject a resolved config that would train differently from the one in ``checkpoint``."""
    stored = checkpoint.parse_config()
    # MMEngine's schedulers are built for one run length, which therefore cannot change.
    for key in (*_COMPARED_SECTIONS, *(["train_cfg"] if config.get("param_scheduler") else [])):
        if difference := _describe_difference(stored.get(key), config.get(key), key):
            raise ConfigError(
                f"Cannot resume {checkpoint.file}: {difference}. Use the run's original config and "
                "options, or choose another --work-dir. If a shipped config has changed since the "
                f"run started, pass {checkpoint.file.with_name('config.py')} as the config."
            )


def _read_resumable_checkpoint(file: StrPath) -> Checkpoint:
    checkpoint = read_checkpoint(file)
    if not checkpoint.resume_state:
        raise CheckpointError(
            f"{checkpoint.file} contains weights but no training state. Resume from a run's "
            "last.pth, or start a new run from this file with --weights."
        )
    return checkpoint


def _describe_difference(old: Any, new: Any, name: str) -> str | None:
    """Describe the first difference between two values of the config key ``name``, if any."""
    if isinstance(old, dict) and isinstance(new, dict):
        keys = [key for key in {**old, **new} if key not in _IGNORED_KEYS]
        children = [(old.get(key), new.get(key), f"{name}.{key}") for key in keys]
    elif all(isinstance(value, list | tuple) for value in (old, new)) and len(old) == len(new):
        children = [(old[index], new[index], f"{name}.{index}") for index in range(len(old))]
    else:
        return None if old == new else f"{name} was {old!r:.80} and is now {new!r:.80}"
    return next(filter(None, (_describe_difference(*child) for child in children)), None)
