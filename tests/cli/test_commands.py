import json
import os
import pickle
import subprocess
import sys
import zipfile

import cv2
import pyogrio
import pytest
import support
from support import ROOT, TINY_CONFIG, run_python

from mmgdv.cli import main, mmdet_style
from mmgdv.utils.package_data import list_builtin_configs


def call_cli(entry, *arguments):
    return entry([str(argument) for argument in arguments])


def test_help_imports_no_heavy_dependency():
    process = run_python("-X", "importtime", "-m", "mmgdv", "--help")
    assert "train" in process.stdout
    assert not {"torch", "numpy", "rich"} & {
        line.split()[-1] for line in process.stderr.splitlines()
    }


def test_only_the_cli_freezes_the_garbage_collector(towers, tmp_path):
    code = """
import gc, sys, mmgdv.cli
mmgdv.lines
print(gc.get_freeze_count() > 10_000, mmgdv.cli.main(), gc.get_freeze_count() > 100_000)
"""
    process = run_python(
        "-c", code, "train", TINY_CONFIG, "--data", towers, "--work-dir", tmp_path, "--epochs", 0
    )
    assert process.stdout.splitlines()[-1] == "False 0 True", process.stderr
    assert "leaked" not in process.stderr


def test_info(tmp_path, capsys):
    assert (
        call_cli(main, "info", "yolov9_s", "--classes", 80, "--json", tmp_path / "info.json") == 0
    )
    info = json.loads((tmp_path / "info.json").read_bytes())
    assert (info["params_deployed"], round(info["gflops"], 1)) == (7_105_888, 26.4)
    assert "7,105,888" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train nothing --data .", "nothing is neither a file nor a shipped config"),
        ("train yolov9_t", "Pass --data"),
        ("train yolov9_t --data gone", "gone does not exist"),
        ("train yolov9_t --minutes 0", "--minutes must be above 0"),
        ("train yolov9_t --cfg-options input_size", "takes KEY=VALUE pairs"),
        ("train yolov9_t --import gone", "Cannot import gone"),
        ("train yolov9_t --cfg-options gsd_m=0.5m", "must be above 0, in metres"),
        ("train yolov9_t --cfg-options val_dataloader.dataset.ann_file=a", "Use --data"),
        ("test gone.pth", "gone.pth is not a file"),
        ("info yolov9_t --cfg-options model.neck.type=Neck", "Neck is not in the"),
        ("data check .", "Found no COCO"),
    ],
)
def test_invalid_arguments_print_an_error(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert main(arguments.split()) == 1
    assert message in capsys.readouterr().err


def test_demo_writes_its_outputs_and_never_replaces_them(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("mmgdv.apis.demo.IMAGE_COUNTS", dict(train=8, val=2, test=3))
    assert call_cli(main, "demo", "--out", tmp_path, "--minutes", 0.01) == 0
    assert json.loads((tmp_path / "metrics.json").read_bytes())["images"] == 3
    info = json.loads((tmp_path / "synthetic-towers" / "test.json").read_bytes())["info"]
    assert "Synthetic" in info["description"]
    assert [name for name, _ in pyogrio.list_layers(tmp_path / "towers.gpkg")][:2] == [
        "towers",
        "boxes",
    ]
    assert pyogrio.list_layers(tmp_path / "lines.gpkg")[0][0] == "spans"
    assert "not_covered" in pyogrio.raw.read(tmp_path / "changes.gpkg", "changes")[3][3]
    assert cv2.imread(str(tmp_path / "map.jpg")).std() > 10
    assert call_cli(main, "demo", "--out", tmp_path) == 1
    assert "already holds" in capsys.readouterr().err


def test_train_tool_accepts_mmdetection_flags(tmp_path, capsys):
    data = support.write_yolo(tmp_path / "data", support.make_tiles(6))
    flags = ("--work-dir", tmp_path / "run", "--amp", "--auto-scale-lr", "--launcher", "none")
    options = ("--cfg-options", f"data_root={data}", "train_cfg.max_epochs=1", "input_size=64")
    process = run_python(
        ROOT / "tools" / "train.py", TINY_CONFIG, *flags, "--local-rank", 0, *options
    )
    assert "Trained 1.0 epochs" in process.stdout, process.stderr
    assert (
        call_cli(
            mmdet_style.run_train_tool, TINY_CONFIG, *flags, "--resume", "--epochs", 2, *options
        )
        == 0
    )
    assert "from epoch 1." in capsys.readouterr().err


def test_test_tool_accepts_mmdetection_flags(trained, tmp_path):
    flags = ("--work-dir", tmp_path, "--out", tmp_path / "out.pkl", "--show-dir", "shown")
    scores = ("--json", tmp_path / "scores.json")
    process = run_python(
        ROOT / "tools" / "test.py", trained.config, trained.checkpoint, *flags, *scores
    )
    assert process.returncode == 0, process.stderr
    assert len(pickle.loads((tmp_path / "out.pkl").read_bytes())) == 16
    assert len(list(tmp_path.glob("*/shown/*.jpg"))) == 16

    baseline_scores = json.loads(scores[1].read_bytes())
    assert (
        call_cli(
            mmdet_style.run_test_tool, TINY_CONFIG, trained.checkpoint, *flags[:2], *scores, "--tta"
        )
        == 0
    )
    tta_scores = json.loads(scores[1].read_bytes())
    assert tta_scores["AP"] != baseline_scores["AP"]
    assert tta_scores["AP50"] == pytest.approx(baseline_scores["AP50"], abs=0.15)


def test_wheel_contains_the_configs_and_the_model(tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site := tmp_path / "site")
    assert (site / "mmgdv/review_app/static/main.js").is_file()
    code = """
import mmgdv, numpy
from mmgdv.config.loading import load_config
from mmgdv.utils.package_data import list_builtin_configs
configs = [load_config(name) for name in list_builtin_configs()]
print(mmgdv.__file__, len(configs), mmgdv.info("yolov9_gdv_s_srsptd").params)
print(mmgdv.detect("towers_v1", numpy.full((64, 64, 3), 90, "uint8"), gsd=0.15).threshold)
"""
    process = run_python("-c", code, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(site)})
    expected = [site / "mmgdv" / "__init__.py", len(list_builtin_configs()), 11_434_750, 0.65]
    assert process.stdout.split() == list(map(str, expected)), process.stderr
