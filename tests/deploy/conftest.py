"""A calibrated model, its export, and a scene to run them on."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from conftest import build_once
from deploy_support import HALF_METER_TRANSFORM, INT8, LOADER, run_calibration
from scene_support import boxes_to_map, write_layer, write_raster

import mmgdv
from mmgdv.datasets.synthetic import generate_synthetic_scene
from mmgdv.deploy.backends.loader import load_scene_model
from mmgdv.deploy.backends.openvino import _get_core


class Scene(NamedTuple):
    raster: Path
    ground_truth: Path


@pytest.fixture(scope="module")
def calibrated(trained, towers, tmp_path_factory):
    """The tiny model with a screener and an int8 model.

    Its 12 val images cannot resolve the accuracy gate's 0.01, so the gate is off here. Separate
    tests cover the gate and bound the int8 model's error.
    """

    def calibrate_model(directory):
        options = {"calibration": dict(int8=True, screener_steps=200)}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(f"{INT8}.MAX_METRIC_DROP", 1)
            return run_calibration(trained, towers, directory, options)

    return build_once(tmp_path_factory, "calibrated", calibrate_model)


@pytest.fixture(scope="module")
def exported(calibrated, tmp_path_factory):
    def export_model(directory):
        return mmgdv.export(calibrated, directory / "model.onnx")

    return build_once(tmp_path_factory, "exported", export_model)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    positions = np.array([(x, y) for x in range(60, 700, 110) for y in range(60, 400, 130)], float)
    bgr, boxes = generate_synthetic_scene(768, positions, np.random.default_rng(0))
    directory = tmp_path_factory.mktemp("scene")
    return Scene(
        write_raster(directory / "a.tif", bgr[..., ::-1], HALF_METER_TRANSFORM),
        write_layer(directory / "truth.gpkg", boxes_to_map(np.divide(boxes, 2))),
    )


@pytest.fixture
def float32(monkeypatch):
    """Disable the reduced precisions that depend on the hardware: bfloat16, float16 and TF32."""
    core = _get_core.__wrapped__()  # A new core, after the inference that prevents a deadlock.
    core.set_property("CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    monkeypatch.setattr("mmgdv.deploy.backends.openvino._get_core", lambda: core)
    monkeypatch.setattr(f"{LOADER}.has_gpu", lambda: False)
    load_scene_model.cache_clear()
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield
    load_scene_model.cache_clear()
