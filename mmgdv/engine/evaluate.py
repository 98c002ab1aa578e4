"""Evaluates a checkpoint on labelled images."""

from contextlib import nullcontext
from statistics import median
from tempfile import TemporaryDirectory

from mmengine.config import Config

from mmgdv.checkpoint.converters.yolov9_to_gdv import adapt_config_to_weights
from mmgdv.checkpoint.format import Checkpoint
from mmgdv.checkpoint.load_model import load_weights
from mmgdv.compat.strided_convolutions import patch_strided_convolutions
from mmgdv.compat.upstream_warnings import suppress_upstream_warnings
from mmgdv.config.anchors import has_unresolved_anchors, restore_anchors
from mmgdv.config.classes import get_class_map
from mmgdv.config.loading import wrap_config_errors
from mmgdv.config.resolve import resolve_test_config
from mmgdv.config.safe_parser import restrict_registries
from mmgdv.datasets.classes import ClassMap, match_classes, rename_classes
from mmgdv.datasets.dataset import use_samples
from mmgdv.datasets.labels import LabelSet
from mmgdv.datasets.resolutions import apply_gsd
from mmgdv.datasets.splitting.evaluation_samples import (
    describe_seen_images,
    select_evaluation_samples,
)
from mmgdv.datasets.splitting.saved_splits import is_training_data
from mmgdv.datasets.statistics import DatasetStatistics
from mmgdv.datasets.validation import validate_selection
from mmgdv.deploy.merge import merge
from mmgdv.engine.components import get_batch_size, get_last_evaluation
from mmgdv.engine.runner import Runner
from mmgdv.engine.test_options import MMDetTestOptions
from mmgdv.errors import CheckpointError
from mmgdv.evaluation.metrics import Evaluation


def evaluate_checkpoint(checkpoint: Checkpoint, labels: LabelSet) -> tuple[Evaluation, float]:
    """Call `run_test_loop` with the checkpoint's own config and classes."""
    config = checkpoint.parse_config()
    with wrap_config_errors(checkpoint.file):
        match_classes(labels, checkpoint.classes, checkpoint.file.name)
        return run_test_loop(config, checkpoint, labels, MMDetTestOptions(), is_trusted=False)


def run_test_loop(
    config: Config,
    checkpoint: Checkpoint,
    labels: LabelSet,
    options: MMDetTestOptions,
    *,
    is_trusted: bool,
) -> tuple[Evaluation, float]:
    """Return the evaluation on ``labels``, and the images per second excluding data loading.

    Args:
        labels: A validated dataset whose classes are in the model's order.
        is_trusted: False if ``config`` was read from the checkpoint. It can then build only types
            that are already registered.
    """
    guard = nullcontext() if is_trusted else restrict_registries(checkpoint.file, config)
    statistics = DatasetStatistics.from_samples(labels, labels.samples)
    config = resolve_test_config(config, statistics, checkpoint.metadata.input_size)
    config.test_evaluator.threshold = checkpoint.metadata.threshold
    options.update_config(config)

    with TemporaryDirectory() as temporary_directory, suppress_upstream_warnings(), guard:
        config.work_dir = str(options.work_dir or temporary_directory)
        with use_samples({"test": labels.samples}), Runner(config) as runner:
            patch_strided_convolutions(runner.model)
            load_weights(runner.model, checkpoint)
            runner.model = options.wrap_model(merge(runner.model), config)
            runner.test()
            return get_last_evaluation(runner.test_evaluator), _compute_throughput(runner)


def adapt_config_to_checkpoint(config: Config, checkpoint: Checkpoint) -> None:
    """Give a user's config the anchors and model options that the weights were trained with."""
    if checkpoint.config_text:
        restore_anchors(config.model, checkpoint.parse_config().model)
    if has_unresolved_anchors(config.model):
        raise CheckpointError(
            f"{checkpoint.file} does not record which anchors it was trained with. Pass the "
            "config.py of its run as the config."
        )
    adapt_config_to_weights(config.model, checkpoint)


def apply_training_options(
    labels: LabelSet, checkpoint: Checkpoint, training_config: Config, class_map: ClassMap | None
) -> None:
    """Apply the run's ``--gsd`` and ``--class-map`` to the dataset that it was trained on.

    In any other dataset, only the classes that the model lacks are renamed as in training. An
    explicit ``class_map`` replaces the run's.
    """
    saved_splits = checkpoint.metadata.splits
    keys = {key for split in saved_splits.values() for key in split}
    is_same_dataset = is_training_data(labels, saved_splits) or all(
        sample.key in keys for sample in labels.samples
    )
    inherited = {
        old: new
        for old, new in get_class_map(training_config).items()
        if old in labels.classes and (is_same_dataset or old not in checkpoint.classes)
    }
    rename_classes(labels, class_map or inherited)
    if is_same_dataset:
        apply_gsd(labels, training_config.get("gsd_m"))


def select_test_samples(
    labels: LabelSet, checkpoint: Checkpoint, split: str | None, skip_bad: bool
) -> str:
    """Reduce ``labels`` to the validated images of ``split``, and return their description."""
    metadata = checkpoint.metadata
    samples, description = select_evaluation_samples(labels, metadata.splits, split)
    # Images of more than 8 bits are rescaled as in `detect`.
    labels.band_percentiles = labels.band_percentiles or metadata.band_percentiles
    validate_selection(labels, samples, skip_bad)
    return description + describe_seen_images(
        labels.samples, metadata.splits, metadata.pretrained_on
    )


def _compute_throughput(runner: Runner) -> float:
    """Return the images per second of the median full batch, since the first batch is slow."""
    total_seconds, loading_seconds = (
        runner.message_hub.get_scalar(f"test/{key}").data[0] for key in ("time", "data_time")
    )
    loader = runner.test_dataloader
    batch_size = min(get_batch_size(loader), len(loader.sampler))
    full_batch_count = max(1, len(loader.sampler) // batch_size)
    return batch_size / median((total_seconds - loading_seconds)[:full_batch_count].tolist())
