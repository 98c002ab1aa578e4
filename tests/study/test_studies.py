"""Complete studies with small models: execution, resumption and the report."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

import pytest
import support
from conftest import build_once
from executor_support import wait_until
from support import ROOT, TINY_CONFIG, hash_directory_files, make_tiles, run_python, write_file

import mmgdv
from mmgdv.checkpoint.format import read_checkpoint
from mmgdv.cli import main
from mmgdv.errors import OutputError
from mmgdv.evaluation.metrics import METRIC_NAMES
from mmgdv.executors import local
from mmgdv.executors.dispatch import run_in_process
from mmgdv.study.definition import load_study
from mmgdv.study.findings import summarize_findings
from mmgdv.study.planning import plan_jobs
from mmgdv.study.results import CollectedResults
from mmgdv.study.runner import StudyResult
from mmgdv.study.splits import prepare_data
from mmgdv.utils.package_data import list_builtin_studies
from mmgdv.visualization.text_table import TextTable

MICRO_CONFIG = Path(__file__).with_name("micro.py")
NARROW_YOLOV9 = {
    "model.backbone.widen_factor": 0.25,
    "model.backbone.depth": 1,
    "model.neck.widen_factor": 0.25,
    "model.neck.depth": 1,
    "model.bbox_head.head_module.widen_factor": 0.25,
    "input_size": 64,
}
NARROW_YOLOV3 = {
    "model.backbone": dict(
        _delete_=True, type="mmdet.MobileNetV2", widen_factor=0.25, out_indices=(2, 4, 6)
    ),
    "model.neck.in_channels": [80, 24, 8],
    "model.neck.out_channels": [16, 16, 16],
    "model.bbox_head.in_channels": [16, 16, 16],
    "model.bbox_head.out_channels": [16, 16, 16],
    "input_size": 64,
}
RECIPE_SUFFIXES = dict(quick="", gdv_ablation_cpu="", epd="_epd", epd_mixed_resolution="_epd")


class FinishedStudy(NamedTuple):
    file: Path
    data_path: Path
    directory: Path
    result: StudyResult


def read_result_rows(directory):
    return list(csv.DictReader((directory / "results.csv").read_text("utf-8").splitlines()))


@pytest.fixture
def in_process_executor(monkeypatch):
    """Avoid the start-up time of a worker process, in tests that are not about workers."""
    monkeypatch.setattr(local, "run_in_workers", run_in_process)


@pytest.mark.usefixtures("in_process_executor")
def test_killed_study_resumes_and_trains_each_of_ten_rounds_once(tmp_path, capsys):
    data_path, directory = support.write_voc(tmp_path / "data", make_tiles(10)), tmp_path / "study"
    study = write_file(tmp_path / "custom.py", f"detectors = [{str(MICRO_CONFIG)!r}]\nepochs = 1")
    arguments = list(map(str, [study, "--data", data_path, "--work-dir", directory]))
    command = [ROOT / "tools" / "benchmark.py", *arguments]
    with subprocess.Popen([sys.executable, *command], stderr=subprocess.PIPE) as process:
        wait_until(lambda: list(directory.glob("jobs/micro/round-04*/split.json")))
        process.send_signal(signal.SIGKILL)
        process.communicate(timeout=200)  # The pipe closes when the orphaned worker has exited.

    def get_checkpoint_mtimes():
        return {file: file.stat().st_mtime_ns for file in directory.glob("jobs/*/*/best.pth")}

    before = {
        file: ns for file, ns in get_checkpoint_mtimes().items() if "round-04" not in str(file)
    }
    assert main(["benchmark", *arguments]) == 0
    assert "7 jobs of 10 to run" in capsys.readouterr().err
    assert len(before) == 3
    assert before.items() < get_checkpoint_mtimes().items()
    assert [row["round"] for row in read_result_rows(directory)] == list(map(str, range(1, 11)))

    after, rows = get_checkpoint_mtimes(), read_result_rows(directory)
    assert main(["benchmark", *arguments]) == 0
    assert "0 jobs of 10" in capsys.readouterr().err
    assert (get_checkpoint_mtimes(), read_result_rows(directory)) == (after, rows)


def test_failed_or_crashed_job_does_not_stop_other_jobs(tmp_path):
    data_path, directory = support.write_voc(tmp_path / "data", make_tiles(10)), tmp_path / "study"
    blocks = """
