"""Parameter counts, either official or computed layer by layer from the papers."""

import pytest
from mmengine.registry import MODELS

import mmgdv
from mmgdv.config.classes import set_class_count
from mmgdv.config.loading import load_config
from mmgdv.deploy.merge import merge
from mmgdv.models import GPA


def count_parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


def build_model(name, classes, options=None):
    config = load_config(name, options)
    set_class_count(config.model, classes)
    return MODELS.build(config.model)


@pytest.mark.parametrize(
    ("classes", "trained", "merged"), [(1, 9_743_366, 9_598_022), (2, 9_744_140, 9_598_796)]
)
def test_yolov9_s_parameter_count_with_pgi(yolo_scope, classes, trained, merged):
    model = build_model("yolov9_s", classes)
    assert count_parameters(model) == trained
    assert count_parameters(merge(model, keep_auxiliary=True)) == merged


@pytest.mark.parametrize(
    ("classes", "trained", "merged"), [(2, 7_196_022, 7_075_702), (80, 7_226_208, 7_105_888)]
)
def test_yolov9_s_parameter_count_without_pgi(yolo_scope, classes, trained, merged):
    options = {"model.neck.auxiliary": False, "model.bbox_head.auxiliary_weight": 0}
    model = build_model("yolov9_s", classes, options)
    assert (count_parameters(model), count_parameters(merge(model))) == (trained, merged)


def test_yolov9_t_parameter_count(yolo_scope):
    assert count_parameters(merge(build_model("yolov9_t", 80))) == 2_407_632


def test_yolov9_gdv_s_parameter_count_and_gflops():
    info = mmgdv.info("yolov9_gdv_s", classes=2)
    assert (info.params, info.params_deployed) == (11_434_750, 7_394_056)
    assert info.gflops == pytest.approx(26.5, abs=0.05)


def test_gpa_parameter_count():
    assert count_parameters(GPA(256)) == 318_962
    assert count_parameters(GPA(256, local="mhsa", context="se")) == 196_422


def test_backbone_dbb_parameter_count(yolo_scope):
    """Each of 18 blocks of width c adds two 1x1 kernels, a 3x3 one and four norms."""
    extra = sum(6 * (11 * c * c + 8 * c) for c in (32, 48, 64))
    model = build_model("yolov9_s", 2, {"model.backbone.dbb": dict(layers=(4, 6, 8))})
    assert count_parameters(model) == 9_744_140 + extra
