"""The study file, the splits, the conditions and the planning of jobs. No test here trains."""

import json
import math
import shutil
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import support
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, TINY_CONFIG, make_tiles, write_coco, write_file, write_voc, write_yolo

import mmgdv
from mmgdv.datasets.corruptions import Degradation
from mmgdv.errors import ConfigError, DataError, OutputError
from mmgdv.study.definition import load_study
from mmgdv.study.planning import plan_jobs
from mmgdv.study.results import CollectedResults
from mmgdv.study.splits import prepare_data
from mmgdv.study.worker import run_job


def prepare_study_data(data_path, study="quick", **overrides):
    return prepare_data(load_study(study, **overrides), data_path, skip_bad=False)


def get_image_names(samples):
    return {sample.image.name for sample in samples}


def make_scene_tiles(scene_sizes, template="{scene}_0_{{}}.png"):
    starts = np.cumsum([0, *scene_sizes])
    scenes = (
        make_tiles(size, name=template.format(scene=f"s{index}"), first=starts[index])
        for index, size in enumerate(scene_sizes)
    )
    return [tile for scene in scenes for tile in scene]


def test_predefined_splits_are_pooled_and_redrawn(tmp_path):
    write_coco(tmp_path, make_tiles(30), "train.json")
    write_coco(tmp_path, make_tiles(10, first=30), "test.json")
    data = prepare_study_data(tmp_path, rounds=10)
    for round_ in data.rounds:
        assert [len(samples) for samples in round_.splits.values()] == [32, 4, 4]
        assert len(set().union(*map(get_image_names, round_.splits.values()))) == 40
        scored_names = get_image_names(round_.scoring_labels["test"].samples)
        assert scored_names == get_image_names(round_.splits["test"])
    assert len({frozenset(get_image_names(round_.splits["test"])) for round_ in data.rounds}) == 10
    assert "unknown, so leakage from train to test cannot be measured" in data.notes[1]


@given(st.lists(st.integers(1, 12), min_size=3, max_size=6))
def test_no_scene_spans_two_splits(tmp_path_factory, scene_sizes):
    data_path = write_yolo(tmp_path_factory.mktemp("scenes"), make_scene_tiles(scene_sizes))
    data = prepare_study_data(data_path, rounds=3)
    for round_ in data.rounds:
        scenes = [
            {name.split("_")[0] for name in get_image_names(samples)}
            for samples in round_.splits.values()
        ]
        assert all(scenes)
        assert sum(map(len, scenes)) == len(scene_sizes)
    assert "No test image shares a scene" in data.notes[1]


def test_large_scenes_are_held_out_and_repeated_test_sets_count_once(tmp_path):
    study = load_study("quick", rounds=20)
    data = prepare_data(study, write_yolo(tmp_path, make_scene_tiles([8, 8, 2, 2])), False)
    assert len({round_.test_keys for round_ in data.rounds}) == 4
    assert all(len(round_.splits["train"]) >= 10 for round_ in data.rounds)
    assert "only 4 distinct test sets, covering 100% of the images" in data.notes[2]
    rows = [
        dict(detector=detector.name, round=number, condition="test", AP=number * index, AP50=0)
        for index, detector in enumerate(study.detectors)
        for number in range(1, 21)
    ]
    assert CollectedResults(study, data, rows, {}).compare_detectors("test")[0].round_count == 4


def test_test_only_set_from_training_scenes_is_reported_as_leak(tmp_path):
    tiles = make_scene_tiles([4] * 4)
    test_path = write_yolo(tmp_path / "other", tiles[:2])
    data = prepare_study_data(write_yolo(tmp_path / "data", tiles[2:]), test_data=test_path)
    assert "Leak: the test-only set has 2 images" in " ".join(data.notes)
    assert list(data.rounds[0].scoring_labels) == ["test", "test_only"]


def test_cfg_options_precedence_is_command_then_detector_then_file(tmp_path):
    entry = "dict(name='a', config='yolov9_t', cfg_options=dict(x=2, y=2))"
    text = f"detectors = [{entry}]\ncfg_options = dict(w=1, x=1, y=1)"
    (tmp_path / "yolov9_t").mkdir()
    (detector,) = load_study(write_file(tmp_path / "a.py", text), cfg_options=dict(y=3)).detectors
    assert (detector.config, detector.cfg_options) == ("yolov9_t", dict(w=1, x=2, y=3))


def test_job_fails_if_config_changed_after_planning(tmp_path):
    config = write_file(tmp_path / "custom.py", f"_base_ = {str(TINY_CONFIG)!r}")
    study = load_study("quick", [config])
    data = prepare_data(study, write_voc(tmp_path / "data", make_tiles(10)), False)
    job = plan_jobs(study, data, tmp_path / "jobs", [])[0]
    write_file(config, f"_base_ = {str(TINY_CONFIG)!r}\ninput_size = 96")
    run_job(job)
    assert (job.is_done, "has changed since" in job.error_file.read_text()) == (False, True)


