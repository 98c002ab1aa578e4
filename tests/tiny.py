# YOLOv9-GDV with every kind of part, but small enough to train in seconds.
_base_ = "mmgdv::yolov9_gdv/yolov9_gdv_s.py"

model = dict(
    backbone=dict(widen_factor=0.25, depth=1, dbb=dict(layers=[4])),
    neck=dict(widen_factor=0.25, depth=1, dbb=None),
    bbox_head=dict(head_module=dict(widen_factor=0.25)),
)
train_dataloader = dict(num_workers=0)
val_dataloader = dict(num_workers=0)
test_dataloader = dict(num_workers=0)
calibration = dict(int8=False, screener_steps=0)
