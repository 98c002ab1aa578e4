"""Testing of a checkpoint, with the options of ``mmgdv test``."""

from collections.abc import Callable
from pathlib import Path

from mmengine.config import Config

from mmgdv.checkpoint.format import Checkpoint, read_checkpoint
from mmgdv.config.classes import get_config_classes
from mmgdv.config.data_sources import load_labels
from mmgdv.config.loading import ConfigOptions, apply_options, load_config, wrap_config_errors
from mmgdv.datasets.classes import ClassMap, match_classes
from mmgdv.datasets.labels import LabelSet
from mmgdv.datasets.sources import DataPaths
from mmgdv.engine.dist import join_process_group
from mmgdv.engine.evaluate import (
    adapt_config_to_checkpoint,
    apply_training_options,
    run_test_loop,
    select_test_samples,
)
from mmgdv.engine.test_options import MMDetTestOptions
from mmgdv.evaluation.metrics import Evaluation
from mmgdv.utils.fileio import StrPath
from mmgdv.utils.logging import logger


def score_checkpoint_file(
    checkpoint: StrPath,
    data: DataPaths | None,
    validate_outputs: Callable[..., None],
    *,
    split: str | None,
    threshold: float | None,
    config: StrPath | None,
    skip_bad: bool,
    class_map: ClassMap | None,
    overwrite: bool,
    cfg_options: ConfigOptions | None,
    extras: MMDetTestOptions,
) -> tuple[LabelSet, str, Evaluation, str]:
    """Return the tested labels, the model's name, its evaluation, and which images were scored.

    Args:
        validate_outputs: Called with the labels and the input files, before the model runs. The
            other arguments are those of `mmgdv.test`.
    """
    saved = read_checkpoint(checkpoint)
    if threshold is not None:
        saved.metadata.threshold = threshold
    test_config, training_config = _load_configs(saved, config, cfg_options)
    with join_process_group(test_config):
        labels = load_labels(data, test_config, split or "test")
        name = saved.metadata.name or saved.file.name
        validate_outputs(labels, saved.file, Path(test_config.filename))
        apply_training_options(labels, saved, training_config, class_map)
        description = select_test_samples(labels, saved, split, skip_bad)
        extras.validate_outputs(labels, overwrite)
        evaluation = _run_checkpoint(saved, test_config, config, labels, extras)
    return labels, name, evaluation, description


def _run_checkpoint(
    checkpoint: Checkpoint,
    config: Config,
    config_file: StrPath | None,
    labels: LabelSet,
    extras: MMDetTestOptions,
) -> Evaluation:
    """Evaluate ``checkpoint``. ``config_file`` is None if ``config`` is the checkpoint's own."""
    with wrap_config_errors(config_file or checkpoint.file):
        if classes := checkpoint.classes or get_config_classes(config):
            match_classes(labels, classes, checkpoint.file.name)
        if config_file:
            adapt_config_to_checkpoint(config, checkpoint)
        for note in filter(None, [*labels.notes, config.get("note")]):
            logger.info(note)
        return run_test_loop(config, checkpoint, labels, extras, is_trusted=bool(config_file))[0]


def _load_configs(
    checkpoint: Checkpoint, file: StrPath | None, options: ConfigOptions | None
) -> tuple[Config, Config]:
    """Return the config to test with, and the one that has the training dataset's options."""
    if file:
        config = load_config(file, options)
    else:
        config = apply_options(checkpoint.parse_config(), options, checkpoint.file)
    is_from_mmgdv = checkpoint.metadata.format_version
    training_config = checkpoint.parse_config() if file and is_from_mmgdv else config
    if not config.get("data_root"):
        config.data_root = checkpoint.metadata.data or None
        config.data_sources = training_config.get("data_sources")
    return config, training_config
