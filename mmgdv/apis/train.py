"""``mmgdv train``."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, overload

from mmgdv.config.loading import ConfigOptions, import_modules, load_config
from mmgdv.config.loggers import add_loggers
from mmgdv.config.overrides import build_overrides, validate_overrides
from mmgdv.datasets.classes import ClassMap
from mmgdv.datasets.labels import LabelSet
from mmgdv.datasets.sources import DataPaths
from mmgdv.engine.dist import join_process_group
from mmgdv.engine.dry_run import DryRunResult, run_dry_run
from mmgdv.engine.train import TrainResult, run_training
from mmgdv.utils.fileio import StrPath


class _TrainOptions(TypedDict, total=False):
    """The keywords of `train` that do not affect its return type."""

    epochs: int | None
    minutes: float | None
    weights: StrPath | None
    gsd: float | None
    seed: int | None
    resume: bool | StrPath
    skip_bad: bool
    class_map: ClassMap | None
    imports: Sequence[str]
    cfg_options: ConfigOptions | None
    logger: str | Sequence[str]
    started: float | None


@overload
def train(
    config: StrPath,
    data: DataPaths | LabelSet | None = None,
    work_dir: StrPath | None = None,
    *,
    dry_run: Literal[False] = False,
    **options: Unpack[_TrainOptions],
) -> TrainResult: ...
@overload
def train(
    config: StrPath,
    data: DataPaths | LabelSet | None = None,
    work_dir: StrPath | None = None,
    *,
    dry_run: Literal[True],
    **options: Unpack[_TrainOptions],
) -> DryRunResult: ...
def train(
    config: StrPath,
    data: DataPaths | LabelSet | None = None,
    work_dir: StrPath | None = None,
    *,
    epochs: int | None = None,
    minutes: float | None = None,
    weights: StrPath | None = None,
    gsd: float | None = None,
    seed: int | None = None,
    resume: bool | StrPath = False,
    skip_bad: bool = False,
    class_map: ClassMap | None = None,
    imports: Sequence[str] = (),
    cfg_options: ConfigOptions | None = None,
    logger: str | Sequence[str] = (),
    dry_run: bool = False,
    started: float | None = None,
) -> TrainResult | DryRunResult:
    """Train a detector, and write ``best.pth`` to ``work_dir``.

    Args:
        config: A config file, or the name of a shipped config such as ``yolov9_gdv_s``.
        data: A directory or a label file, or a list of them. Defaults to the config's dataset.
        work_dir: The output directory. Defaults to the config's, or else ``work_dirs/<config>``.
        epochs: The number of epochs.
        minutes: A time budget in place of ``epochs``, for this call and any resumptions together.
        weights: The initial weights: a checkpoint, a backbone's state dict or a name such as
            ``timm/resnet50.tv_in1k``. ``"none"`` trains from scratch, whatever the config says.
        gsd: The resolution of the images in metres per pixel, which the checkpoint records.
        seed: The seed of the split, the weight initialization and the augmentation. Defaults to 0.
        resume: A checkpoint to resume from, or True for ``last.pth`` in ``work_dir``.
        skip_bad: Whether to log and skip invalid boxes and images instead of raising an error.
        class_map: New names by class name. Classes with the same new name are merged.
        imports: Modules that register your own blocks.
        cfg_options: Values that override the config's, by dotted key.
        logger: MMEngine's visualization backends to log to, such as ``"tensorboard"``.
        dry_run: Whether to write nothing, and return the settings and the estimated time.
        started: The ``time.monotonic()`` at which ``minutes`` start. Defaults to now.
    """
    start_time = time.monotonic() if started is None else started
    overrides = build_overrides(epochs, minutes, weights, gsd, seed)
    import_modules(imports)
    loaded_config = load_config(config, cfg_options)
    validate_overrides(loaded_config, overrides)
    add_loggers(loaded_config, logger)
    directory = work_dir or loaded_config.get("work_dir") or Path("work_dirs", Path(config).stem)
    options: dict[str, Any] = dict(
        resume=resume, skip_bad=skip_bad, class_map=class_map, cfg_options=cfg_options
    )
    with join_process_group(loaded_config):
        if dry_run:
            return run_dry_run(loaded_config, data, directory, overrides, **options)
        return run_training(
            loaded_config,
            data,
            directory,
            overrides,
            imports=imports,
            start_time=start_time,
            **options,
        )
