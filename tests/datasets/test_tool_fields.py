"""Fields and files whose meaning depends on the labelling tool."""

import math
import shutil

import numpy as np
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

from mmgdv.datasets.formats.yolo_rows import Layout, infer_layout

TILES = make_tiles(4)
BAR = Tile("a.png", support.make_noise_image(0), [("tower", 20, 27, 60, 37)])
UPRIGHT_BAR = {"a.png": [("tower", 35, 12, 45, 52)]}


def load_coco_box(directory, **fields):
    coco = support.make_coco_json([BAR])
    coco["annotations"][0].update(fields)
    write_file(support.write_coco(directory, [BAR]) / "labels.json", coco)
    return load_validated_labels(directory).samples[0].boxes[0]


def test_rotated_cvat_rectangle_becomes_its_enclosing_box(tmp_path):
    half_extent = (20 + 5) * math.sqrt(0.5)
    box = load_coco_box(tmp_path, segmentation=[], attributes=dict(occluded=False, rotation=315.0))
    assert box.xyxy == pytest.approx(
        (40 - half_extent, 32 - half_extent, 40 + half_extent, 32 + half_extent)
    )
    outline = [[20, 30, 40, 27, 60, 37]]
    box = load_coco_box(tmp_path, segmentation=outline, attributes=dict(rotation=45))
    assert box.xyxy == (20, 27, 60, 37)


def test_coco_crowd_and_ignore_flags_are_read(tmp_path):
    mask = dict(iscrowd=1, segmentation=dict(counts=[1], size=[64, 80]))
    assert load_coco_box(tmp_path, **mask).crowd
    assert not load_coco_box(tmp_path, **mask, attributes=dict(occluded=False)).crowd
    assert load_coco_box(tmp_path, ignore=1).difficult


@pytest.mark.parametrize(
    "shape",
    [
        "<bndbox><xmin>20</xmin><ymin>27</ymin><xmax>60</xmax><ymax>37</ymax></bndbox><attributes>"
        "<attribute><name>rotation</name><value>90.0</value></attribute></attributes>",
        "<robndbox><cx>40</cx><cy>32</cy><w>40</w><h>10</h><angle>1.570796</angle></robndbox>",
    ],
)
def test_voc_rotation_is_applied_and_deleted_objects_are_skipped(tmp_path, shape):
    objects = "".join(
        f"<object><name>tower</name><deleted>{deleted}</deleted>{shape}</object>"
        for deleted in (0, 1)
    )
    assert get_boxes_by_image(
        load_validated_labels(support.write_voc(tmp_path, [BAR._replace(boxes=[])], objects))
    ) == (UPRIGHT_BAR)


def test_labelme_shapes_of_one_group_are_one_object(tmp_path):
    shapes = [
        dict(label="tower", group_id=1, points=[[35, 12], [45, 20]]),
        dict(label="tower", group_id=1, points=[[38, 40], [42, 52]]),
        dict(label="top", group_id=1, shape_type="point", points=[[40, 12]]),
    ]
    write_file(
        support.write_labelme(tmp_path, [BAR]) / "a.json",
        dict(support.make_labelme_json(BAR), shapes=shapes),
    )
    assert get_boxes_by_image(load_validated_labels(tmp_path)) == UPRIGHT_BAR


@pytest.mark.parametrize(
    "fields",
    [
        "0.87 1",
        "0.87 23",
        "4 0.87",
        ".4 .5 .6 .55",
        ".4 .5 0 0",
        ".4 .5 2",
        ".4 .5 2 .6 .55 1",
        ".4 .5 .9 .6 .55 .8 0.87 5",
    ],
)
def test_yolo_fields_after_a_box_are_not_a_polygon(tmp_path, fields):
    write_file(
        support.write_yolo(tmp_path, [BAR]) / "labels" / "a.txt", f"0 .5 .5 .5 .15625 {fields}"
    )
    assert get_boxes_by_image(load_validated_labels(tmp_path)) == get_expected_boxes([BAR])


