"""Resolves each "auto" value of a config from the statistics of a dataset."""

from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

from mmengine.config import Config
from mmengine.dist import get_world_size

from mmgdv.config import auto_scaling, ground_resolution, upstream_adapter, upstream_data
from mmgdv.config.anchors import resolve_anchors
from mmgdv.config.classes import set_class_count
from mmgdv.config.dataloaders import configure_dataloaders, move_drop_last, set_input_size
from mmgdv.config.image_sizes import fit_input_size, get_explicit_input_size
from mmgdv.config.initial_model import InitialModel
from mmgdv.config.loading import ConfigOptions, apply_options
from mmgdv.config.nodes import ConfigNode
from mmgdv.config.total_batch import distribute_total_batch
from mmgdv.datasets.scale import ImageScale
from mmgdv.datasets.statistics import DatasetStatistics
from mmgdv.errors import ConfigError
from mmgdv.evaluation.metric_aliases import METRIC_ALIASES
from mmgdv.evaluation.metrics import METRIC_NAMES
from mmgdv.registry import AUTO


@dataclass(frozen=True)
class ResolvedConfig:
    """A config in which no "auto" value that depends on the dataset remains.

    Attributes:
        gsd_m: The reference resolution of the training images in metres per pixel, if known.
        scale: The mapping from image pixels to network input pixels at test time.
        notes: Messages for the user about the resolved values.
    """

    config: Config
    gsd_m: float | None
    scale: ImageScale
    notes: list[str]


def resolve_config(
    config: Config,
    statistics: DatasetStatistics,
    overrides: ConfigOptions,
    initial: InitialModel | None = None,
) -> ResolvedConfig:
    """Resolve a training config. No argument is modified.

    Args:
        statistics: Those of the training split, which must contain a box.
        overrides: The result of `build_overrides`.
        initial: The checkpoint that the run starts or resumes from.
    """
    default_input_size = fit_input_size(config, statistics.default_input_size_px)
    config, notes = _normalize_config(config, overrides, default_input_size)

    # The remaining values depend on the image scale.
    gsd_m = ground_resolution.select_gsd(config, statistics, initial)
    ground_resolution.resolve_image_scale(config, statistics, gsd_m, initial)
    set_input_size(config, default_input_size)
    scale = ground_resolution.get_image_scale(config)
    ground_resolution.validate_box_sizes(config, statistics, scale)

    _bind_dataset(config, statistics)
    ground_resolution.adjust_resolution_limits(config, gsd_m)
    notes += resolve_anchors(config, statistics, initial)
    distribute_total_batch(config, get_world_size())
    auto_scaling.resolve_schedule(config, len(statistics.images))
    move_drop_last(config.train_dataloader)
    object_size_px = statistics.compute_object_size_px(scale, auto_scaling.CROP_PERCENTILE)
    auto_scaling.resolve_crop_size(config, object_size_px)
    auto_scaling.resolve_loss_weights(config, len(statistics.classes))
    _set_default_hooks(config)
    return ResolvedConfig(config, gsd_m, scale, notes)


def resolve_test_config(
    config: Config, statistics: DatasetStatistics, trained_input_size: int | None
) -> Config:
    """Return a config with only the model and the test dataloader of ``config``, resolved.

    The other sections are dropped, because a hook or visualizer in a checkpoint's config could
    write files or open connections.

    Args:
        trained_input_size: The checkpoint's input size, which replaces an "auto" one.
    """
    input_size = get_explicit_input_size(config)
    sections = dict(
        model=config.model,
        test_dataloader=config.get("test_dataloader") or config.val_dataloader,
        input_size=(trained_input_size or AUTO) if input_size == AUTO else input_size,
        default_scope=config.get("default_scope", "mmdet"),
    )
    config = Config(deepcopy(sections), format_python_code=False)
    upstream_data.convert_dataloaders(config)
    set_input_size(config, statistics.default_input_size_px)
    _bind_dataset(config, statistics)
    return config


def _normalize_config(
    config: Config, overrides: ConfigOptions, default_input_size: int
) -> tuple[Config, list[str]]:
    """Return a copy that uses mmgdv's datasets, loop and optimizer wrapper, with ``overrides``."""
    config = deepcopy(config)
    notes = upstream_adapter.convert_config(config, overrides, default_input_size)
    config = apply_options(config, overrides, Path(config.filename))
    config.setdefault("randomness", {})
    config.randomness.seed = config.randomness.get("seed") or 0
    return config, notes


def _bind_dataset(config: Config, statistics: DatasetStatistics) -> None:
    """Set the dataloaders and the model's outputs for the dataset and its classes."""
    class_count = len(statistics.classes)
    configure_dataloaders(config, str(statistics.path), statistics.classes)
    set_class_count(config.model, class_count)
    auto_scaling.adjust_max_detections(config.model, statistics.max_object_count, class_count)


def _set_default_hooks(config: Config) -> None:
    hooks = config.setdefault("default_hooks", {})
    hooks["checkpoint"] = {**(hooks.get("checkpoint") or {}), "type": "mmgdv.CheckpointHook"}
    _apply_save_best(config, hooks["checkpoint"])
    hooks.pop("initial_weights", None)  # A run's config.py has it for MMEngine's Runner.
    hooks["progress"] = dict(type="mmgdv.ProgressHook")
    if config.get("param_scheduler"):  # MMEngine's schedulers replace ScheduleHook.
        if config.train_cfg.get("minutes"):
            raise ConfigError(
                f"The param_scheduler of {config.filename} counts epochs or steps, so it does not "
                "support --minutes. Use --epochs, or remove param_scheduler."
            )
        hooks["param_scheduler"] = dict(type="ParamSchedulerHook")


def _apply_save_best(config: Config, hook: ConfigNode) -> None:
    """Select ``best.pth`` by the metric that MMEngine's option ``save_best`` names, if any."""
    if (name := hook.get("save_best")) in (None, AUTO):
        return
    if name not in (names := [*METRIC_NAMES, *METRIC_ALIASES]) or hook.get("rule") == "less":
        raise ConfigError(
            f"save_best must be auto or one of {', '.join(names)}, with the rule 'greater'; got "
            f"{name!r}. To combine several metrics, set best_by."
        )
    config.best_by = {METRIC_ALIASES.get(name, name): 1.0}
