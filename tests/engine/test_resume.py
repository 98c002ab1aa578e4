"""Resuming interrupted and finished runs."""

import json
import os
import resource
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from support import ROOT, TINY_CONFIG, make_tiles, run_python, write_coco, write_file, write_voc

import mmgdv
from mmgdv.checkpoint.format import read_checkpoint
from mmgdv.cli import main
from mmgdv.errors import CheckpointError, ConfigError, DataError, OutputError

# An epoch has two steps, the last two epochs have no mosaic, and each step writes last.pth.
OPTIONS = {"default_hooks.checkpoint.every_seconds": 0, "train_cfg.late_from": 0.5}
EPOCHS = 4


def train_tiny_model(data, directory, **options):
    return mmgdv.train(
        TINY_CONFIG, data, directory, **{"cfg_options": OPTIONS, "epochs": EPOCHS, **options}
    )


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_voc(tmp_path_factory.mktemp("data"), make_tiles(10))


@pytest.fixture(scope="module")
def reference_run(data, tmp_path_factory):
    return train_tiny_model(data, tmp_path_factory.mktemp("reference_run")).checkpoint.parent


def assert_same_run(directory, reference_run):
    for name in ("best.pth", "last.pth"):
        actual, expected = read_checkpoint(directory / name), read_checkpoint(reference_run / name)
        torch.testing.assert_close(actual.weights, expected.weights, atol=0, rtol=0)
        assert actual.metadata == expected.metadata
    actual, expected = (
        json.loads((run / "run.json").read_bytes()) for run in (directory, reference_run)
    )
    assert actual["val"] == expected["val"]
    actual_ap, expected_ap = (
        [r["AP"] for r in run["history"]["val"]] for run in (actual, expected)
    )
    assert actual_ap == expected_ap
    assert not list(directory.glob(".*.partial"))


@pytest.mark.parametrize(
    ("file", "write_count"),
    [
        ("config.py", 1),  # before any checkpoint
        ("last.pth", 2),  # in the middle of the first epoch
        ("best.pth", 1),  # after an epoch, before its validation is saved
        ("last.pth", 3),  # between best.pth and last.pth
        ("last.pth", 11),  # after mosaic is disabled
        ("curves.png", 1),  # after the last step
    ],
)
def test_run_interrupted_at_any_write_resumes_exactly(
    data, reference_run, tmp_path, monkeypatch, file, write_count
):
    replace, written = Path.replace, []

    def interrupt_write(partial, target):
        written.append(target.name)
        if written.count(file) == write_count:
            raise KeyboardInterrupt
        return replace(partial, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", interrupt_write)
        with pytest.raises(KeyboardInterrupt):
            train_tiny_model(data, tmp_path)
    train_tiny_model(
        data, tmp_path, resume=True, epochs=None if (tmp_path / "last.pth").exists() else EPOCHS
    )
    assert_same_run(tmp_path, reference_run)


def test_run_killed_while_saving_resumes_exactly(data, reference_run, tmp_path):
    script = f"""
import itertools, os, signal, mmgdv
calls = itertools.count()
def kill_during_fsync(descriptor):
    if next(calls) == 9:
        os.ftruncate(descriptor, 1000)
        os.kill(os.getpid(), signal.SIGKILL)
os.fsync = kill_during_fsync
mmgdv.train({str(TINY_CONFIG)!r}, {str(data)!r}, "run", epochs={EPOCHS}, cfg_options={OPTIONS})
"""
    process = run_python(write_file(tmp_path / "killed.py", script), cwd=tmp_path)
    assert process.returncode == -signal.SIGKILL
    assert list((tmp_path / "run").glob(".*.partial"))
    train_tiny_model(data, tmp_path / "run", resume=True)
    assert_same_run(tmp_path / "run", reference_run)


def test_full_disk_is_reported_and_keeps_the_previous_checkpoint(
    data, reference_run, tmp_path, monkeypatch
):
    train_tiny_model(data, tmp_path, epochs=1)
    before = (tmp_path / "last.pth").read_bytes()

    def raise_disk_full(descriptor):
        if os.fstat(descriptor).st_size > 100_000:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OutputError, match=r"last\.pth: No space left"):
        train_tiny_model(data, tmp_path, resume=True)
    assert (tmp_path / "last.pth").read_bytes() == before


def test_disk_filling_during_a_write_is_reported(reference_run, tmp_path):
    saved = replace(read_checkpoint(reference_run / "last.pth"), file=tmp_path / "last.pth")
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, original_limits[1]))
    try:
        with pytest.raises(OutputError, match=r"last\.pth: File too large"):
            saved.write()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
    assert not list(tmp_path.iterdir())


