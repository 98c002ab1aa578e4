import json
import os
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from conftest import build_once
from mmdet.apis import init_detector
from support import TINY_CONFIG, make_tiles, run_python, write_voc

import mmgdv
from mmgdv.checkpoint.format import read_checkpoint
from mmgdv.deploy.merge import merge
from mmgdv.errors import CheckpointError


@pytest.fixture(scope="module")
def oracle_directory(tmp_path_factory):
    def run_oracle(directory):
        offline = dict(
            YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(directory)
        )
        script = Path(__file__).with_name("oracle.py")
        process = run_python(script, directory, env={**os.environ, **offline})
        assert process.returncode == 0, process.stderr
        return directory

    return build_once(tmp_path_factory, "oracle", run_oracle)


@pytest.fixture(scope="module")
def plain_yolov9(towers, tmp_path_factory):
    options = {"model.backbone.dbb": None, "model.neck.attention": None}
    train = partial(mmgdv.train, TINY_CONFIG, towers, epochs=8, cfg_options=options)
    return build_once(tmp_path_factory, "plain-yolov9", train).checkpoint


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_voc(tmp_path_factory.mktemp("data"), make_tiles(6, ("pole", "tower")))


def compute_raw_outputs(head, maps):
    """Return the box and class logits of all levels, shape (N, channels, anchors)."""
    classes, boxes = head(maps)
    return torch.cat(
        [torch.cat(pair, 1).flatten(2) for pair in zip(boxes, classes, strict=True)], 2
    )


@pytest.mark.parametrize(
    ("file", "config"),
    [
        ("yolov9s", "yolov9_s"),
        ("yolov9s", "yolov9_gdv_s"),
        ("yolov10s", "yolov10_s"),
        ("yolo11s", "yolo11_s"),
        ("legacy", "yolo11_s"),
        ("official", "yolov9_t"),
        ("official", "yolov9_gdv_t"),
    ],
)
def test_raw_outputs_match_the_upstream_model(
    oracle_directory, data, tmp_path, capsys, file, config
):
    run = mmgdv.train(config, data, tmp_path, epochs=0, weights=oracle_directory / f"{file}.pt")
    assert f"tensors from {oracle_directory / file}.pt" in capsys.readouterr().err
    assert not [name for name in sys.modules if name.startswith(("ultralytics", "models"))]
    assert read_checkpoint(run.checkpoint).classes == ["tower", "pole"]  # the file's order

    expected = torch.load(oracle_directory / "outputs.pth")
    images, (main, *auxiliary_outputs) = expected["images"], expected[file]
    assert (main[0] - main[1]).abs().mean() > 0.01
    model = init_detector(run.config, str(run.checkpoint), device="cpu")
    with torch.no_grad():
        for variant in (model, merge(model)):
            actual = compute_raw_outputs(
                variant.bbox_head.head_module, variant.extract_feat(images)
            )
            torch.testing.assert_close(actual, main, atol=1e-4, rtol=0)
        for auxiliary_output in auxiliary_outputs:
            maps = model.backbone(images)
            maps = model.neck.auxiliary(*maps) if file == "official" else model.neck(maps)
            torch.testing.assert_close(
                compute_raw_outputs(model.bbox_head.auxiliary, maps),
                auxiliary_output,
                atol=1e-4,
                rtol=0,
            )


def test_coco_weights_can_be_fine_tuned_resumed_and_reloaded(
    oracle_directory, data, tmp_path, capsys
):
    mmgdv.train(
        "yolov9_gdv_t", data, tmp_path / "a", epochs=1, weights=oracle_directory / "yolov9t.pt"
    )
    log = capsys.readouterr().err
    for part in ("12 tensors of the class", "GPA is new", "54 Diverse Branch", "copy of the main"):
        assert part in log
    run = mmgdv.train("yolov9_gdv_t", data, tmp_path / "a", epochs=2, resume=True)
    weights = read_checkpoint(run.checkpoint.with_name("last.pth")).weights
    assert weights["neck.top_down.attention.scale"] != 0
    assert weights["backbone.stages.0.1.cv2.0.m.0.cv1.sequence.bn.weight"].any()
    reloaded = mmgdv.train("yolov9_gdv_t", data, tmp_path / "b", epochs=0, weights=run.checkpoint)
    assert reloaded.val == run.val
    assert mmgdv.test(run.checkpoint, config="yolov9_gdv_t", split="val").AP == run.val.AP


