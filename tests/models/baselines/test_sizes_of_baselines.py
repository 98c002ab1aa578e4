"""The baselines' sizes, checked against published values and independently computed ones."""

import pytest
import torch
from mmengine.registry import MODELS
from support import randomize_norm_layers

import mmgdv
from mmgdv.config.loading import load_config
from mmgdv.deploy.merge import merge

# Fusing a batch norm replaces its two parameters per channel with one bias. Unless a row says
# otherwise, the deployed count is therefore the trained count minus the batch-norm channels.
# "Layer shapes" means sums of in * out * k² weights, and of 2 * weights * output pixels FLOPs, over
# the layers of the named upstream definition, computed without mmgdv.
SIZES = [
    # Ultralytics' published summaries.
    ("yolo11_s", 80, 640, 9_458_752, 9_443_760, 21.5),
    # Layer shapes of Ultralytics' yolov10s.yaml. Deployment also drops the one-to-many head and
    # fuses the parallel kernels. The authors publish 7.2 M parameters and 21.6 GFLOPs.
    ("yolov10_s", 80, 640, 8_128_272, 7_248_960, 21.6),
    # Layer shapes of the authors' gold_yolo-s.py give 21,513,212 deployed (published: 21.5 M and
    # 46.0 GFLOPs), with 80 classes and with unfused injection and transformer norms. Subtract 78
    # classes of 65 + 129 + 257 parameters, and those norms' 1,728 + 4,480 channels.
    ("gold_yolo_s", 2, 640, 23_138_898, 21_513_212 - 78 * 451 - 6_208, 46.0),
    # Layer shapes of Darknet's yolov4.cfg, with 33,152 batch-norm channels. The EPD authors'
    # repository gives 128.5 GFLOPs at 608 px.
    ("yolov4", 80, 608, 64_363_101, 64_363_101 - 33_152, 128.4),
    ("yolov4", 1, 256, 63_937_686, 63_937_686 - 33_152, 22.54),
    # Layer shapes of the authors' yolov5l-xs-tph.yaml at both widths, plus 4 * 64 * channels FLOPs
    # per pixel for each attention over 8 x 8 windows.
    ("tph_yolo_s", 2, 256, 7_438_111, 7_438_111 - 9_248, 3.16),
    ("tph_yolo_l", 2, 256, 45_398_956, 45_398_956 - 26_432, 20.03),
    # Layer shapes of VGG16, which has no norms: 41.31 GFLOPs with the RPN, and 0.2392 for each of
    # the config's 300 proposals.
    ("faster_rcnn_vgg16", 2, 256, 136_688_504, 136_688_504, 41.31 + 300 * 0.2392),
    # Layer shapes of YOLOv5-S 6.1.
    ("yolov5_s", 2, 256, 7_025_023, 7_025_023 - 9_504, 2.52),
    # YOLOv5-S plus the LSK and AFF block (699,334), whose norms are not fused, and the wider
    # inputs of two top-down fusions (32,768 + 8,192).
    ("lskf_like_s", 2, 256, 7_025_023 + 740_294, 7_025_023 - 9_504 + 740_294, 2.63),
]


@pytest.mark.parametrize(("name", "classes", "size", "params", "deployed", "gflops"), SIZES)
def test_parameter_counts_and_gflops(name, classes, size, params, deployed, gflops):
    info = mmgdv.info(name, classes=classes, size=size)
    assert (info.params, info.params_deployed) == (params, deployed)
    assert info.gflops == pytest.approx(gflops, rel=0.006)
    assert ("stand-in" in (info.note or "")) == (name == "lskf_like_s")


@pytest.mark.parametrize(("name", "millions"), [("ssd512", 24.6), ("deformable_detr", 40.2)])
def test_parameter_count_matches_table_1_of_the_yolov9_gdv_paper(name, millions):
    info = mmgdv.info(name, classes=2, size=288)
    assert info.params / 1e6 == pytest.approx(millions, rel=0.005)


def test_yolov8_s_size_matches_table_1_of_the_yolov9_gdv_paper():
    info = mmgdv.info("yolov8_s", classes=2, size=640)
    assert info.params / 1e6 == pytest.approx(11.13, rel=0.005)
    assert info.gflops == pytest.approx(28.6, rel=0.01)


@pytest.mark.parametrize("name", ["gold_yolo_s", "tph_yolo_s", "lskf_like_s", "yolov7_tiny"])
def test_fusion_preserves_outputs_on_a_non_square_image(yolo_scope, name):
    model = randomize_norm_layers(MODELS.build(load_config(name).model))
    images = torch.rand(1, 3, 96, 160).double()
    with torch.no_grad():
        torch.testing.assert_close(
            merge(model).double().extract_feat(images),
            model.extract_feat(images),
            rtol=1e-4,
            atol=1e-4,
        )
