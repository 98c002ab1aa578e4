# Grid R-CNN Plus (Lu and others, 2019).
_base_ = [
    "mmdet::grid_rcnn/grid-rcnn_r101_fpn_gn-head_2x_coco.py#model",
    "../_base_/recipe_mmdet.py",
]

model = dict(
    rpn_head=dict(
        anchor_generator=dict(
            type="mmgdv.FittedAnchors", generator="AnchorGenerator", scales="auto"
        )
    ),
    test_cfg=dict(rcnn=dict(score_thr=0.001)),
)
