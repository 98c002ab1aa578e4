"""``train --dry-run``: the resolved settings of a run and its estimated time."""

from dataclasses import dataclass
from typing import Any

from mmengine.config import Config

from mmgdv.checkpoint.work_dir import WorkDir
from mmgdv.compat.upstream_warnings import suppress_upstream_warnings
from mmgdv.config.loading import ConfigOptions
from mmgdv.datasets.classes import ClassMap
from mmgdv.datasets.labels import LabelSet
from mmgdv.datasets.sources import DataPaths
from mmgdv.engine.run_setup import read_run_labels, set_up_run
from mmgdv.engine.time_estimate import TimeEstimate, estimate_training_time
from mmgdv.utils.fileio import StrPath

_SETTING_KEYS = (
    "work_dir",
    "classes",
    "load_from",
    "input_size",
    "processes",
    "train_dataloader.batch_size",
    "train_dataloader.num_workers",
    "optim_wrapper.accumulative_counts",
    "optim_wrapper.optimizer.type",
    "optim_wrapper.optimizer.lr",
    "train_cfg.max_epochs",
    "train_cfg.minutes",
    "train_cfg.val_interval",
    "randomness.seed",
)


@dataclass(frozen=True)
class DryRunResult:
    """What a run would do.

    Attributes:
        config: The resolved config.
        settings: Its main values, by the dotted key that ``--cfg-options`` takes.
        estimate: The duration of the whole run.
        completed_fraction: The part of that duration that a resumed run has already used.
    """

    config: Config
    settings: dict[str, Any]
    estimate: TimeEstimate
    completed_fraction: float


def run_dry_run(
    config: Config,
    data: DataPaths | LabelSet | None,
    output_directory: StrPath,
    overrides: ConfigOptions,
    *,
    resume: bool | StrPath,
    skip_bad: bool,
    class_map: ClassMap | None,
    cfg_options: ConfigOptions | None,
) -> DryRunResult:
    """Check and plan a run as `run_training` does, and time a few steps. Nothing is written."""
    directory = WorkDir(output_directory)
    labels = read_run_labels(data, config, directory, skip_bad)
    with suppress_upstream_warnings():
        plan, _, resumed = set_up_run(
            config, labels, directory, overrides, resume, class_map, cfg_options, download=False
        )
    estimate = estimate_training_time(plan)
    settings = {key: _get_value(plan.config, key) for key in _SETTING_KEYS}
    settings |= {"gsd_m": plan.metadata.gsd_m, "optim_wrapper.precision": estimate.precision}
    minutes = settings["train_cfg.minutes"]
    del settings["train_cfg.max_epochs" if minutes else "train_cfg.minutes"]
    fraction = 0.0
    if resumed and resumed.resume_state and minutes:
        fraction = resumed.resume_state["loop"]["seconds_used"] / estimate.total_seconds
    elif resumed and estimate.epochs:
        fraction = resumed.metadata.epochs / estimate.epochs
    return DryRunResult(plan.config, settings, estimate, min(1.0, fraction))


def _get_value(config: Config, key: str) -> Any:
    value = config
    for name in key.split("."):
        value = value.get(name)
    return value
