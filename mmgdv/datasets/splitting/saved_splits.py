"""The splits that a checkpoint stores, and their recovery from a data set."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from mmgdv.datasets.labels import LabelSet, Sample, Splits, sort_splits

SavedSplits = Mapping[str, Sequence[str]]
"""The `Sample.key` of each image in each split."""


def get_split_keys(splits: Splits) -> dict[str, list[str]]:
    return {name: [sample.key for sample in samples] for name, samples in splits.items()}


def restore_splits(labels: LabelSet, saved: SavedSplits) -> Splits:
    """Return the samples of ``labels`` whose keys each saved split lists."""
    by_key = defaultdict(list)
    for sample in labels.samples:
        by_key[sample.key].append(sample)
    splits: Splits = {name: [] for name in saved}
    for name, keys in saved.items():
        for key in dict.fromkeys(keys):
            copies = by_key[key]
            predefined = [sample for sample in copies if sample.split == name]
            splits[name] += predefined or copies[: keys.count(key) if len(copies) > 1 else 1]
    return sort_splits(splits)


def is_training_data(labels: LabelSet, saved: SavedSplits) -> bool:
    """Return whether ``labels`` has at least half of the saved images, from train and held out."""
    keys = {sample.key for sample in labels.samples}
    counts = {name: sum(key in keys for key in split) for name, split in saved.items()}
    total = sum(counts.values())
    return 0 < counts.get("train", 0) < total >= sum(map(len, saved.values())) / 2


def find_new_samples(saved: SavedSplits, labels: LabelSet) -> list[Sample]:
    """Return the samples of ``labels`` that are in none of the saved splits."""
    saved_keys = {key for keys in saved.values() for key in keys}
    return [sample for sample in labels.samples if sample.key not in saved_keys]
