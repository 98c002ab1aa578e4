calibration = dict(screener_steps=400)
classes = ('tower', )
data_root = '/mmgdv/format-1/data'
default_hooks = dict(
    checkpoint=dict(type='mmgdv.CheckpointHook'),
    ema=dict(type='mmgdv.EMAHook'),
    param_scheduler=dict(type='mmgdv.ScheduleHook'),
    progress=dict(type='mmgdv.ProgressHook'))
default_scope = 'mmyolo'
gsd_m = 1
input_size = 64
least_steps = 15000
load_backbone_only = False
load_from = None
model = dict(
    backbone=dict(type='mmgdv.ResidualBackbone', widths=(
        8,
        16,
        16,
        16,
        16,
    )),
    bbox_head=dict(
        auxiliary_weight=0.0,
        head_module=dict(
            in_channels=(
                16,
                16,
            ),
            num_classes=1,
            type='mmgdv.LightHeadModule'),
        loss_bbox=dict(
            k=2.0, loss_weight=7.5, min_diagonal=1.0,
            type='mmgdv.VMPDIoULoss'),
        loss_cls=dict(
            loss_weight=0.5, type='mmdet.CrossEntropyLoss', use_sigmoid=True),
        loss_dfl=dict(loss_weight=0.375, type='mmdet.DistributionFocalLoss'),
        prior_generator=dict(
            offset=0.5, strides=[
                8,
                16,
            ], type='mmdet.MlvlPointGenerator'),
        type='mmgdv.YOLOv9Head'),
    data_preprocessor=dict(
        bgr_to_rgb=True,
        mean=[
            0,
            0,
            0,
        ],
        std=[
            255,
            255,
            255,
        ],
        type='YOLOv5DetDataPreprocessor'),
    neck=dict(
        in_channels=(
            16,
            16,
            16,
        ), out_channels=16, type='mmgdv.TopDownNeck'),
    test_cfg=dict(
        max_per_img=300,
        multi_label=True,
        nms=dict(iou_threshold=0.7, type='nms'),
        nms_pre=3000,
        score_thr=0.001),
    train_cfg=dict(
        assigner=dict(
            alpha=0.5, beta=6.0, topk=10, type='mmgdv.TaskAlignedAssigner')),
    type='YOLODetector')
optim_wrapper = dict(
    accumulative_counts=1,
    clip_grad=dict(max_norm=10.0),
    constructor='mmgdv.DecayKernelsOnly',
    optimizer=dict(
        betas=(
            0.9,
            0.99,
        ), lr=0.006, type='mmgdv.Muon', weight_decay=0.05),
    precision='auto',
    type='mmgdv.MixedPrecision')
processes = 1
randomness = dict(seed=0)
reference_lr = 0.002
split = dict(
    by='scene', ratios=(
        8,
        1,
        1,
    ), redraw=False)
test_cfg = dict(type='TestLoop')
test_dataloader = dict(
    batch_size=4,
    dataset=dict(
        data_root='/mmgdv/format-1/data',
        metainfo=dict(classes=('tower', )),
        pipeline=[
            dict(type='mmgdv.LoadImage'),
            dict(keep_ratio=True, scale=(
                64,
                64,
            ), type='mmdet.Resize'),
            dict(
                pad_val=dict(img=(
                    114,
                    114,
                    114,
                )),
                size=(
                    64,
                    64,
                ),
                type='mmdet.Pad'),
            dict(type='LoadAnnotations', with_bbox=True),
            dict(
                meta_keys=(
                    'img_id',
                    'img_path',
                    'ori_shape',
                    'img_shape',
                    'scale_factor',
                    'flip',
                    'flip_direction',
                    'instances',
                ),
                type='mmdet.PackDetInputs'),
        ],
        seed=0,
        split='test',
        split_rule=dict(by='scene', ratios=(
            8,
            1,
            1,
        ), redraw=False),
        test_mode=True,
        type='mmgdv.LabelledImages'),
    num_workers=0,
    persistent_workers=False,
    pin_memory=False,
    sampler=dict(shuffle=False, type='DefaultSampler'))
test_evaluator = dict(type='mmgdv.DetectionMetric')
train_cfg = dict(
    late_from='auto',
    max_epochs=200,
    minutes=None,
    type='mmgdv.BudgetLoop',
    val_interval='auto')
train_dataloader = dict(
    batch_size=16,
    collate_fn=dict(type='mmgdv.collate_crops'),
    dataset=dict(
        data_root='/mmgdv/format-1/data',
        late_pipeline=None,
        metainfo=dict(classes=('tower', )),
        pipeline=[
            dict(cache_mb=2000, type='mmgdv.LoadImage'),
            dict(
                crop_px=64,
                img_scale=(
                    64,
                    64,
                ),
                type='mmgdv.CropAroundObjects'),
            dict(type='mmgdv.VaryImaging'),
        ],
        seed=0,
        split='train',
        split_rule=dict(by='scene', ratios=(
            8,
            1,
            1,
        ), redraw=False),
        test_mode=False,
        type='mmgdv.LabelledImages'),
    drop_last=True,
    num_workers=0,
    persistent_workers=False,
    pin_memory=False,
    sampler=dict(shuffle=True, type='DefaultSampler'))
val_cfg = dict(type='mmgdv.MergedValLoop')
val_dataloader = dict(
    batch_size=4,
    dataset=dict(
        data_root='/mmgdv/format-1/data',
        metainfo=dict(classes=('tower', )),
        pipeline=[
            dict(type='mmgdv.LoadImage'),
            dict(keep_ratio=True, scale=(
                64,
                64,
            ), type='mmdet.Resize'),
            dict(
                pad_val=dict(img=(
                    114,
                    114,
                    114,
                )),
                size=(
                    64,
                    64,
                ),
                type='mmdet.Pad'),
            dict(type='LoadAnnotations', with_bbox=True),
            dict(
                meta_keys=(
                    'img_id',
                    'img_path',
                    'ori_shape',
                    'img_shape',
                    'scale_factor',
                    'flip',
                    'flip_direction',
                    'instances',
                ),
                type='mmdet.PackDetInputs'),
        ],
        seed=0,
        split='val',
        split_rule=dict(by='scene', ratios=(
            8,
            1,
            1,
        ), redraw=False),
        test_mode=True,
        type='mmgdv.LabelledImages'),
    num_workers=0,
    persistent_workers=False,
    pin_memory=False,
    sampler=dict(shuffle=False, type='DefaultSampler'))
val_evaluator = dict(type='mmgdv.DetectionMetric')
work_dir = 'run'
