# The first Faster R-CNN (Ren and others, 2015): VGG16, one map, and no FPN.
_base_ = ["mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py#model", "../_base_/recipe_mmdet.py"]

model = dict(
    backbone=dict(
        _delete_=True,
        type="mmgdv.VGG",
        depth=16,
        frozen_stages=2,
        init_cfg=dict(type="Pretrained", checkpoint="torchvision://vgg16"),
    ),
    neck=None,
    rpn_head=dict(
        in_channels=512,
        feat_channels=512,
        anchor_generator=dict(
            type="mmgdv.FittedAnchors", generator="AnchorGenerator", scales="auto", strides=[16]
        ),
        loss_bbox=dict(type="SmoothL1Loss", beta=1 / 9),
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=512, featmap_strides=[16]),
        bbox_head=dict(in_channels=512, fc_out_channels=4096, loss_bbox=dict(type="SmoothL1Loss")),
    ),
    train_cfg=dict(
        rpn_proposal=dict(nms_pre=12000, max_per_img=2000), rcnn=dict(sampler=dict(num=128))
    ),
    test_cfg=dict(
        rpn=dict(nms_pre=6000, max_per_img=300),
        rcnn=dict(score_thr=0.001, nms=dict(iou_threshold=0.3)),
    ),
)
