from collections import defaultdict
from itertools import islice
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmgdv.datasets.labels import Box, LabelSet, Sample
from mmgdv.datasets.scene_names import get_first_release_scene, infer_scene
from mmgdv.datasets.splitting.evaluation_samples import (
    describe_seen_images,
    select_evaluation_samples,
)
from mmgdv.datasets.splitting.leakage import find_leaks
from mmgdv.datasets.splitting.rule import SplitRule, make_training_splits
from mmgdv.datasets.splitting.saved_splits import get_split_keys
from mmgdv.errors import DataError


def make_samples(numbers, split=None, name="{n}.jpg"):
    files = ((n, Path(name.format(n=n, scene=n // 4))) for n in numbers)
    return [
        Sample(file, file, [Box("a", (0, 0, 1, 1))], split, digest=f"d{n}") for n, file in files
    ]


def make_scenes(scene_sizes):
    numbers = iter(range(sum(scene_sizes)))
    return [
        sample
        for scene, size in enumerate(scene_sizes)
        for sample in make_samples(islice(numbers, size), name=f"s{scene}_{{n}}_0.jpg")
    ]


def make_labels(*groups):
    return LabelSet(Path("data"), samples=[sample for group in groups for sample in group])


def draw_splits(labels, seed=0, **rule):
    return make_training_splits(labels, SplitRule(**rule), seed)[0]


def get_sizes(splits):
    return [len(group) for group in splits.values()]


@given(st.integers(2, 120), st.integers(0, 99), st.sampled_from(["{n}.jpg", "s{scene}_{n}_0.jpg"]))
def test_each_image_is_in_one_split_regardless_of_sample_order(count, seed, name):
    pool = make_samples(range(count), name=name)
    splits = draw_splits(make_labels(pool), seed)
    assert sorted(sum(get_split_keys(splits).values(), [])) == sorted(s.key for s in pool)  # noqa: RUF017
    assert splits["train"]
    assert splits["val"]
    assert get_split_keys(draw_splits(make_labels(pool[::-1]), seed)) == get_split_keys(splits)


def test_ratios_set_the_sizes_and_seed_sets_the_members():
    labels = make_labels(make_samples(range(100)))
    assert get_sizes(draw_splits(labels)) == [80, 10, 10]
    assert get_sizes(draw_splits(labels, ratios=(7, 2, 1))) == [70, 20, 10]
    assert get_split_keys(draw_splits(labels, 1)) != get_split_keys(draw_splits(labels, 2))


def test_scenes_and_copies_stay_together():
    tiled = make_labels(make_samples(range(120), name="s{scene}_{n}_0.jpg"))
    assert (get_sizes(draw_splits(tiled)), find_leaks(draw_splits(tiled))) == ([96, 12, 12], [])
    assert find_leaks(draw_splits(tiled, by="image"))[0].same_scene
    copied = make_labels(make_samples(range(30)), make_samples(range(30), name="copy of {n}.jpg"))
    assert (get_sizes(draw_splits(copied)), find_leaks(draw_splits(copied))) == ([48, 6, 6], [])


def test_two_scenes_are_not_split_by_image_to_fill_test():
    splits, description = make_training_splits(make_labels(make_scenes([40, 10])), SplitRule(), 0)
    assert (get_sizes(splits), find_leaks(splits)) == ([40, 10], [])
    assert description == "train, val drawn by scene with seed 0"


def test_split_of_a_single_scene_is_reported_as_a_leak():
    splits, description = make_training_splits(make_labels(make_scenes([50])), SplitRule(), 0)
    assert (get_sizes(splits), description) == (
        [40, 5, 5],
        "train, val, test drawn by image with seed 0",
    )
    leaks = {(leak.source, leak.into): len(leak.same_scene) for leak in find_leaks(splits)}
    assert leaks == {("train", "val"): 5, ("train", "test"): 5, ("val", "test"): 5}


def test_only_missing_splits_are_drawn():
    train, held_out = make_samples(range(90), "train"), range(90, 100)
    assert get_sizes(draw_splits(make_labels(train, make_samples(held_out, "val")))) == [90, 10]
    splits = draw_splits(make_labels(train, make_samples(held_out, "test")))
    assert (get_sizes(splits), splits["test"]) == ([80, 10, 10], make_samples(held_out, "test"))
    assert get_sizes(
        draw_splits(make_labels(make_samples(range(100)), make_samples(held_out, "test")))
    ) == [80, 10, 10]


def test_single_image_is_rejected():
    with pytest.raises(DataError, match="at least two"):
        draw_splits(make_labels(make_samples([1])))


def test_saved_split_is_evaluated_on_the_training_data():
    splits = draw_splits(make_labels(make_samples(range(50))))
    saved = get_split_keys(splits)
    moved_and_grown = make_labels(make_samples(range(60), name="elsewhere/{n}.jpg"))
    reshuffled = make_labels(make_samples(range(25), "train"), make_samples(range(25, 50), "test"))
    for labels in (moved_and_grown, reshuffled):
        selected, description = select_evaluation_samples(labels, saved, None)
        assert [sample.key for sample in selected] == saved["test"]
        assert description.startswith("Scored the test split saved with the checkpoint.")
    assert (
        "not scored: 10 images"
        in select_evaluation_samples(moved_and_grown, saved, None).description
    )


def test_data_with_small_overlap_is_not_the_training_data():
    splits = draw_splits(make_labels(make_samples(range(50))))
    other = make_labels(make_samples(range(100, 130)), splits["train"][:1], splits["val"][:1])
    assert len(select_evaluation_samples(other, get_split_keys(splits), "test").samples) == 32


def test_fine_tuning_on_the_same_data_keeps_its_split():
    saved = get_split_keys(draw_splits(make_labels(make_samples(range(50)))))
    splits, _ = make_training_splits(make_labels(make_samples(range(55))), SplitRule(), 1, saved)
    assert (get_sizes(splits), get_split_keys(splits)["test"]) == ([45, 5, 5], saved["test"])


def test_other_data_is_evaluated_in_full_or_by_its_predefined_split():
    saved = get_split_keys(draw_splits(make_labels(make_samples(range(50)))))
    selected, description = select_evaluation_samples(
        make_labels(make_samples(range(100, 107))), saved, "test"
    )
    assert (len(selected), description) == (7, "Scored everything in the data.")
    predefined = make_labels(
        make_samples(range(100, 107), "train"), make_samples(range(107, 110), "test")
    )
    selected, description = select_evaluation_samples(predefined, saved, None)
    assert (len(selected), description) == (3, "Scored the predefined test split of the data.")


def test_images_seen_in_training_are_reported():
    labels = make_labels(make_samples(range(8), "train"), make_samples(range(8, 10), "val"))
    saved = get_split_keys(draw_splits(labels))
    assert "selected on 2 images" in describe_seen_images(
        select_evaluation_samples(labels, saved, None)[0], saved, []
    )
    assert "trained on 9 images" in describe_seen_images(
        make_samples([*range(8), 20]), saved, ["d20 20.jpg"]
    )
    assert describe_seen_images(make_samples([20]), saved, []) == ""
    with pytest.raises(DataError, match="no test images"):
        select_evaluation_samples(labels, saved, "test")


@pytest.mark.parametrize("scene_sizes", [[10] * 20, [50] * 4, [150, 25, 25]])
def test_image_without_scene_does_not_disable_scene_grouping(scene_sizes):
    labels = make_labels(make_scenes(scene_sizes), make_samples([999], name="extra.jpg"))
    for seed in range(10):
        splits = draw_splits(labels, seed)
        assert find_leaks(splits) == []
        assert len(splits["train"]) >= 100
        assert min(len(splits["val"]), len(splits["test"])) >= 10


@given(
    st.lists(st.integers(1, 40), min_size=2, max_size=8),
    st.integers(0, 5),
    st.integers(0, 5),
    st.integers(0, 99),
)
def test_no_image_or_scene_is_in_two_splits(scene_sizes, extra_count, copy_count, seed):
    extras = make_samples(range(1000, 1000 + extra_count))
    pool = (
        make_scenes(scene_sizes) + extras + make_samples(range(min(copy_count, sum(scene_sizes))))
    )
    splits = draw_splits(make_labels(pool), seed)
    assert sum(get_sizes(splits)) == len(pool)
    assert len(splits["train"]) == max(get_sizes(splits))
    split_names = defaultdict(set)
    for name, part in splits.items():
        for sample in part:
            split_names[sample.digest].add(name)
            split_names[sample.image.stem.split("_")[0]].add(name)
    assert {len(names) for names in split_names.values()} == {1}


@given(st.integers(0, 99), st.integers(0, 90), st.booleans(), st.booleans())
def test_held_out_images_exclude_training_images_of_initial_weights(
    seed, first_index, has_predefined_split, is_inherited
):
    """The initial weights' run split images 0 to 99, which this data overlaps by any amount."""
    saved = get_split_keys(draw_splits(make_labels(make_samples(range(100))), seed, redraw=True))
    train, val = ("train", "val") if has_predefined_split else (None, None)
    labels = make_labels(
        make_samples(range(first_index, first_index + 90), train),
        make_samples(range(first_index + 90, first_index + 100), val),
    )
    history = ({}, saved["train"]) if is_inherited else (saved, [])
    splits = get_split_keys(make_training_splits(labels, SplitRule(), seed + 1, *history)[0])
    assert splits["val"]
    assert not set(saved["train"]) & {*splits["val"], *splits.get("test", ())}
    assert sum(map(len, splits.values())) == 100


@pytest.mark.parametrize(
    ("stem", "scene", "first_release_scene"),
    [
        ("north_7_512_0_1024_512", "north_7", "north_7_512_0"),
        ("north_2020_05_3_4", "north_2020_05", "north_2020_05"),
        (f"north_3_4_jpg.rf.{'a' * 32}", "north", "north_3_4_jpg"),
        (f"photo_jpg.rf.{'a' * 32}", "photo_jpg", "photo_jpg"),
        ("P0001__1.0__824___0", "P0001", None),
        ("north_512_0_256_256", "north", "north_512_0"),
        ("ortho_412000_5630000", "ortho", None),
        ("north_x512_y0", "north", None),
        ("north-3-4", "north", None),
        ("photo-2021-05-03", None, None),
    ],
)
def test_scene_is_inferred_from_names_of_tiling_tools(stem, scene, first_release_scene):
    (sample,) = make_samples([0], name=f"{stem}.jpg")
    assert (infer_scene(sample), get_first_release_scene(sample)) == (scene, first_release_scene)
