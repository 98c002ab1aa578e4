# Cascade R-CNN (Cai and Vasconcelos, 2018).
_base_ = ["mmdet::cascade_rcnn/cascade-rcnn_r101_fpn_1x_coco.py#model", "../_base_/recipe_mmdet.py"]

model = dict(
    rpn_head=dict(
        anchor_generator=dict(
            type="mmgdv.FittedAnchors", generator="AnchorGenerator", scales="auto"
        )
    ),
    test_cfg=dict(rcnn=dict(score_thr=0.001)),
)
