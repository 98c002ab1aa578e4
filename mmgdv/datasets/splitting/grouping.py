"""The group splitter, which keeps copies and the tiles of a scene in one split."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence

from mmgdv.datasets.labels import Sample
from mmgdv.datasets.scene_names import get_first_release_scene, infer_scene

Groups = dict[str, str]
"""The group of each image digest."""

_MAX_SCENE_FRACTION = 0.9


def group_by_scene(
    samples: Sequence[Sample], get_scene: Callable[[Sample], str | None] = infer_scene
) -> Groups:
    """Group copies, and the tiles of each scene. An image of no known scene is its own group."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    components = DisjointSet(sample.digest for sample in samples)
    first_digests: dict[str, str] = {}
    for sample in samples:
        if scene := get_scene(sample):
            components.merge(first_digests.setdefault(scene, sample.digest), sample.digest)
    return {digest: components[digest] for digest in components}


def group_samples(
    samples: Sequence[Sample], by: str, min_group_count: int, balance: bool = True
) -> tuple[Groups, str]:
    """Return the groups to split by, and whether they are by ``scene`` or by ``image``.

    They are by image if scenes would give fewer than ``min_group_count`` groups or, with
    ``balance``, if over 90% of the images are of the only known scene. Without ``balance``, the
    groups are those of release 0.1.0, whose studies must keep their splits.
    """
    if by == "scene":
        get_scene = infer_scene if balance else get_first_release_scene
        groups = group_by_scene(samples, get_scene)
        sizes = Counter(groups[sample.digest] for sample in samples if get_scene(sample))
        is_one_scene = len(sizes) == 1 and sizes.total() > _MAX_SCENE_FRACTION * len(samples)
        has_enough_groups = len(set(groups.values())) >= min_group_count
        if sizes and has_enough_groups and not (balance and is_one_scene):
            return groups, "scene"
    return {sample.digest: sample.digest for sample in samples}, "image"


def assign_groups_to_splits(
    pool: list[Sample],
    target_sizes: dict[str, int],
    get_group: Callable[[Sample], Hashable],
    seed: int,
    allow_oversized_group: bool = False,
    balance: bool = True,
) -> dict[str, list[Sample]]:
    """Fill the held-out splits with whole groups, and assign the remaining groups to train.

    The order of the groups depends only on the image names and ``seed``.

    Args:
        target_sizes: The number of images for each held-out split.
        allow_oversized_group: Whether a split's first group may exceed its target size, provided
            that half of the images remain for train. Otherwise, repeated draws would always hold
            out the same small groups.
        balance: Whether to correct splits whose sizes end up far from their targets.
    """
    groups = defaultdict(list)
    for sample in pool:
        groups[get_group(sample)].append(sample)

    def get_shuffle_key(group: list[Sample]) -> bytes:
        name = min(sample.image.stem for sample in group)
        return hashlib.sha256(f"{seed} {name!a}".encode()).digest()

    remaining = sorted(groups.values(), key=get_shuffle_key)
    if first := next((group for group in remaining if any(s.boxes for s in group)), None):
        remaining.remove(first)  # val needs at least one box, even in a tiny data set.
        remaining.insert(0, first)
    splits: dict[str, list[Sample]] = {}
    for name, size in target_sizes.items():
        splits[name] = []
        skipped: list[list[Sample]] = []
        for index, group in enumerate(remaining):
            is_closer = len(splits[name]) + len(group) / 2 <= size
            if allow_oversized_group and not splits[name]:
                held_out_count = sum(
                    len(splits.get(n) or range(target_sizes[n])) for n in target_sizes if n != name
                )
                is_closer |= held_out_count + len(group) <= len(pool) / 2
            leaves_train_group = skipped or index < len(remaining) - 1
            if is_closer and leaves_train_group:
                splits[name] += group
            else:
                skipped.append(group)
        if not splits[name] and len(skipped) > 1:  # Every group is too large.
            splits[name] = skipped.pop(0)
        remaining = skipped
    if balance:
        _fill_undersized_splits(splits, remaining, target_sizes, len(pool))
    splits = {"train": [sample for group in remaining for sample in group], **splits}
    if balance:
        _swap_inverted_splits(
            splits, {"train": len(pool) - sum(target_sizes.values()), **target_sizes}
        )
    return splits


def _fill_undersized_splits(
    splits: dict[str, list[Sample]],
    train_groups: list[list[Sample]],
    sizes: dict[str, int],
    image_count: int,
) -> None:
    """Move the smallest train groups into each split that has under half of its target size.

    Train keeps at least a quarter of the images.
    """
    for name, size in sizes.items():
        while len(splits[name]) < size / 2 and len(train_groups) > 1:
            smallest = min(train_groups, key=len)
            if sum(map(len, train_groups)) - len(smallest) < image_count / 4:
                break
            train_groups.remove(smallest)
            splits[name] += smallest


def _swap_inverted_splits(splits: dict[str, list[Sample]], sizes: dict[str, int]) -> None:
    """Swap train with a larger split whose target is smaller, and an undersized val with test."""
    for name in sizes:
        if sizes["train"] > sizes[name] and len(splits["train"]) < len(splits[name]):
            splits["train"], splits[name] = splits[name], splits["train"]
    if {"val", "test"} <= sizes.keys() and len(splits["val"]) < min(
        sizes["val"] / 2, len(splits["test"])
    ):
        splits["val"], splits["test"] = splits["test"], splits["val"]
