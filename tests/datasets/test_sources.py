"""Per-image resolutions, class maps and the merging of several data sets."""

import pytest
import support
from support import (
    get_boxes_by_image,
    get_expected_boxes,
    load_validated_labels,
    make_tiles,
    write_file,
)

import mmgdv
from mmgdv.datasets.formats.coco import write_coco
from mmgdv.datasets.reading import read_labels
from mmgdv.datasets.resolutions import apply_gsd
from mmgdv.datasets.splitting.rule import SplitRule, make_training_splits
from mmgdv.errors import DataError


def get_gsds(labels):
    return [sample.gsd_m for sample in labels.samples]


def test_coco_files_of_different_resolutions_combine_and_round_trip(tmp_path):
    tiles = make_tiles(4)
    support.write_tile_images(tmp_path / "data" / "images", tiles)
    train = dict(support.make_coco_json(tiles[:2]), info=dict(gsd_m=0.5))
    train["images"][1]["gsd_m"] = 0.3
    write_file(tmp_path / "data" / "train.json", train)
    write_file(
        tmp_path / "data" / "val.json", dict(support.make_coco_json(tiles[2:3]), info=dict(gsd_m=1))
    )
    write_file(tmp_path / "data" / "test.json", support.make_coco_json(tiles[3:]))
    labels = load_validated_labels(tmp_path / "data")
    assert (get_gsds(labels), labels.gsd_m) == ([0.5, 0.3, 1, None], None)
    assert mmgdv.check_data(labels.path).resolutions == {"0.3": 1, "0.5": 1, "1": 1, "unknown": 1}
    write_coco(tmp_path / "copy.json", labels.samples, labels.classes)
    assert get_gsds(load_validated_labels(tmp_path / "copy.json")) == [0.5, 0.3, 1, None]

    apply_gsd(labels, 2)
    assert get_gsds(labels) == [0.5, 0.3, 1, 2]
    apply_gsd(uniform := load_validated_labels(tmp_path / "data" / "val.json"), 2)
    assert (get_gsds(uniform), uniform.gsd_m) == ([2], 2)


def test_srsptd_tiles_get_their_regions_resolution(tmp_path):
    regions = (
        "NZ_Dunedin",
        "NZ_Tauranga",
        "USA_AZ_Tucson",
        "USA_CT_Hartford",
        "USA_KS_Colwich_Maize",
    )
    tiles = [
        make_tiles(1, name=f"{name}_1022x05.png", first=n)[0] for n, name in enumerate(regions)
    ]
    support.write_voc(tmp_path / "clone" / "SRSPTD(VOC)", tiles)
    assert get_gsds(load_validated_labels(tmp_path / "clone")) == [0.125, 0.125, 0.15, 0.075, 0.15]
    assert (
        get_gsds(load_validated_labels(support.write_voc(tmp_path / "resized", tiles)))
        == [None] * 5
    )


def test_class_map_swaps_and_merges_classes(tmp_path):
    support.write_coco(tmp_path, make_tiles(3, ("a", "b", "c")))
    labels = read_labels(tmp_path, {"a": "b", "b": "a", "c": "a"})
    assert [sample.boxes[0].name for sample in labels.samples] == ["b", "a", "a"]
    assert labels.classes == ["b", "a"]
    assert read_labels(tmp_path, {"a": "c"}).category_ids == {
        tmp_path / "labels.json": dict(b=2, c=3)
    }
    with pytest.raises(DataError, match=r"--class-map names \['d'\].*\['a', 'b', 'c'\]"):
        read_labels(tmp_path, {"d": "a"})


def test_sources_with_and_without_splits_are_all_used(tmp_path):
    tiles = make_tiles(30)
    support.write_coco(
        support.write_coco(tmp_path / "a", tiles[:9], "train.json"), tiles[9:12], "val.json"
    )
    labels = load_validated_labels(
        [tmp_path / "a", support.write_yolo(tmp_path / "b", tiles[12:]), tmp_path / "b"]
    )
    assert get_boxes_by_image(labels) == get_expected_boxes(tiles)
    splits, _ = make_training_splits(labels, SplitRule(), 0)
    assert {name: len(part) for name, part in splits.items()} == dict(train=9 + 16, val=3 + 2)


def test_class_names_that_conflict_between_sources_need_a_class_map(tmp_path):
    named = support.write_voc(tmp_path / "named", make_tiles(2))
    capitalized = support.write_coco(tmp_path / "capital", make_tiles(2, ("Tower",), first=2))
    numeric = support.write_yolo(tmp_path / "numbered", make_tiles(2, first=4), ["tower"])
    for other, name, cause in (
        (capitalized, "Tower", "letter case"),
        (numeric, "0", "class number"),
    ):
        with pytest.raises(DataError, match=cause):
            read_labels([named, other])
        assert read_labels([named, other], {name: "tower"}).classes == ["tower"]