def test_confidence_and_track_id_after_a_yolo_polygon_are_ignored(tmp_path):
    polygon = "0 .25 .421875 .75 .421875 .75 .578125 .25 .578125"
    data = support.write_yolo(tmp_path, [BAR])
    write_file(data / "labels" / "a.txt", "\n".join(f"{polygon} .9 {track}" for track in (1, 1, 2)))
    assert [box.xyxy for box in load_validated_labels(tmp_path).samples[0].boxes] == [
        BAR.boxes[0][1:]
    ] * 3


def test_ambiguous_yolo_row_is_a_validation_error(tmp_path):
    rows = "0 .5 .5 .2 .2 .45 .45 .55 .55\n0 .1 .1 .3 .1 .3 .3 .1 .3"
    write_file(support.write_yolo(tmp_path, [BAR]) / "labels" / "a.txt", rows)
    (error,) = load_validated_labels(tmp_path).errors
    assert "line 1: the row could be a polygon, or a box with keypoints" in error.cause


@given(st.integers(0, 10_000), st.integers(3, 9))
def test_polygons_and_keypoints_are_distinguished(seed, point_count):
    rng = np.random.default_rng(seed)
    polygons, poses = [], []
    for center, size in zip(
        *rng.uniform([[[0.1]], [[0.02]]], [[[0.9]], [[0.2]]], (2, 30, 2)), strict=True
    ):
        points = (center + size * rng.uniform(-0.5, 0.5, (point_count, 2))).ravel().tolist()
        polygons.append(points)
        poses.append([*center, *size, *points])
    assert (infer_layout(polygons), infer_layout(poses)) == (Layout.POLYGON, Layout.BOX)


@pytest.mark.parametrize("format_name", ["COCO", "VOC", "YOLO"])
@pytest.mark.parametrize(
    ("train", "val", "line"),
    [
        ("autosplit_train.txt", "autosplit_val.txt", "./images/{}"),
        ("train_list.txt", "val_list.txt", "images/{} labels/unused.xml"),
        ("ImageSets/Main/tower_train.txt", "ImageSets/Main/tower_val.txt", "{:.3}  1"),
        ("first.list", "5k.txt", "data/obj/{}"),
    ],
)
def test_split_lists_with_tool_specific_names_are_used(tmp_path, format_name, train, val, line):
    support.WRITERS[format_name](tmp_path, TILES)
    write_file(tmp_path / "obj.data", "classes = 1\ntrain = data/first.list\nvalid = data/5k.txt")
    write_file(tmp_path / train, "\n".join(line.format(tile.name) for tile in TILES[:3]))
    write_file(tmp_path / val, line.format(TILES[3].name))
    labels = load_validated_labels(tmp_path)
    assert get_boxes_by_image(labels) == get_expected_boxes(TILES)
    assert [sample.split for sample in labels.samples] == ["train"] * 3 + ["val"]


def test_list_of_unknown_split_is_reported(tmp_path):
    write_file(support.write_voc(tmp_path, TILES) / "holdout.txt", "001.png\n002.png")
    assert load_validated_labels(tmp_path).notes == [
        "Lists of images that are not used as splits: 1 file (holdout.txt)."
    ]


@pytest.mark.parametrize("format_name", ["COCO", "VOC", "YOLO"])
def test_identical_copies_in_two_subdirectories_are_read_once(tmp_path, format_name):
    images = next(support.WRITERS[format_name](tmp_path, TILES).rglob("*.png")).parent
    originals = images.rename(tmp_path / "originals")
    shutil.copytree(originals, images / "north")
    originals.rename(images / "south")
    labels = load_validated_labels(tmp_path)
    assert (get_boxes_by_image(labels), len(labels.samples)) == (get_expected_boxes(TILES), 4)
    support.write_tile_images(
        images / "south", [TILES[0]._replace(pixels=support.make_noise_image(9))]
    )
    assert "rename one of them" in load_validated_labels(tmp_path).errors[0].cause
