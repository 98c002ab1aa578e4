# The recommended model: YOLOv9-GDV's head and VMPDIoU on a light network, trained by Muon on crops.
_base_ = "yolov9_s_vmpdiou.py"

model = dict(
    backbone=dict(
        _delete_=True,
        type="mmgdv.ResidualBackbone",
        widths=(32, 32, 64, 96, 128),
        orientations=8,
        downsample_kernels=(4, 2, 4, 2, 2),
        contrast_floor=1e-3,
        any_band_order=True,
    ),
    neck=dict(_delete_=True, type="mmgdv.TopDownNeck", orientations=8, upsample="bilinear"),
    bbox_head=dict(
        head_module=dict(type="mmgdv.LightHeadModule", kernel_size=1),
        prior_generator=dict(type="mmdet.MlvlPointGenerator", offset=0.5, strides=[8, 16]),
        loss_cls=dict(loss_weight=2.0),
        auxiliary_weight=0.0,
    ),
    train_cfg=dict(assigner=dict(_delete_=True, type="mmgdv.CenterAssigner")),
    test_cfg=dict(nms_pre=3000, nms=dict(iou_threshold=0.5)),
)

train_dataloader = dict(
    batch_size=8,
    collate_fn=dict(_delete_=True, type="mmgdv.collate_crops", mosaic_side=2),
    dataset=dict(
        pipeline=[
            dict(type="mmgdv.LoadImage", cache_mb=2000),
            dict(
                type="mmgdv.CropAroundObjects", img_scale="auto", crop_px="auto", quarter_turns=True
            ),
            dict(type="mmgdv.VaryImaging", color_strength=0.5),
        ],
        late_pipeline=None,
    ),
)
val_dataloader = test_dataloader = dict(
    batch_size=1,  # Images of different resolutions differ in size.
    dataset=dict(
        pipeline=[
            dict(type="mmgdv.LoadImage"),
            dict(type="mmgdv.ResizeToResolution", img_scale="auto"),
            dict(type="LoadAnnotations", with_bbox=True),
            dict(type="mmdet.PackDetInputs"),
        ]
    ),
)
default_hooks = dict(hard_negatives=dict(type="mmgdv.HardNegativeHook"))
best_by = dict(AP=0.5, AP50=0.25, AP_point=0.25)
least_steps = 30_000  # An epoch has only one crop of each image.
optim_wrapper = dict(optimizer=dict(type="mmgdv.Muon", lr=0.007))