def test_scenes_are_read_from_labels_or_pattern(tmp_path):
    tiles = make_scene_tiles([4] * 5, "{scene}-tile{{}}.png")
    coco = support.make_coco_json(tiles)
    write_coco(tmp_path, tiles)
    assert " by image " in prepare_study_data(tmp_path).notes[0]
    assert "There are 5 scenes" in prepare_study_data(tmp_path, scene_pattern=r"(s\d)-").notes[1]
    with pytest.raises(DataError, match=r"matches no scene in .*s[1-4]-tile"):
        prepare_study_data(tmp_path, scene_pattern="(s0)-")
    for image in coco["images"]:
        image["scene"] = image["id"] % 4
    write_file(tmp_path / "labels.json", coco)
    assert "There are 4 scenes. No test image" in prepare_study_data(tmp_path).notes[1]


def test_paper_study_splits_by_image_and_measures_leakage(tmp_path):
    data = prepare_study_data(write_yolo(tmp_path, make_scene_tiles([10] * 4)), "gdv_ablation")
    assert "8:1:1 by image in each of 10 rounds: 32 train, 4 val, 4 test" in data.notes[0]
    assert "Leak: 100% of the test images" in data.notes[1]


def test_gftd_is_split_7_2_1(tmp_path):
    data_path = support.write_labelme(tmp_path / "GFTD", make_tiles(20))
    data = prepare_study_data(data_path, "gdv_comparison")
    assert (data.dataset_name, *map(len, data.rounds[0].splits.values())) == ("GFTD", 14, 4, 2)


def test_epd_resolution_mixtures_and_test_only_set(tmp_path):
    epd_c_tiles = make_tiles(50, ("pylon",), first=100)
    write_voc(tmp_path / "EPD-S Dataset", [*make_tiles(100, ("pylon",)), epd_c_tiles[0]])
    write_voc(tmp_path / "EPD-C Dataset", epd_c_tiles)
    data = prepare_study_data(tmp_path, "epd_mixed_resolution", rounds=2)

    def get_factors(labels):
        return {
            sample.image.name: sample.degradation.coarser if sample.degradation else 1
            for sample in labels.samples
        }

    first, second = data.rounds
    training_factors = get_factors(first.training_labels)
    assert Counter(training_factors.values()) == {1: 24, 1.2: 12, 1.4: 8, 1.6: 5, 1.8: 3, 2: 48}
    assert get_factors(second.training_labels) == training_factors
    assert get_factors(first.scoring_labels["test_mixed"]).items() < training_factors.items()
    factor_counts = Counter(get_factors(first.scoring_labels["epd_c_mixed"]).values())
    assert factor_counts == {1: 16, 1.2: 1, 1.4: 6, 1.6: 4, 1.8: 3, 2: 20}
    assert list(get_factors(first.scoring_labels["epd_c_4m"]).values()) == [4] * 50
    assert epd_c_tiles[0].name not in training_factors

    without_epd_c = prepare_study_data(write_voc(tmp_path / "other", make_tiles(10)), "epd")
    assert list(without_epd_c.rounds[0].scoring_labels) == ["test"]
    assert "Skipped, because there is no test-only set" in " ".join(without_epd_c.notes)


def test_degradation_applies_haze_brightness_offset_and_downscaling():
    white = np.full((512, 512, 3), 255, np.uint8)
    hazy = Degradation(haze=0.05)(white)
    # The transmission is 0.32 at the centre and 0.67 in a corner, and the airlight is 0.5.
    assert [hazy[256, 256, 0], hazy[0, 0, 0]] == pytest.approx([127.5 * 1.32, 127.5 * 1.67], abs=1)
    expected = round(127.5 * (1 + math.exp(-0.15)))
    assert set(Degradation(haze=0.15, depth=1)(white).flat) == {expected}
    ramp = np.array([[[0, 7, 200]]], np.uint8)
    assert Degradation(light=-10)(ramp).tolist() == [[[0, 0, 190]]]
    stripes = np.tile(np.array([[[0], [200]]], np.uint8), (6, 5, 3))
    assert np.array_equal(Degradation(coarser=2)(stripes), np.full((6, 10, 3), 100))


