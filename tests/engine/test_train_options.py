"""``train --logger`` and ``train --dry-run``."""

import json
import re
from types import SimpleNamespace

import pytest
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from support import TINY_CONFIG, hash_directory_files, make_tiles, write_voc

import mmgdv
from mmgdv.cli import main
from mmgdv.errors import ConfigError, OutputError

CLOCK = SimpleNamespace(seconds=0.0, monotonic=lambda: CLOCK.seconds)
pytestmark = pytest.mark.usefixtures("skip_figures")


@HOOKS.register_module(force=True)
class MockClockHook(Hook):
    """The first step takes 100 s and each other one 2 s. A validation batch takes 1 s."""

    def before_train_iter(self, runner, **kwargs):
        CLOCK.seconds += 2 if runner.iter else 100

    def before_val_iter(self, runner, **kwargs):
        CLOCK.seconds += 1


@pytest.fixture
def data(tmp_path, monkeypatch):
    """32 training images in batches of 4, and one validation batch."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mmgdv.engine.time_estimate.time", CLOCK)
    return write_voc(tmp_path / "data", make_tiles(40))


def test_dry_run_prints_the_settings_and_writes_nothing(data, tmp_path, capsys):
    before = hash_directory_files(tmp_path), sorted(tmp_path.iterdir())
    command = ["train", str(TINY_CONFIG), "--data", str(data), "--epochs", "50", "--dry-run"]
    options = ["--logger", "tensorboard", "--weights", "timm/not_downloaded.in1k"]
    hook = "default_hooks.clock.type=MockClockHook"
    subset = "train_dataloader.dataset.indices=16"
    assert main([*command, *options, "--cfg-options", hook, subset]) == 0
    output = capsys.readouterr().out
    assert re.search(r"input_size +96\n.*train_dataloader.batch_size +4\n", output, re.DOTALL)
    assert "7 min for 50 epochs, at 2 s per batch" in output  # 50 * 4 * 2 s + 10 * 1 s
    assert (hash_directory_files(tmp_path), sorted(tmp_path.iterdir())) == before


def test_estimate_counts_validations_calibration_and_the_time_budget(data):
    options = {
        "default_hooks.clock.type": "MockClockHook",
        "train_cfg.val_interval": 1,
        "calibration": True,
    }
    estimate = mmgdv.train(TINY_CONFIG, data, epochs=50, cfg_options=options, dry_run=True).estimate
    assert estimate.total_seconds == pytest.approx(50 * (8 * 2 + 1) + 55, rel=0.01)
    result = mmgdv.train(TINY_CONFIG, data, minutes=10, cfg_options=options, dry_run=True)
    assert result.estimate.total_seconds == 600
    assert result.estimate.epochs == pytest.approx((600 - 55) / (8 * 2 + 1), rel=0.01)


def test_dry_run_checks_and_resumes_an_existing_run(trained, towers, monkeypatch):
    monkeypatch.setattr("mmgdv.engine.time_estimate._MAX_STEPS", 4)
    directory = trained.checkpoint.parent
    with pytest.raises(OutputError, match="already holds a run"):
        mmgdv.train(TINY_CONFIG, towers, directory, dry_run=True)
    result = mmgdv.train(TINY_CONFIG, towers, directory, epochs=160, resume=True, dry_run=True)
    assert result.completed_fraction == 40 / 160


def test_tensorboard_receives_the_losses_and_scores(data, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    with pytest.raises(ConfigError, match=r"--logger must be one of .*tensorboard.*got 'board'"):
        mmgdv.train(TINY_CONFIG, data, "run", logger="board")
    mmgdv.train(TINY_CONFIG, data, "run", epochs=1, logger=["TensorBoard", "tensorboard"])
    (file,) = tmp_path.glob("run/*/vis_data/events.out.tfevents.*")
    events = EventAccumulator(str(file)).Reload()
    history = json.loads((tmp_path / "run/run.json").read_bytes())["history"]
    ((step, loss),) = ((event.step, event.value) for event in events.Scalars("loss"))
    assert step == 8
    assert min(row["loss"] for row in history["loss"]) * 0.99 < loss
    assert loss < max(row["loss"] for row in history["loss"]) * 1.01
    assert [event.value for event in events.Scalars("recall")] == [history["val"][0]["recall"]]
