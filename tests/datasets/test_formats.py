"""Reading of each label format, in the layouts and encodings that labelling tools produce."""

import json
import tempfile
from pathlib import Path

import pytest
import support
from hypothesis import given
from hypothesis import strategies as st
from support import (
    Tile,
    get_boxes_by_image,
    get_expected_boxes,
    load_validated_labels,
    make_tiles,
    write_file,
)

from mmgdv.errors import DataError

TILES = make_tiles(4, ("pole", "tower"))
TILE = Tile("a.png", support.make_noise_image(0), [("tower", 10, 8, 40, 40)])
names = st.text(
    st.characters(categories=["Ll", "Nd"], max_codepoint=0xFF) | st.just("塔"),
    min_size=1,
    max_size=5,
)
box = st.tuples(
    names, st.integers(0, 30), st.integers(0, 30), st.integers(31, 80), st.integers(31, 64)
)


@given(
    st.lists(st.lists(box, max_size=3), min_size=1, max_size=3),
    st.sampled_from(list(support.WRITERS)),
)
def test_boxes_round_trip_through_each_format(boxes, name):
    tiles = [
        Tile(f"é {n}.v2.png", support.make_noise_image(n), tile_boxes)
        for n, tile_boxes in enumerate(boxes)
    ]
    with tempfile.TemporaryDirectory() as directory:
        labels = load_validated_labels(support.WRITERS[name](Path(directory, "données 1"), tiles))
    assert (labels.format, labels.classes) == (name, support.list_classes(tiles))
    assert get_boxes_by_image(labels) == get_expected_boxes(tiles)


