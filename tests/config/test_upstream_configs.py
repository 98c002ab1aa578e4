"""Complete MMDetection and MMYOLO configs. benchmarks/upstream_configs.py trains more of them."""

from functools import cache
from importlib.resources import files

import pytest
import torch
from mmdet.datasets.transforms import CachedMosaic
from mmdet.models.layers import DDQTransformerDecoder
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import HorizontalBoxes
from mmengine.config import Config
from mmengine.registry import DATASETS, MODELS, DefaultScope
from mmengine.structures import InstanceData
from support import (
    load_validated_labels,
    make_noise_image,
    make_tiles,
    randomize_norm_layers,
    write_coco,
)

import mmgdv
from mmgdv.checkpoint.format import Checkpoint
from mmgdv.checkpoint.initial_weights import adapt_model_config, resolve_initial_weights
from mmgdv.checkpoint.load_model import load_initial_weights
from mmgdv.checkpoint.metadata import ModelMetadata
from mmgdv.config.loading import apply_options, load_config
from mmgdv.config.nodes import get_type_name, iter_nodes
from mmgdv.config.overrides import validate_overrides
from mmgdv.config.upstream_data import get_label_files
from mmgdv.config.upstream_model import validate_model
from mmgdv.deploy.merge import merge
from mmgdv.engine.run_plan import build_run_plan
from mmgdv.errors import ConfigError

CENTERNET = "mmdet::centernet/centernet_r18_8xb16-crop512-140e_coco"
CROWDDET = "mmdet::crowddet/crowddet-rcnn_r50_fpn_8xb2-30e_crowdhuman"
DINO = "mmdet::dino/dino-4scale_r50_8xb2-12e_coco"
ITERATION_BASED = "mmdet::retinanet/retinanet_r50_fpn_90k_coco"
PPYOLOE = "mmyolo::ppyoloe/ppyoloe_plus_s_fast_8xb8-80e_coco"
RTMDET = "mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco"
SSD = "mmdet::ssd/ssd300_coco"
YOLOV5 = "mmyolo::yolov5/yolov5_s-v61_fast_1xb12-40e_cat"
NARROW = dict(base_channels=8, stem_channels=8)
SHORT_RUN = {"train_dataloader.batch_size": 2, "calibration": False}


def get_config_path(name):
    package, _, path = name.partition("::")
    return str(files(package) / ".mim" / "configs" / f"{path}.py")


@cache
def read_upstream_config(name):
    return load_config(get_config_path(name))


def load_upstream_config(name, options=None):
    return apply_options(read_upstream_config(name), options, get_config_path(name))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_coco(tmp_path_factory.mktemp("data"), make_tiles(4))


@pytest.fixture
def plan_run(data):
    """Plans a run on images of 80 x 64 px, whose default input size is 96."""

    def plan(name, options=None):
        return build_run_plan(load_upstream_config(name, options), load_validated_labels(data), {})

    return plan


@pytest.fixture
def mmdet_scope():
    with DefaultScope.overwrite_default_scope("mmdet"):
        yield


def draw_item(plan, split, is_late=False):
    dataset = {**plan.config[f"{split}_dataloader"].dataset, "samples": plan.splits[split]}
    with DefaultScope.overwrite_default_scope(plan.config.default_scope):
        dataset = DATASETS.build(dataset)
    dataset.set_stage(0, is_late)
    return dataset[0]


def list_step_types(pipeline):
    return list(map(get_type_name, pipeline))


def test_rtmdet_trains_at_320_px_with_proportional_sizes(data, tmp_path):
    options = {
        **SHORT_RUN,
        "input_size": 320,
        "model.backbone.widen_factor": 0.1875,
        "model.neck": dict(in_channels=[48, 96, 192], out_channels=16),
        "model.bbox_head": dict(in_channels=16, feat_channels=16),
    }
    config = get_config_path(RTMDET)
    run = mmgdv.train(config, data, tmp_path, epochs=1, weights="none", cfg_options=options)
    mosaic, resize, crop = load_config(run.config).train_dataloader.dataset.pipeline[2:5]
    assert (mosaic.img_scale, resize.scale, crop.crop_size) == ((320, 320), (640, 640), (320, 320))
    assert run.epochs == 1


