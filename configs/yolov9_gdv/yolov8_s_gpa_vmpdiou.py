# mmgdv's parts in someone else's model: MMYOLO's YOLOv8-S with GPA and VMPDIoU.
_base_ = "mmyolo::yolov8/yolov8_s_syncbn_fast_8xb16-500e_coco.py"

model = dict(
    backbone=dict(plugins=[dict(cfg=dict(type="mmgdv.GPA"), stages=(False, False, False, True))]),
    bbox_head=dict(
        loss_bbox=dict(_delete_=True, type="mmgdv.VMPDIoULoss", reduction="sum", loss_weight=7.5)
    ),
)