@pytest.mark.parametrize("name", support.WRITERS)
def test_upper_case_suffixes_and_byte_order_mark_are_read(tmp_path, name):
    tiles = make_tiles(3, name="{}.JPG")
    support.WRITERS[name](tmp_path, tiles)
    for file in [file for file in tmp_path.rglob("*.*") if file.suffix != ".JPG"]:
        write_file(file, b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n\r\n"))
        file.rename(file.with_suffix(file.suffix.upper()))
    write_file(tmp_path / "._0.json", b"\0\5")  # a macOS resource fork
    assert get_boxes_by_image(load_validated_labels(tmp_path)) == get_expected_boxes(tiles)


@pytest.mark.parametrize("name", support.WRITERS)
def test_edited_labels_are_used(tmp_path, name):
    load_validated_labels(support.WRITERS[name](tmp_path, [TILE]))
    edited = TILE._replace(boxes=[("tower", 11, 8, 40, 40)])
    assert get_boxes_by_image(
        load_validated_labels(support.WRITERS[name](tmp_path, [edited]))
    ) == get_expected_boxes([edited])


@pytest.mark.parametrize("name", ["VOC", "YOLO", "LabelMe"])
def test_an_image_without_a_label_file_is_empty_and_noted(tmp_path, name):
    support.WRITERS[name](tmp_path, [TILE])
    support.write_tile_images(
        next(tmp_path.rglob("a.png")).parent, [TILE._replace(name="field.png")]
    )
    support.write_tile_images(tmp_path / "figures", [TILE._replace(name="chart.png")])
    labels = load_validated_labels(tmp_path)
    assert get_boxes_by_image(labels) == {**get_expected_boxes([TILE]), "field.png": []}
    assert "chart.png" in labels.notes[0]
    assert "field.png" in labels.notes[1]


@pytest.mark.parametrize(
    "stored", [r"D:\数据\tiles\a.png", "/home/ann/tiles/a.png", r"..\old\A.PNG"]
)
def test_image_is_found_from_a_path_of_another_machine(tmp_path, stored):
    relocated = TILE._replace(name=stored)
    for file, content in (
        ("coco/labels.json", support.make_coco_json([relocated])),
        ("voc/a.xml", support.make_voc_xml(relocated)),
        ("labelme/renamed.json", support.make_labelme_json(relocated)),
    ):
        support.write_tile_images(write_file(tmp_path / file, content).parent, [TILE])
        assert get_boxes_by_image(load_validated_labels(tmp_path / file)) == get_expected_boxes(
            [TILE]
        )
        assert get_boxes_by_image(
            load_validated_labels((tmp_path / file).parent)
        ) == get_expected_boxes([TILE])


def test_coco_classes_match_by_name_across_files(tmp_path):
    support.write_coco(tmp_path, TILES[:2], "train.json", category_ids=dict(tower=1, pole=2))
    support.write_coco(
        tmp_path, TILES[2:], "test.json", category_ids=dict(unused=1, pole=5, tower=9)
    )
    labels = load_validated_labels(tmp_path)
    assert labels.classes == ["tower", "pole", "unused"]
    assert get_boxes_by_image(labels) == get_expected_boxes(TILES)


def test_coco_2017_layout_allows_the_same_name_in_each_split(tmp_path):
    for split, tile in (("train2017", TILES[0]), ("val2017", TILES[1])):
        tile = tile._replace(name="1.png")
        support.write_tile_images(tmp_path / split, [tile])
        write_file(
            tmp_path / "annotations" / f"instances_{split}.json", support.make_coco_json([tile])
        )
    actual = {
        sample.split: sample.image.parent.name for sample in load_validated_labels(tmp_path).samples
    }
    assert actual == {"train": "train2017", "val": "val2017"}
    (sample_without_split,) = load_validated_labels(
        tmp_path / "annotations" / "instances_val2017.json"
    ).samples
    assert (sample_without_split.image.parent.name, sample_without_split.split) == ("val2017", None)


def test_duplicate_coco_ids_are_rejected_for_images_but_not_annotations(tmp_path):
    coco = support.make_coco_json(TILES, first_id=0)
    for annotation in coco["annotations"]:
        annotation["id"] = 7
    write_file(support.write_coco(tmp_path, TILES) / "labels.json", coco)
    assert get_boxes_by_image(load_validated_labels(tmp_path)) == get_expected_boxes(TILES)

    coco["images"][3]["id"] = 2
    write_file(tmp_path / "labels.json", coco)
    with pytest.raises(DataError, match=r"labels\.json has duplicate image ids.*: 2\."):
        load_validated_labels(tmp_path)


def test_two_coco_files_of_the_same_images_are_ambiguous(tmp_path):
    support.write_coco(support.write_coco(tmp_path, TILES, "old.json"), TILES, "new.json")
    with pytest.raises(DataError, match=r"new\.json and .*old\.json both label"):
        load_validated_labels(tmp_path)


@pytest.mark.parametrize(
    "row",
    [
        "0 0.3125 0.375 0.375 0.5",
        "0.0\t.3125\t.375\t3.75e-1\t.5  # a tower",
        "0,0.3125,0.375,0.375,0.5",
        "0, 0.3125, 0.375, 0.375, 0.5",
        "0;0,3125;0,375;0,375;0,5",
        "0 0,3125 0,375 0,375 0,5",
        "0 0.125 0.125 0.5 0.2 0.3 0.625",
    ],
)
def test_yolo_row_is_parsed_with_any_separator(tmp_path, row):
    write_file(support.write_yolo(tmp_path, [TILE]) / "labels" / "a.txt", f"\n{row}\r\n \n")
    assert get_boxes_by_image(load_validated_labels(tmp_path)) == get_expected_boxes([TILE])


@pytest.mark.parametrize(
    "text",
    [
        "path: /content/gone\ntrain: images/a\nval: images/b\ntest:\nnames: [pole, tower]",
        "train: ../images/a\nval: [C:\\sets\\images\\b]\nnames:\n  1: tower\n  0: pole",
        "train: one.txt\nval: images/b\nnames: [pole, tower]",
    ],
)
def test_yolo_yaml_defines_class_names_and_splits(tmp_path, text):
    support.write_yolo(tmp_path, TILES[:3], ["pole", "tower"], "a")
    support.write_yolo(tmp_path, TILES[3:], ["pole", "tower"], "b")
    write_file(tmp_path / "one.txt", "".join(f"./images/a/{tile.name}\n" for tile in TILES[:3]))
    for data in (write_file(tmp_path / "data.yaml", text), tmp_path):
        labels = load_validated_labels(data)
        assert get_boxes_by_image(labels) == get_expected_boxes(TILES)
        assert [sample.split for sample in labels.samples] == ["train"] * 3 + ["val"]


def test_yolo_yaml_may_be_outside_the_data_directory(tmp_path):
    support.write_yolo(tmp_path / "set", TILES[:3], ["pole", "tower"], "train")
    support.write_yolo(tmp_path / "set", TILES[3:], ["pole", "tower"], "val")
    text = "path: ../set\ntrain: images/train\nval: images/val\nnames: [pole, tower]"
    assert get_boxes_by_image(
        load_validated_labels(write_file(tmp_path / "yamls" / "mine.yml", text))
    ) == get_expected_boxes(TILES)


def test_yolo_label_never_matches_an_image_of_another_split(tmp_path):
    for split in ("train", "valid"):
        support.write_yolo(tmp_path / split, [TILE], ["tower"])
    (tmp_path / "valid" / "images" / "a.png").unlink()
    labels = load_validated_labels(tmp_path)
    assert [sample.split for sample in labels.samples] == ["train"]
    assert [error.file for error in labels.errors] == [tmp_path / "valid" / "labels" / "a.txt"]


def test_literal_yaml_path_takes_precedence_over_its_trailing_part(tmp_path):
    support.write_yolo(tmp_path / "A", TILES[:3], ["pole", "tower"])
    support.write_yolo(tmp_path / "B", TILES[3:], ["pole", "tower"])
    support.write_tile_images(tmp_path / "A" / "fields", [TILE])
    text = "train: [images, fields]\nval: ../B/images\nnames: [pole, tower]"
    labels = load_validated_labels(write_file(tmp_path / "A" / "data.yaml", text))
    assert get_boxes_by_image(labels) == {**get_expected_boxes(TILES), "a.png": []}
    assert [x.image.name for x in labels.samples if x.split == "val"] == ["003.png"]


def test_yolo_keypoints_are_not_a_polygon(tmp_path):
    write_file(
        support.write_yolo(tmp_path, [TILE]) / "labels" / "a.txt",
        "0 .3125 .375 .375 .5 .2 .2 .9 .9",
    )
    write_file(tmp_path / "data.yaml", "names: [tower]\nkpt_shape: [2, 2]")
    assert get_boxes_by_image(load_validated_labels(tmp_path)) == get_expected_boxes([TILE])


@pytest.mark.parametrize("name", ["VOC", "YOLO", "LabelMe"])
def test_splits_are_read_from_lists_or_directory_names(tmp_path, name):
    with_lists, in_directories = (
        support.WRITERS[name](tmp_path / "listed", TILES),
        tmp_path / "foldered",
    )
    write_file(with_lists / "train.txt", "".join(f"data/obj/{tile.name}\n" for tile in TILES[:3]))
    write_file(with_lists / "valid.txt", "003")
    support.WRITERS[name](in_directories / "obj_train_data", TILES[:3])
    options = dict(classes=["pole", "tower"]) if name == "YOLO" else {}
    support.WRITERS[name](in_directories / "Valid 2", TILES[3:], **options)
    for data in (with_lists, in_directories):
        labels = load_validated_labels(data)
        assert get_boxes_by_image(labels) == get_expected_boxes(TILES)
        assert {x.image.name: x.split for x in labels.samples} == dict(
            zip(get_expected_boxes(TILES), ["train"] * 3 + ["val"], strict=True)
        )


def test_lists_of_several_folds_are_rejected(tmp_path):
    support.write_voc(tmp_path, TILES)
    write_file(tmp_path / "test notes.txt", "Not a list.")
    write_file(tmp_path / "train_1.txt", "000")
    assert len(load_validated_labels(tmp_path).samples) == 1
    write_file(tmp_path / "train_2.txt", "001")
    with pytest.raises(DataError, match=r"train_1\.txt and .*train_2\.txt split the same"):
        load_validated_labels(tmp_path)


def test_missing_image_is_not_replaced_by_another_of_the_same_name(tmp_path):
    coco, voc = tmp_path / "coco", support.write_voc(tmp_path / "voc", TILES[:2])
    support.write_tile_images(coco / "train2017", TILES[:2])
    support.write_tile_images(coco / "test2017", TILES[:1])
    write_file(coco / "annotations" / "test.json", support.make_coco_json(TILES[:2]))
    write_file(coco / "annotations" / "train.json", support.make_coco_json(TILES[:2]))
    support.write_tile_images(voc / "SegmentationClass", TILES)
    (voc / "JPEGImages" / "001.png").unlink()
    for data in (coco, voc):
        (error,) = load_validated_labels(data).errors
        assert "001.png is missing" in error.cause


def test_voc_split_lists_and_difficult_flags_are_read_and_parts_ignored(tmp_path):
    support.write_voc(tmp_path, TILES)
    for split, text in dict(train="000\r\n001.png\n", val="002", trainval="000\n001\n002").items():
        write_file(tmp_path / "ImageSets" / "Main" / f"{split}.txt", text)
    write_file(tmp_path / "ImageSets" / "Main" / "tower_train.txt", "000 -1")
    part = "<part><name>arm</name><bndbox><xmin>1</xmin></bndbox></part><difficult>1</difficult>"
    write_file(
        tmp_path / "Annotations" / "001.xml",
        support.make_voc_xml(TILES[1]).replace("<bndbox>", f"{part}<bndbox>"),
    )
    labels = load_validated_labels(tmp_path)
    assert get_boxes_by_image(labels) == get_expected_boxes(TILES[:3])
    actual = [(sample.split, sample.boxes[0].difficult) for sample in labels.samples]
    assert actual == [("train", False), ("train", True), ("val", False)]
    assert "003.png" in labels.notes[0]


@pytest.mark.parametrize(
    ("kind", "points"),
    [
        ("rectangle", [[40, 40], [10, 8]]),
        ("rectangle", [[10, 40], [40, 8]]),
        ("rectangle", [[40, 8], [10, 40]]),
        ("polygon", [[10, 20], [25, 8], [40, 40]]),
    ],
)
def test_labelme_shapes_become_bounding_boxes(tmp_path, kind, points):
    content = dict(
        support.make_labelme_json(TILE),
        shapes=[dict(label="tower", shape_type=kind, points=points)],
    )
    write_file(support.write_labelme(tmp_path, [TILE]) / "a.json", content)
    assert get_boxes_by_image(load_validated_labels(tmp_path)) == get_expected_boxes([TILE])


def test_labelme_circle_becomes_its_bounding_box(tmp_path):
    shape = dict(label="tank", shape_type="circle", points=[[20, 30], [23, 34]])
    write_file(
        support.write_labelme(tmp_path, [TILE]) / "a.json",
        dict(support.make_labelme_json(TILE), shapes=[shape]),
    )
    assert get_boxes_by_image(load_validated_labels(tmp_path)) == {
        "a.png": [("tank", 15, 25, 25, 35)]
    }


def test_symbolic_links_are_followed_without_cycles(tmp_path):
    support.write_yolo(tmp_path / "set", TILES)
    (tmp_path / "set" / "images").rename(tmp_path / "store")
    (tmp_path / "set" / "images").symlink_to(tmp_path / "store")
    (tmp_path / "set" / "again").symlink_to(tmp_path / "set")
    assert get_boxes_by_image(load_validated_labels(tmp_path / "set")) == get_expected_boxes(TILES)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=5,
)


@given(
    st.data(),
    st.sampled_from([support.make_coco_json([TILE]), support.make_labelme_json(TILE)]),
    json_values,
)
def test_arbitrary_json_values_yield_valid_boxes_or_a_data_error(data, valid_content, value):
    content = node = json.loads(json.dumps(valid_content))
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not isinstance(node[key], dict | list) or data.draw(st.booleans()):
            break
        node = node[key]
    node[key] = value
    with tempfile.TemporaryDirectory() as directory:
        support.write_tile_images(
            write_file(Path(directory, "a.json"), json.dumps(content)).parent, [TILE]
        )
        try:
            boxes = [
                box.xyxy
                for sample in load_validated_labels(directory).samples
                for box in sample.boxes
            ]
        except DataError as error:
            boxes, message = [], str(error)
            assert directory in message
    assert all(x1 < x2 and y1 < y2 for x1, y1, x2, y2 in boxes)