def test_repeat_dataset_trains_and_is_named(data, tmp_path, capsys):
    options = {**SHORT_RUN, "model.backbone": NARROW}
    config = get_config_path(CENTERNET)
    run = mmgdv.train(config, data, tmp_path, epochs=1, weights="none", cfg_options=options)
    assert "RepeatDataset is dropped" in capsys.readouterr().err
    assert mmgdv.test(run.checkpoint, split="val").AP50 == run.val.AP50


def test_albumentations_steps_are_dropped_and_named(data, tmp_path, capsys):
    options = {**SHORT_RUN, "model.bbox_head.head_module.widen_factor": 0.125}
    options |= {f"model.{part}.widen_factor": 0.125 for part in ("backbone", "neck")}
    config = get_config_path(YOLOV5)
    run = mmgdv.train(config, data, tmp_path, epochs=1, weights="none", cfg_options=options)
    messages = capsys.readouterr().err
    assert "The step Albu (Blur, MedianBlur, ToGray, CLAHE) is dropped" in messages
    assert "The labels' classes replace those of the config's dataset, cat." in messages
    assert load_config(run.config).classes == ("tower",)


def test_repeat_dataset_keeps_the_length_and_schedule_of_the_run(plan_run):
    config = plan_run(CENTERNET).config  # 28 epochs of 5 repetitions, with steps at 18 and 24
    warmup, steps = config.param_scheduler
    assert (config.train_cfg.max_epochs, steps.end, steps.milestones) == (140, 140, [90, 120])
    assert warmup.end == 1000  # It counts iterations.


def test_test_pipeline_without_resize_scales_to_the_input_size(plan_run):
    sample = draw_item(plan_run(CENTERNET, {"input_size": 160}), "val")["data_samples"]
    assert sample.scale_factor == (2, 2)


def test_mask_steps_are_dropped_and_named(plan_run):
    plan = plan_run("mmyolo::yolov8/yolov8_m_mask-refine_syncbn_fast_8xb16-500e_coco")
    assert any("YOLOv5CopyPaste is dropped" in note for note in plan.notes)
    assert draw_item(plan, "train")["inputs"].shape == (3, 96, 96)


def test_multi_image_mix_dataset_becomes_two_pipelines(plan_run):
    plan = plan_run("mmdet::yolox/yolox_s_8xb8-300e_coco")
    dataset = plan.config.train_dataloader.dataset
    removed = set(list_step_types(dataset.pipeline)) - set(list_step_types(dataset.late_pipeline))
    assert removed == {"Mosaic", "RandomAffine", "YOLOXMixUp"}
    assert plan.config.train_cfg.late_from == 285 / 300
    for is_late in (False, True):
        assert draw_item(plan, "train", is_late)["inputs"].shape == (3, 96, 96)


def test_infinite_sampler_is_replaced_and_named(plan_run):
    plan = plan_run(ITERATION_BASED)
    assert plan.config.train_dataloader.sampler.type == "DefaultSampler"
    assert "DefaultSampler replaces InfiniteSampler." in plan.notes
    assert any("schedule replaces the config's" in note for note in plan.notes)


def test_val_interval_is_validated_only_if_it_counts_epochs():
    options = {"train_cfg.val_interval": 1.5}
    validate_overrides(load_upstream_config(ITERATION_BASED, options), {})
    with pytest.raises(ConfigError, match="val_interval must be an integer"):
        validate_overrides(load_upstream_config(RTMDET, options), {})


