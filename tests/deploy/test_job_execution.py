"""Scenes as jobs of a real model: resumed, in worker processes and on Slurm."""

import os
import signal
import subprocess
import sys
import time

import cv2
import pytest
from affine import Affine
from deploy_support import (
    HALF_METER_TRANSFORM,
    LOADER,
)
from scene_support import read_layer, write_raster
from support import (
    run_python,
)

import mmgdv
from mmgdv.inference.journal import iter_records


def write_scene_copies(scene, directory, count):
    rgb = cv2.imread(str(scene.raster))[..., ::-1]
    for index in range(count):
        transform = HALF_METER_TRANSFORM @ Affine.translation(1000 * index, 0)
        write_raster(directory / f"{index}.tif", rgb, transform)
    return directory


def test_killed_detection_resumes(exported, scene, tmp_path):
    directory, output = write_scene_copies(scene, tmp_path / "in", 4), tmp_path / "out.gpkg"
    command = ["-m", "mmgdv", "detect", exported, directory, "--out", output, "--no-screener"]
    process = subprocess.Popen([sys.executable, *command], stderr=subprocess.DEVNULL)
    while not any(iter_records(tmp_path.glob(".*.progress/*.blocks.jsonl"))):
        assert process.poll() is None
        time.sleep(0.005)
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert not output.exists()
    assert "more were done before" in run_python(*command).stderr
    per_scene = mmgdv.detect(exported, scene.raster, screener=False).towers
    assert len(read_layer(output, "towers")[0]) == 4 * len(per_scene) > 0
    assert not list(tmp_path.glob(".*"))


def test_scenes_run_in_one_worker_per_device(exported, scene, tmp_path, monkeypatch):
    monkeypatch.setattr(f"{LOADER}._GPU_BREAK_EVEN_PIXELS_PER_CORE", 0)
    monkeypatch.setattr("mmgdv.inference.scheduling.has_gpu", lambda: True)
    monkeypatch.setattr("mmgdv.executors.local._build_worker_environments", lambda *_: [{}, {}])
    monkeypatch.setattr("mmgdv.inference.scheduling.MIN_CHUNK_BLOCKS", 2)
    result = mmgdv.detect(exported, write_scene_copies(scene, tmp_path, 3))
    assert len(result.towers) == 3 * len(mmgdv.detect(exported, scene.raster).towers) > 0


@pytest.mark.skipif("MMGDV_TEST_SLURM" not in os.environ, reason="needs tools/local_slurm.sh")
def test_scenes_run_on_slurm(exported, scene, tmp_path, monkeypatch):
    monkeypatch.setattr("mmgdv.inference.scheduling.MIN_CHUNK_BLOCKS", 2)
    directory = write_scene_copies(scene, tmp_path / "in", 3)
    result = mmgdv.detect(exported, directory, tmp_path / "a.gpkg", slurm={})
    assert len(result.towers) == 3 * len(mmgdv.detect(exported, scene.raster).towers) > 0
