# TPH-YOLOv5 at the size that its authors train.
_base_ = "tph_yolo_s.py"

model = dict(
    backbone=dict(widen_factor=1.0, deepen_factor=1.0),
    neck=dict(widen_factor=1.0, deepen_factor=1.0),
    bbox_head=dict(head_module=dict(widen_factor=1.0)),
)