def test_concatenated_datasets_require_the_data_option():
    with pytest.raises(ConfigError, match=r"combines 2 datasets.*--data"):
        get_label_files(load_upstream_config("mmdet::pascal_voc/retinanet_r50_fpn_1x_voc0712"))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "float32"),
        ({"optim_wrapper.precision": "auto"}, "auto"),  # What --amp sets.
        ({"optim_wrapper.type": "AmpOptimWrapper"}, "auto"),
    ],
)
def test_mixed_precision_is_used_only_on_request(plan_run, options, expected):
    assert plan_run(RTMDET, options).config.optim_wrapper.get("precision", "auto") == expected


def test_save_best_selects_the_best_checkpoint(plan_run):
    options = {"default_hooks.checkpoint.save_best": "coco/bbox_mAP_50"}
    assert plan_run(RTMDET, options).config.best_by == {"AP50": 1.0}


@pytest.mark.parametrize(
    ("name", "expected", "rejected"),
    [
        (SSD, 288, 256),  # Its own variable `input_size` is 300.
        (DINO, 224, 192),  # 900 queries; 192 px give 765 cells, and 224 px give 1,045.
        (PPYOLOE, 96, 64),
        ("mmyolo::yolov5/yolov5_s-p6-v62_syncbn_fast_8xb16-300e_coco", 128, 160),
    ],
)
def test_input_size_suits_the_model(plan_run, name, expected, rejected):
    plan = plan_run(name)
    assert plan.config.input_size == expected
    assert draw_item(plan, "val")["inputs"].shape == (3, expected, expected)
    with pytest.raises(ConfigError, match=f"input_size must be .* got {rejected}"):
        plan_run(name, {"input_size": rejected})


def test_switchable_atrous_convolutions_need_three_cells(plan_run):
    with pytest.raises(ConfigError, match="at least 96"):
        plan_run("mmdet::detectors/detectors_cascade-rcnn_r50_1x_coco", {"input_size": 64})


def test_multi_scale_sizes_keep_their_ratios_and_resolve_once(plan_run, data):
    config = plan_run(DINO, {"input_size": 416}).config
    plain, (_, crop, _) = config.train_dataloader.dataset.pipeline[3].transforms
    assert (plain[0].scales[0], plain[0].scales[-1]) == ((256, 256), (416, 416))  # 480 and 800
    assert crop.crop_size == (224, 320)  # The range (384, 600), above the model's minimum.
    again = build_run_plan(config, load_validated_labels(data), {}).config
    assert again.train_dataloader == config.train_dataloader


def test_cached_mosaic_does_not_copy_the_dataset():
    mosaic, dataset = CachedMosaic(), object()
    results = dict(img=make_noise_image(0), gt_bboxes=HorizontalBoxes([]), dataset=dataset)
    assert mosaic(results)["dataset"] is dataset
    assert "dataset" not in mosaic.results_cache[0]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco", "predicts masks"),
        ("mmdet::fast_rcnn/fast-rcnn_r50_fpn_1x_coco", "precomputed proposals"),
        ("mmdet::ld/ld_r18-gflv1-r101_fpn_1x_coco", "needs a teacher"),
        ("mmdet::qdtrack/qdtrack_faster-rcnn_r50_fpn_4e_base", "is a tracker"),
        ("mmdet::timm_example/retinanet_timm-tv-resnet50_fpn_1x_coco", "package mmpretrain"),
        ("mmyolo::razor/subnets/rtmdet_tiny_ofa_lat31_syncbn_16xb16-300e_coco", "package mmrazor"),
        ("mmyolo::rtmdet/rotated/rtmdet-r_l_syncbn_fast_2xb4-36e_dota", "package mmrotate"),
    ],
)
def test_unsupported_model_is_refused_with_its_reason(name, message):
    with pytest.raises(ConfigError, match=message):
        validate_model(load_upstream_config(name))


