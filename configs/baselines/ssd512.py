# SSD512 (Liu and others, 2016), on torchvision's VGG16 instead of Caffe's.
_base_ = ["mmdet::ssd/ssd512_coco.py#model", "../_base_/recipe_mmdet.py"]

input_size = 512  # Its seven levels are laid out for this size.
model = dict(
    data_preprocessor=dict(
        mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True
    ),
    backbone=dict(init_cfg=dict(checkpoint="torchvision://vgg16")),
    bbox_head=dict(
        anchor_generator=dict(
            type="mmgdv.FittedAnchors",
            generator="SSDAnchorGenerator",
            min_sizes="auto",
            max_sizes="auto",
        )
    ),
    test_cfg=dict(score_thr=0.001),
)
