"""Selection of the images on which a trained model is evaluated."""

from pathlib import PurePath
from typing import NamedTuple

from mmgdv.datasets.labels import SPLITS, LabelSet, Sample, get_predefined_splits, sort_splits
from mmgdv.datasets.splitting.saved_splits import (
    SavedSplits,
    find_new_samples,
    is_training_data,
    restore_splits,
)
from mmgdv.errors import ConfigError, DataError
from mmgdv.utils.text import format_count


class Selection(NamedTuple):
    samples: list[Sample]
    description: str


def select_evaluation_samples(labels: LabelSet, saved: SavedSplits, split: str | None) -> Selection:
    """Select the images to score for a model that was trained with the ``saved`` splits.

    Args:
        split: ``train``, ``val``, ``test`` or ``all``. None selects ``test`` if the data has that
            split, and ``val`` otherwise.
    """
    if split not in (*SPLITS, "all", None):
        raise ConfigError(f"--split must be train, val, test or all; got {split!r}.")
    is_same_data, new_samples = is_training_data(labels, saved), find_new_samples(saved, labels)
    splits = restored = get_predefined_splits(labels)
    if is_same_data:
        restored = restore_splits(labels, saved)
        splits = sort_splits(
            {
                name: restored.get(name, []) + [s for s in new_samples if s.split == name]
                for name in SPLITS
            }
        )
    if split == "all" or not splits.keys() - {"train"}:
        unique = {(s.image, s.split is None and s.coco_id): s for s in labels.samples}
        return Selection(list(unique.values()), "Scored everything in the data.")

    name = split or ("test" if "test" in splits else "val")
    if name not in splits:
        raise DataError(
            f"{labels.path} has no {name} images. Pass --split {' or '.join([*splits, 'all'])}."
        )
    if not is_same_data:
        return Selection(splits[name], f"Scored the predefined {name} split of the data.")
    description = f"Scored the {name} split saved with the checkpoint."
    missing_count = len(saved.get(name, ())) - len(restored.get(name, ()))
    for image_count, remark in (
        (missing_count, "Changed or removed since training"),
        (sum(sample.split == name for sample in new_samples), "Added to that split, and scored"),
        (sum(not sample.split for sample in new_samples), "In no split, and not scored"),
    ):
        if image_count > 0:
            description += f" {remark}: {format_count(image_count, 'image')}."
    return Selection(splits[name], description)


def describe_seen_images(
    samples: list[Sample], saved: SavedSplits, pretrained_on: list[str]
) -> str:
    """Return sentences that count the ``samples`` that a model was trained or validated on.

    Each sentence starts with a space. The result is empty if the model has seen no sample.
    """
    trained_keys = [*saved.get("train", ()), *pretrained_on]
    message = ""
    for keys, usage in ((trained_keys, "trained on"), (saved.get("val", ()), "selected on")):
        digests = {key.partition(" ")[0] for key in keys}
        if seen_count := sum(sample.digest in digests for sample in samples):
            message += f" The model was {usage} {format_count(seen_count, 'image')} of these."
    stems = {PurePath(key.partition(" ")[2]).stem for key in trained_keys}
    if not message and (same_name_count := sum(sample.image.stem in stems for sample in samples)):
        message = (
            " Same name as a training image, but different content: "
            f"{format_count(same_name_count, 'image')}."
        )
    return message
