# YOLOv4 (Bochkovskiy, Wang and Liao, 2020), from scratch. Its head has YOLOv3's layers.
_base_ = "yolov3.py"

model = dict(
    backbone=dict(_delete_=True, type="mmgdv.YOLOv4Backbone"),
    neck=dict(_delete_=True, type="mmgdv.YOLOv4Neck"),
    bbox_head=dict(type="mmgdv.YOLOv4Head", bbox_coder=dict(type="mmgdv.YOLOv4Coder")),
    train_cfg=None,
)
del _base_.model.bbox_head["loss_xy"], _base_.model.bbox_head["loss_wh"]