import os, sys
from mmgdv.registry import MODELS
MODELS.register_module("CrashBlock", module=lambda **_: os._exit(3))
MODELS.register_module("ExitBlock", module=lambda **_: sys.exit())
"""
    write_file(tmp_path / "blocks.py", blocks)
    for name in ("Crash", "Exit", "Unknown"):
        attention = f"model = dict(neck=dict(attention=dict(type='mmgdv.{name}Block')))"
        write_file(tmp_path / f"{name}.py", f"_base_ = {str(TINY_CONFIG)!r}\n{attention}")
    command = ["benchmark", "quick", "--data", data_path, "--work-dir", directory]
    command += ["--detectors", f"Crash.py,Exit.py,Unknown.py,{MICRO_CONFIG}"]
    command += ["--import", "blocks", "--rounds", 1, "--epochs", 0]
    process = run_python("-m", "mmgdv", *command, cwd=tmp_path)
    assert (process.returncode, "Traceback" in process.stderr) == (1, False), process.stderr
    assert [row["detector"] for row in read_result_rows(directory)] == ["micro"]
    for text in (process.stdout, (directory / "report.html").read_text("utf-8")):
        assert "Crash, round 1: The worker process exited unexpectedly" in text
        assert "Exit, round 1: The worker process exited unexpectedly" in text
        assert "UnknownBlock is not in the" in text


@pytest.fixture(scope="module")
def finished_study(towers, tmp_path_factory):
    """Two detectors, two rounds and two conditions, on data whose names contain markup."""

    def run_study(root):
        tiles = [
            tile._replace(
                name=f"<i>{index}.png",
                boxes=[("<b>" if index % 4 else "=1+1", *box[1:]) for box in tile.boxes],
            )
            for index, tile in enumerate(support.read_coco_tiles(towers / "train.json"))
        ]
        data_path = support.write_coco(root / "<u>data", tiles)
        config = str(MICRO_CONFIG)
        schedule = {"train_cfg.max_epochs": 24, "train_cfg.val_interval": 12}
        detectors = [
            dict(name="untrained", config=config, cfg_options={"train_cfg.max_epochs": 1}),
            dict(name="trained", config=config, cfg_options=schedule),
        ]
        lines = [
            f"detectors = {detectors!r}",
            "conditions = [dict(name='test'), dict(name='dark', light=-255)]",
            "rounds, ratios = 2, (5, 1, 2)",
        ]
        file = write_file(root / "custom.py", "\n".join(lines))
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setattr(local, "run_in_workers", run_in_process)
            return file, data_path, root / "study", mmgdv.benchmark(file, data_path, root / "study")

    return FinishedStudy(*build_once(tmp_path_factory, "finished-study", run_study))


def test_detectors_use_the_same_splits_and_are_scored_on_test(finished_study):
    _, data_path, directory, result = finished_study
    files = sorted(directory.glob("jobs/*/*/best.pth"))
    first, second, *others = (read_checkpoint(file).metadata.splits for file in files)
    assert first != second
    assert others == [first, second]
    scores = mmgdv.test(files[0], data_path)
    clean, dark = (row for row in result.rows if (row["detector"], row["round"]) == ("trained", 1))
    assert (clean["AP"], clean["F1"], clean["images"]) == (scores.AP, scores.F1, 16)
    assert clean["AP50"] > dark["AP50"]
    assert not list(directory.glob("jobs/*/*/last.pth"))


def test_class_names_are_escaped_in_every_table_format(finished_study):
    directory = finished_study.directory
    rows = read_result_rows(directory)
    assert (len(rows), "AP50/=1+1" in rows[0]) == (8, True)
    assert not [cell for row in rows for cell in (*row, *row.values()) if cell.startswith("=")]
    assert r"| Detector | \<b\> | =1+1 |" in (directory / "tables.md").read_text("utf-8")
    latex = (directory / "tables.tex").read_text("utf-8")
    assert r"Detector & \textless{}b\textgreater{} & =1+1 \\" in latex


def test_latex_uses_minus_sign_only_in_numbers():
    table = TextTable("t", ["a"], [["resnet-50", "-0.1 to -0.02"]])
    assert r"resnet-50 & $-$0.1 to $-$0.02 \\" in table.to_latex()


def test_report_renders_in_browser(finished_study, open_page):
    page = open_page(finished_study.directory / "report.html")
    assert page.locator("h1").inner_text() == "custom on <u>data"
    assert "<b>" in page.locator("th").all_inner_texts()
    assert "False negative: <b>" in page.locator("body").inner_text()
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) > 6
    assert all(widths)

    rows = [row for row in finished_study.result.rows if row["detector"] == "trained"]
    scores = [row["AP"] for row in rows if row["condition"] == "test"]
    cells = page.locator("tbody tr").nth(1).locator("td").all_inner_texts()
    assert cells[:3] == ["trained", "2", f"{fmean(scores):.3f} ± {stdev(scores):.3f}"]
    collapsed = page.get_by_text("Scores: dark")
    assert not collapsed.is_visible()
    page.locator("summary").click()
    assert collapsed.is_visible()


def test_new_condition_reuses_checkpoints_and_new_settings_create_separate_jobs(
    finished_study, tmp_path, in_process_executor
):
    study, data_path, original_directory, result = finished_study
    directory = shutil.copytree(original_directory, tmp_path / "moved")
    hazy_text = f"{study.read_text()}\nconditions = [dict(name='haze', haze=0.1)]"
    hazy_study = write_file(tmp_path / "hazy.py", hazy_text)
    before = hash_directory_files(directory / "jobs")
    assert len(mmgdv.benchmark(hazy_study, data_path, directory).rows) == 4
    options = dict(epochs=0, rounds=1, detectors=["trained"])
    shorter = mmgdv.benchmark(study, data_path, directory, **options)
    assert {row["epochs"] for row in shorter.rows} == {0}
    assert mmgdv.benchmark(study, data_path, directory).rows == result.rows
    after = hash_directory_files(directory / "jobs")
    assert {file.name for file, _ in before.items() - after.items()} <= {"output.txt"}

    scores_file = write_file(next(directory.glob("jobs/untrained/*/scores/test-*")), "{")
    with pytest.raises(OutputError, match=f"{scores_file.name} is corrupt.*Delete it"):
        mmgdv.benchmark(study, data_path, directory)


def test_detector_provided_as_predictions_has_the_scores_of_its_jobs(finished_study, tmp_path):
    study, data_path, original_directory, result = finished_study
    directory, splits = shutil.copytree(original_directory, tmp_path / "study"), tmp_path / "splits"
    mmgdv.benchmark(study, data_path, directory, export_splits=splits)
    label_files = dict(val="round-{}/val.json", test="round-{}/test.json")
    label_files["dark"] = "round-{}-dark/test.json"
    for number, checkpoint in enumerate(sorted(directory.glob("jobs/trained/*/best.pth")), 1):
        for name, label_file in label_files.items():
            file = tmp_path / f"{number}-{name}.json"
            mmgdv.test(checkpoint, splits / label_file.format(number), predictions=file)
            keys = "image_id", "category_id", "bbox", "score"  # as most frameworks write them
            records = [{key: row[key] for key in keys} for row in json.loads(file.read_bytes())]
            file.write_text(json.dumps(records))
    peer = dict(name="peer", predictions="{round}-{condition}.json")
    peer["val_predictions"] = "{round}-val.json"
    text = f"{study.read_text()}\ndetectors = [*detectors, {peer!r}]"
    joined = mmgdv.benchmark(write_file(tmp_path / "joined.py", text), data_path, directory)

    def select_scores(detector):
        keys = "round", "condition", *METRIC_NAMES, "threshold", "per_class", "precision_by_recall"
        return [[row[key] for key in keys] for row in joined.rows if row["detector"] == detector]

    assert joined.rows[:8] == result.rows
    assert select_scores("peer") == select_scores("trained")
    scores = [row["AP50"] for row in joined.rows[8::2]]
    assert min(scores) > 0  # Scores of zero would be equal trivially.
    assert sum(scores) / len(scores) > 0.1
    markdown = (directory / "tables.md").read_text("utf-8")
    assert "| trained less peer | AP50 | +0.000 | +0.000 to +0.000 |" in markdown


def test_findings_state_only_significant_differences(finished_study):
    study = replace(load_study(finished_study.file), metrics=["AP"], rounds=5, ratios=(8, 1, 1))
    data = prepare_data(study, finished_study.data_path, False)

    def make_results(step):
        """The differences have a mean of 0.03, and grow by ``step`` in each round."""
        rows = [
            dict(detector=name, round=number, condition="test", AP=score)
            for number in range(1, 6)
            for name, score in (("untrained", 0.5), ("trained", 0.53 + (number - 3) * step))
        ]
        return CollectedResults(study, data, rows, {})

    results = make_results(0.01)  # With 52 train and 6 test images: 2.776 * 0.00888 = 0.02465
    interval = results.compare_detectors("test")[0].interval
    assert interval == pytest.approx((-0.03, -0.05465, -0.00535), abs=1e-5)
    assert summarize_findings(results) == ["By AP on test: trained is better than untrained."]
    findings = summarize_findings(make_results(0.02))
    assert findings == ["By AP on test: no difference is significant."]


@pytest.fixture(scope="module")
def published_datasets(tmp_path_factory):
    """Generated images in the directory layouts of EPD, SRSPTD and GFTD."""
    root = tmp_path_factory.mktemp("published")
    support.write_voc(root / "EPD" / "EPD-S Dataset", make_tiles(10, ("pylon",)))
    support.write_voc(root / "EPD" / "EPD-C Dataset", make_tiles(3, ("pylon",), first=10))
    support.write_voc(root / "LSKF-YOLO" / "SRSPTD(VOC)", make_tiles(10, ("DT", "TT")))
    support.write_labelme(root / "GFTD", make_tiles(10))
    return root


@pytest.mark.parametrize("name", list_builtin_studies())
def test_builtin_study_plans_all_jobs_with_its_recipe(published_datasets, tmp_path, name):
    study = load_study(name)
    data = prepare_data(
        study, published_datasets / ("EPD" if "epd" in name else "LSKF-YOLO"), False
    )
    jobs = plan_jobs(study, data, tmp_path, [])
    round_count = dict(quick=2, gdv_ablation_cpu=3).get(name, 10)
    assert len({job.directory for job in jobs}) == len(study.detectors) * round_count
    suffix = RECIPE_SUFFIXES.get(name, "_paper")
    expected = [f"{detector.config}{suffix}.py" for detector in study.detectors] * round_count
    assert [Path(job.options.config).name for job in jobs] == expected


@pytest.mark.parametrize(
    ("study", "dataset", "detector", "condition_count", "published_scores"),
    [
        ("epd", "EPD", "yolov3", 4, ["0.887 ± 0.023", "0.240 ± 0.038"]),
        ("epd_mixed_resolution", "EPD", "yolov3", 4, ["0.843 ± 0.026", "0.402 ± 0.012"]),
        ("gdv_comparison", "GFTD", "yolov9_s", 1, ["0.923"]),
        ("gdv_robustness", "LSKF-YOLO", "yolov9_s", 10, ["0.755", "0.713", "0.738"]),
        ("gdv_ablation", "LSKF-YOLO", "yolov9_s_dbb", 1, ["0.781"]),
        ("vmpdiou_sweep", "LSKF-YOLO", "mpdiou", 1, []),
    ],
)
@pytest.mark.usefixtures("in_process_executor")
def test_builtin_study_runs_and_reports_published_scores(
    published_datasets, tmp_path, study, dataset, detector, condition_count, published_scores
):
    cfg_options = NARROW_YOLOV3 if detector == "yolov3" else NARROW_YOLOV9
    options = dict(detectors=[detector], rounds=1, epochs=1, cfg_options=cfg_options)
    result = mmgdv.benchmark(study, published_datasets / dataset, tmp_path, **options)
    assert (result.failures, len(read_result_rows(tmp_path))) == ({}, condition_count)
    markdown = (tmp_path / "tables.md").read_text("utf-8")
    assert ("Published" in markdown) == bool(published_scores)
    assert [score for score in published_scores if f"| {score} |" not in markdown] == []
    assert json.loads((tmp_path / "study.json").read_bytes())["format_version"] == 1


@pytest.mark.skipif("MMGDV_TEST_SLURM" not in os.environ, reason="needs tools/local_slurm.sh")
def test_cancelled_slurm_study_resumes(tmp_path):
    data_path, directory = support.write_voc(tmp_path / "data", make_tiles(10)), tmp_path / "study"
    command = ["-m", "mmgdv", "benchmark", "quick", "--data", data_path, "--work-dir", directory]
    command += ["--detectors", TINY_CONFIG, "--rounds", 3, "--epochs", 3]
    command += ["--slurm", "array_parallelism=1"]
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    with subprocess.Popen([sys.executable, *map(str, command)], **pipes) as process:
        message = next(line for line in process.stderr if "scancel" in line)
        wait_until(lambda: list(directory.glob("jobs/tiny/round-02*/split.json")))
        subprocess.run(message[message.index("scancel") :].split(), check=True)
        assert "round 3: The job was terminated" in process.communicate()[0]
    assert (process.returncode, len(read_result_rows(directory))) == (1, 1)
    first_round_files = hash_directory_files(next(directory.glob("jobs/tiny/round-01*")))

    assert run_python(*command).returncode == 0
    assert [row["round"] for row in read_result_rows(directory)] == ["1", "2", "3"]
    assert first_round_files.items() < hash_directory_files(directory).items()
