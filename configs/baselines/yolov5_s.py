# YOLOv5-S, version 6.1.
_base_ = ["mmyolo::yolov5/yolov5_s-v61_syncbn_fast_8xb16-300e_coco.py#model", "../_base_/recipe.py"]

model = dict(
    bbox_head=dict(
        prior_generator=dict(
            type="mmgdv.FittedAnchors", generator="YOLOAnchorGenerator", base_sizes="auto"
        ),
        loss_bbox=dict(loss_weight="auto"),
        loss_cls=dict(loss_weight="auto"),
        loss_obj=dict(loss_weight="auto"),
    )
)
