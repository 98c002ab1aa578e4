"""Converts a config written for MMDetection or MMYOLO into one that mmgdv can run.

The config keeps its model, optimizer, batch size and augmentation. It also keeps its schedule,
unless the length of the run changes. mmgdv supplies the loop, the EMA and the checkpoints.
"""

from mmengine.config import Config

from mmgdv.config import upstream_data
from mmgdv.config.image_sizes import get_explicit_input_size
from mmgdv.config.loading import ConfigOptions
from mmgdv.config.nodes import ConfigNode, get_type_name, iter_nodes
from mmgdv.errors import ConfigError
from mmgdv.registry import AUTO

# The options of schedulers and hooks that count epochs.
_EPOCH_KEYS = """
    begin end milestones step_size T_max
    max_epochs num_last_epochs switch_epoch total_epochs val_begin val_interval warmup_epochs
"""
_YOLOX_SKIPPED_TYPES = ("Mosaic", "RandomAffine", "MixUp")


def convert_config(config: Config, overrides: ConfigOptions, default_input_size: int) -> list[str]:
    """Convert the datasets, loop and optimizer wrapper in place, and return notes on the changes.

    Args:
        overrides: The result of `build_overrides`, which may change the length of the run.
    """
    is_upstream = get_type_name(config.get("train_cfg") or {}) != "BudgetLoop"
    repetition_count = upstream_data.count_repetitions(config)
    notes = upstream_data.convert_dataloaders(config)
    if repetition_count > 1:
        _multiply_epochs(config, repetition_count)
        notes.append(
            f"RepeatDataset is dropped: each epoch of the config counts as {repetition_count}."
        )
    if is_upstream:
        epochs, minutes = overrides.get("train_cfg.max_epochs"), overrides.get("train_cfg.minutes")
        _convert_train_loop(config, epochs, minutes, notes)
        size = get_explicit_input_size(config)  # Its pipelines have COCO's sizes.
        config.input_size = default_input_size if size == AUTO else size
        if get_type_name(config.optim_wrapper) == "OptimWrapper":  # As upstream, unless --amp.
            config.optim_wrapper.setdefault("precision", "float32")
    _convert_optim_wrapper(config.optim_wrapper)
    return list(dict.fromkeys(notes))


def _multiply_epochs(config: Config, factor: int) -> None:
    sections = ("train_cfg", "param_scheduler", "default_hooks", "custom_hooks")
    for node in iter_nodes([config.get(section) for section in sections]):
        for key in _EPOCH_KEYS.split() if node.get("by_epoch", True) else ():
            if isinstance(value := node.get(key), list | tuple):
                node[key] = [epoch * factor for epoch in value]
            elif isinstance(value, int | float):
                node[key] = value * factor


def _convert_train_loop(
    config: Config, new_epochs: int | None, minutes: float | None, notes: list[str]
) -> None:
    """Replace MMEngine's loop with `BudgetLoop`, for a run of ``new_epochs`` or ``minutes``."""
    required_keys = ("train_dataloader", "val_dataloader", "optim_wrapper")
    if missing_keys := [key for key in required_keys if not config.get(key)]:
        raise ConfigError(
            f"{config.filename} does not define {', '.join(missing_keys)}, which training "
            "requires. Add mmgdv::_base_/recipe.py to its _base_."
        )
    loop, hooks = config.get("train_cfg") or {}, config.setdefault("default_hooks", {})
    epochs = loop.get("max_epochs", AUTO)
    has_new_length = minutes or new_epochs not in (None, epochs) or epochs == AUTO
    val_interval = AUTO if has_new_length else loop.get("val_interval", AUTO)
    config.train_cfg = dict(type="mmgdv.BudgetLoop", max_epochs=epochs, val_interval=val_interval)
    if has_new_length:
        notes.append(
            "mmgdv's learning-rate schedule replaces the config's, which is not written for this "
            "run's length in epochs."
        )
        config.param_scheduler = None
        hooks["param_scheduler"] = dict(type="mmgdv.ScheduleHook")
    checkpoint = hooks.get("checkpoint") or {}  # Its `interval` would keep every epoch's weights.
    hooks["checkpoint"] = {
        key: checkpoint[key] for key in ("save_best", "rule") if key in checkpoint
    }
    hooks.pop("visualization", None)
    if get_type_name(log_processor := config.get("log_processor") or {}) == "LogProcessor":
        for key in ("type", "_scope_"):  # Naming the default type warns under MMYOLO's scope.
            log_processor.pop(key, None)
    _convert_hooks(config, None if has_new_length else epochs, notes)


def _convert_optim_wrapper(wrapper: ConfigNode) -> None:
    if get_type_name(wrapper) != "MixedPrecision":
        for key in ("loss_scale", "dtype"):
            wrapper.pop(key, None)
        wrapper.update(type="mmgdv.MixedPrecision", sum_batches=False)


def _convert_hooks(config: Config, epochs: int | None, notes: list[str]) -> None:
    """Replace the hooks that depend on MMEngine's loop or checkpoint format.

    Args:
        epochs: The config's own ``max_epochs``, or None if the run has another length.
    """
    hooks, dataset = [], config.train_dataloader.dataset
    for hook in config.get("custom_hooks") or []:
        if get_type_name(hook) == "EMAHook":
            config.default_hooks["ema"] = dict(type="mmgdv.EMAHook")
        elif get_type_name(hook) == "PipelineSwitchHook":
            dataset.late_pipeline = upstream_data.convert_pipeline(hook.switch_pipeline, notes)
            config.train_cfg.late_from = hook.switch_epoch / epochs if epochs else AUTO
        elif get_type_name(hook) == "YOLOXModeSwitchHook":
            pipeline = hook.get("new_train_pipeline") or _skip_steps(dataset.pipeline, hook)
            dataset.late_pipeline = upstream_data.convert_pipeline(pipeline, notes)
            late_epochs = hook.get("num_last_epochs", 15)
            config.train_cfg.late_from = 1 - late_epochs / epochs if epochs else AUTO
            hooks.append(dict(type="mmgdv.LateL1Hook"))
        else:
            hooks.append(hook)
    config.custom_hooks = hooks


def _skip_steps(pipeline: list[ConfigNode], hook: ConfigNode) -> list[ConfigNode]:
    """Return the steps that remain after MMDetection's ``YOLOXModeSwitchHook`` has acted."""
    skipped = hook.get("skip_type_keys", _YOLOX_SKIPPED_TYPES)
    return [step for step in pipeline if get_type_name(step).removeprefix("YOLOX") not in skipped]