def test_option_applies_to_a_section_that_is_none():
    name = "mmdet::deepsort/deepsort_faster-rcnn_r50_fpn_8xb2-4e_mot17train_test-mot17test"
    assert read_upstream_config(name).train_dataloader is None
    assert load_upstream_config(name, SHORT_RUN).train_dataloader == dict(batch_size=2)


def test_compiled_op_is_refused_before_training(data, tmp_path):
    config = get_config_path("mmdet::dcn/faster-rcnn_r50_fpn_dpool_1x_coco")
    options = {"model.backbone": dict(depth=18, **NARROW)}
    with pytest.raises(ConfigError, match="compiled op 'DeformRoIPoolPack'"):
        mmgdv.train(config, data, tmp_path, weights="none", cfg_options=options)
    assert not (tmp_path / "config.py").exists()


def test_single_class_model_rejects_two_classes(tmp_path):
    labels = load_validated_labels(write_coco(tmp_path, make_tiles(4, ("pole", "tower"))))
    with pytest.raises(ConfigError, match="CrowdDet detects a single class"):
        build_run_plan(load_upstream_config(CROWDDET), labels, {})


def test_ddq_decoder_does_not_own_the_auxiliary_branches():
    layer, branches = dict(cross_attn_cfg=dict(batch_first=True)), torch.nn.Linear(1, 1)
    decoder = DDQTransformerDecoder(1, layer, post_norm_cfg=None)
    keys = decoder.state_dict().keys()
    decoder.aux_reg_branches = branches  # As in each training step.
    assert decoder.aux_reg_branches is branches
    assert decoder.state_dict().keys() == keys


def test_cascade_rpn_builds_from_its_outdated_config(plan_run, mmdet_scope):
    config = plan_run("mmdet::cascade_rpn/cascade-rpn_r50-caffe_fpn_1x_coco").config
    head = MODELS.build(
        {**config.model.rpn_head, "train_cfg": None, "test_cfg": config.model.test_cfg.rpn}
    )
    assert [stage.num_classes for stage in head.stages] == [1, 1]


@pytest.mark.parametrize("box_count", [0, 1])
def test_crowddet_accepts_images_with_few_boxes(mmdet_scope, box_count):
    model = load_upstream_config(CROWDDET, {"model.roi_head.bbox_head.fc_out_channels": 8}).model
    options = dict(train_cfg=model.train_cfg.rcnn, test_cfg=model.test_cfg.rcnn)
    head, boxes = MODELS.build({**model.roi_head, **options}), torch.tensor([[8, 8, 40, 40.0]])
    sample = DetDataSample(
        metainfo=dict(img_shape=(64, 64)),
        gt_instances=InstanceData(bboxes=boxes, labels=torch.tensor([0]))[:box_count],
        ignored_instances=InstanceData(bboxes=boxes[:0]),
    )
    features = [torch.rand(1, 256, 16 >> level, 16 >> level) for level in range(4)]
    losses = head.loss(features, [InstanceData(bboxes=boxes + 1)], [sample])
    assert 0 < losses["loss_rcnn_emd"] < torch.inf
    predictions = head.predict(features, [InstanceData(bboxes=boxes)], [sample])
    assert predictions[0].labels.dtype == torch.long


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("retinanet_r101", dict(depth=18), [64, 128, 256, 512]),
        ("libra_rcnn_r101", dict(base_channels=16, stem_channels=16), [64, 128, 256, 512]),
        ("deformable_detr", dict(depth=34), [128, 256, 512]),
        (get_config_path(CENTERNET), dict(depth=50), 2048),
    ],
    ids=["FPN", "two necks", "three stages", "last stage"],
)
def test_neck_follows_the_backbone(name, options, expected):
    neck = load_config(name, {"model.backbone": options}).model.neck
    assert next(iter_nodes(neck))["in_channels"] == expected


