"""Config loading, and the resolution of "auto" values."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import Context

import pytest
import torch
from mmdet.models import BaseDetector
from mmengine.config import Config
from mmengine.registry import MODELS
from support import (
    TINY_CONFIG,
    load_validated_labels,
    make_noise_image,
    make_tiles,
    write_coco,
    write_file,
    write_yolo,
)

from mmgdv.config.auto_scaling import resolve_schedule
from mmgdv.config.loading import load_config
from mmgdv.config.resolve import resolve_config
from mmgdv.config.safe_parser import restrict_registries
from mmgdv.datasets.statistics import DatasetStatistics
from mmgdv.engine.run_plan import build_run_plan
from mmgdv.errors import CheckpointError, ConfigError, DataError
from mmgdv.utils.package_data import list_builtin_configs

GPA, LOSS = {"model.neck.attention"}, {"model.bbox_head.loss_bbox"}
DBB = {"model.backbone.dbb", "model.neck.dbb"}
WIDTH = {"model.backbone.widen_factor", "model.neck.widen_factor", "model.bbox_head.head_module"}


def find_changed_keys(first, second, prefix="", depth=3):
    if depth and isinstance(first, dict) and isinstance(second, dict):
        pairs = (
            (first.get(key), second.get(key), f"{prefix}{key}.") for key in {**first, **second}
        )
        return {change for pair in pairs for change in find_changed_keys(*pair, depth - 1)}
    return set() if first == second else {prefix[:-1]}


@pytest.mark.parametrize(
    ("parent", "child", "expected"),
    [
        *((f"yolov9_{size}", f"yolov9_{size}_gpa", GPA) for size in "st"),
        *((f"yolov9_{size}", f"yolov9_{size}_dbb", DBB) for size in "st"),
        *((f"yolov9_{size}", f"yolov9_{size}_vmpdiou", LOSS) for size in "st"),
        ("yolov9_s_vmpdiou", "yolov9_s_dbb_vmpdiou", DBB),
        ("yolov9_s_dbb_vmpdiou", "yolov9_gdv_s", GPA),
        ("yolov9_s", "yolov9_t", WIDTH),
        ("yolov9_gdv_s", "yolov9_gdv_t", WIDTH),
    ],
)
def test_each_ablation_changes_one_component(parent, child, expected):
    assert (
        find_changed_keys(load_config(parent).to_dict(), load_config(child).to_dict()) == expected
    )


def test_config_errors_name_the_cause_and_suggest_a_fix(tmp_path):
    with pytest.raises(ConfigError, match=r"Did you mean yolov9_gdv_s\?"):
        load_config("yolov9_gdv-s")
    with pytest.raises(ConfigError, match=r"Did you mean input_size\?"):
        load_config(TINY_CONFIG, {"input_sise": 64})
    with pytest.raises(ConfigError, match=r"mine\.py cannot be used: SyntaxError"):
        load_config(write_file(tmp_path / "mine.py", "model = dict("))


@pytest.fixture
def labels(tmp_path):
    tiles = [
        tile._replace(pixels=make_noise_image(n, 300, 300)) for n, tile in enumerate(make_tiles(10))
    ]
    return load_validated_labels(write_coco(tmp_path, tiles))


def resolve_for_labels(labels, options=None, config=TINY_CONFIG):
    return build_run_plan(load_config(config, options), labels, {}, None).config


@pytest.mark.parametrize("name", list_builtin_configs())
def test_each_builtin_config_resolves_and_builds(labels, yolo_scope, name):
    config = resolve_for_labels(labels, {"classes": "tower"}, name)
    assert "'auto'" not in repr(config.model) + repr(config.train_dataloader)
    if name.endswith(("_paper", "_epd")):  # Several processes must divide its batch.
        assert config.reference_processes == 1
    with torch.device("meta") if "detr" not in name else nullcontext():
        assert isinstance(MODELS.build(config.model), BaseDetector)


def test_resolve_config_does_not_modify_its_input(labels):
    config = load_config("yolov8_s_gpa_vmpdiou")
    before = config.to_dict()
    statistics = DatasetStatistics.from_samples(labels, labels.samples)
    resolved = resolve_config(config, statistics, {"train_cfg.max_epochs": 3}).config
    assert (resolved.train_cfg.max_epochs, resolved.input_size) == (3, 320)
    assert config.to_dict() == before


@pytest.mark.parametrize("config", [TINY_CONFIG, "yolov8_s_gpa_vmpdiou"])
@pytest.mark.parametrize(("options", "size"), [({}, 320), ({"input_size": 416}, 416)])
def test_classes_and_input_size_default_to_the_dataset(labels, config, options, size):
    config = resolve_for_labels(labels, options, config)
    mosaic, affine = config.train_dataloader.dataset.pipeline[2:4]
    assert (mosaic.img_scale, affine.border) == ((size, size), (-size // 2, -size // 2))
    assert config.test_dataloader.dataset.pipeline[1].scale == (size, size)
    assert (config.classes, config.model.bbox_head.head_module.num_classes) == (("tower",), 1)


@pytest.mark.parametrize(
    "key", ["classes", "metainfo.classes", "train_dataloader.dataset.metainfo.classes"]
)
def test_config_classes_must_match_the_labels(labels, key):
    # A config that omits the comma in ("tower",) gives a str.
    assert resolve_for_labels(labels, {key: "tower"}).classes == ("tower",)
    with pytest.raises(DataError, match=r"tiny\.py has \['pylon'\].* have \['tower'\]"):
        resolve_for_labels(labels, {key: ("pylon",)})


def test_config_classes_name_numeric_yolo_classes(tmp_path):
    labels = load_validated_labels(write_yolo(tmp_path, make_tiles(4, ("a", "b")), ["a", "b"]))
    assert labels.classes == ["0", "1"]
    resolve_for_labels(labels, {"classes": ("pole", "tower")})
    assert [sample.boxes[0].name for sample in labels.samples] == ["pole", "tower"] * 2


@pytest.mark.parametrize(
    ("image_count", "size", "batch_size", "accumulation", "lr", "epochs"),
    [
        (2, 320, 2, 1, 0.001, 1500),
        (40, 320, 4, 1, 0.001414, 150),
        (280, 320, 8, 1, 0.002, 100),
        (1160, 1024, 4, 2, 0.002, 100),
        (2200, 512, 16, 1, 0.002828, 100),
    ],
)
def test_schedule_scales_with_image_count_and_input_size(
    image_count, size, batch_size, accumulation, lr, epochs
):
    config = load_config(TINY_CONFIG, {"input_size": size})
    resolve_schedule(config, image_count)
    wrapper = config.optim_wrapper
    assert config.train_dataloader.batch_size == batch_size
    assert wrapper.accumulative_counts == accumulation
    assert (wrapper.optimizer.lr, config.train_cfg.max_epochs) == (lr, epochs)


def test_explicit_schedule_of_paper_recipe_is_unchanged():
    config = load_config("yolov9_gdv_s_paper")
    before = config.to_dict()
    resolve_schedule(config, 280)
    assert config.to_dict() == {**before, "processes": 1}


def test_registry_restriction_applies_only_to_the_calling_context(tmp_path):
    with restrict_registries(tmp_path / "best.pth", Config()), ThreadPoolExecutor(1) as pool:
        with pytest.raises(CheckpointError, match=r"'torch\.nn\.Identity'.* not a registered type"):
            MODELS.get("torch.nn.Identity")
        other_thread = pool.submit(Context().run, MODELS.get, "torch.nn.Identity")
        assert other_thread.result() is torch.nn.Identity
    assert MODELS.get("torch.nn.Identity") is torch.nn.Identity
