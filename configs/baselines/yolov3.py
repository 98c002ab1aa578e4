# YOLOv3 (Redmon and Farhadi, 2018), from scratch.
_base_ = ["mmdet::yolo/yolov3_d53_8xb8-ms-608-273e_coco.py#model", "../_base_/recipe_mmdet.py"]

model = dict(
    backbone=dict(init_cfg=None, norm_eval=False),
    bbox_head=dict(
        anchor_generator=dict(
            type="mmgdv.FittedAnchors", generator="YOLOAnchorGenerator", base_sizes="auto"
        )
    ),
    test_cfg=dict(score_thr=0.001, conf_thr=0.001),
)
optim_wrapper = dict(sum_batches=True)
reference_lr = 0.001
