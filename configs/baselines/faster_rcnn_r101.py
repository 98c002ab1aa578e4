# Faster R-CNN (Ren and others, 2015) with ResNet-101 and FPN.
_base_ = ["mmdet::faster_rcnn/faster-rcnn_r101_fpn_1x_coco.py#model", "../_base_/recipe_mmdet.py"]

model = dict(
    rpn_head=dict(
        anchor_generator=dict(
            type="mmgdv.FittedAnchors", generator="AnchorGenerator", scales="auto"
        )
    ),
    test_cfg=dict(rcnn=dict(score_thr=0.001)),
)
