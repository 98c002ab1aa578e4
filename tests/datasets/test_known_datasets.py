"""Generated directories with the layouts of the three pylon data sets."""

import re
import sys

import cv2
import pytest
import support
from support import (
    Tile,
    get_boxes_by_image,
    get_expected_boxes,
    load_validated_labels,
    make_tiles,
    write_file,
)

import mmgdv
from mmgdv.cli import main
from mmgdv.config.loading import load_config
from mmgdv.datasets.scene_names import infer_scene
from mmgdv.datasets.splitting.rule import SplitRule, make_training_splits
from mmgdv.engine.run_plan import build_run_plan
from mmgdv.errors import DataError

TILES = [
    *make_tiles(9, ("DT", "TT"), "USA_AZ_Tucson_1022x{:02}.jpg"),
    Tile("NZ_Dunedin_301x01.jpg", support.make_noise_image(99), []),
]
# The two defects of the published VOC copy.
[ORPHAN_TILE] = make_tiles(1, ("DT",), "NZ_Tauranga_702x02.jpg", 50)
[TILE_WITHOUT_XML] = make_tiles(1, ("DT",), "NZ_Tauranga_610x08.jpg", 51)
FOLDS = "SRSPTD(5-k corss_val)/2023-10-17_5-Fold_Cross-val"


def get_split_sizes(splits):
    return {name: len(samples) for name, samples in splits.items()}


@pytest.fixture
def srsptd(tmp_path):
    root = tmp_path / "LSKF-YOLO"
    support.write_yolo(root / "SRSPTD Dataset", TILES, ["DT", "TT"])
    voc = support.write_voc(
        root / "SRSPTD(VOC)", TILES, r"<folder>图片</folder><path>E:\数据\x.jpg</path>"
    )
    write_file(voc / "Annotations" / "classes.txt", "DT\nTT\n")
    write_file(voc / "Annotations" / "NZ_Tauranga_702x02.xml", support.make_voc_xml(ORPHAN_TILE))
    support.write_tile_images(voc / "JPEGImages", [TILE_WITHOUT_XML])
    for name, tiles in dict(
        train=TILES[:7], val=TILES[7:9], test=TILES[9:], trainval=TILES[:9]
    ).items():
        write_file(
            voc / "ImageSets" / "Main" / f"{name}.txt", "\n".join(t.name[:-4] for t in tiles)
        )
    for fold in (1, 2):
        directory = root / FOLDS / f"split_{fold}"
        support.write_yolo(directory / "train", TILES[fold:], ["DT", "TT"])
        support.write_yolo(directory / "val", TILES[:fold], ["DT", "TT"])
        names = "names:\n- DT\n- TT\n"
        text = f"{names}path: E:/ours/split_{fold}\ntrain: train\nval: val\n{names}"
        write_file(directory / f"split_{fold}_dataset.yaml", text)
    return root


@pytest.mark.parametrize("subdirectory", ["", "SRSPTD Dataset", "SRSPTD(VOC)", f"{FOLDS}/split_1"])
def test_each_copy_of_srsptd_yields_each_tile_once(srsptd, subdirectory):
    labels = load_validated_labels(srsptd / subdirectory)
    assert (labels.classes, len(labels.samples)) == (["DT", "TT"], 10)
    assert get_boxes_by_image(labels) == get_expected_boxes(TILES)
    assert {infer_scene(sample) for sample in labels.samples} == {
        "USA_AZ_Tucson_10",
        "NZ_Dunedin_3",
    }


def test_srsptd_defects_are_reported_but_are_not_errors(srsptd):
    report = mmgdv.check_data(srsptd)
    assert report.faults == []
    assert report.notes[1:] == [
        "Label files that are in no split and have no usable image are not used: 1 file "
        "(NZ_Tauranga_702x02.xml).",
        "Images that are in no split are not used: 1 file (NZ_Tauranga_610x08.jpg).",
    ]


def test_listed_srsptd_tile_without_xml_is_not_background(srsptd):
    with (srsptd / "SRSPTD(VOC)/ImageSets/Main/train.txt").open("a") as train_list:
        train_list.write("\nNZ_Tauranga_610x08")
    assert get_boxes_by_image(load_validated_labels(srsptd)) == get_expected_boxes(TILES)


def test_missing_image_that_a_split_lists_is_still_an_error(srsptd):
    (srsptd / "SRSPTD(VOC)/JPEGImages" / TILES[0].name).unlink()
    errors = "\n".join(map(str, load_validated_labels(srsptd).errors))
    assert f"the image {TILES[0].name} is missing" in errors


