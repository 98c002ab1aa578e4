"""Calibration: its attachments, its time budget, the int8 gate and the screener."""

import json

import numpy as np
import openvino as ov
import pytest
import shapely
import torch
from deploy_support import (
    INT8,
    LOADER,
    assert_same_detections,
    compute_match_rate,
    detect_candidates,
    run_calibration,
)
from scene_support import read_layer
from support import (
    make_noise_image,
)

import mmgdv
from mmgdv.checkpoint.format import read_checkpoint
from mmgdv.deploy.calibration.calibrator import Calibration
from mmgdv.errors import ConfigError


def test_calibration_adds_attachments_and_keeps_the_weights(calibrated, trained):
    expected_names = {"card.json", "screener.onnx", "int8.xml", "int8.bin"}
    assert set(read_checkpoint(calibrated).attachments) == expected_names
    torch.testing.assert_close(
        torch.load(calibrated)["state_dict"], torch.load(trained.checkpoint)["state_dict"]
    )
    metrics = mmgdv.info(calibrated).calibration
    assert metrics["float_AP50"] == pytest.approx(trained.val.AP50, abs=0.1)


def test_inaccurate_int8_model_is_replaced_by_the_float_graph(
    trained, towers, scene, tmp_path, monkeypatch, float32
):
    def zero_output(graph, tiles):
        zeros = ov.opset13.multiply(graph.get_result().input_value(0), np.float32(0))
        return ov.Model([zeros], graph.get_parameters())

    monkeypatch.setattr(f"{INT8}._quantize_graph", zero_output)
    file = run_calibration(trained, towers, tmp_path, {"calibration.int8": True})
    assert mmgdv.info(file).calibration["int8_AP50"] == 0
    with pytest.raises(ConfigError, match="holds no int8 model"):
        mmgdv.detect(file, make_noise_image(0), runtime="int8")
    expected = detect_candidates(file, scene, "torch")
    monkeypatch.delattr(f"{LOADER}._load_with_torch")  # The attached graph needs no conversion.
    assert_same_detections(file, expected, detect_candidates(file, scene, "auto"))


@pytest.mark.parametrize("metric", ["AP", "AP50", "F1"])
@pytest.mark.parametrize(("drop", "is_kept"), [(0.009, True), (0.011, False)])
def test_int8_gate_limits_the_drop_of_each_metric(monkeypatch, metric, drop, is_kept):
    from mmgdv.deploy.calibration.int8 import quantize_detector

    parameter = ov.opset13.parameter([1])
    graph = ov.Model([ov.opset13.relu(parameter)], [parameter])
    float_metrics = dict(AP=0.5, AP50=0.5, F1=0.5)
    results = iter([float_metrics, {**float_metrics, metric: 0.5 - drop}])
    monkeypatch.setattr(f"{INT8}._quantize_graph", lambda graph, tiles: graph)
    monkeypatch.setattr(f"{INT8}._evaluate_graph", lambda *_: next(results))
    files, _ = quantize_detector(graph, ["tower"], [], [], seed=0)
    assert bool(files) == is_kept


def test_calibration_budget_is_a_bounded_fraction_of_a_timed_run():
    assert [Calibration().get_budget_seconds(minutes) for minutes in (1, 5, 600)] == [0, 36, 55]
    assert Calibration(False, 0).get_budget_seconds(20) == 0


@pytest.mark.parametrize(("remaining_seconds", "is_trained"), [(100, False), (600, True)])
def test_screener_training_reserves_time_for_threshold_selection(
    trained, towers, tmp_path, monkeypatch, remaining_seconds, is_trained
):
    run = Calibration.run
    monkeypatch.setattr(Calibration, "run", lambda *args: run(*args[:4], 20, remaining_seconds))
    package = "mmgdv.deploy.calibration"
    monkeypatch.setattr(f"{package}.screener_threshold.estimate_selection_seconds", lambda *_: 100)
    monkeypatch.setattr(f"{package}.calibrator.can_export", lambda _: False)  # saves its tracing
    file = run_calibration(trained, towers, tmp_path, {"calibration.screener_steps": 2})
    metadata = json.loads(read_checkpoint(file).attachments["card.json"])
    assert ("screener_passes" in metadata["calibration"]) == is_trained


def test_screener_keeps_the_highest_scoring_true_positives(calibrated, scene, float32):
    """The screener changes the windows, and with them the context and the box of each object."""
    options = dict(runtime="float", screener=False, truth=scene.ground_truth)
    unscreened = mmgdv.detect(calibrated, scene.raster, **options)
    assert max(row.F1 for row in unscreened.truth) > 0.3
    objects = shapely.union_all(read_layer(scene.ground_truth, "truth")[0])
    true_positives = [tower for tower in unscreened.towers if objects.contains(tower.box.centroid)]
    screened = detect_candidates(calibrated, scene, "float")
    assert compute_match_rate(true_positives[:8], screened, min_iou=0.5) >= 0.75
