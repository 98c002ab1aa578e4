"""Files of each released format version still load, and reproduce their recorded outputs."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import support

import mmgdv
from mmgdv.checkpoint.metadata import CHECKPOINT_FORMAT_VERSION, INFERENCE_FORMAT_VERSION
from mmgdv.study.directory import FORMAT_VERSION as STUDY_FORMAT_VERSION

FORMAT_DIRECTORIES = sorted(Path(__file__).parent.glob("format-*"))


@pytest.fixture(params=FORMAT_DIRECTORIES, ids=lambda directory: directory.name)
def expected(request, tmp_path, monkeypatch):
    """Work in a copy of one format version's files, and return the outputs recorded with them."""
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "copy"))
    return json.loads(Path("given.json").read_bytes())


def test_every_format_version_has_stored_files():
    newest = max(CHECKPOINT_FORMAT_VERSION, INFERENCE_FORMAT_VERSION, STUDY_FORMAT_VERSION)
    expected_names = [f"format-{version}" for version in range(1, newest + 1)]
    assert [directory.name for directory in FORMAT_DIRECTORIES] == expected_names


def test_checkpoints_reproduce_recorded_predictions(expected):
    assert len(expected["boxes"]) == 3
    for file, box in expected["boxes"].items():
        mmgdv.test(file, "data", predictions="predictions.json")
        predictions = json.loads(Path("predictions.json").read_bytes())
        assert max(item["score"] for item in predictions) == pytest.approx(box["score"], rel=0.01)
        assert pytest.approx(box["bbox"], abs=0.1) in [item["bbox"] for item in predictions]


def test_stored_run_resumes(expected):
    model_info = mmgdv.info("run")
    assert (model_info.classes, model_info.gsd_m) == (["tower"], 1)
    options = dict(calibration=False)
    result = mmgdv.train("plus.py", "data", "run", resume=True, epochs=201, cfg_options=options)
    assert result.val.AP50 > 0.5


@pytest.mark.parametrize(("model", "runtime"), [("run", "int8"), ("model.onnx", "auto")])
def test_detect_reproduces_recorded_towers(expected, model, runtime, capsys):
    towers = mmgdv.detect(model, "scene.jpg", runtime=runtime, score=0.05).towers
    boxes = np.array([tower.box.bounds for tower in towers])
    assert expected["towers"]
    assert all(abs(boxes - box).max(1).min() < 2.5 for box in expected["towers"])
    assert "and its screener" in capsys.readouterr().err


def test_stored_study_is_reported_without_retraining(expected):
    def read_rows():
        return list(csv.DictReader(Path("study/results.csv").read_text("utf-8").splitlines()))

    old_rows, job_files = read_rows(), support.hash_directory_files(Path("study/jobs"))
    Path("study/results.csv").unlink()
    assert mmgdv.benchmark("study.py", "data", "study").report.exists()
    assert support.hash_directory_files(Path("study/jobs")) == job_files
    row_pairs = zip(old_rows, read_rows(), strict=True)
    assert all(old.items() <= new.items() for old, new in row_pairs)