def test_run_resumes_in_another_directory_with_more_epochs(data, reference_run, tmp_path):
    result = train_tiny_model(data, tmp_path, resume=reference_run / "last.pth", epochs=EPOCHS + 1)
    assert read_checkpoint(tmp_path / "last.pth").resume_state["loop"]["step"] == 10
    assert result.checkpoint == tmp_path / "best.pth"
    assert result.epochs == EPOCHS + 1


@pytest.mark.parametrize("files", [("last.pth",), ("last.pth", "best.pth")])
def test_finished_run_resumed_in_another_directory_has_a_best_checkpoint(
    data, reference_run, tmp_path, files
):
    for name in files:
        write_file(tmp_path / name, (reference_run / name).read_bytes())
    result = train_tiny_model(data, tmp_path / "new", resume=tmp_path / "last.pth")
    actual, expected = (
        read_checkpoint(result.checkpoint),
        read_checkpoint(reference_run / files[-1]),
    )
    torch.testing.assert_close(actual.weights, expected.weights)


def test_resuming_a_finished_run_keeps_its_best_checkpoint(data, reference_run):
    before = (reference_run / "best.pth").read_bytes()
    assert train_tiny_model(data, reference_run, resume=True).epochs == EPOCHS
    assert (reference_run / "best.pth").read_bytes() == before


def test_resume_rejects_a_changed_config_seed_or_dataset(data, reference_run, tmp_path):
    with pytest.raises(ConfigError, match=r"loss_bbox\.k was 2\.0 and is now 4"):
        train_tiny_model(
            data,
            reference_run,
            resume=True,
            cfg_options={**OPTIONS, "model.bbox_head.loss_bbox.k": 4},
        )
    with pytest.raises(ConfigError, match="seed was 0 and is now 5"):
        train_tiny_model(data, reference_run, resume=True, seed=5)
    with pytest.raises(DataError, match="10 images of the run"):
        train_tiny_model(
            write_voc(tmp_path / "other", make_tiles(10, first=50)), reference_run, resume=True
        )
    with pytest.raises(CheckpointError, match="weights but no training state"):
        train_tiny_model(data, tmp_path / "run", resume=reference_run / "best.pth")


def test_resume_does_not_overwrite_the_best_checkpoint_of_another_run(
    data, reference_run, tmp_path
):
    write_file(tmp_path / "best.pth", (reference_run / "best.pth").read_bytes())
    with pytest.raises(OutputError, match=r"no last\.pth"):
        train_tiny_model(data, tmp_path, resume=True)
    write_file(tmp_path / "split.json", "{}")  # As after a kill before the first last.pth.
    with pytest.raises(ConfigError, match="seed was 0 and is now 5"):
        train_tiny_model(data, tmp_path, resume=True, seed=5)


def test_resume_reevaluates_best_checkpoint_after_label_or_gsd_change(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/stored/format-1", tmp_path / "copy"))

    def resume_run(**options):
        mmgdv.train("plus.py", "data", "run", resume=True, cfg_options=no_calibration, **options)
        return [read_checkpoint(f"run/{name}.pth").metadata for name in ("best", "last")]

    no_calibration = dict(calibration=False)
    best, last = resume_run(gsd=2)
    assert (best.gsd_m, last.gsd_m, best.val["AP50"] > 0.5) == (2, 2, True)
    labels = json.loads(Path("data/val.json").read_bytes())
    for annotation in labels["annotations"]:
        annotation["bbox"] = [0, 0, 1, 1]
    write_file(Path("data/val.json"), labels)
    best, _ = resume_run()
    assert (best.gsd_m, best.val["AP50"]) == (2, 0)


def test_checkpoint_stores_the_data_sources_and_class_map(tmp_path, capsys):
    first = write_voc(tmp_path / "a", make_tiles(5, ("pylon",)))
    second = write_coco(tmp_path / "b", make_tiles(5, ("mast",), first=5))
    run, sources = tmp_path / "run", ["--data", first, "--data", second]
    command = list(map(str, ["train", TINY_CONFIG, *sources, "--work-dir", run, "--epochs", 0]))
    assert main([*command, "--class-map", "pylon=a tower", "mast=a tower"]) == 0
    output = capsys.readouterr()
    assert "8 train, 1 val, 1 test" in output.err
    assert "has not converged: its AP50 on val is 0.000" in output.err
    assert main([*command, "--resume"]) == 0
    assert main([*command, "--resume", "--class-map", "pylon=mast"]) == 1
    scores = mmgdv.test(run, split="all")
    assert (scores.images, list(scores.per_class)) == (10, ["a tower"])
