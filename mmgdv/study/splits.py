"""Pooling of a study's images, and their random split in each round."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from mmgdv.datasets import known_datasets
from mmgdv.datasets.classes import ClassMap, match_classes, rename_classes
from mmgdv.datasets.labels import SPLITS, LabelSet, Sample, Splits, sort_splits
from mmgdv.datasets.reading import read_labels, read_sources
from mmgdv.datasets.resolutions import apply_gsd
from mmgdv.datasets.sources import DataPaths
from mmgdv.datasets.splitting.grouping import assign_groups_to_splits, group_samples
from mmgdv.datasets.splitting.rule import compute_held_out_sizes
from mmgdv.datasets.validation import assign_digests, validate_labels
from mmgdv.errors import DataError
from mmgdv.study.conditions import apply_condition
from mmgdv.study.definition import Condition, Study
from mmgdv.study.split_notes import describe_splits
from mmgdv.utils.text import format_count


@dataclass(frozen=True)
class Round:
    """One random split, which all detectors use.

    Attributes:
        number: The index of the round, from 1.
        training_labels: All pooled images, each assigned to its split.
        scoring_labels: The degraded images to score, by condition name.
    """

    number: int
    seed: int
    splits: Splits
    training_labels: LabelSet
    scoring_labels: dict[str, LabelSet]

    @cached_property
    def test_keys(self) -> frozenset[str]:
        return frozenset(sample.key for sample in self.splits["test"])

    def get_training_samples(self, split: str) -> list[Sample]:
        """Return the images of ``split`` as training sees them, at the study's ``train_gsd_m``."""
        return [sample for sample in self.training_labels.samples if sample.split == split]


@dataclass(frozen=True)
class StudyData:
    """The images of a study and their splits.

    Attributes:
        pool: The images that each round splits.
        test_only: The images that are scored in every round and never trained on.
        dataset_name: The name of the published dataset, if the data is one.
        notes: Sentences for the log and the report that describe the splits and any leakage.
    """

    pool: LabelSet
    test_only: LabelSet | None
    dataset_name: str | None
    rounds: list[Round]
    notes: list[str]

    @property
    def all_samples(self) -> list[Sample]:
        return [*self.pool.samples, *(self.test_only.samples if self.test_only else ())]


def prepare_data(
    study: Study,
    data_paths: DataPaths,
    skip_bad: bool,
    class_map: ClassMap | None = None,
    balance: bool = True,
) -> StudyData:
    """Read and validate the labels, and draw the split of each round.

    Args:
        balance: Passed to `assign_groups_to_splits`. False reproduces release 0.1.0's splits.
    """
    pool = _prepare_labels(read_labels(data_paths, class_map), skip_bad, study.gsd)
    first_image = pool.samples[0].image
    if known_datasets.is_test_only(first_image):
        raise DataError(
            f"{pool.path} is EPD-C, which is for testing only. Pass the whole EPD directory."
        )
    dataset_name = known_datasets.get_dataset_name(first_image)
    test_only, test_only_notes = _load_test_only_set(study, pool, skip_bad, class_map or {})
    conditions, condition_notes = _select_conditions(study, has_test_only=test_only is not None)
    if study.scene_pattern:
        for labels in filter(None, (pool, test_only)):
            _assign_scenes(labels, study.scene_pattern)
    ratios = study.ratios or ((7, 2, 1) if dataset_name == "GFTD" else (8, 1, 1))
    seeds = [1000 * study.seed + number for number in range(1, study.rounds + 1)]
    all_splits, split_unit = _draw_splits(pool, study.by, ratios, seeds, balance)

    gsd_m = pool.gsd_m or study.gsd
    training = apply_condition(pool.samples, Condition("training", gsd_m=study.train_gsd_m), gsd_m)
    degraded = []
    for condition in conditions:
        source = test_only if test_only and condition.images == "test_only" else pool
        samples = apply_condition(source.samples, condition, gsd_m)
        degraded.append((condition, replace(source, samples=samples)))
    rounds = [
        _build_round(number, seed, splits, replace(pool, samples=training), degraded)
        for number, (seed, splits) in enumerate(zip(seeds, all_splits, strict=True), 1)
    ]
    notes = describe_splits(pool, test_only, all_splits, ratios, split_unit)
    notes += [*test_only_notes, *condition_notes]
    if dataset_name:
        notes.append(f"The directory name identifies the data as {dataset_name}.")
    return StudyData(pool, test_only, dataset_name, rounds, notes)


