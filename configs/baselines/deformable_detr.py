# Deformable DETR (Zhu and others, 2021) with ResNet-50.
_base_ = [
    "mmdet::deformable_detr/deformable-detr_r50_16xb2-50e_coco.py#model",
    "../_base_/recipe_mmdet.py",
]

# Its authors' gradient clipping, and their lower rates for three parts.
optim_wrapper = dict(
    clip_grad=dict(max_norm=0.1),
    paramwise_cfg=dict(
        norm_decay_mult=0.0,
        bias_decay_mult=0.0,
        custom_keys=dict(
            backbone=dict(lr_mult=0.1),
            sampling_offsets=dict(lr_mult=0.1),
            reference_points=dict(lr_mult=0.1),
        ),
    ),
)
