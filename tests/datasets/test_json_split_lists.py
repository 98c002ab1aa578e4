"""Split lists in JSON files next to the labels."""

import json

import pytest
import support
from support import load_validated_labels, make_tiles, write_file

from mmgdv.errors import DataError

TILES = make_tiles(4)
TRAIN, VAL = ["000.png", "001.png", "002.png"], ["003.png"]
SPLIT = dict(train=TRAIN, val=VAL)
EXPECTED_SPLITS = ["train", "train", "train", "val"]


def load_with_files(directory, files, format_name="VOC"):
    """Write a data set and ``files``, whose contents are serialized as JSON unless strings."""
    support.WRITERS[format_name](directory, TILES)
    for name, content in files.items():
        write_file(directory / name, content if isinstance(content, str) else json.dumps(content))
    return load_validated_labels(directory)


def get_splits(labels):
    return [sample.split for sample in labels.samples]


@pytest.mark.parametrize("format_name", support.WRITERS)
@pytest.mark.parametrize(
    "files", [{"split.json": SPLIT}, {"train.json": TRAIN, "valid.json": VAL}], ids=len
)
def test_json_lists_are_used_with_each_label_format(tmp_path, format_name, files):
    labels = load_with_files(tmp_path, files, format_name)
    assert (get_splits(labels), labels.errors, labels.notes) == (EXPECTED_SPLITS, [], [])


@pytest.mark.parametrize(
    "files",
    [
        {"splits.json": dict(seed=1, Training=["000", "001", "002"], val_ids=["003"], test=[])},
        {"ImageSets/splits.json": dict(SPLIT, trainval=TRAIN + VAL, test=None)},
        {"split.json": dict(train=[rf"D:\set\{name}" for name in TRAIN], val=["003.xml", ""])},
        {"split.json": dict.fromkeys(TRAIN, "train") | dict.fromkeys(VAL, "val")},
        {"dataset.json": dict(classes=["tower"], splits=SPLIT)},
        {"train.json": dict(images=TRAIN), "val.json": "\ufeff" + json.dumps(VAL)},
        {"tower_train.json": TRAIN, "tower_val.json": VAL},
        {"split.json": SPLIT, "ImageSets/Main/train.txt": "000\n001\n002"},
    ],
)
def test_layouts_of_json_lists_are_equivalent(tmp_path, files):
    labels = load_with_files(tmp_path, files)
    assert (get_splits(labels), labels.errors, labels.notes) == (EXPECTED_SPLITS, [], [])


def test_trainval_is_train_if_there_is_no_train_or_val_list(tmp_path):
    labels = load_with_files(tmp_path, {"split.json": dict(trainval=TRAIN, test=VAL)})
    assert get_splits(labels) == ["train", "train", "train", "test"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"split.json": SPLIT, "train.txt": "000\n001"},
            r"train\.txt and .*split\.json disagree on whether 002\.png is in train",
        ),
        (
            {"fold1.json": SPLIT, "fold2.json": dict(train=VAL, val=TRAIN)},
            r"fold1\.json and .*fold2\.json disagree",
        ),
        ({"splits.json": [SPLIT, dict(train=VAL, val=TRAIN)]}, "several different train lists"),
        ({"split.json": dict(train=[0, 1, 2], val=[3])}, "contains 0, which is not a string"),
        ({"split.json": dict(a=TRAIN, b=VAL)}, "does not list them by split"),
        ({"split.json": dict(train=TRAIN, val="003.png")}, "does not list them by split"),
        ({"train.json": [dict(uri=name) for name in TRAIN]}, "does not list them by split"),
    ],
)
def test_ambiguous_json_lists_are_rejected(tmp_path, files, message):
    with pytest.raises(DataError, match=message):
        load_with_files(tmp_path, files)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (dict(train=TRAIN, val=["gone.png"]), "the entry gone.png matches no usable image"),
        ('{"train": ["000.png",]}', "not valid JSON"),
    ],
)
def test_invalid_split_file_is_a_validation_error(tmp_path, content, cause):
    (error,) = load_with_files(tmp_path, {"split.json": content}).errors
    assert error.file.name == "split.json"
    assert cause in error.cause


def test_entries_match_file_names_in_either_unicode_form(tmp_path):
    support.write_voc(tmp_path, make_tiles(2, name="pyl\u00f4ne {}.png"))
    write_file(tmp_path / "split.json", dict(train=["pylo\u0302ne 0"], val=["pyl\u00f4ne 1"]))
    assert get_splits(load_validated_labels(tmp_path)) == ["train", "val"]


def test_coco_file_without_annotations_is_not_a_split_list(tmp_path):
    image_info = dict(images=[dict(id=1, file_name="003.png")], categories=[])
    assert get_splits(load_with_files(tmp_path, {"test.json": image_info}, "COCO")) == [None] * 4


def test_unused_json_lists_are_reported(tmp_path):
    files = {"split.json": dict(SPLIT, hard=VAL), "holdout.json": VAL, "old.json": dict(val=TRAIN)}
    labels = load_with_files(tmp_path, files)
    assert get_splits(labels) == EXPECTED_SPLITS
    assert labels.notes == [
        "JSON lists of images that are not used as splits: holdout.json, 'hard' in split.json, "
        "old.json."
    ]


def test_unrelated_json_files_are_ignored(tmp_path):
    files = {
        "train.json": dict(mode="train", names=["tower"], lr=0.01),
        "val.json": [0.5, 0.75],
        "val_predictions.json": [dict(image_id="003", bbox=[1, 2, 3, 4])],
        "history.json": dict(train=[9, 5], val=[8, 6]),
        "notes.json": "{",
    }
    labels = load_with_files(tmp_path, files)
    assert (get_splits(labels), labels.errors, labels.notes) == ([None] * 4, [], [])


@pytest.mark.parametrize("format_name", support.WRITERS)
@pytest.mark.parametrize("run_directory", ["runs/first", "."])
def test_split_file_of_a_run_is_ignored(tmp_path, format_name, run_directory):
    run_files = {
        f"{run_directory}/split.json": dict(train=VAL, val=[*TRAIN, "gone.png"]),
        f"{run_directory}/config.py": "train_pipeline = [dict(type='mmgdv.LoadImage')]",
    }
    labels = load_with_files(tmp_path, run_files, format_name)
    assert (get_splits(labels), labels.errors, labels.notes) == ([None] * 4, [], [])
    labels = load_with_files(tmp_path, {"splits.json": SPLIT}, format_name)
    assert (get_splits(labels), labels.errors, labels.notes) == (EXPECTED_SPLITS, [], [])


def test_split_file_next_to_an_unrelated_config_is_used(tmp_path):
    labels = load_with_files(tmp_path, {"split.json": SPLIT, "config.py": "tile_size = 512"})
    assert get_splits(labels) == EXPECTED_SPLITS
