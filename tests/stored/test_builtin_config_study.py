"""A study keeps its jobs when a later release changes a built-in config that it uses."""

import csv
import json
import shutil
from pathlib import Path

import pytest
import support

import mmgdv
from mmgdv.executors.dispatch import run_in_process
from mmgdv.study.definition import load_study
from mmgdv.study.directory import StudyDirectory
from mmgdv.study.planning import plan_jobs
from mmgdv.study.splits import prepare_data
from mmgdv.utils import package_data

RECIPE_FILE = "_base_/recipe.py"


@pytest.fixture(autouse=True)
def configs(tmp_path, monkeypatch):
    """Work in a copy of the stored study, with an edited copy of the built-in configs."""
    stored = Path(__file__).with_name("shipped-config-study")
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "copy"))
    configs = shutil.copytree(package_data.CONFIG_DIRECTORY, tmp_path / "package" / "configs")
    projects = shutil.copytree(package_data.PROJECT_DIRECTORY, configs.with_name("projects"))
    for module in ("utils.package_data", "compat.package_configs", "study.snapshots"):
        monkeypatch.setattr(f"mmgdv.{module}.CONFIG_DIRECTORY", configs)
    monkeypatch.setattr("mmgdv.study.snapshots.PROJECT_DIRECTORY", projects)
    monkeypatch.setattr("mmgdv.executors.local.run_in_workers", run_in_process)
    append_line(configs / RECIPE_FILE, "added_by_a_release = 1")
    return configs


def append_line(file, line):
    support.write_file(file, f"{file.read_text()}\n{line}\n")


def plan_study(path="study", **options):
    study, directory = load_study("study.py", **options), StudyDirectory(path)
    data = prepare_data(study, "data", skip_bad=False)
    return plan_jobs(study, data, directory.jobs, [], directory.read_history())


def read_rows():
    return list(csv.DictReader(Path("study/results.csv").read_text("utf-8").splitlines()))


def test_finished_jobs_are_reported_without_retraining():
    rows, job_files = read_rows(), support.hash_directory_files(Path("study/jobs"))
    Path("study/results.csv").unlink()
    assert not mmgdv.benchmark("study.py", "data", "study").failures
    assert support.hash_directory_files(Path("study/jobs")) == job_files
    assert [{**row, "AP_point": ""} for row in rows] == read_rows()
    assert [job.is_done for job in plan_study()] == [True, True]  # study.json was rewritten


def test_additional_round_trains_with_the_configs_of_finished_rounds():
    options = dict(detectors=["yolov9_gdv_plus_s"], rounds=2)
    first, second = mmgdv.benchmark("study.py", "data", "study", **options).rows
    assert (second["params"], "AP_point" in second) == (first["params"], True)
    assert "added_by" not in next(Path("study").rglob("config.py")).read_text()


def test_metric_added_by_a_later_release_is_scored_without_retraining():
    append_line(Path("study.py"), "metrics = ['AP_point']")
    assert [(job.summary_file.exists(), job.is_done) for job in plan_study()] == [(True, False)] * 2


def test_changed_options_config_or_labels_create_new_jobs():
    for options in (dict(epochs=3), dict(cfg_options={"input_size": 96})):
        assert [job.directory.exists() for job in plan_study(**options)] == [False, False]
    append_line(Path("inheriting.py"), "reference_lr = 0.002")
    assert [job.directory.exists() for job in plan_study()] == [True, False]
    labels = json.loads(Path("data/train.json").read_bytes())
    labels["annotations"].pop()
    support.write_file(Path("data/train.json"), labels)
    assert [job.directory.exists() for job in plan_study()] == [False, False]


def test_changed_builtin_config_keeps_jobs_only_across_releases(configs, monkeypatch):
    with StudyDirectory("new").open_for_writing("study"):
        for job in plan_study("new"):
            job.directory.mkdir(parents=True)
    append_line(configs / RECIPE_FILE, "added_by_a_release = 2")
    assert [job.directory.exists() for job in plan_study("new")] == [False, False]
    monkeypatch.setattr("mmgdv.study.directory.__version__", "99.0")
    assert [job.directory.exists() for job in plan_study("new")] == [True, True]
