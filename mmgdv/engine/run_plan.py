"""Plans a training run: its splits, its resolved config and its checkpoints' metadata."""

from dataclasses import dataclass
from pathlib import Path

from mmengine.config import Config

from mmgdv.checkpoint.converters.imagenet import is_backbone_only
from mmgdv.checkpoint.format import Checkpoint
from mmgdv.checkpoint.initial_weights import adapt_model_config
from mmgdv.checkpoint.metadata import ModelMetadata
from mmgdv.config.classes import align_classes, drop_replaced_classes, get_config_classes
from mmgdv.config.initial_model import InitialModel
from mmgdv.config.loading import ConfigOptions, wrap_config_errors
from mmgdv.config.overrides import get_effective_value
from mmgdv.config.resolve import resolve_config
from mmgdv.datasets.band_statistics import compute_dataset_percentiles
from mmgdv.datasets.classes import match_classes
from mmgdv.datasets.labels import LabelSet, Splits
from mmgdv.datasets.scale import ImageScale
from mmgdv.datasets.sizes import describe_small_boxes
from mmgdv.datasets.splitting.leakage import find_leaks
from mmgdv.datasets.splitting.rule import SplitRule, make_training_splits
from mmgdv.datasets.splitting.saved_splits import get_split_keys
from mmgdv.datasets.statistics import DatasetStatistics
from mmgdv.engine.fine_tuning import configure_fine_tuning, inherit_metadata
from mmgdv.engine.resume import restore_run_splits, validate_resumed_config
from mmgdv.errors import ConfigError, DataError


@dataclass(frozen=True)
class RunPlan:
    """The inputs of a `Trainer`.

    Attributes:
        config: The resolved config.
        metadata: The metadata of the run's checkpoints, without validation scores yet.
        notes: Messages for the user about the dataset and the model.
    """

    config: Config
    splits: Splits
    metadata: ModelMetadata
    notes: list[str]


def build_run_plan(
    config: Config,
    labels: LabelSet,
    overrides: ConfigOptions,
    resumed: Checkpoint | None = None,
    initial_weights: Checkpoint | None = None,
) -> RunPlan:
    """Split the dataset, and resolve a copy of ``config`` for its training images.

    Args:
        labels: A validated dataset. Its classes are reordered to match the model's outputs.
        overrides: The result of `build_overrides`.
        resumed: The checkpoint that an interrupted run resumes from.
        initial_weights: The checkpoint that a new run starts from.
    """
    checkpoint = resumed or initial_weights
    with wrap_config_errors(config.filename):
        class_notes = drop_replaced_classes(config, labels)
        _match_model_classes(config, labels, checkpoint)
        seed = get_effective_value(config, overrides, "randomness.seed") or 0
        rule = SplitRule(**config.get("split", {}))
        splits, split_method = _make_splits(labels, rule, seed, resumed, initial_weights)
        config, tuning_notes = configure_fine_tuning(
            config, labels, splits, resumed, initial_weights
        )
        statistics = DatasetStatistics.from_samples(labels, splits["train"], splits["val"])
        if not len(statistics.box_dimensions_px):
            raise DataError(
                f"The training images of {labels.path} have no labelled objects. Add labels, or "
                "choose another --data."
            )
        initial = _describe_checkpoint(checkpoint, splits, bool(resumed)) if checkpoint else None
        resolved = resolve_config(config, statistics, overrides, initial)
        model_notes = adapt_model_config(resolved.config, resumed, initial_weights)
    if resumed:
        validate_resumed_config(resolved.config, resumed)

    metadata = ModelMetadata(
        name=Path(config.filename).stem,
        data=str(labels.path),
        gsd_m=resolved.gsd_m,
        image_size=resolved.scale.image_px or statistics.median_image_size_px,
        input_size=resolved.scale.input_px,
        object_size=statistics.compute_object_size_px(resolved.scale),
        band_percentiles=labels.band_percentiles or compute_dataset_percentiles(splits["train"]),
        seed=seed,
        splits=get_split_keys(splits),
        pretrained_on=_list_pretraining_images(resumed, initial_weights),
    )
    notes = [
        *_describe_dataset(labels, splits, split_method, resolved.scale),
        *filter(None, [config.get("note")]),
        *class_notes,
        *model_notes,
        *tuning_notes,
        *resolved.notes,
    ]
    return RunPlan(resolved.config, splits, inherit_metadata(metadata, config, checkpoint), notes)


def _match_model_classes(config: Config, labels: LabelSet, checkpoint: Checkpoint | None) -> None:
    """Order the classes as in the config and ``checkpoint``, so head outputs keep their meaning."""
    name = Path(config.filename).name
    if config_classes := get_config_classes(config):
        match_classes(labels, config_classes, f"the config {name}")
    if checkpoint and len(checkpoint.classes) == len(labels.classes):
        classes = align_classes(labels.classes, checkpoint.classes)
        if config_classes and config_classes != classes:
            raise ConfigError(
                f"{name} has the classes {config_classes}, but {checkpoint.file} orders them as "
                f"{checkpoint.classes}. List them in that order in the config."
            )
        labels.classes = classes


def _make_splits(
    labels: LabelSet,
    rule: SplitRule,
    seed: int,
    resumed: Checkpoint | None,
    initial_weights: Checkpoint | None,
) -> tuple[Splits, str]:
    """Return the splits, and a phrase that describes how they were made."""
    if resumed:
        return restore_run_splits(labels, resumed), "as saved with the run"
    if initial_weights:
        metadata = initial_weights.metadata
        return make_training_splits(labels, rule, seed, metadata.splits, metadata.pretrained_on)
    return make_training_splits(labels, rule, seed)


def _describe_checkpoint(checkpoint: Checkpoint, splits: Splits, is_resumed: bool) -> InitialModel:
    metadata = checkpoint.metadata
    image_keys = {key for keys in metadata.splits.values() for key in keys}
    return InitialModel(
        classes=tuple(checkpoint.classes),
        config=checkpoint.parse_config() if checkpoint.config_text else None,
        has_head=not is_backbone_only(checkpoint.weights),
        is_resumed=is_resumed,
        overlaps_dataset=any(sample.key in image_keys for sample in splits["train"]),
        gsd_m=metadata.gsd_m,
        image_size=metadata.image_size,
        input_size=metadata.input_size,
    )


def _list_pretraining_images(
    resumed: Checkpoint | None, initial_weights: Checkpoint | None
) -> list[str]:
    """Return the keys of the images that the run's initial weights were trained on."""
    if initial_weights:
        metadata = initial_weights.metadata
        return sorted({*metadata.pretrained_on, *metadata.splits.get("train", ())})
    return resumed.metadata.pretrained_on if resumed else []


def _describe_dataset(
    labels: LabelSet, splits: Splits, split_method: str, scale: ImageScale
) -> list[str]:
    counts = ", ".join(f"{len(samples):,} {name}" for name, samples in splits.items())
    paths = ", ".join(map(str, labels.paths))
    notes = [
        f"{paths}: {labels.format} labels of {', '.join(labels.classes)}.",
        f"Images: {counts} ({split_method}).",
        *labels.notes,
        *map(str, find_leaks(splits)),
        *describe_small_boxes(splits["train"], scale.input_px, scale),
    ]
    if not any(sample.boxes for sample in splits["val"]):
        notes.append("The val images have no objects, so best.pth will contain the final weights.")
    return notes
