"""One training run, from a loaded config and a dataset to the files in the work directory."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from mmengine.config import Config
from mmengine.dist import barrier, is_main_process, master_only

from mmgdv.checkpoint.format import Checkpoint, read_checkpoint
from mmgdv.checkpoint.work_dir import WorkDir
from mmgdv.compat.upstream_warnings import suppress_upstream_warnings
from mmgdv.config.loading import ConfigOptions, wrap_config_errors
from mmgdv.config.standalone import build_standalone_config
from mmgdv.datasets.classes import ClassMap
from mmgdv.datasets.labels import LabelSet
from mmgdv.datasets.sources import DataPaths
from mmgdv.datasets.split_files import list_split_images
from mmgdv.engine.components import get_batch_size
from mmgdv.engine.run_plan import RunPlan
from mmgdv.engine.run_setup import read_run_labels, set_up_run
from mmgdv.engine.trainer import Trainer
from mmgdv.errors import ConfigError, MMGDVError
from mmgdv.evaluation.fine_tuning_report import FineTuningReport, build_report
from mmgdv.evaluation.metrics import MIN_CONVERGED_AP50, Scores
from mmgdv.utils.fileio import StrPath, lock_directory, wrap_write_errors, write_json, write_text
from mmgdv.utils.logging import logger
from mmgdv.utils.text import format_count
from mmgdv.visualization.training_plots import plot_predictions, plot_training_curves


@dataclass(frozen=True)
class TrainResult:
    """The result of a training run.

    Attributes:
        checkpoint: The path of ``best.pth``.
        config: The path of the resolved config, which OpenMMLab's own tools accept.
        val: The scores of ``checkpoint`` on the val split, by which it was selected.
        images_per_second: The throughput from the first step to the last, including the time
            spent on validation and checkpoints.
        fine_tuning: The scores on val before and after, if the run fine-tuned a trained model.
        converged: Whether AP50 on the val split reached `MIN_CONVERGED_AP50`.
    """

    checkpoint: Path
    config: Path
    val: Scores
    epochs: float
    images_per_second: float
    fine_tuning: FineTuningReport | None = None

    @property
    def converged(self) -> bool:
        return self.val.AP50 >= MIN_CONVERGED_AP50


def run_training(
    config: Config,
    data: DataPaths | LabelSet | None,
    output_directory: StrPath,
    overrides: ConfigOptions,
    *,
    resume: bool | StrPath = False,
    skip_bad: bool = False,
    class_map: ClassMap | None = None,
    imports: Sequence[str] = (),
    cfg_options: ConfigOptions | None = None,
    start_time: float | None = None,
) -> TrainResult:
    """Train, validate and calibrate a detector. `mmgdv.train` documents the other arguments.

    Args:
        config: The result of `load_config`, which this function modifies.
        overrides: The result of `build_overrides`, after `validate_overrides`.
        cfg_options: The options that ``config`` was loaded with. They take precedence over the
            values that a resumed run inherits.
        start_time: The ``time.monotonic()`` at which the time budget starts. The default is now.
    """
    start_time = time.monotonic() if start_time is None else start_time
    directory = WorkDir(output_directory)
    labels = read_run_labels(data, config, directory, skip_bad)

    lock = lock_directory(directory.path) if is_main_process() else nullcontext()
    with lock, suppress_upstream_warnings():
        plan, initial_weights, resumed = set_up_run(
            config, labels, directory, overrides, resume, class_map, cfg_options
        )
        with wrap_config_errors(config.filename):
            trainer = Trainer(plan, directory, start_time, initial_weights, resumed)
        with trainer:
            _write_plan(plan, directory, skip_bad, imports)
            _log_settings(trainer, resumed)
            _run_trainer(trainer)
            return _finalize_run(trainer, plan)


@master_only
def _write_plan(plan: RunPlan, directory: WorkDir, skip_bad: bool, imports: Sequence[str]) -> None:
    write_json(directory.split, list_split_images(plan.splits, Path(plan.metadata.data)))
    config = build_standalone_config(
        plan.config, directory.split, "test" in plan.splits, skip_bad, imports
    )
    write_text(directory.config, config.pretty_text)


def _log_settings(trainer: Trainer, resumed: Checkpoint | None) -> None:
    loop, wrapper, metadata = trainer.train_loop, trainer.optim_wrapper, trainer.metadata
    length = f"{loop.minutes:g} min" if loop.minutes else format_count(loop.max_epochs, "epoch")
    logger.info(
        f"Training {metadata.name} for {length} at {metadata.input_size} px, batch size "
        f"{get_batch_size(loop.dataloader)}, in {wrapper.precision} on {wrapper.device}"
        + (f", in each of {trainer.world_size} processes" if trainer.distributed else "")
        + (f", from epoch {resumed.metadata.epochs:g}." if resumed else ".")
    )


def _run_trainer(trainer: Trainer) -> None:
    directory = trainer.output_directory
    try:
        # MMEngine writes its log to the directory, which can fail at any step.
        with wrap_config_errors(trainer.cfg.filename), wrap_write_errors(directory.path):
            trainer.train()
    except MMGDVError as error:
        directory.clean_if_unused()
        if isinstance(error.__cause__, torch.OutOfMemoryError):
            raise ConfigError(
                f"A batch of {get_batch_size(trainer.train_dataloader)} images does not fit in "
                "memory. Start a new run with a lower train_dataloader.batch_size or input_size."
            ) from error
        raise


def _finalize_run(trainer: Trainer, plan: RunPlan) -> TrainResult:
    """Plot the figures, calibrate ``best.pth`` and write ``run.json``."""
    loop, history, directory = trainer.train_loop, trainer.history, trainer.output_directory
    evaluation, classes = trainer.evaluate_best(), plan.config.classes
    title = f"{plan.metadata.name} on {Path(plan.metadata.data).name}"
    epoch_capacity = len(loop.dataloader) * get_batch_size(loop.dataloader) * trainer.world_size
    image_count = loop.completed_epochs * min(epoch_capacity, len(plan.splits["train"]))
    throughput = image_count / (loop.train_seconds or 1)
    report = build_report(history, read_checkpoint(directory.best).metadata.epochs)
    result = TrainResult(
        directory.best,
        directory.config,
        evaluation.scores,
        loop.completed_epochs,
        throughput,
        report,
    )
    if is_main_process():
        losses, val_scores = history["loss"], history["val"]
        plot_training_curves(losses, val_scores, evaluation, classes, title, directory.curves)
        plot_predictions(
            plan.splits["val"], evaluation, classes, f"{title}: val", directory.predictions
        )
        trainer.calibration.run(
            directory.best, plan.splits, evaluation, loop.minutes, loop.remaining_seconds
        )
        summary = dict(epochs=result.epochs, images_per_second=throughput, val=asdict(result.val))
        write_json(directory.summary, {**summary, "history": history})
    barrier()  # The files must exist when any rank returns.
    if not result.converged:
        logger.warning(
            f"The model has not converged: its AP50 on val is {result.val.AP50:.3f}, below "
            f"{MIN_CONVERGED_AP50}, so `mmgdv detect` rejects it unless --score is given. Train "
            "longer (--resume with a larger --epochs or --minutes), start from trained --weights, "
            "or check the labels with `mmgdv data check`."
        )
    return result
