"""Agreement between the inference backends, and selection of one."""

import os
import shutil

import cv2
import numpy as np
import pytest
import torch
from deploy_support import (
    BOX_TOLERANCE_PX,
    HALF_METER_TRANSFORM,
    LOADER,
    SCORE_TOLERANCE,
    assert_agreement,
    assert_same_detections,
    compute_match_rate,
    detect_candidates,
    predict_best_boxes,
)
from scene_support import boxes_to_map, read_layer, write_raster
from support import (
    make_noise_image,
    read_coco_tiles,
    run_python,
    write_coco,
)

import mmgdv
from mmgdv.deploy.backends.loader import load_scene_model
from mmgdv.deploy.inference_model import restore_model
from mmgdv.deploy.onnx_export import ExportWrapper


def test_float_runtimes_agree_on_every_detection(calibrated, exported, scene, float32):
    for screener in (False, True):  # The detector gets whole blocks, and then small windows.
        expected = detect_candidates(calibrated, scene, "torch", screener=screener)
        actual = detect_candidates(calibrated, scene, "float", screener=screener)
        assert_same_detections(calibrated, expected, actual)
    assert_same_detections(calibrated, expected, detect_candidates(exported, scene, "auto"))


def test_pytorch_backend_suppresses_boxes_once(calibrated, exported, scene, float32):
    """The config's NMS at IoU 0.7 would remove boxes that survive a single pass at 0.5."""
    image = cv2.imread(str(scene.raster))[:384, :384, ::-1]
    (actual,), (expected,) = (
        load_scene_model(file, file.name, runtime, (), False).backend([image], 0.01)
        for file, runtime in ((calibrated, "torch"), (exported, "float"))
    )
    assert len(expected) > 50
    assert actual == pytest.approx(expected, abs=BOX_TOLERANCE_PX)


def test_export_wrapper_computes_in_float32_on_the_device_of_the_model(trained):
    """Like a GPU, the meta device rejects an operand that is on the CPU."""
    network = ExportWrapper(restore_model(trained.checkpoint, ()).model).to("meta", torch.float16)
    output = network(torch.empty(2, 3, 64, 64, device="meta", dtype=torch.float16))
    assert (output.shape, output.dtype) == ((2, 5, 84), torch.float32)


def test_int8_error_is_bounded(calibrated, scene, float32):
    """No bound holds for every box, because a small error can change which box NMS keeps.

    With two training seeds, 85-94% of the boxes met the IoU of 0.8, and 95-99% that of 0.5. The
    first rate falls below 45% if boxes are shifted by 3 px or scores are scaled by 0.7.
    """
    expected = detect_candidates(calibrated, scene, "float")
    actual = detect_candidates(calibrated, scene, "int8")
    assert_agreement(calibrated, expected, actual, min_iou=0.8, score_tolerance=0.1, min_rate=0.7)
    assert_agreement(calibrated, expected, actual, min_iou=0.5, score_tolerance=0.1, min_rate=0.9)


def test_detect_matches_test_on_the_same_pixels(trained, towers, tmp_path, float32):
    tile = max(read_coco_tiles(towers / "test.json"), key=lambda tile: len(tile.boxes))
    rgb = tile.pixels[..., ::-1]
    data = write_coco(tmp_path / "data", [tile, tile._replace(name="copy.tif")])
    geotiff = write_raster(data / "images" / "copy.tif", rgb, HALF_METER_TRANSFORM)
    best_boxes = predict_best_boxes(trained.checkpoint, data, tmp_path)
    assert best_boxes[1]["bbox"] == pytest.approx(best_boxes[2]["bbox"], abs=1e-3)
    x, y, width, height = best_boxes[1]["bbox"]
    box_px = (x, y, x + width, y + height)
    for source, expected in [
        (data / "images" / tile.name, box_px),
        (rgb, box_px),
        (geotiff, boxes_to_map([np.divide(box_px, 2)])[0].bounds),
    ]:
        tower = mmgdv.detect(trained.checkpoint, source, score=0.01, runtime="torch").towers[0]
        assert tower.box.bounds == pytest.approx(expected, abs=BOX_TOLERANCE_PX)
        assert tower.score == pytest.approx(best_boxes[1]["score"], abs=SCORE_TOLERANCE)


def test_detect_imports_neither_torch_nor_telemetry(calibrated, exported, trained, scene, tmp_path):
    """It also runs on non-ASCII paths in the C locale."""
    mmgdv.detect(trained.checkpoint, make_noise_image(0), runtime="float")  # caches the conversion
    c_locale = dict(LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    environment = {**os.environ, **c_locale, "CUDA_VISIBLE_DEVICES": ""}
    directory = tmp_path / "données 1"
    directory.mkdir()
    shutil.copy(scene.raster, directory / "电塔.tif")
    for index, model in enumerate((calibrated, exported, trained.checkpoint)):
        output = directory / f"{index}.gpkg"
        command = ("-m", "mmgdv", "detect", model, directory, "--out", output)
        process = run_python("-X", "importtime", *command, env=environment)
        assert process.returncode == 0, process.stderr[-2000:]
        import_lines = [line for line in process.stderr.splitlines() if "|" in line]
        packages = {line.split()[-1].partition(".")[0] for line in import_lines}
        assert "openvino" in packages
        assert not packages & {"torch", "mmengine"}
        assert "openvino_telemetry.main" not in process.stderr
        assert set(read_layer(output, "towers")[1]["source"]) == {"电塔.tif"}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_float16_on_a_gpu_finds_the_highest_scoring_boxes(calibrated, scene, capsys):
    expected = mmgdv.detect(calibrated, scene.raster, runtime="float").towers[:8]
    assert compute_match_rate(expected, detect_candidates(calibrated, scene, "torch"), 0.7) == 1
    assert "half precision on the GPU" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("break_even_ratio", "backend_name"), [(1.1, "OpenVINO in int8"), (0.9, "PyTorch")]
)
def test_only_a_large_workload_selects_the_gpu(
    calibrated, scene, monkeypatch, capsys, break_even_ratio, backend_name
):
    monkeypatch.setattr("loky.cpu_count", lambda: 4)
    monkeypatch.setattr(f"{LOADER}._GPU_BREAK_EVEN_PIXELS_PER_CORE", break_even_ratio * 768**2 / 4)
    gpu_results = iter([True])  # A second True would move the model to the GPU.
    monkeypatch.setattr(f"{LOADER}.has_gpu", lambda: next(gpu_results, False))
    mmgdv.detect(calibrated, scene.raster)
    assert f"with {backend_name}" in capsys.readouterr().err