def test_job_directory_name_depends_only_on_inputs_that_affect_the_result(tmp_path):
    tiles = make_tiles(10)
    config = write_file(tmp_path / "custom.py", f"_base_ = {str(TINY_CONFIG)!r}")
    voc_path = write_voc(tmp_path / "data", tiles)

    def get_job_name(data_path=voc_path, **overrides):
        study = load_study("quick", [config], **overrides)
        jobs = plan_jobs(study, prepare_data(study, data_path, False), tmp_path, [])
        return jobs[0].directory.name

    original = get_job_name()
    assert get_job_name(write_coco(tmp_path / "moved and converted", tiles)) == original
    assert get_job_name(rounds=5, cfg_options={"train_dataloader.num_workers": 3}) == original
    other_boxes = [tiles[0]._replace(boxes=[("tower", 1, 1, 9, 9)]), *tiles[1:]]
    other_pixels = [tiles[0]._replace(pixels=support.make_noise_image(99)), *tiles[1:]]
    changed = [
        get_job_name(epochs=3),
        get_job_name(seed=1),
        get_job_name(gsd=2),
        get_job_name(cfg_options={"input_size": 64}),
        get_job_name(write_voc(tmp_path / "other_boxes", other_boxes)),
        get_job_name(write_voc(tmp_path / "other_pixels", other_pixels)),
    ]
    write_file(config, f"_base_ = {str(TINY_CONFIG)!r}\nreference_lr = 0.1")
    assert len({original, get_job_name(), *changed}) == 8


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("round = 3", "Unknown study key `round`. Did you mean rounds"),
        ("detectors = []", "`detectors` must be of length 1 to 100; got 0"),
        ("detectors = ['yolov9_t', 'yolov9_t']", "2 detectors are named 'yolov9_t'"),
        ("detectors = [dict(name='=1+1', config='yolov9_t')]", r"`name` must be .* got '=1\+1'"),
        ("rounds = 0", r"`rounds` must be an integer in \[1, 100\]; got 0"),
        ("baseline = 'yolov9_s'", r"`baseline` must be one of \['yolov9_t'\]; got 'yolov9_s'"),
        ("conditions = [dict(name='a', hase=1)]", "Did you mean haze"),
        ("metrics = 'mAP'", r"`metrics` must be a non-empty subset of .* got \['mAP'\]"),
        ("conditions = ['hazy']", "must be a dict of name.* got 'hazy'"),
        ("cfg_options = ['a=1']", "`cfg_options` must be a dict"),
        ("gsd = '0.5'", "`gsd` must be a number of metres; got '0.5'"),
        ("conditions = [dict(name='a', haze='0.1')]", "`haze` must be a number.* in condition 'a'"),
        ("model = dict()", "is a detector config"),
    ],
)
def test_invalid_study_file_error_names_file_and_key(tmp_path, text, message):
    file = write_file(tmp_path / "invalid.py", f"detectors = 'yolov9_t'\n{text}")
    with pytest.raises(ConfigError, match=rf"invalid\.py.*{message}"):
        load_study(file)


def test_leakage_and_overwrites_are_rejected_before_any_job(tmp_path):
    stored = ROOT / "tests" / "stored" / "format-1"
    data_path = shutil.copytree(stored / "data", tmp_path / "data")

    def run_benchmark(directory=tmp_path / "study", **options):
        mmgdv.benchmark("quick", data_path, directory, **{"detectors": [TINY_CONFIG], **options})

    with pytest.raises(ConfigError, match="was trained on 32 images of this data"):
        run_benchmark(weights=stored / "run" / "best.pth")
    with pytest.raises(ConfigError, match="Did you mean yolov9_t"):
        run_benchmark(detectors=["yolov9t"])
    with pytest.raises(ConfigError, match="predicts masks"):
        run_benchmark(cfg_options={"model.mask_head": dict(type="FCNMaskHead")})
    with pytest.raises(OutputError, match="is an input or another output"):
        run_benchmark(data_path / "study")
    assert not (tmp_path / "study").exists()
    with pytest.raises(OutputError, match=r"results\.csv would be replaced"):
        run_benchmark(write_file(tmp_path / "unrelated" / "results.csv", "user data").parent)
    manifest = write_file(tmp_path / "newer" / "study.json", json.dumps(dict(format_version=2)))
    with pytest.raises(OutputError, match=r"format version 2.*Upgrade"):
        run_benchmark(manifest.parent)


def test_dry_run_estimates_cost_and_writes_nothing(towers, tmp_path, monkeypatch):
    def estimate_time(plan):  # tests/engine checks the estimator itself.
        return SimpleNamespace(total_seconds=27 * plan.config.train_cfg.max_epochs)

    monkeypatch.setattr("mmgdv.study.cost.estimate_training_time", estimate_time)
    result = mmgdv.benchmark("quick", towers, tmp_path / "study", epochs=100, dry_run=True)
    gflops = mmgdv.info("yolov9_t", classes=1, size=64).gflops
    name, rounds, duration, input_size, hours, pflop, _ = result.table.rows[0]
    assert (hours, result.table.rows[-1][4]) == ("1.5", "3")  # 45 minutes for each of four jobs
    assert (name, rounds, duration, input_size) == ("yolov9_t", "1-2", "100 epochs", "64")
    assert float(pflop) == pytest.approx(2 * 100 * 74 * 3 * gflops / 1e6, rel=0.01)
    assert not (tmp_path / "study").exists()
