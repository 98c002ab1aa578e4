# YOLOv9-S with its PGI branch. The data sets num_classes.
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
        # Summed over the four sides, so this is a weight of 1.5 on their mean.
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
