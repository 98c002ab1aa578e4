"""The split rule: which images a run trains, validates and tests on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from mmgdv.datasets.labels import (
    SPLITS,
    LabelSet,
    Sample,
    Splits,
    get_predefined_splits,
    sort_splits,
)
from mmgdv.datasets.splitting.grouping import assign_groups_to_splits, group_by_scene, group_samples
from mmgdv.datasets.splitting.saved_splits import (
    SavedSplits,
    find_new_samples,
    is_training_data,
    restore_splits,
)
from mmgdv.errors import ConfigError, DataError
from mmgdv.utils.text import format_count


@dataclass(frozen=True)
class SplitRule:
    """The options in a config's ``split`` section.

    Attributes:
        ratios: The relative sizes of train, val and test.
        redraw: Whether to pool the predefined splits and draw new ones.
        by: With ``scene``, the tiles of a scene stay in one split, unless there is only one scene.
    """

    ratios: Sequence[float] = (8, 1, 1)
    redraw: bool = False
    by: Literal["scene", "image"] = "scene"

    def __post_init__(self) -> None:
        if not (len(self.ratios) == 3 and min(self.ratios[:2]) > 0 <= self.ratios[2]):
            raise ConfigError(
                "The split's `ratios` must be three numbers for train, val and test, of which only "
                f"the last may be 0; got {self.ratios}."
            )
        if self.by not in ("scene", "image"):
            raise ConfigError(f"The split's `by` must be 'scene' or 'image'; got {self.by!r}.")


def make_training_splits(
    labels: LabelSet,
    rule: SplitRule,
    seed: int,
    initial_splits: SavedSplits | None = None,
    pretrained_on: Sequence[str] = (),
) -> tuple[Splits, str]:
    """Complete the predefined splits of ``labels`` by drawing the missing ones with ``seed``.

    An image that the initial weights were trained on is held out only if there are too few others.

    Args:
        initial_splits: The splits of the run that produced the initial weights.
        pretrained_on: The keys of the training images of the runs before that one.

    Returns:
        The sorted splits, and a description of their origin for the log.
    """
    initial_splits = initial_splits or {}
    trained_keys = (*initial_splits.get("train", ()), *pretrained_on)
    trained_digests = {key.partition(" ")[0] for key in trained_keys}
    splits, remarks = _collect_splits(labels, rule, seed, trained_digests), ["predefined split"]
    is_usable = "val" in splits and not _find_leaked_samples(splits, trained_digests)
    if not is_usable and is_training_data(labels, initial_splits):
        splits = _extend_saved_splits(labels, initial_splits, rule)
        remarks = ["the split saved with the initial weights"]
    leaked = _find_leaked_samples(splits, trained_digests)
    if leaked and _can_validate_without(splits, trained_digests):
        splits = {
            name: samples + leaked if name == "train" else unseen
            for name, samples in splits.items()
            if (unseen := [sample for sample in samples if sample.digest not in trained_digests])
            or name == "train"
        }
        remarks.append(
            f"{format_count(len(leaked), 'training image')} of the initial weights moved into train"
        )
    if "val" not in splits:
        pool = splits.pop("train")
        ratios = {n: ratio for n, ratio in zip(SPLITS, rule.ratios, strict=True) if n not in splits}
        drawn, unit = _draw_splits(pool, ratios, rule.by, seed, trained_digests)
        splits, remarks[0] = drawn | splits, f"{', '.join(drawn)} drawn by {unit} with seed {seed}"
    if leaked := _find_leaked_samples(splits, trained_digests):
        remarks.append(
            f"the initial weights were trained on {format_count(len(leaked), 'held-out image')}, "
            "and the data has too few others, so the scores will be too high"
        )
    if not (splits.get("train") and splits.get("val")):
        raise DataError(
            f"{labels.path} needs at least two different images, one for train and one for val."
        )
    return sort_splits(splits), "; ".join(remarks)


def compute_held_out_sizes(image_count: int, ratios: Mapping[str, float]) -> dict[str, int]:
    """Return the number of images, at least 1, for each split but train with a non-zero ratio."""
    total = sum(ratios.values())
    return {
        name: max(1, round(image_count * ratio / total))
        for name, ratio in ratios.items()
        if name != "train" and ratio
    }


def _collect_splits(
    labels: LabelSet, rule: SplitRule, seed: int, trained_digests: set[str]
) -> Splits:
    """Return the predefined splits, extended by the samples that are in no split."""
    splits = get_predefined_splits(labels)
    unsplit = [sample for sample in labels.samples if sample.split is None]
    if "train" not in splits and not unsplit:
        raise DataError(
            f"{labels.path} has no usable images to train on"
            + (f": all are in {' and '.join(splits)}." if splits else ".")
        )
    if rule.redraw:
        return {"train": list({sample.image: sample for sample in labels.samples}.values())}
    if "train" not in splits:
        held_out_keys = {sample.key for sample in chain(*splits.values())}
        splits["train"] = [sample for sample in unsplit if sample.key not in held_out_keys]
    elif unsplit:  # One of several sources has splits, and another has none.
        unsplit = _add_related_samples(splits, unsplit)
        ratios = {n: ratio for n, ratio in zip(SPLITS, rule.ratios, strict=True) if n in splits}
        drawn, _ = _draw_splits(unsplit, ratios, rule.by, seed, trained_digests)
        for name, samples in drawn.items():
            splits[name] += samples
    return splits


def _extend_saved_splits(labels: LabelSet, saved: SavedSplits, rule: SplitRule) -> Splits:
    """Restore ``saved``. A new image joins its scene, or else its predefined split or train."""
    splits = restore_splits(labels, saved)
    for sample in _add_related_samples(splits, find_new_samples(saved, labels)):
        name = "train" if rule.redraw else sample.split or "train"
        splits.setdefault(name, []).append(sample)
    return splits


def _find_leaked_samples(splits: Splits, trained_digests: set[str]) -> list[Sample]:
    """Return the held-out samples whose digests are in ``trained_digests``."""
    held_out = chain(splits.get("val", ()), splits.get("test", ()))
    return [sample for sample in held_out if sample.digest in trained_digests]


def _can_validate_without(splits: Splits, digests: set[str]) -> bool:
    """Return whether val can consist of images whose digests are not in ``digests``."""
    val, train = (
        {sample.digest for sample in splits.get(name, ())} - digests for name in ("val", "train")
    )
    return bool(val) or len(train) > 1


def _draw_splits(
    pool: list[Sample], ratios: dict[str, float], by: str, seed: int, trained_digests: set[str]
) -> tuple[Splits, str]:
    """Split ``pool`` by group, and return whether the groups are by ``scene`` or by ``image``.

    A group with a digest in ``trained_digests`` stays in train, if at least two others remain.
    """
    for unit in (by, "image"):
        groups, unit = group_samples(pool, unit, min_group_count=2)
        reserved_groups = {groups[digest] for digest in trained_digests & groups.keys()}
        candidates = [sample for sample in pool if groups[sample.digest] not in reserved_groups]
        if len({groups[sample.digest] for sample in candidates}) > 1:
            break
    else:
        candidates, reserved_groups = pool, set()
    sizes = compute_held_out_sizes(min(len(pool), 3 * len(candidates)), ratios)
    splits = assign_groups_to_splits(candidates, sizes, lambda sample: groups[sample.digest], seed)
    splits["train"] += [sample for sample in pool if groups[sample.digest] in reserved_groups]
    return {name: samples for name, samples in splits.items() if samples}, unit


def _add_related_samples(splits: Splits, samples: list[Sample]) -> list[Sample]:
    """Add each sample to the first split with its copy or its scene; return the other samples."""
    groups = group_by_scene([*chain(*splits.values()), *samples])
    split_by_group = {
        groups[sample.digest]: name for name in SPLITS[::-1] for sample in splits.get(name, ())
    }
    unrelated = []
    for sample in samples:
        if name := split_by_group.get(groups[sample.digest]):
            splits[name].append(sample)
        else:
            unrelated.append(sample)
    return unrelated
