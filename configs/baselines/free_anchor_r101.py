# RetinaNet with FreeAnchor (Zhang and others, 2019).
_base_ = ["mmdet::free_anchor/freeanchor_r101_fpn_1x_coco.py#model", "../_base_/recipe_mmdet.py"]

model = dict(
    bbox_head=dict(
        anchor_generator=dict(
            type="mmgdv.FittedAnchors", generator="AnchorGenerator", octave_base_scale="auto"
        )
    ),
    test_cfg=dict(score_thr=0.001),
)
