"""Trains, reloads and runs every comparison detector at full size, through the public API."""

import json
from types import SimpleNamespace

import pytest
import shapely
import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from support import Tile, make_noise_image, write_coco

import mmgdv
from mmgdv.utils.package_data import BASELINE_NAMES

RECORD = SimpleNamespace()


@HOOKS.register_module(force=True)
class TrainingRecorderHook(Hook):
    """Stores in `RECORD` what the tests check about a training run."""

    def before_train(self, runner):
        parameters = dict(runner.model.named_parameters())
        trainable = {name: p for name, p in parameters.items() if p.requires_grad}
        groups = runner.optim_wrapper.optimizer.param_groups
        RECORD.optimized_ids = sorted(id(p) for group in groups for p in group["params"])
        RECORD.trainable_ids = sorted(map(id, trainable.values()))
        RECORD.frozen_names = parameters.keys() - trainable.keys()
        RECORD.names_without_gradient = set(trainable)
        RECORD.initial_sums = compute_parameter_sums(runner.model)
        RECORD.losses = []
        for name, parameter in trainable.items():
            parameter.register_hook(
                lambda _, name=name: RECORD.names_without_gradient.discard(name)
            )

    def after_train_iter(self, runner, outputs, **kwargs):
        RECORD.losses.append(outputs["loss"].item())
        RECORD.is_in_training_mode = all(module.training for module in runner.model.modules())
        RECORD.final_sums = compute_parameter_sums(runner.model)

    def after_val_iter(self, runner, outputs, **kwargs):
        RECORD.val_scores = outputs[0].pred_instances.scores.tolist()


@HOOKS.register_module(force=True)
class VarianceFloorHook(Hook):
    """Keeps a barely trained network from diverging in evaluation mode.

    A batch norm sees as few as four values per channel here, so its variance can be near zero.
    The YOLO detectors would then output only scores of 0 or 1, and boxes outside the image.
    """

    priority = "HIGHEST"  # The EMA hook must see the result.

    def after_train_iter(self, runner, **kwargs):
        for module in runner.model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.running_var.clamp_(min=0.5)


def compute_parameter_sums(model):
    return torch.stack([p.detach().sum() for p in model.parameters() if p.requires_grad])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """At batch size 1, one training step has two classes and the other has no objects."""
    boxes = [("pole", 4, 6, 20, 30), ("tower", 24, 20, 60, 58)]
    tiles = [Tile(f"{n}.png", make_noise_image(n), [] if n == 1 else boxes) for n in range(3)]
    directory = tmp_path_factory.mktemp("data")
    write_coco(directory, tiles[:2], name="train.json")
    return write_coco(directory, tiles[2:], name="val.json")


@pytest.fixture(autouse=True)
def without_unused_outputs(monkeypatch):
    """Skip writing ``last.pth``, the largest file of a run, and rendering the figures."""
    monkeypatch.setattr("mmgdv.engine.trainer.Trainer.save_state", lambda *args: None)
    monkeypatch.setattr("mmgdv.visualization.sample_grid.save_figure", lambda *args: None)


def make_fast_options(name):
    """Return config overrides for smaller inputs and fewer proposals. No layer changes size."""
    options = {
        "custom_hooks": [dict(type="TrainingRecorderHook"), dict(type="VarianceFloorHook")],
        "train_dataloader.batch_size": 1,
        "input_size": 288 if name == "ssd512" else 64,
        "calibration": False,
    }
    if "rcnn" in name:
        options["model.train_cfg.rpn_proposal.max_per_img"] = 10
        options |= {"model.test_cfg.rpn.max_per_img": 10, "model.test_cfg.rcnn.score_thr": 0.0}
    elif name != "deformable_detr":
        options["model.test_cfg.score_thr"] = 0.0
    return options


@pytest.mark.parametrize("name", BASELINE_NAMES)
def test_detector_trains_reloads_and_detects(name, data, tmp_path, monkeypatch):
    options = make_fast_options(name)
    result = mmgdv.train(name, data, tmp_path, epochs=1, weights="none", cfg_options=options)
    assert len(RECORD.losses) == 2
    assert torch.tensor(RECORD.losses).isfinite().all()
    assert RECORD.optimized_ids == RECORD.trainable_ids
    assert all(key.endswith("bins") for key in RECORD.frozen_names)
    assert RECORD.is_in_training_mode  # No batch norm is frozen at its initial statistics.
    assert not RECORD.names_without_gradient
    assert (RECORD.initial_sums != RECORD.final_sums).float().mean() > 0.5

    # The checkpoint replaces every weight from here on, and zeros are faster than random values.
    monkeypatch.setattr("torch.nn.init.kaiming_uniform_", lambda x, **_: torch.nn.init.zeros_(x))
    mmgdv.test(result.checkpoint, split="val", predictions=tmp_path / "boxes.json")
    reloaded_scores = [box["score"] for box in json.loads((tmp_path / "boxes.json").read_bytes())]
    assert reloaded_scores
    assert sorted(reloaded_scores) == pytest.approx(sorted(RECORD.val_scores), abs=1e-5)
    # Most scores are near the class prior, which can be as low as that absolute tolerance.
    assert sorted(reloaded_scores) == pytest.approx(sorted(RECORD.val_scores), rel=1e-3)

    # `detect` on the validation image yields no score much above the validation scores.
    rgb = make_noise_image(2)[..., ::-1]
    towers = mmgdv.detect(result.checkpoint, rgb, score=1e-9, runtime="torch").towers
    assert towers
    max_score = min(max(reloaded_scores) + 0.05, 1.5 * max(reloaded_scores))
    assert all(0 < tower.score <= max_score for tower in towers)
    assert all(tower.box.within(shapely.box(0, 0, 81, 65)) for tower in towers)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", ["faster_rcnn_r101", "retinanet_r101", "deformable_detr"])
def test_float16_training_on_gpu_has_finite_losses(name, data, tmp_path):
    options = make_fast_options(name) | {"optim_wrapper.precision": "float16"}
    mmgdv.train(name, data, tmp_path, epochs=3, weights="none", cfg_options=options)
    assert torch.tensor(RECORD.losses).isfinite().all()