def test_srsptd_commands_of_the_paper_readme_accept_the_published_layout(srsptd, monkeypatch):
    """Each command runs up to its first training step; benchmarks/ runs them completely."""
    monkeypatch.chdir(srsptd.parent)
    monkeypatch.setattr("mmgdv.engine.train.Trainer", lambda *_: sys.exit(0))
    monkeypatch.setattr("mmgdv.study.runner.plan_jobs", lambda *_: sys.exit(0))
    readme = (support.ROOT / "projects/yolov9_gdv/README.md").read_text("utf-8")
    commands = re.findall(r"mmgdv (\w+ \w+ --data LSKF-YOLO[^`\n]*)", readme)
    assert len(commands) >= 5
    for command in commands:
        with pytest.raises(SystemExit, match="0"):
            main([*command.split(), *(["--rounds", "1"] if "benchmark" in command else [])])


def test_directory_of_several_srsptd_folds_is_rejected(srsptd):
    with pytest.raises(DataError, match="contains several YOLO data sets"):
        load_validated_labels(srsptd / FOLDS)


def test_srsptd_xml_is_read_from_the_labels_directory(tmp_path):
    directory = support.write_voc(tmp_path / "SRSPTD Dataset", TILES)
    (directory / "JPEGImages").rename(directory / "images")
    (directory / "Annotations").rename(directory / "labels")
    assert get_boxes_by_image(load_validated_labels(tmp_path)) == get_expected_boxes(TILES)


def test_srsptd_yolo_and_xml_boxes_are_equal(tmp_path):
    tile = Tile("a.png", support.make_noise_image(0, 512, 512), [("DT", 210, 138, 231, 165)])
    directory = support.write_yolo(tmp_path / "SRSPTD Dataset", [tile], ["DT"])
    write_file(directory / "labels" / "a.txt", "0 0.430664 0.295898 0.041016 0.052734")
    assert get_boxes_by_image(load_validated_labels(directory)) == get_expected_boxes([tile])


def test_paper_config_redraws_the_srsptd_split(srsptd):
    default_plan = build_run_plan(
        load_config("yolov9_gdv_s"), load_validated_labels(srsptd), {}, None
    )
    paper_plan = build_run_plan(
        load_config("yolov9_gdv_s_srsptd"), load_validated_labels(srsptd), {}, None
    )
    assert (get_split_sizes(default_plan.splits), default_plan.metadata.input_size) == (
        dict(train=7, val=2, test=1),
        96,
    )
    assert (get_split_sizes(paper_plan.splits), paper_plan.metadata.input_size) == (
        dict(train=8, val=1, test=1),
        512,
    )


def test_epd_c_is_used_only_for_testing(tmp_path):
    epd_s_tiles, epd_c_tiles = (
        make_tiles(10, ("pylon",), "{}.jpg"),
        make_tiles(3, ("pylon",), "c{}.jpg", 20),
    )
    directory = support.write_voc(tmp_path / "EPD Dataset" / "EPD-S Dataset", epd_s_tiles)
    write_file(
        directory / "JPEGImages" / "0.jpg", cv2.imencode(".png", epd_s_tiles[0].pixels)[1].tobytes()
    )
    (directory / "ImageSets" / "Main").mkdir(parents=True)
    test_only = support.write_voc(tmp_path / "EPD Dataset" / "EPD-C Dataset", epd_c_tiles)
    for root in (tmp_path, directory.parent, directory):
        assert get_boxes_by_image(load_validated_labels(root)) == get_expected_boxes(epd_s_tiles)
    assert [sample.split for sample in load_validated_labels(test_only).samples] == ["test"] * 3
    with pytest.raises(DataError, match="no usable images to train on: all are in test"):
        make_training_splits(load_validated_labels(test_only), SplitRule(redraw=True), 0)


def test_gftd_is_labelme_with_empty_tiles_split_7_2_1(tmp_path):
    tiles = make_tiles(20)
    support.write_tile_images(support.write_labelme(tmp_path, tiles[:17]), tiles[17:])
    plan = build_run_plan(
        load_config("yolov9_gdv_s_gftd"), load_validated_labels(tmp_path), {}, None
    )
    assert (get_split_sizes(plan.splits), plan.metadata.gsd_m) == (dict(train=14, val=4, test=2), 1)
