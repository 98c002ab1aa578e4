# Gold-YOLO-S (Wang and others, 2023): its own neck between YOLOv6's backbone and head.
_base_ = ["mmyolo::yolov6/yolov6_v3_s_syncbn_fast_8xb32-300e_coco.py#model", "../_base_/recipe.py"]

model = dict(
    neck=dict(_delete_=True, type="mmgdv.GoldNeck"),
    train_cfg=dict(initial_epoch=0),  # task-aligned from the first step
)
optim_wrapper = dict(sum_batches=False)
