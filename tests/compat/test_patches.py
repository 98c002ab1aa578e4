import pkgutil

import pytest
import torch
from mmengine.config import Config
from mmengine.registry import FUNCTIONS
from support import run_python, write_file

import mmgdv
from mmgdv.compat.package_configs import use_config_root
from mmgdv.errors import ConfigError


def test_importing_mmgdv_imports_neither_torch_nor_mmengine():
    imports = "import sys, mmgdv.apis.check_data, mmgdv.apis.test, mmgdv.cli.tables.models"
    code = f"{imports}; print({{'torch', 'mmengine'}} & set(sys.modules))"
    assert run_python("-c", code).stdout == "set()\n"


def test_nms_needs_no_compiled_mmcv():
    from mmcv.ops import nms

    boxes = torch.tensor([[0, 0, 10, 10], [0, 0, 10, 6], [20, 20, 30, 30.0]])
    scores = torch.tensor([0.8, 0.9, 0.7])
    assert nms(boxes, scores, 0.5)[1].tolist() == [1, 2]
    assert nms(boxes, scores, 0.62)[1].tolist() == [1, 0, 2]  # IoU 60 / 100
    assert nms(boxes, scores, 0.62, offset=1)[1].tolist() == [1, 2]  # IoU 77 / 121


def test_missing_compiled_op_is_named_in_the_error():
    from mmcv.ops import box_iou_rotated

    with pytest.raises(ConfigError, match="box_iou_rotated"):
        box_iou_rotated(torch.ones(1, 5), torch.ones(1, 5))


def test_compiled_mmcv_takes_precedence(tmp_path):
    write_file(tmp_path / "mmcv" / "__init__.py", "")
    write_file(tmp_path / "mmcv" / "_ext.py", "nms = 'compiled'")
    result = run_python("-c", "import mmgdv, mmcv._ext; print(mmcv._ext.nms)", cwd=tmp_path)
    assert result.stdout == "compiled\n"


@pytest.mark.parametrize(
    ("base", "model_type"),
    [
        ("mmdet::retinanet/retinanet_r50_fpn_1x_coco.py", "RetinaNet"),
        ("mmyolo::yolov8/yolov8_s_syncbn_fast_8xb16-500e_coco.py", "YOLODetector"),
        ("mmgdv::yolov9_gdv/yolov9_s.py", "YOLODetector"),
    ],
)
def test_configs_inherit_across_packages(tmp_path, base, model_type):
    config = Config.fromfile(write_file(tmp_path / "child.py", f"_base_ = {base!r}"))
    assert config.model.type == model_type


def test_config_root_is_overridden_only_inside_the_context(tmp_path):
    write_file(tmp_path / "root" / "yolov9_gdv" / "yolov9_s.py", "model = dict(type='Other')")
    file = write_file(tmp_path / "child.py", "_base_ = 'mmgdv::yolov9_gdv/yolov9_s.py'")
    with use_config_root(tmp_path / "root"):
        assert Config.fromfile(file).model.type == "Other"
    assert Config.fromfile(file).model.type == "YOLODetector"


def test_collate_function_accepts_inherited_scope():
    from mmdet.structures import DetDataSample
    from mmdet.structures.bbox import HorizontalBoxes
    from mmengine.structures import InstanceData
    from mmyolo import datasets  # noqa: F401

    gt_instances = InstanceData(bboxes=HorizontalBoxes([[1, 2, 3, 4]]), labels=torch.tensor([7]))
    item = dict(inputs=torch.zeros(3, 4, 4), data_samples=DetDataSample(gt_instances=gt_instances))
    batch = FUNCTIONS.get("yolov5_collate")([item], _scope_="mmyolo")
    assert batch["data_samples"]["bboxes_labels"].tolist() == [[0, 7, 1, 2, 3, 4]]


def test_mmyolo_optimizer_includes_every_parameter(yolo_scope):
    from mmengine.optim import build_optim_wrapper

    from mmgdv.models import GPA

    block = GPA(24, residual=True)
    optimizer = dict(type="SGD", lr=0.1, weight_decay=0.1)
    settings = dict(
        type="OptimWrapper", constructor="YOLOv5OptimizerConstructor", optimizer=optimizer
    )
    groups = build_optim_wrapper(block, settings).optimizer.param_groups
    optimized_ids = sorted(id(parameter) for group in groups for parameter in group["params"])
    assert optimized_ids == sorted(map(id, block.parameters()))


def test_mmengine_detects_mmcv_ops_without_find_loader(monkeypatch):
    from mmengine.utils.dl_utils import mmcv_full_available

    monkeypatch.delattr(pkgutil, "find_loader", raising=False)
    assert mmcv_full_available()


def test_config_inherits_only_the_named_sections(tmp_path):
    retinanet = "mmdet::retinanet/retinanet_r50_fpn_1x_coco.py"
    bases = [f"{retinanet}#model,test_pipeline", "mmgdv::_base_/recipe.py"]
    config = Config.fromfile(write_file(tmp_path / "child.py", f"_base_ = {bases}"))
    assert (config.model.type, config.train_cfg.type) == ("RetinaNet", "mmgdv.BudgetLoop")
    assert ("test_pipeline" in config, "train_pipeline" in config) == (True, False)
    with pytest.raises(ConfigError, match="has no section 'modle'"):
        Config.fromfile(write_file(tmp_path / "typo.py", f"_base_ = '{retinanet}#modle'"))


def test_yapf_cache_is_complete_before_it_is_renamed(tmp_path, monkeypatch):
    code = """
import mmgdv, pickle, sys
def check_rename(event, args):
    if event == "os.rename" and str(args[1]).endswith(".pickle"):
        print(bool(pickle.load(open(args[0], "rb"))))
sys.addaudithook(check_rename)
import yapf
"""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert run_python("-c", code).stdout.split() == ["True", "True"]


def test_libra_sampler_returns_no_duplicate_positives():
    from mmdet.models.task_modules import AssignResult, InstanceBalancedPosSampler

    gt_inds = torch.tensor([1] * 11 + [2])  # Box 2 has too few candidates for its quota.
    assignment = AssignResult(2, gt_inds, None, None)
    sampled = InstanceBalancedPosSampler(11, 1.0)._sample_pos(assignment, 11)
    assert len(set(sampled.tolist())) == 11


def test_single_class_yolov5_prints_nothing(capsys):
    mmgdv.info("yolov5_s", classes=1, size=64)
    assert capsys.readouterr().out == ""


def test_packed_img_shape_has_no_channel_count():
    from mmdet.datasets.transforms import PackDetInputs

    image = torch.zeros(4, 6, 3).numpy()
    packed = PackDetInputs(meta_keys=("img_shape",))(dict(img=image, img_shape=image.shape))
    assert packed["data_samples"].img_shape == (4, 6)
