# YOLO11-S. Its losses, assigner and decoding are YOLOv9's, without PGI.
_base_ = ["../_base_/yolov9.py", "../_base_/recipe.py"]

model = dict(
    backbone=dict(type="mmgdv.YOLO11Backbone"),
    neck=dict(_delete_=True, type="mmgdv.YOLO11Neck"),
    bbox_head=dict(head_module=dict(type="mmgdv.YOLO11HeadModule"), auxiliary_weight=0.0),
)
