"""The built-in configs of release 0.1.0, whose study directories did not record them.

This is stored data: the names of those studies' jobs are hashes of it. Never edit it.
"""

SNAPSHOT = {
    "configs/_base_/recipe.py": """
default_scope = "mmyolo"
data_root = None  # or --data
classes = "auto"
input_size = "auto"
split = dict(ratios=(8, 1, 1), redraw=False, by="scene")
_load = [dict(type="mmgdv.LoadImage"), dict(type="LoadAnnotations", with_bbox=True)]
_fit = [
    dict(type="mmdet.Resize", scale="auto", keep_ratio=True),
    dict(type="mmdet.Pad", size="auto", pad_val=dict(img=(114, 114, 114))),
]
_jitter = dict(
    type="YOLOv5RandomAffine",
    max_rotate_degree=0.0,
    max_shear_degree=0.0,
    scaling_ratio_range=(0.75, 1.25),  # Overhead imagery comes at one scale.
    max_aspect_ratio=100,
)
_finish = [
    dict(type="YOLOv5HSVRandomAug"),
    dict(type="mmdet.RandomFlip", prob=0.75, direction=["horizontal", "vertical", "diagonal"]),
    dict(type="mmdet.PackDetInputs", meta_keys=("img_shape",)),
]
train_dataloader = dict(
    batch_size="auto",
    num_workers="auto",
    drop_last=True,
    sampler=dict(type="DefaultSampler", shuffle=True),
    collate_fn="auto",
    dataset=dict(
        type="mmgdv.LabelledImages",
        pipeline=[
            *_load,
            dict(type="Mosaic", img_scale="auto", pre_transform=_load),
            dict(_jitter, border="auto"),
            *_finish,
        ],
        late_pipeline=[*_load, *_fit, _jitter, *_finish],
    ),
)
val_dataloader = dict(
    batch_size=4,
    num_workers="auto",
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(
        type="mmgdv.LabelledImages",
        pipeline=[_load[0], *_fit, _load[1], dict(type="mmdet.PackDetInputs")],
    ),
)
test_dataloader = val_dataloader
del _load, _fit, _jitter, _finish
train_cfg = dict(type="mmgdv.BudgetLoop", max_epochs="auto", val_interval="auto", late_from="auto")
reference_lr = 0.002  # what lr="auto" is at eight images a step
optim_wrapper = dict(
    type="mmgdv.MixedPrecision",
    constructor="mmgdv.DecayKernelsOnly",
    precision="auto",
    accumulative_counts="auto",
    clip_grad=dict(max_norm=10.0),
    optimizer=dict(type="AdamW", lr="auto", betas=(0.9, 0.99), weight_decay=0.05),
)
default_hooks = dict(
    param_scheduler=dict(type="mmgdv.ScheduleHook"),
    ema=dict(type="mmgdv.EMAHook"),
)
randomness = dict(seed=0)
""",
    "configs/_base_/recipe_mmdet.py": """
_base_ = "recipe.py"
optim_wrapper = dict(sum_batches=False)
reference_lr = 0.0002
""",
    "configs/_base_/yolov9.py": """
model = dict(
    type="YOLODetector",
    data_preprocessor=dict(
        type="YOLOv5DetDataPreprocessor", mean=[0, 0, 0], std=[255, 255, 255], bgr_to_rgb=True
    ),
    backbone=dict(type="mmgdv.YOLOv9Backbone"),
    neck=dict(type="mmgdv.YOLOv9Neck", auxiliary=True),
    bbox_head=dict(
        type="mmgdv.YOLOv9Head",
        head_module=dict(type="mmgdv.YOLOv9HeadModule", num_classes=2),
        auxiliary_weight=0.25,
        loss_cls=dict(type="mmdet.CrossEntropyLoss", use_sigmoid=True, loss_weight=0.5),
        loss_bbox=dict(
            type="IoULoss", iou_mode="ciou", bbox_format="xyxy", return_iou=False, loss_weight=7.5
        ),
        loss_dfl=dict(type="mmdet.DistributionFocalLoss", loss_weight=1.5 / 4),
    ),
    train_cfg=dict(assigner=dict(type="mmgdv.TaskAlignedAssigner", topk=10, alpha=0.5, beta=6.0)),
    test_cfg=dict(
        multi_label=True,
        score_thr=0.001,
        nms_pre=30000,
        nms=dict(type="nms", iou_threshold=0.7),
        max_per_img=300,
    ),
)
""",
    "configs/baselines/cascade_rcnn_r101.py": """
_base_ = ["mmdet::cascade_rcnn/cascade-rcnn_r101_fpn_1x_coco.py#model", "../_base_/recipe_mmdet.py"]
model = dict(
    rpn_head=dict(
        anchor_generator=dict(
            type="mmgdv.FittedAnchors", generator="AnchorGenerator", scales="auto"
        )
    ),
    test_cfg=dict(rcnn=dict(score_thr=0.001)),
)
""",
    "configs/baselines/deformable_detr.py": """
_base_ = [
    "mmdet::deformable_detr/deformable-detr_r50_16xb2-50e_coco.py#model",
    "../_base_/recipe_mmdet.py",
]
optim_wrapper = dict(
    clip_grad=dict(max_norm=0.1),
    paramwise_cfg=dict(
        norm_decay_mult=0.0,
        bias_decay_mult=0.0,
        custom_keys=dict(
            backbone=dict(lr_mult=0.1),
            sampling_offsets=dict(lr_mult=0.1),
            reference_points=dict(lr_mult=0.1),
        ),
    ),
)
""",
    "configs/baselines/faster_rcnn_r101.py": """
_base_ = ["mmdet::faster_rcnn/faster-rcnn_r101_fpn_1x_coco.py#model", "../_base_/recipe_mmdet.py"]
model = dict(
    rpn_head=dict(
        anchor_generator=dict(
            type="mmgdv.FittedAnchors", generator="AnchorGenerator", scales="auto"
        )
    ),
    test_cfg=dict(rcnn=dict(score_thr=0.001)),
)
""",
    "configs/baselines/faster_rcnn_vgg16.py": """
_base_ = ["mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py#model", "../_base_/recipe_mmdet.py"]
model = dict(
    backbone=dict(
        _delete_=True,
        type="mmgdv.VGG",
        depth=16,
        frozen_stages=2,
        init_cfg=dict(type="Pretrained", checkpoint="torchvision://vgg16"),
    ),
    neck=None,
    rpn_head=dict(
        in_channels=512,
        feat_channels=512,
        anchor_generator=dict(
            type="mmgdv.FittedAnchors", generator="AnchorGenerator", scales="auto", strides=[16]
        ),
        loss_bbox=dict(type="SmoothL1Loss", beta=1 / 9),
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=512, featmap_strides=[16]),
        bbox_head=dict(in_channels=512, fc_out_channels=4096, loss_bbox=dict(type="SmoothL1Loss")),
    ),
    train_cfg=dict(
        rpn_proposal=dict(nms_pre=12000, max_per_img=2000), rcnn=dict(sampler=dict(num=128))
    ),
    test_cfg=dict(
        rpn=dict(nms_pre=6000, max_per_img=300),
        rcnn=dict(score_thr=0.001, nms=dict(iou_threshold=0.3)),
    ),
)
""",
    "configs/baselines/fcos_r101.py": """
_base_ = ["mmdet::fcos/fcos_r101-caffe_fpn_gn-head-1x_coco.py#model", "../_base_/recipe_mmdet.py"]
model = dict(
    data_preprocessor=dict(
        mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True
    ),
    backbone=dict(
        style="pytorch",
        norm_cfg=dict(requires_grad=True),
        init_cfg=dict(checkpoint="torchvision://resnet101"),
    ),
    test_cfg=dict(score_thr=0.001),
)
""",
    "configs/baselines/free_anchor_r101.py": """
_base_ = ["mmdet::free_anchor/freeanchor_r101_fpn_1x_coco.py#model", "../_base_/recipe_mmdet.py"]
model = dict(
    bbox_head=dict(
        anchor_generator=dict(
            type="mmgdv.FittedAnchors", generator="AnchorGenerator", octave_base_scale="auto"
        )
    ),
    test_cfg=dict(score_thr=0.001),
)
""",
    "configs/baselines/fsaf_r101.py": """
_base_ = ["mmdet::fsaf/fsaf_r101_fpn_1x_coco.py#model", "../_base_/recipe_mmdet.py"]
model = dict(test_cfg=dict(score_thr=0.001))
""",
    "configs/baselines/gold_yolo_s.py": """
_base_ = ["mmyolo::yolov6/yolov6_v3_s_syncbn_fast_8xb32-300e_coco.py#model", "../_base_/recipe.py"]
model = dict(
    neck=dict(_delete_=True, type="mmgdv.GoldNeck"),
    train_cfg=dict(initial_epoch=0),  # task-aligned from the first step
)
optim_wrapper = dict(sum_batches=False)
""",
    "configs/baselines/grid_rcnn_r101.py": """
_base_ = [
    "mmdet::grid_rcnn/grid-rcnn_r101_fpn_gn-head_2x_coco.py#model",
    "../_base_/recipe_mmdet.py",
]
model = dict(
    rpn_head=dict(
        anchor_generator=dict(
            type="mmgdv.FittedAnchors", generator="AnchorGenerator", scales="auto"
        )
    ),
    test_cfg=dict(rcnn=dict(score_thr=0.001)),
)
""",
    "configs/baselines/libra_rcnn_r101.py": """
_base_ = [
    "mmdet::libra_rcnn/libra-faster-rcnn_r101_fpn_1x_coco.py#model",
    "../_base_/recipe_mmdet.py",
]
model = dict(
    rpn_head=dict(
        anchor_generator=dict(
            type="mmgdv.FittedAnchors", generator="AnchorGenerator", scales="auto"
        )
    ),
    train_cfg=dict(rcnn=dict(sampler=dict(neg_sampler=dict(floor_thr=0)))),
    test_cfg=dict(rcnn=dict(score_thr=0.001)),
)
""",
    "configs/baselines/lskf_like_s.py": """
_base_ = "yolov5_s.py"
note = "LSKF-like is mmgdv's own stand-in, and not a reproduction of LSKF-YOLO."
model = dict(
    backbone=dict(
        out_indices=(1, 2, 3, 4),
        plugins=[dict(cfg=dict(type="mmgdv.LSKFLikeBlock"), stages=(False, False, False, True))],
    ),
    neck=dict(type="mmgdv.LSKFLikeNeck"),
    bbox_head=dict(
        type="mmgdv.LSKFLikeHead",
        loss_bbox=dict(
            _delete_=True, type="mmgdv.MPDIoULoss", img_scale="auto", loss_weight="auto"
        ),
    ),
)
""",
    "configs/baselines/retinanet_r101.py": """
_base_ = ["mmdet::retinanet/retinanet_r101_fpn_1x_coco.py#model", "../_base_/recipe_mmdet.py"]
model = dict(
    bbox_head=dict(
        anchor_generator=dict(
            type="mmgdv.FittedAnchors", generator="AnchorGenerator", octave_base_scale="auto"
        )
    ),
    test_cfg=dict(score_thr=0.001),
)
""",
    "configs/baselines/ssd512.py": """
_base_ = ["mmdet::ssd/ssd512_coco.py#model", "../_base_/recipe_mmdet.py"]
input_size = 512  # Its seven levels are laid out for this size.
model = dict(
    data_preprocessor=dict(
        mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True
    ),
    backbone=dict(init_cfg=dict(checkpoint="torchvision://vgg16")),
    bbox_head=dict(
        anchor_generator=dict(
            type="mmgdv.FittedAnchors",
            generator="SSDAnchorGenerator",
            min_sizes="auto",
            max_sizes="auto",
        )
    ),
    test_cfg=dict(score_thr=0.001),
)
""",
    "configs/baselines/tph_yolo_l.py": """
_base_ = "tph_yolo_s.py"
model = dict(
    backbone=dict(widen_factor=1.0, deepen_factor=1.0),
    neck=dict(widen_factor=1.0, deepen_factor=1.0),
    bbox_head=dict(head_module=dict(widen_factor=1.0)),
)
""",
    "configs/baselines/tph_yolo_s.py": """
_base_ = "yolov5_s.py"
_strides = [4, 8, 16, 32]
model = dict(
    backbone=dict(out_indices=(1, 2, 3, 4)),
    neck=dict(_delete_=True, type="mmgdv.TPHNeck", widen_factor=0.5, deepen_factor=0.33),
    bbox_head=dict(
        head_module=dict(
            in_channels=[128, 256, 512, 1024], featmap_strides=_strides, num_base_priors=4
        ),
        prior_generator=dict(strides=_strides, per_level=4),
        obj_level_weights=[4.0, 1.0, 0.25, 0.06],
    ),
)
del _strides
""",
    "configs/baselines/yolo11_s.py": """
_base_ = ["../_base_/yolov9.py", "../_base_/recipe.py"]
model = dict(
    backbone=dict(type="mmgdv.YOLO11Backbone"),
    neck=dict(_delete_=True, type="mmgdv.YOLO11Neck"),
    bbox_head=dict(head_module=dict(type="mmgdv.YOLO11HeadModule"), auxiliary_weight=0.0),
)
""",
    "configs/baselines/yolov10_s.py": """
_base_ = "yolo11_s.py"
model = dict(
    backbone=dict(type="mmgdv.YOLOv10Backbone"),
    neck=dict(type="mmgdv.YOLOv10Neck"),
    bbox_head=dict(type="mmgdv.YOLOv10Head", auxiliary_weight=1.0),
    test_cfg=dict(nms=None),
)
""",
    "configs/baselines/yolov3.py": """
_base_ = ["mmdet::yolo/yolov3_d53_8xb8-ms-608-273e_coco.py#model", "../_base_/recipe_mmdet.py"]
model = dict(
    backbone=dict(init_cfg=None, norm_eval=False),
    bbox_head=dict(
        anchor_generator=dict(
            type="mmgdv.FittedAnchors", generator="YOLOAnchorGenerator", base_sizes="auto"
        )
    ),
    test_cfg=dict(score_thr=0.001, conf_thr=0.001),
)
optim_wrapper = dict(sum_batches=True)
reference_lr = 0.001
""",
    "configs/baselines/yolov4.py": """
_base_ = "yolov3.py"
model = dict(
    backbone=dict(_delete_=True, type="mmgdv.YOLOv4Backbone"),
    neck=dict(_delete_=True, type="mmgdv.YOLOv4Neck"),
    bbox_head=dict(type="mmgdv.YOLOv4Head", bbox_coder=dict(type="mmgdv.YOLOv4Coder")),
    train_cfg=None,
)
del _base_.model.bbox_head["loss_xy"], _base_.model.bbox_head["loss_wh"]
""",
    "configs/baselines/yolov5_s.py": """
_base_ = ["mmyolo::yolov5/yolov5_s-v61_syncbn_fast_8xb16-300e_coco.py#model", "../_base_/recipe.py"]
model = dict(
    bbox_head=dict(
        prior_generator=dict(
            type="mmgdv.FittedAnchors", generator="YOLOAnchorGenerator", base_sizes="auto"
        ),
        loss_bbox=dict(loss_weight="auto"),
        loss_cls=dict(loss_weight="auto"),
        loss_obj=dict(loss_weight="auto"),
    )
)
""",
    "configs/baselines/yolov7_tiny.py": """
_base_ = ["mmyolo::yolov7/yolov7_tiny_syncbn_fast_8x16b-300e_coco.py#model", "../_base_/recipe.py"]
model = dict(
    bbox_head=dict(
        prior_generator=dict(
            type="mmgdv.FittedAnchors", generator="YOLOAnchorGenerator", base_sizes="auto"
        ),
        loss_bbox=dict(loss_weight="auto"),
        loss_cls=dict(loss_weight="auto"),
        loss_obj=dict(loss_weight="auto"),
    )
)
""",
    "configs/baselines/yolov8_s.py": """
_base_ = ["mmyolo::yolov8/yolov8_s_syncbn_fast_8xb16-500e_coco.py#model", "../_base_/recipe.py"]
""",
    "configs/baselines/yolox_s.py": """
_base_ = ["mmyolo::yolox/yolox_s_fast_8xb8-300e_coco.py#model", "../_base_/recipe.py"]
model = dict(data_preprocessor=dict(batch_augments=None, mean=[0, 0, 0], std=[1, 1, 1]))
optim_wrapper = dict(sum_batches=False)
custom_hooks = [dict(type="mmgdv.LateL1Hook")]
""",
    "configs/yolov9_gdv/yolov8_s_gpa_vmpdiou.py": """
_base_ = "mmyolo::yolov8/yolov8_s_syncbn_fast_8xb16-500e_coco.py"
model = dict(
    backbone=dict(plugins=[dict(cfg=dict(type="mmgdv.GPA"), stages=(False, False, False, True))]),
    bbox_head=dict(
        loss_bbox=dict(_delete_=True, type="mmgdv.VMPDIoULoss", reduction="sum", loss_weight=7.5)
    ),
)
""",
    "configs/yolov9_gdv/yolov9_gdv_plus_s.py": """
_base_ = "yolov9_s_vmpdiou.py"
model = dict(
    backbone=dict(_delete_=True, type="mmgdv.ResidualBackbone"),
    neck=dict(_delete_=True, type="mmgdv.TopDownNeck"),
    bbox_head=dict(
        head_module=dict(type="mmgdv.LightHeadModule"),
        prior_generator=dict(type="mmdet.MlvlPointGenerator", offset=0.5, strides=[8, 16]),
        auxiliary_weight=0.0,
    ),
    test_cfg=dict(nms_pre=3000),
)
train_dataloader = dict(
    batch_size=16,
    collate_fn=dict(_delete_=True, type="mmgdv.collate_crops"),
    dataset=dict(
        pipeline=[
            dict(type="mmgdv.LoadImage", cache_mb=2000),
            dict(type="mmgdv.CropAroundObjects", img_scale="auto", crop_px="auto"),
            dict(type="mmgdv.VaryImaging"),
        ],
        late_pipeline=None,
    ),
)
least_steps = 15_000  # An epoch has only one crop of each image.
optim_wrapper = dict(optimizer=dict(type="mmgdv.Muon", lr=0.006))
""",
    "configs/yolov9_gdv/yolov9_gdv_s.py": """
_base_ = "yolov9_s_dbb_vmpdiou.py"
model = dict(neck=dict(attention=dict(type="mmgdv.GPA")))
""",
    "configs/yolov9_gdv/yolov9_gdv_t.py": """
_base_ = "yolov9_gdv_s.py"
model = dict(
    backbone=dict(widen_factor=0.5),
    neck=dict(widen_factor=0.5),
    bbox_head=dict(head_module=dict(widen_factor=0.5)),
)
""",
    "configs/yolov9_gdv/yolov9_s.py": """
_base_ = ["../_base_/yolov9.py", "../_base_/recipe.py"]
""",
    "configs/yolov9_gdv/yolov9_s_dbb.py": """
_base_ = "yolov9_s.py"
model = dict(backbone=dict(dbb=dict(sites=["rep"])), neck=dict(dbb=dict(sites=["rep"])))
""",
    "configs/yolov9_gdv/yolov9_s_dbb_vmpdiou.py": """
_base_ = "yolov9_s_vmpdiou.py"
model = dict(backbone=dict(dbb=dict(sites=["rep"])), neck=dict(dbb=dict(sites=["rep"])))
""",
    "configs/yolov9_gdv/yolov9_s_gpa.py": """
_base_ = "yolov9_s.py"
model = dict(neck=dict(attention=dict(type="mmgdv.GPA")))
""",
    "configs/yolov9_gdv/yolov9_s_vmpdiou.py": """
_base_ = "yolov9_s.py"
model = dict(
    bbox_head=dict(
        loss_bbox=dict(
            _delete_=True, type="mmgdv.VMPDIoULoss", k=2.0, min_diagonal=1.0, loss_weight=7.5
        )
    )
)
""",
    "configs/yolov9_gdv/yolov9_t.py": """
_base_ = "yolov9_s.py"
model = dict(
    backbone=dict(widen_factor=0.5),
    neck=dict(widen_factor=0.5),
    bbox_head=dict(head_module=dict(widen_factor=0.5)),
)
""",
    "configs/yolov9_gdv/yolov9_t_dbb.py": """
_base_ = "yolov9_s_dbb.py"
model = dict(
    backbone=dict(widen_factor=0.5),
    neck=dict(widen_factor=0.5),
    bbox_head=dict(head_module=dict(widen_factor=0.5)),
)
""",
    "configs/yolov9_gdv/yolov9_t_gpa.py": """
_base_ = "yolov9_s_gpa.py"
model = dict(
    backbone=dict(widen_factor=0.5),
    neck=dict(widen_factor=0.5),
    bbox_head=dict(head_module=dict(widen_factor=0.5)),
)
""",
    "configs/yolov9_gdv/yolov9_t_vmpdiou.py": """
_base_ = "yolov9_s_vmpdiou.py"
model = dict(
    backbone=dict(widen_factor=0.5),
    neck=dict(widen_factor=0.5),
    bbox_head=dict(head_module=dict(widen_factor=0.5)),
)
""",
    "projects/epd/_base_/flips_only.py": """
_base_ = "protocol.py"
train_dataloader = dict(
    dataset=dict(
        pipeline=[
            dict(type="mmgdv.LoadImage"),
            dict(type="LoadAnnotations", with_bbox=True),
            dict(type="mmdet.Resize", scale="auto", keep_ratio=True),
            dict(type="mmdet.RandomFlip", prob=0.5),
            dict(type="mmdet.PackDetInputs", meta_keys=("img_shape",)),
        ]
    )
)
""",
    "projects/epd/_base_/protocol.py": """
_base_ = "mmgdv::_base_/recipe_mmdet.py"
input_size = 1024
gsd_m = 1.0
split = dict(ratios=(8, 1, 1), redraw=True, by="image")
best_by = dict(AP50_area=1.0)
train_dataloader = dict(drop_last=False, dataset=dict(late_pipeline=None))
train_cfg = dict(val_interval=1)
optim_wrapper = dict(
    constructor="DefaultOptimWrapperConstructor",  # decays every parameter
    accumulative_counts=1,
    clip_grad=dict(max_norm=35),
    optimizer=dict(_delete_=True, type="SGD", lr=0.005, momentum=0.9, weight_decay=0.0001),
)
default_hooks = dict(
    _delete_=True,  # No moving average.
    param_scheduler=dict(
        type="mmgdv.ScheduleHook",
        shape="step",
        warmup_epochs=0,
        warmup_steps=500,
        warmup_factor=1 / 3,
    ),
)
""",
    "projects/epd/cascade_rcnn_r101_epd.py": """
_base_ = ["mmgdv::baselines/cascade_rcnn_r101.py#model", "_base_/flips_only.py"]
for _n, (_iou, _samples) in enumerate([(0.35, 1024), (0.45, 512), (0.55, 512)]):
    _base_.model.train_cfg.rcnn[_n].sampler.num = _samples
    _base_.model.train_cfg.rcnn[_n].assigner.update(
        pos_iou_thr=_iou, neg_iou_thr=_iou, min_pos_iou=_iou, match_low_quality=True
    )
del _n, _iou, _samples
model = dict(
    rpn_head=dict(anchor_generator=dict(scales=[8])),
    roi_head=dict(
        bbox_roi_extractor=dict(roi_layer=dict(sampling_ratio=2)), stage_loss_weights=[0.25, 1, 0.5]
    ),
    test_cfg=dict(rcnn=dict(score_thr=0.05)),
)
train_dataloader = dict(batch_size=2)
train_cfg = dict(max_epochs=25)
optim_wrapper = dict(optimizer=dict(lr=0.005))
default_hooks = dict(param_scheduler=dict(milestones=(13 / 25, 20 / 25)))
""",
    "projects/epd/faster_rcnn_r101_epd.py": """
_base_ = ["mmgdv::baselines/faster_rcnn_r101.py#model", "_base_/flips_only.py"]
model = dict(
    rpn_head=dict(
        anchor_generator=dict(scales=[8]), loss_bbox=dict(type="SmoothL1Loss", beta=1 / 9)
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(roi_layer=dict(sampling_ratio=2)),
        bbox_head=dict(loss_bbox=dict(type="SmoothL1Loss")),
    ),
    train_cfg=dict(
        rpn=dict(allowed_border=0),
        rpn_proposal=dict(max_per_img=2000),
        rcnn=dict(assigner=dict(match_low_quality=True)),
    ),
    test_cfg=dict(rcnn=dict(score_thr=0.05)),
)
train_dataloader = dict(batch_size=2)
train_cfg = dict(max_epochs=20)
optim_wrapper = dict(optimizer=dict(lr=0.005))
default_hooks = dict(param_scheduler=dict(milestones=(13 / 20, 18 / 20)))
""",
    "projects/epd/fcos_r101_epd.py": """
_base_ = ["mmgdv::baselines/fcos_r101.py#model", "_base_/flips_only.py"]
model = dict(test_cfg=dict(score_thr=0.05))
train_dataloader = dict(batch_size=2)
train_cfg = dict(max_epochs=35)
optim_wrapper = dict(
    clip_grad=None,
    paramwise_cfg=dict(bias_lr_mult=2.0, bias_decay_mult=0.0),
    optimizer=dict(lr=0.001),
)
default_hooks = dict(param_scheduler=dict(milestones=(23 / 35, 32 / 35)))
""",
    "projects/epd/free_anchor_r101_epd.py": """
_base_ = ["mmgdv::baselines/free_anchor_r101.py#model", "_base_/flips_only.py"]
model = dict(
    bbox_head=dict(anchor_generator=dict(octave_base_scale=4)), test_cfg=dict(score_thr=0.05)
)
train_dataloader = dict(batch_size=4)
train_cfg = dict(max_epochs=40)
optim_wrapper = dict(optimizer=dict(lr=0.0075))
default_hooks = dict(param_scheduler=dict(milestones=(28 / 40, 35 / 40)))
""",
    "projects/epd/fsaf_r101_epd.py": """
_base_ = ["mmgdv::baselines/fsaf_r101.py#model", "_base_/flips_only.py"]
model = dict(train_cfg=dict(assigner=dict(neg_scale=0.5)), test_cfg=dict(score_thr=0.05))
train_dataloader = dict(batch_size=4)
train_cfg = dict(max_epochs=30)
optim_wrapper = dict(optimizer=dict(lr=0.005))
default_hooks = dict(param_scheduler=dict(milestones=(23 / 30, 28 / 30)))
""",
    "projects/epd/grid_rcnn_r101_epd.py": """
_base_ = ["mmgdv::baselines/grid_rcnn_r101.py#model", "_base_/flips_only.py"]
model = dict(
    rpn_head=dict(anchor_generator=dict(scales=[8])),
    roi_head=dict(
        bbox_roi_extractor=dict(roi_layer=dict(sampling_ratio=2)),
        grid_roi_extractor=dict(roi_layer=dict(sampling_ratio=2)),
        grid_head=dict(norm_cfg=dict(num_groups=16)),
    ),
    train_cfg=dict(rcnn=dict(sampler=dict(num=256))),
    test_cfg=dict(rcnn=dict(score_thr=0.03)),
)
train_dataloader = dict(batch_size=2)
train_cfg = dict(max_epochs=20)
optim_wrapper = dict(clip_grad=None, optimizer=dict(lr=0.01))
default_hooks = dict(param_scheduler=dict(milestones=(12 / 20, 17 / 20)))
""",
    "projects/epd/libra_rcnn_r101_epd.py": """
_base_ = ["mmgdv::baselines/libra_rcnn_r101.py#model", "_base_/flips_only.py"]
model = dict(
    rpn_head=dict(
        anchor_generator=dict(scales=[8]), loss_bbox=dict(type="SmoothL1Loss", beta=1 / 9)
    ),
    roi_head=dict(bbox_roi_extractor=dict(roi_layer=dict(sampling_ratio=2))),
    train_cfg=dict(
        rpn_proposal=dict(max_per_img=2000),
        rcnn=dict(assigner=dict(match_low_quality=True)),
    ),
    test_cfg=dict(rcnn=dict(score_thr=0.05)),
)
train_dataloader = dict(batch_size=2)
train_cfg = dict(max_epochs=20)
optim_wrapper = dict(optimizer=dict(lr=0.005))
default_hooks = dict(param_scheduler=dict(milestones=(13 / 20, 18 / 20)))
""",
    "projects/epd/retinanet_r101_epd.py": """
_base_ = ["mmgdv::baselines/retinanet_r101.py#model", "_base_/flips_only.py"]
model = dict(
    bbox_head=dict(
        anchor_generator=dict(octave_base_scale=4), loss_bbox=dict(type="SmoothL1Loss", beta=1 / 9)
    ),
    train_cfg=dict(assigner=dict(min_pos_iou=0.1)),
    test_cfg=dict(score_thr=0.05),
)
train_dataloader = dict(batch_size=4)
train_cfg = dict(max_epochs=30)
optim_wrapper = dict(optimizer=dict(lr=0.005))
default_hooks = dict(param_scheduler=dict(milestones=(20 / 30, 27 / 30)))
""",
    "projects/epd/yolov3_epd.py": """
_base_ = ["mmgdv::baselines/yolov3.py#model", "_base_/protocol.py"]
model = dict(
    bbox_head=dict(
        anchor_generator=dict(
            base_sizes=[
                [(63, 35), (88, 55), (168, 140)],
                [(45, 29), (47, 48), (61, 86)],
                [(26, 22), (30, 41), (35, 60)],
            ]
        )
    ),
    test_cfg=dict(nms=dict(iou_threshold=0.5)),
)
train_dataloader = dict(batch_size=4)
train_cfg = dict(max_epochs=20)
optim_wrapper = dict(optimizer=dict(lr=0.01, weight_decay=0.0005))
default_hooks = dict(param_scheduler=dict(milestones=(16 / 20, 18 / 20), warmup_factor=1))
""",
    "projects/epd/yolov4_epd.py": """
_base_ = ["mmgdv::baselines/yolov4.py#model", "_base_/protocol.py"]
model = dict(
    bbox_head=dict(
        anchor_generator=dict(
            base_sizes=[
                [(63, 35), (88, 55), (168, 140)],
                [(45, 29), (47, 48), (61, 86)],
                [(26, 22), (30, 41), (35, 60)],
            ]
        )
    ),
    test_cfg=dict(score_thr=0.005, conf_thr=0.005),
)
train_dataloader = dict(batch_size=4)
train_cfg = dict(max_epochs=25)
optim_wrapper = dict(optimizer=dict(_delete_=True, type="Adam", lr=0.0125, weight_decay=0.0005))
default_hooks = dict(param_scheduler=dict(milestones=(20 / 25, 23 / 25)))
""",
    "projects/yolov9_gdv/_base_/recipe.py": """
_base_ = "mmgdv::_base_/recipe.py"
input_size = 512
_load = [dict(type="mmgdv.LoadImage"), dict(type="LoadAnnotations", with_bbox=True)]
_mosaic = [
    dict(type="Mosaic", img_scale="auto", pre_transform=_load),
    dict(
        type="YOLOv5RandomAffine",
        max_rotate_degree=0.0,
        max_shear_degree=0.0,
        scaling_ratio_range=(0.1, 1.9),
        max_aspect_ratio=100,
        border="auto",
    ),
]
train_dataloader = dict(
    batch_size=16,
    drop_last=False,
    dataset=dict(
        pipeline=[
            *_load,
            *_mosaic,
            dict(type="YOLOv5MixUp", prob=0.15, pre_transform=[*_load, *_mosaic]),
            dict(type="YOLOv5HSVRandomAug"),
            dict(type="mmdet.RandomFlip", prob=0.5),
            dict(type="mmdet.PackDetInputs", meta_keys=("img_shape",)),
        ],
        late_pipeline=None,  # Mosaic stays on to the end.
    ),
)
del _load, _mosaic
train_cfg = dict(max_epochs=200, val_interval=1)
optim_wrapper = dict(
    accumulative_counts=4,
    optimizer=dict(
        _delete_=True, type="SGD", lr=0.01, momentum=0.937, nesterov=True, weight_decay=0.0005
    ),
)
default_hooks = dict(
    param_scheduler=dict(
        warmup_epochs=3, warmup_steps=100, warmup_bias_lr=0.1, warmup_momentum=0.8
    ),
    ema=dict(ramp_steps=2000),
)
""",
    "projects/yolov9_gdv/deformable_detr_paper.py": """
_base_ = ["mmgdv::baselines/deformable_detr.py#model", "_base_/recipe.py"]
_slow = dict(lr_mult=0.1)
optim_wrapper = dict(
    accumulative_counts=1,
    clip_grad=dict(max_norm=0.1),
    optimizer=dict(_delete_=True, type="AdamW", lr=0.0002, weight_decay=0.0001),
    paramwise_cfg=dict(
        custom_keys=dict(backbone=_slow, sampling_offsets=_slow, reference_points=_slow)
    ),
)
del _slow
""",
    "projects/yolov9_gdv/faster_rcnn_vgg16_paper.py": """
_base_ = ["mmgdv::baselines/faster_rcnn_vgg16.py#model", "_base_/recipe.py"]
optim_wrapper = dict(
    accumulative_counts=1,
    clip_grad=dict(max_norm=35),
    optimizer=dict(lr=0.001, momentum=0.9, nesterov=False),
)
default_hooks = dict(param_scheduler=dict(warmup_bias_lr=None, warmup_momentum=None))
""",
    "projects/yolov9_gdv/gold_yolo_s_paper.py": """
_base_ = ["mmgdv::baselines/gold_yolo_s.py#model", "_base_/recipe.py"]
optim_wrapper = dict(sum_batches=False)
""",
    "projects/yolov9_gdv/lskf_like_s_paper.py": """
_base_ = ["mmgdv::baselines/lskf_like_s.py#model,note", "_base_/recipe.py"]
""",
    "projects/yolov9_gdv/retinanet_r101_paper.py": """
_base_ = ["mmgdv::baselines/retinanet_r101.py#model", "_base_/recipe.py"]
optim_wrapper = dict(
    accumulative_counts=1,
    clip_grad=dict(max_norm=35),
    optimizer=dict(momentum=0.9, nesterov=False, weight_decay=0.0001),
)
default_hooks = dict(param_scheduler=dict(warmup_bias_lr=None, warmup_momentum=None))
""",
    "projects/yolov9_gdv/ssd512_paper.py": """
_base_ = ["mmgdv::baselines/ssd512.py#model", "_base_/recipe.py"]
optim_wrapper = dict(
    accumulative_counts=1,
    clip_grad=dict(max_norm=35),
    optimizer=dict(lr=0.002, momentum=0.9, nesterov=False),
)
default_hooks = dict(param_scheduler=dict(warmup_bias_lr=None, warmup_momentum=None))
""",
    "projects/yolov9_gdv/tph_yolo_s_paper.py": """
_base_ = ["mmgdv::baselines/tph_yolo_s.py#model", "_base_/recipe.py"]
""",
    "projects/yolov9_gdv/yolo11_s_paper.py": """
_base_ = ["mmgdv::baselines/yolo11_s.py#model", "_base_/recipe.py"]
""",
    "projects/yolov9_gdv/yolov10_s_paper.py": """
_base_ = ["mmgdv::baselines/yolov10_s.py#model", "_base_/recipe.py"]
""",
    "projects/yolov9_gdv/yolov4_paper.py": """
_base_ = ["mmgdv::baselines/yolov4.py#model", "_base_/recipe.py"]
optim_wrapper = dict(
    accumulative_counts=1,
    clip_grad=dict(max_norm=35),
    optimizer=dict(lr=0.0013, momentum=0.949, nesterov=False),
)
default_hooks = dict(param_scheduler=dict(warmup_bias_lr=None, warmup_momentum=None))
""",
    "projects/yolov9_gdv/yolov5_s_paper.py": """
_base_ = ["mmgdv::baselines/yolov5_s.py#model", "_base_/recipe.py"]
""",
    "projects/yolov9_gdv/yolov7_tiny_paper.py": """
_base_ = ["mmgdv::baselines/yolov7_tiny.py#model", "_base_/recipe.py"]
""",
    "projects/yolov9_gdv/yolov8_s_paper.py": """
_base_ = ["mmgdv::baselines/yolov8_s.py#model", "_base_/recipe.py"]
""",
    "projects/yolov9_gdv/yolov9_gdv_s_gftd.py": """
_base_ = "yolov9_gdv_s_paper.py"
gsd_m = 1.0
split = dict(ratios=(7, 2, 1), redraw=True, by="image")
""",
    "projects/yolov9_gdv/yolov9_gdv_s_paper.py": """
_base_ = ["mmgdv::yolov9_gdv/yolov9_gdv_s.py#model", "_base_/recipe.py"]
""",
    "projects/yolov9_gdv/yolov9_gdv_s_srsptd.py": """
_base_ = "yolov9_gdv_s_paper.py"
classes = ("DT", "TT")
split = dict(ratios=(8, 1, 1), redraw=True, by="image")
""",
    "projects/yolov9_gdv/yolov9_s_dbb_paper.py": """
_base_ = ["mmgdv::yolov9_gdv/yolov9_s_dbb.py#model", "_base_/recipe.py"]
""",
    "projects/yolov9_gdv/yolov9_s_gpa_paper.py": """
_base_ = ["mmgdv::yolov9_gdv/yolov9_s_gpa.py#model", "_base_/recipe.py"]
""",
    "projects/yolov9_gdv/yolov9_s_paper.py": """
_base_ = ["mmgdv::yolov9_gdv/yolov9_s.py#model", "_base_/recipe.py"]
""",
    "projects/yolov9_gdv/yolov9_s_vmpdiou_paper.py": """
_base_ = ["mmgdv::yolov9_gdv/yolov9_s_vmpdiou.py#model", "_base_/recipe.py"]
""",
    "projects/yolov9_gdv/yolox_s_paper.py": """
_base_ = ["mmgdv::baselines/yolox_s.py#model", "_base_/recipe.py"]
optim_wrapper = dict(sum_batches=False, optimizer=dict(momentum=0.9))
""",
}
