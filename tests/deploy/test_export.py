"""The ONNX export: its format, its results in ONNX Runtime, and invalid files."""

import json

import numpy as np
import onnx
import pytest
from deploy_support import (
    BOX_TOLERANCE_PX,
    SCORE_TOLERANCE,
    predict_best_boxes,
)
from support import (
    make_noise_image,
    read_coco_tiles,
    write_file,
)

import mmgdv
from mmgdv.checkpoint.format import read_checkpoint
from mmgdv.deploy.backends.decoding import decode_output
from mmgdv.errors import CheckpointError, OutputError


def test_export_has_the_shapes_and_metadata_that_deepness_requires(exported):
    onnx.checker.check_model(onnx.load(exported))
    session = pytest.importorskip("onnxruntime").InferenceSession(exported)
    (images,), (output,) = session.get_inputs(), session.get_outputs()
    assert (images.type, images.shape) == ("tensor(float)", ["batch", 3, 64, 64])
    assert output.shape == ["batch", 5, 84]
    properties = session.get_modelmeta().custom_metadata_map
    metadata = {key: json.loads(value) for key, value in properties.items()}
    assert metadata.pop("mmgdv")["format_version"] == 1
    assert 0 < metadata.pop("det_conf") < 1
    assert metadata.pop("mmgdv_screener")
    assert metadata == dict(
        model_type="Detector",
        det_type="YOLO_v9",
        class_names={"0": "tower"},
        resolution=50,
        tile_size=64,
        tiles_size=64,
        tiles_overlap=50,
        det_iou_thresh=0.5,
    )


def test_onnx_runtime_matches_the_checkpoint(exported, calibrated, towers, tmp_path, float32):
    best_boxes = predict_best_boxes(calibrated, towers, tmp_path)
    bgr = np.stack([tile.pixels for tile in read_coco_tiles(towers / "test.json")])
    rgb = np.concatenate([bgr[..., ::-1], np.full((1, 64, 64, 3), 114)])  # and one blank image
    images = rgb.transpose(0, 3, 1, 2).astype(np.float32) / 255
    session = pytest.importorskip("onnxruntime").InferenceSession(exported)
    (outputs,) = session.run(None, dict(images=images))
    for image_id, output in enumerate(outputs[:-1], 1):
        x, y, width, height, score = output[:, output[4].argmax()]
        xyxy = np.clip([x - width / 2, y - height / 2, x + width / 2, y + height / 2], 0, 64)
        xywh, expected = [*xyxy[:2], *xyxy[2:] - xyxy[:2]], best_boxes[image_id]
        assert xywh == pytest.approx(expected["bbox"], abs=BOX_TOLERANCE_PX)
        assert score == pytest.approx(expected["score"], abs=SCORE_TOLERANCE)
    assert not len(decode_output(outputs[-1], read_checkpoint(calibrated).metadata.scene_threshold))
    (unbatched,) = session.run(None, dict(images=images[3:4]))
    assert unbatched[0] == pytest.approx(outputs[3], abs=1e-3)


def test_export_rejects_an_existing_output(calibrated, exported):
    with pytest.raises(OutputError, match=r"model\.onnx exists"):
        mmgdv.export(calibrated, exported)


def test_unsupported_head_is_not_exported_and_runs_on_pytorch(towers, tmp_path, capsys):
    checkpoint = mmgdv.train("yolov7_tiny", towers, tmp_path, epochs=0).checkpoint
    with pytest.raises(CheckpointError, match="is a yolov7_tiny, which cannot be exported"):
        mmgdv.export(checkpoint, tmp_path / "model.onnx")
    mmgdv.detect(checkpoint, make_noise_image(0), score=0.5)
    assert "with PyTorch" in capsys.readouterr().err


def test_newer_third_party_and_truncated_models_are_rejected(calibrated, exported, tmp_path):
    model = onnx.load(exported)
    entry = next(entry for entry in model.metadata_props if entry.key == "mmgdv")
    entry.value = json.dumps({**json.loads(entry.value), "format_version": 2})
    newer = model.SerializeToString()
    entry.key = "other"
    for name, content, message in [
        ("newer.onnx", newer, "format version 2"),
        ("third_party.onnx", model.SerializeToString(), "not written by 'mmgdv export'"),
        ("partial.onnx", newer[:9999], "is truncated"),
        ("empty.onnx", b"", "is truncated"),
        ("partial.pth", calibrated.read_bytes()[:-9999], "is truncated"),
    ]:
        with pytest.raises(CheckpointError, match=f"{name}.*{message}"):
            mmgdv.detect(write_file(tmp_path / name, content), make_noise_image(0))
