"""Sentences that describe a study's splits and their leakage, for the log and the report."""

from collections.abc import Iterable, Sequence

from mmgdv.datasets.labels import SPLITS, LabelSet, Sample, Splits
from mmgdv.datasets.scene_names import infer_scene
from mmgdv.utils.text import format_count


def describe_splits(
    pool: LabelSet,
    test_only: LabelSet | None,
    rounds: Sequence[Splits],
    ratios: Sequence[float],
    split_unit: str,
) -> list[str]:
    """Describe the split sizes and the leakage, and then any repeated or leaking test set."""
    notes = (
        _describe_sizes(pool, rounds, ratios, split_unit),
        _describe_leakage(pool, rounds),
        _describe_repeated_test_sets(pool, rounds),
        _describe_test_only_leakage(pool, test_only) if test_only else None,
    )
    return list(filter(None, notes))


def _describe_sizes(
    pool: LabelSet, rounds: Sequence[Splits], ratios: Sequence[float], split_unit: str
) -> str:
    def format_size_range(name: str) -> str:
        sizes = [len(splits[name]) for splits in rounds]
        return " to ".join(f"{size:,}" for size in sorted({min(sizes), max(sizes)})) + f" {name}"

    return (
        f"{pool.path.name}: {format_count(len(pool.samples), 'image')} of "
        f"{', '.join(pool.classes)}, split {':'.join(f'{ratio:g}' for ratio in ratios)} by "
        f"{split_unit} in each of {format_count(len(rounds), 'round')}: "
        f"{', '.join(map(format_size_range, SPLITS))}."
    )


def _describe_leakage(pool: LabelSet, rounds: Sequence[Splits]) -> str:
    unknown_count = sum(not infer_scene(sample) for sample in pool.samples)
    if unknown_count == len(pool.samples):
        return (
            "The scenes of the images are unknown, so leakage from train to test cannot be "
            "measured. If the images are adjacent tiles, the scores are too high; pass "
            "--scene-pattern."
        )
    scene_count = len(_collect_scenes(pool.samples))
    note = f"There {'is' if scene_count == 1 else 'are'} {format_count(scene_count, 'scene')}. "
    if leaked_count := sum(_count_leaked(splits["train"], splits["test"]) for splits in rounds):
        fraction = leaked_count / sum(len(splits["test"]) for splits in rounds)
        note += (
            f"Leak: {fraction:.0%} of the test images share a scene with training images, so the "
            "scores overestimate the accuracy on new areas."
        )
    else:
        note += "No test image shares a scene with a training image."
    if unknown_count:
        note += f" The scene of {format_count(unknown_count, 'image')} is unknown."
    return note


def _describe_repeated_test_sets(pool: LabelSet, rounds: Sequence[Splits]) -> str | None:
    test_sets = {frozenset(sample.key for sample in splits["test"]) for splits in rounds}
    if len(test_sets) == len(rounds):
        return None
    fraction = len(frozenset().union(*test_sets)) / len(pool.samples)
    return (
        f"The rounds have only {format_count(len(test_sets), 'distinct test set')}, covering "
        f"{fraction:.0%} of the images. The confidence intervals treat rounds with the same test "
        "set as one observation."
    )


def _describe_test_only_leakage(pool: LabelSet, test_only: LabelSet) -> str | None:
    if not (leaked_count := _count_leaked(pool.samples, test_only.samples)):
        return None
    images = format_count(leaked_count, "image")
    return f"Leak: the test-only set has {images} from scenes of the training data."


def _collect_scenes(samples: Iterable[Sample]) -> set[object]:
    return {scene for sample in samples if (scene := infer_scene(sample)) is not None}


def _count_leaked(train_samples: Iterable[Sample], test_samples: Iterable[Sample]) -> int:
    """Count the test samples whose scene also has a training sample."""
    train_scenes = _collect_scenes(train_samples)
    return sum(infer_scene(sample) in train_scenes for sample in test_samples)
