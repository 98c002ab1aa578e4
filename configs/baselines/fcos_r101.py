# FCOS (Tian and others, 2019), on the same ResNet as the others instead of Caffe's.
_base_ = ["mmdet::fcos/fcos_r101-caffe_fpn_gn-head-1x_coco.py#model", "../_base_/recipe_mmdet.py"]

model = dict(
    data_preprocessor=dict(
        mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True
    ),
    backbone=dict(
        style="pytorch",
        norm_cfg=dict(requires_grad=True),
        init_cfg=dict(checkpoint="torchvision://resnet101"),
    ),
    test_cfg=dict(score_thr=0.001),
)