def test_retinanet_trains_with_a_shallower_backbone(data, tmp_path):
    options = {**SHORT_RUN, "model.backbone.depth": 18, "model.bbox_head.stacked_convs": 1}
    run = mmgdv.train(
        "retinanet_r101", data, tmp_path, epochs=1, weights="none", cfg_options=options
    )
    assert run.epochs == 1


@pytest.mark.parametrize(
    "name",
    [
        "mmdet::detectors/detectors_cascade-rcnn_r50_1x_coco",
        "mmdet::pvt/retinanet_pvt-s_fpn_1x_coco",
        "mmdet::tridentnet/tridentnet_r50-caffe_1x_coco",
        "mmdet::sort/faster-rcnn_r50_fpn_8xb2-4e_mot17halftrain_test-mot17halfval",
    ],
)
def test_training_from_scratch_downloads_and_freezes_nothing(name):
    config = load_upstream_config(name)
    resolve_initial_weights(config, {"load_from": None})
    adapt_model_config(config, None, None)
    assert "://" not in repr(config.model)
    assert all(node.get("frozen_stages", -1) == -1 for node in iter_nodes(config.model))


@pytest.mark.parametrize(
    "backbone",
    [
        dict(type="EfficientNet", arch="b0", frozen_stages=1),
        dict(type="ResNet", depth=18, **NARROW, norm_cfg=dict(type="BN", eps=0)),
    ],
    ids=get_type_name,
)
def test_unfrozen_backbone_trains(mmdet_scope, backbone):
    adapt_model_config(config := Config(dict(model=dict(backbone=backbone))), None, None)
    model = MODELS.build(config.model.backbone)
    model.train()
    assert model(torch.rand(2, 3, 32, 32))[-1].isfinite().all()
    assert all(parameter.requires_grad for parameter in model.parameters())


@pytest.mark.parametrize(
    "module",
    [
        dict(type="ResNet", depth=18, **NARROW, conv_cfg=dict(type="ConvWS")),
        dict(type="DetectoRS_ResNet", depth=50, **NARROW, conv_cfg=dict(type="ConvAWS")),
        dict(type="Res2Net", depth=50, **NARROW),
        dict(type="ResNeSt", depth=50, **NARROW),
        dict(type="MobileNetV2", widen_factor=0.25, conv_cfg=dict(type="ConvWS")),
    ],
    ids=get_type_name,
)
@torch.no_grad()
def test_fusion_preserves_the_features_of_upstream_backbones(mmdet_scope, module):
    torch.manual_seed(0)
    model, images = MODELS.build(module), torch.rand(1, 3, 32, 32).double()
    randomize_norm_layers(model)
    model.eval()
    expected = model(images)[0]
    fused = merge(torch.nn.Sequential(model))
    torch.testing.assert_close(fused(images)[0], expected, rtol=0, atol=1e-8 * expected.max())


def test_classifier_weights_reach_deformable_layers_and_the_shared_head(mmdet_scope, tmp_path):
    resnet = dict(type="ResNet", depth=50, base_channels=4, stem_channels=4)
    classifier = MODELS.build(resnet)
    stages = dict(num_stages=3, strides=(1, 2, 2), dilations=(1, 1, 1), out_indices=(2,))
    dcn = dict(dcn=dict(type="DCN"), stage_with_dcn=(False, True, True))
    shared_head = torch.nn.ModuleDict(dict(layer4=MODELS.build(resnet).layer4))
    model = torch.nn.ModuleDict(
        dict(
            backbone=MODELS.build(resnet | stages | dcn),
            roi_head=torch.nn.ModuleDict(dict(shared_head=shared_head)),
        )
    )
    weights = Checkpoint(tmp_path, classifier.state_dict(), [], "", ModelMetadata())
    load_initial_weights(model, weights, ["tower"])
    assert torch.equal(model.backbone.layer2[0].conv2.weight, classifier.layer2[0].conv2.weight)
    assert torch.equal(shared_head.layer4[0].conv2.weight, classifier.layer4[0].conv2.weight)
