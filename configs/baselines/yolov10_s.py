# YOLOv10-S (Wang and others, 2024). It learns with two heads, and predicts with one and no NMS.
_base_ = "yolo11_s.py"

model = dict(
    backbone=dict(type="mmgdv.YOLOv10Backbone"),
    neck=dict(type="mmgdv.YOLOv10Neck"),
    bbox_head=dict(type="mmgdv.YOLOv10Head", auxiliary_weight=1.0),
    test_cfg=dict(nms=None),
)
