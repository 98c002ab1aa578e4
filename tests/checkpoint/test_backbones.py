import huggingface_hub
import pytest
import timm
import torch
from mmengine.registry import MODELS
from safetensors.torch import save_file
from support import TINY_CONFIG, make_tiles, write_file, write_voc

import mmgdv
from mmgdv.checkpoint.converters import imagenet
from mmgdv.checkpoint.format import Checkpoint, read_checkpoint
from mmgdv.checkpoint.initial_weights import read_initial_weights
from mmgdv.checkpoint.load_model import load_initial_weights
from mmgdv.checkpoint.metadata import ModelMetadata
from mmgdv.config.loading import load_config
from mmgdv.deploy.merge import merge
from mmgdv.errors import CheckpointError, ConfigError
from mmgdv.utils.package_data import BASELINE_NAMES

RESNET18_OPTIONS = {
    "model.backbone.depth": 18,
    "model.neck.in_channels": [64, 128, 256, 512],
    "input_size": 64,
    "calibration": False,
}
IMAGES = torch.randn(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_voc(tmp_path_factory.mktemp("data"), make_tiles(6))


def create_random_classifier(name):
    model = timm.create_model(name, zero_init_last=False)
    with torch.no_grad():
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.weight.uniform_(0.2, 1.2)
                layer.running_mean.normal_(0, 0.1)
    return model.eval()


def load_published_classifier(name):
    try:
        file = imagenet.download_weights(f"timm/{name}")
    except CheckpointError:
        pytest.skip("Hugging Face cannot be reached")
    return timm.create_model(name, checkpoint_path=file).eval()


def build_detector(name, weights, options=None):
    config = load_config(name, options)
    imagenet.strip_pretrained_init(config.model.backbone)
    model = MODELS.build(config.model)
    load_initial_weights(model, weights, ["tower"])
    return model.eval()


@torch.no_grad()
def assert_same_features(model, reference):
    expected = reference.forward_intermediates(IMAGES, 4, intermediates_only=True)
    assert (expected[-1][0] - expected[-1][1]).abs().max() > 0.01
    for variant in (model, merge(model)):
        torch.testing.assert_close(list(variant.backbone(IMAGES)), expected, atol=1e-4, rtol=1e-4)


def test_resnet101_features_match_timm(yolo_scope, tmp_path):
    reference = create_random_classifier("resnet101")
    save_file(reference.state_dict(), tmp_path / "model.safetensors")
    weights = read_initial_weights(str(tmp_path / "model.safetensors"), backbone_only=False)
    assert_same_features(build_detector("fcos_r101", weights), reference)


def test_pretrained_resnet50_features_match_timm(yolo_scope):
    reference = load_published_classifier("resnet50.a1_in1k")
    weights = read_initial_weights("timm/resnet50.a1_in1k", backbone_only=False)
    assert_same_features(
        build_detector("retinanet_r101", weights, {"model.backbone.depth": 50}), reference
    )


@torch.no_grad()
def test_pretrained_vgg16_features_and_hidden_layers_match_timm(yolo_scope):
    reference = load_published_classifier("vgg16.tv_in1k")
    weights = read_initial_weights("timm/vgg16.tv_in1k", backbone_only=True)
    rcnn, ssd = build_detector("faster_rcnn_vgg16", weights), build_detector("ssd512", weights)
    torch.testing.assert_close(rcnn.backbone(IMAGES)[0], reference.features[:30](IMAGES))
    torch.testing.assert_close(ssd.backbone(IMAGES)[0], reference.features[:23](IMAGES))

    first, second = rcnn.roi_head.bbox_head.shared_fcs
    pooled = torch.rand(2, 512, 7, 7)
    hidden = second(first(pooled.flatten(1)).relu()).relu()
    torch.testing.assert_close(hidden, reference.pre_logits(pooled).flatten(1), atol=1e-4, rtol=0)
    ssd_layers, timm_layers = ssd.backbone.features, reference.pre_logits
    assert ssd_layers[31].weight[5, 7, 1, 2] == timm_layers.fc1.weight[20, 7, 3, 6]
    assert ssd_layers[33].weight[5, 7, 0, 0] == timm_layers.fc2.weight[20, 28, 0, 0]
    assert ssd_layers[33].bias[5] == timm_layers.fc2.bias[20]


def test_baseline_configs_name_imagenet_weights_and_statistics():
    configs = {name: load_config(name).model for name in BASELINE_NAMES}
    sources = {
        name: imagenet.strip_pretrained_init(model.backbone) for name, model in configs.items()
    }
    assert {name: source for name, source in sources.items() if source} == {
        **{name: "timm/resnet101.tv_in1k" for name in BASELINE_NAMES if name.endswith("r101")},
        **dict.fromkeys(["faster_rcnn_vgg16", "ssd512"], "timm/vgg16.tv_in1k"),
        "deformable_detr": "timm/resnet50.tv_in1k",
    }
    for name in filter(sources.get, sources):  # They expect ImageNet's statistics, in RGB order.
        preprocessor = configs[name].data_preprocessor
        assert preprocessor.bgr_to_rgb
        assert preprocessor.mean == pytest.approx(
            [255 * v for v in timm.data.IMAGENET_DEFAULT_MEAN]
        )
        assert preprocessor.std == pytest.approx([255 * v for v in timm.data.IMAGENET_DEFAULT_STD])


@pytest.fixture
def offline(monkeypatch):
    def raise_connection_error(*args, **kwargs):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", raise_connection_error)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *args: None)


def test_failed_download_aborts_training(offline, data, tmp_path):
    message = r"timm/resnet101\.tv_in1k.*no route.*--weights FILE.*--weights none"
    with pytest.raises(CheckpointError, match=message):
        mmgdv.train("retinanet_r101", data, tmp_path / "run")
    assert not list(tmp_path.glob("run/*.pth"))
    caffe = write_file(
        tmp_path / "a.py", '_base_ = "mmdet::fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py"'
    )
    with pytest.raises(CheckpointError, match=r"does not download open-mmlab://.*--weights none"):
        mmgdv.train(caffe, data, tmp_path / "run")


def test_stage_is_frozen_only_with_pretrained_weights(offline, data, tmp_path, capsys):
    reference = create_random_classifier("resnet18").state_dict()
    torch.save(reference, file := tmp_path / "resnet18.pth")

    def train_stem(run_name, **options):
        run = mmgdv.train(
            "fsaf_r101", data, tmp_path / run_name, cfg_options=RESNET18_OPTIONS, **options
        )
        weights = read_checkpoint(run.checkpoint.with_name("last.pth")).weights
        return torch.cat([weights[f"backbone.{key}"].flatten() for key in keys])

    keys = ("conv1.weight", "bn1.running_mean")
    pretrained = torch.cat([reference[key].flatten() for key in keys])
    torch.testing.assert_close(train_stem("a", epochs=1, weights=file), pretrained)
    assert "Loaded 120 tensors of the backbone" in capsys.readouterr().err
    file.unlink()  # Resuming and testing need neither the file nor the hub.
    torch.testing.assert_close(train_stem("a", epochs=2, resume=True), pretrained)
    assert mmgdv.test(tmp_path / "a").images

    initial = train_stem("b", epochs=0, weights="none")
    assert "from scratch, so no stage is frozen" in capsys.readouterr().err
    assert (train_stem("b", epochs=1, resume=True) != initial).float().mean() > 0.999


def test_mismatched_backbone_depth_is_rejected(yolo_scope, tmp_path):
    weights = create_random_classifier("resnet34").state_dict()
    checkpoint = Checkpoint(tmp_path / "r34.pth", weights, [], "", ModelMetadata())
    with pytest.raises(
        CheckpointError, match=r"r34\.pth does not fit.*unexpected.*backbone\.depth"
    ):
        build_detector("fsaf_r101", checkpoint, RESNET18_OPTIONS)


def test_backbone_only_loading_persists_in_the_saved_config(trained, data, tmp_path, capsys):
    source = dict(type="Pretrained", checkpoint=str(trained.checkpoint))
    options = {"model.backbone.init_cfg": source}
    mmgdv.train(TINY_CONFIG, data, tmp_path / "a", epochs=0, cfg_options=options)
    run = mmgdv.train(TINY_CONFIG, data, tmp_path / "a", epochs=1, resume=True, cfg_options=options)
    mmgdv.train(run.config, data, tmp_path / "b", epochs=0)
    assert capsys.readouterr().err.count("tensors of the backbone") == 2
    with pytest.raises(ConfigError, match="outside the backbone"):
        mmgdv.train(TINY_CONFIG, data, tmp_path / "c", cfg_options={"model.init_cfg": source})


@pytest.mark.parametrize("backbone_type", ["Darknet", "HRNet", "RegNet", "mmdet.ResNeXt"])
def test_unfreezing_overrides_a_default_norm_eval(backbone_type):
    imagenet.unfreeze_backbone(backbone := dict(type=backbone_type))
    assert backbone["norm_eval"] is False
