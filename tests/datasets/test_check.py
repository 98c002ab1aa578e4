import json

import cv2
import pytest
import support
from support import Tile, make_tiles

import mmgdv
from mmgdv.cli import main
from mmgdv.errors import OutputError


def test_check_reports_counts_sizes_and_leaks_and_draws_samples(tmp_path, capsys):
    train = [
        Tile(f"north_{n}_0.png", support.make_noise_image(n), [("$x_[b]", 0, 0, 16, 25)])
        for n in range(3)
    ]
    test = [
        train[0]._replace(name="south_0_0.png"),
        Tile("north_9_9.png", support.make_noise_image(9), []),
    ]
    data = support.write_coco(
        support.write_coco(tmp_path / "data", train, "train.json"), test, "test.json"
    )
    before, sample_grid, report_file = (
        support.hash_directory_files(data),
        tmp_path / "sheet.png",
        tmp_path / "report.json",
    )

    assert (
        main(["data", "check", str(data), "--sheet", str(sample_grid), "--json", str(report_file)])
        == 0
    )
    report = json.loads(report_file.read_bytes())
    assert report["splits"]["test"] == dict(images=2, empty_images=1, boxes={"$x_[b]": 1})
    assert (report["box_size_px"], report["input_size"], report["scenes"]) == ([20] * 3, 96, 2)
    (leak,) = report["leaks"]
    assert (leak["identical"], leak["same_scene"]) == (["south_0_0.png"], ["north_9_9.png"])
    assert "$x_[b] boxes" in capsys.readouterr().out
    assert cv2.imread(str(sample_grid)).std() > 10
    assert support.hash_directory_files(data) == before


def test_validation_errors_exit_with_1_and_leave_the_data_unchanged(tmp_path, capsys, monkeypatch):
    support.write_yolo(tmp_path, make_tiles(3))
    (tmp_path / "images" / "001.png").unlink()
    before = support.hash_directory_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert main(["data", "check", "."]) == 1
    assert "001.txt: the image 001.* is missing" in capsys.readouterr().out
    with pytest.raises(OutputError, match="is an input or another output"):
        mmgdv.check_data(".", json="report.json")
    assert support.hash_directory_files(tmp_path) == before


def test_real_turbine_data_has_no_errors_or_leaks(real_data):
    report = mmgdv.check_data(real_data / "turbines")
    assert [split.images for split in report.splits.values()] == [280, 45, 62]
    assert (report.input_size, report.faults, report.leaks) == (320, [], [])