def _prepare_labels(labels: LabelSet, skip_bad: bool, gsd_m: float | None) -> LabelSet:
    """Validate ``labels``, and return a copy with each image once, sorted by key."""
    apply_gsd(labels, gsd_m)
    assign_digests(labels)
    validate_labels(labels)
    labels.handle_errors(skip_bad)
    unique = {sample.image: sample for sample in labels.samples}  # Its splits may overlap.
    if not unique:
        raise DataError(f"{labels.path} has no usable images.")
    return replace(labels, samples=sorted(unique.values(), key=lambda item: item.key), errors=[])


def _load_test_only_set(
    study: Study, pool: LabelSet, skip_bad: bool, class_map: ClassMap
) -> tuple[LabelSet | None, list[str]]:
    """Return the test-only set, if any, and notes on it. Its images are removed from ``pool``."""
    path = study.test_data
    if not path and any(condition.images == "test_only" for condition in study.conditions):
        path = known_datasets.find_test_only_subset(pool.samples[0].image)
    if not path:
        return None, []
    labels = read_sources(path)
    rename_classes(labels, {old: new for old, new in class_map.items() if old in labels.classes})
    labels = _prepare_labels(labels, skip_bad, study.gsd)
    match_classes(labels, pool.classes, str(pool.path))
    digests, original_count = {sample.digest for sample in labels.samples}, len(pool.samples)
    pool.samples = [sample for sample in pool.samples if sample.digest not in digests]
    if not pool.samples:
        raise DataError(
            f"The test-only set {path} contains every image of {pool.path}. Pass other --test-data."
        )
    size = format_count(len(labels.samples), "image")
    note = f"The test-only set is {labels.path.name}, with {size}."
    if duplicate_count := original_count - len(pool.samples):
        note += f" Duplicates of them that were removed from the rounds: {duplicate_count:,}."
    return labels, [note]


def _select_conditions(study: Study, has_test_only: bool) -> tuple[list[Condition], list[str]]:
    """Return the conditions to score, and notes on those that are skipped."""
    conditions = list(study.conditions)
    dependent = [condition.name for condition in conditions if condition.images == "test_only"]
    if has_test_only:
        return conditions if dependent else [*conditions, Condition("test_only", "test_only")], []
    if len(dependent) == len(conditions):
        raise DataError("Every condition requires a test-only set. Pass one with --test-data.")
    note = f"Skipped, because there is no test-only set (--test-data): {', '.join(dependent)}."
    remaining = [condition for condition in conditions if condition.name not in dependent]
    return remaining, [note] if dependent else []


def _assign_scenes(labels: LabelSet, pattern: str) -> None:
    for sample in labels.samples:
        match = re.search(pattern, sample.image.as_posix() if "/" in pattern else sample.image.stem)
        if not (match and match[1]):
            raise DataError(f"The scene pattern {pattern} matches no scene in {sample.image}.")
        sample.scene = match[1]


def _draw_splits(
    pool: LabelSet, by: str, ratios: Sequence[float], seeds: Sequence[int], balance: bool
) -> tuple[list[Splits], str]:
    """Return one split for each seed, and the unit that was split: ``scene`` or ``image``."""
    groups, split_unit = group_samples(pool.samples, by, len(SPLITS), balance)
    target_sizes = compute_held_out_sizes(len(pool.samples), dict(zip(SPLITS, ratios, strict=True)))
    all_splits = []
    for number, seed in enumerate(seeds, 1):
        splits = sort_splits(
            assign_groups_to_splits(
                pool.samples,
                target_sizes,
                lambda sample: groups[sample.digest],
                seed,
                allow_oversized_group=True,
                balance=balance,
            )
        )
        if len(splits) < 3 or not any(sample.boxes for sample in splits["test"]):
            raise DataError(
                f"{pool.path} has too few images with objects to fill train, val and test in "
                f"round {number}. Label more images, or increase the test value of `ratios`."
            )
        all_splits.append(splits)
    return all_splits, split_unit


def _build_round(
    number: int,
    seed: int,
    splits: Splits,
    training: LabelSet,
    degraded: Sequence[tuple[Condition, LabelSet]],
) -> Round:
    """Apply ``splits`` to the training images and to each condition's degraded images."""
    split_names = {sample.image: name for name, samples in splits.items() for sample in samples}
    assigned = [replace(sample, split=split_names[sample.image]) for sample in training.samples]
    scoring_labels = {}
    for condition, labels in degraded:
        selected = [
            sample
            for sample in labels.samples
            if condition.images in ("test_only", split_names.get(sample.image))
        ]
        scoring_labels[condition.name] = replace(labels, samples=selected)
    return Round(number, seed, splits, replace(training, samples=assigned), scoring_labels)
