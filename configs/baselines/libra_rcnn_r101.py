# Libra R-CNN (Pang and others, 2019).
_base_ = [
    "mmdet::libra_rcnn/libra-faster-rcnn_r101_fpn_1x_coco.py#model",
    "../_base_/recipe_mmdet.py",
]

model = dict(
    rpn_head=dict(
        anchor_generator=dict(
            type="mmgdv.FittedAnchors", generator="AnchorGenerator", scales="auto"
        )
    ),
    # MMDetection turns its -1 into 0 after the first image, which a resumed run would repeat.
    train_cfg=dict(rcnn=dict(sampler=dict(neg_sampler=dict(floor_thr=0)))),
    test_cfg=dict(rcnn=dict(score_thr=0.001)),
)
