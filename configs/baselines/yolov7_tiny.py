# YOLOv7-Tiny (Wang, Bochkovskiy and Liao, 2023).
_base_ = ["mmyolo::yolov7/yolov7_tiny_syncbn_fast_8x16b-300e_coco.py#model", "../_base_/recipe.py"]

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
