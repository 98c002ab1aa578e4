"""Exported splits, and detectors that join a study as files of predictions."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import support
import yaml
from support import make_tiles, write_file

import mmgdv
from mmgdv.cli import main
from mmgdv.errors import ConfigError, DataError, OutputError
from mmgdv.study.definition import load_study
from mmgdv.study.splits import prepare_data

TILES = make_tiles(10, ("DT", "TT"), "tile{}.png")
PEER = dict(name="peer", predictions="preds/{round}.json")


@pytest.fixture(autouse=True)
def use_temp_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    support.write_voc(Path("data"), TILES)


def write_study(detectors=(PEER,), **values):
    values = dict(detectors=list(detectors), rounds=2, ratios=(6, 2, 2)) | values
    lines = (f"{key} = {value!r}\n" for key, value in values.items())
    return write_file(Path("study.py"), "".join(lines))


def write_ground_truth_as_results(label_file, results_file):
    """Write records as Ultralytics does: the stem as the id, and the file name."""
    coco = json.loads(Path(label_file).read_bytes())
    names = {image["id"]: image["file_name"] for image in coco["images"]}
    records = [
        dict(image_id=name[:-4], file_name=name, score=0.5)
        | dict(category_id=box["category_id"], bbox=box["bbox"])
        for box in coco["annotations"]
        for name in [names[box["image_id"]]]
    ]
    write_file(Path(results_file), json.dumps(records))


def test_coco_and_yolo_exports_have_each_round_of_the_study():
    study = write_study()
    assert main(["benchmark", str(study), "--data", "data", "--export-splits", "splits"]) == 0
    assert sorted(path.name for path in Path().iterdir()) == ["data", "splits", "study.py"]
    image_ids = set()
    for round_ in prepare_data(load_study(study), "data", False).rounds:
        directory = Path(f"splits/round-{round_.number}")
        expected = {s.image.name: name for name, split in round_.splits.items() for s in split}
        for source in (directory / "data.yaml", directory):
            labels = support.load_validated_labels(source)
            assert {sample.image.name: sample.split for sample in labels.samples} == expected
            assert support.get_boxes_by_image(labels) == support.get_expected_boxes(TILES)
        image_ids |= {(sample.image.name, sample.coco_id) for sample in labels.samples}
    assert len(image_ids) == len(dict(image_ids)) == len({id_ for _, id_ in image_ids}) == 10
    assert len({file.stat().st_ino for file in Path("splits").rglob("*.png")}) == 10
    with pytest.raises(OutputError, match="Choose another --export-splits"):
        mmgdv.benchmark(study, "data", export_splits="splits")
    with pytest.raises(OutputError, match="which is an input"):
        mmgdv.benchmark(study, "data", export_splits="data/splits")


def test_export_separates_equal_names_and_applies_conditions():
    other_tiles = [tile._replace(pixels=tile.pixels[::-1]) for tile in TILES]
    support.write_voc(Path("other"), other_tiles)
    study = write_study(rounds=1, conditions=["test", dict(name="dark", light=-20)])
    plain, dark = mmgdv.benchmark(study, ["data", "other"], export_splits="splits").exported
    assert len({file.name for file in plain.glob("labels/*/*")}) == 20
    paths = yaml.safe_load((dark / "data.yaml").read_bytes())
    assert (dark / paths["train"]).samefile(plain / "images/train")
    dark_files = list((dark / paths["test"]).iterdir())
    assert len(dark_files) == 4
    for file in dark_files:
        original = cv2.imread(plain / "images/test" / file.name).astype(int)
        np.testing.assert_array_equal(cv2.imread(file), (original - 20).clip(0))


def test_ignored_box_is_flagged_in_coco_and_omitted_from_yolo():
    for file in Path("data/Annotations").iterdir():
        box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
        ignored = f"<object><name>DT</name><difficult>1</difficult>{box}</object></annotation>"
        file.write_text(file.read_text().replace("</annotation>", ignored))
    [directory] = mmgdv.benchmark(write_study(rounds=1), "data", export_splits="splits").exported
    for source, expected in ((directory, [False, True]), (directory / "data.yaml", [False])):
        samples = support.load_validated_labels(source).samples
        assert [[box.difficult for box in sample.boxes] for sample in samples] == [expected] * 10


def test_predictions_join_the_tables_and_paired_intervals():
    study = write_study([PEER, dict(name="empty", predictions="empty/{round:02}.json")])
    mmgdv.benchmark(study, "data", export_splits="splits")
    for number in (1, 2):
        write_ground_truth_as_results(f"splits/round-{number}/test.json", f"preds/{number}.json")
        write_file(Path(f"empty/0{number}.json"), "[]")
    result = mmgdv.benchmark(study, "data", "study")
    assert [(row["AP"], row["F1"]) for row in result.rows] == [(1, None)] * 2 + [(0, None)] * 2
    assert "| peer less empty | AP | +1.000 |" in Path("study/tables.md").read_text("utf-8")
    assert "scored from their predictions: peer, empty" in result.report.read_text("utf-8")


@pytest.mark.parametrize(
    ("label_file", "message"),
    [
        (None, "'peer' lacks the predictions of round 2: .*2.json does not exist"),
        ("round-2/val.json", "2.json: .*2 images .* of another split, val of round 2"),
        ("round-1/test.json", "2.json: .* of another split, .* of round 2"),
    ],
)
def test_missing_round_or_other_split_is_refused_before_training(label_file, message):
    study = write_study([PEER, "yolov9_t"])
    mmgdv.benchmark(study, "data", export_splits="splits")
    write_ground_truth_as_results("splits/round-1/test.json", "preds/1.json")
    if label_file:
        write_ground_truth_as_results(f"splits/{label_file}", "preds/2.json")
    with pytest.raises(DataError, match=message):
        mmgdv.benchmark(study, "data", "study")
    assert not Path("study").exists()


@pytest.mark.parametrize(
    ("change", "values", "message"),
    [
        (dict(predictions="preds.json"), {}, "a separate file for each of 2 rounds"),
        ({}, dict(conditions=["test", dict(name="dark", light=-9)]), r"condition \(test, dark\)"),
        (dict(predictions="{fold}.json"), {}, "no fields but"),
        (dict(config="yolov9_t"), {}, "Unknown detector key `config`"),
        (dict(name=None), {}, "`name` must be a string"),
        ({}, dict(metrics=["F1"]), "needs `val_predictions`"),
    ],
)
def test_invalid_predictions_entry_is_refused(change, values, message):
    with pytest.raises(ConfigError, match=message):
        mmgdv.benchmark(write_study([PEER | change], **values), "data", "study")