def test_resume_keeps_the_options_set_by_the_initial_weights(oracle_directory, data, tmp_path):
    mmgdv.train("yolo11_s", data, tmp_path, epochs=0, weights=oracle_directory / "legacy.pt")
    config = read_checkpoint(
        mmgdv.train("yolo11_s", data, tmp_path, epochs=1, resume=True).checkpoint
    ).parse_config()
    assert (config.classes, config.model.backbone.sppf_activation) == (("tower", "pole"), False)


def test_class_matching_is_case_insensitive(oracle_directory, tmp_path, capsys):
    data = write_voc(tmp_path / "data", make_tiles(6, ("Pole", "mast")))
    run = mmgdv.train(
        "yolov9_t", data, tmp_path / "run", epochs=0, weights=oracle_directory / "official.pt"
    )
    assert read_checkpoint(run.checkpoint).classes == ["mast", "Pole"]
    assert "mast from tower, Pole from pole" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("file", "config", "cause"),
    [
        ("fused", "yolov9_t", "was fused"),
        ("relu", "yolov9_t", "activation ReLU"),
        ("yolov8n", "yolov9_t", "does not fit"),
        ("yolov9s", "yolov9_gdv_t", "of another shape"),
        ("yolo11s", "yolov10_s", "does not fit"),
    ],
)
def test_import_error_names_the_file_and_the_cause(
    oracle_directory, data, tmp_path, file, config, cause
):
    with pytest.raises(CheckpointError, match=rf"{file}\.pt.*{cause}"):
        mmgdv.train(config, data, tmp_path, epochs=0, weights=oracle_directory / f"{file}.pt")


def test_evaluating_a_yolo_file_suggests_the_import_command(oracle_directory, data):
    with pytest.raises(CheckpointError, match="--weights FILE --epochs 0"):
        mmgdv.test(oracle_directory / "yolov9t.pt", data)


def test_code_in_a_yolo_checkpoint_is_not_executed(data, tmp_path):
    code = """
import sys, torch
class Payload:
    def __reduce__(self):
        return exec, ("open('ran', 'w')",)
class Model(torch.nn.Module):
    __module__ = "models.yolo"
sys.modules["models"] = sys.modules["models.yolo"] = sys.modules["__main__"]
model = Model()
model._modules["loop"] = model
torch.save(dict(model=model, extra=Payload()), "bad.pt")
"""
    assert run_python("-c", code, cwd=tmp_path).returncode == 0
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        with pytest.raises(CheckpointError, match=r"bad\.pt cannot be imported: it has too many"):
            mmgdv.train(TINY_CONFIG, data, tmp_path / "run", weights="bad.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("sites", [["rep"], ["rep", "bottleneck", "transition"]])
def test_conversion_to_gdv_preserves_yolov9_predictions(towers, plain_yolov9, tmp_path, sites):
    options = {
        "model.backbone.dbb": dict(_delete_=True, sites=sites),
        "model.neck.dbb": dict(_delete_=True, sites=sites),
    }
    run = mmgdv.train(
        TINY_CONFIG, towers, tmp_path, epochs=0, weights=plain_yolov9, cfg_options=options
    )
    assert read_checkpoint(run.checkpoint).parse_config().model.neck.attention.residual is True

    def predict_boxes(checkpoint):
        mmgdv.test(checkpoint, predictions=tmp_path / "predictions.json")
        boxes = json.loads((tmp_path / "predictions.json").read_bytes())
        return torch.tensor([[*b["bbox"], b["score"]] for b in boxes if b["score"] > 0.01])

    before = predict_boxes(plain_yolov9)
    assert len(before) > 10
    torch.testing.assert_close(predict_boxes(run.checkpoint), before, atol=0.011, rtol=0)
