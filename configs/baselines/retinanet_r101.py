# RetinaNet (Lin and others, 2017).
_base_ = ["mmdet::retinanet/retinanet_r101_fpn_1x_coco.py#model", "../_base_/recipe_mmdet.py"]

model = dict(
    bbox_head=dict(
        anchor_generator=dict(
            type="mmgdv.FittedAnchors", generator="AnchorGenerator", octave_base_scale="auto"
        )
    ),
    test_cfg=dict(score_thr=0.001),
)
